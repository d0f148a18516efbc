"""ADMM epochs (algorithm 1): pure, jit-able, and `vmap`-able over problems and rates."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from tma_jax.learners.tma import low_rank, stochastic
from tma_jax.learners.tma.objective import Problem, Projections, project, risk_and_gradient
from tma_jax.numerics.proximal import group_soft_threshold


class State(NamedTuple):
    model: Projections  # K, P
    sparse: Projections  # U, V
    multipliers: Projections  # Λ, Ψ


class Rates(NamedTuple):
    """The settings that can vary without recompiling."""

    alpha: jax.Array
    beta: jax.Array
    eta: jax.Array
    rho: jax.Array


class Schedule(NamedTuple):
    """The settings that shape the compiled program."""

    update: str  # "batch", "dense", "low_rank" or "pallas"; the last two need ηρ = 1
    epochs: int
    steps: int
    mesh: jax.sharding.Mesh | None = None


class History(NamedTuple):
    """One entry an epoch."""

    objective: jax.Array  # eq. 5, as the epoch starts
    primal_residual: jax.Array  # ‖(K − U, P − V)‖
    dual_residual: jax.Array  # ρ ‖change of (U, V)‖
    rank: jax.Array  # non-zero rows of U and of V


def init(model: Projections) -> State:
    """The state for a first fit or a warm restart from `model`."""
    return State(model, model, jax.tree.map(jnp.zeros_like, model))


def _distance(first: Projections, second: Projections) -> jax.Array:
    return jnp.sqrt(sum(jnp.sum((a - b) ** 2) for a, b in zip(first, second, strict=True)))


def epoch(
    state: State, key: jax.Array, problem: Problem, rates: Rates, schedule: Schedule
) -> tuple[State, History]:
    """Eq. 7-13. The "batch" update is linearised ADMM: it moves K and P straight to `target`."""
    rho, samples = rates.rho, problem.samples
    projected = project(state.model, samples)
    risk, gradient = risk_and_gradient(projected, problem, schedule.mesh)
    model = target = jax.tree.map(
        lambda u, dual, slope: u - (dual + slope) / rho, state.sparse, state.multipliers, gradient
    )
    if schedule.update != "batch":
        draws = stochastic.draw_pairs(key, problem, schedule.steps)
        if schedule.update == "dense":
            model = stochastic.dense_epoch(state.model, target, samples, draws, rates.eta, rho)
        else:
            steps = low_rank.scan_steps
            if schedule.update == "pallas":
                from tma_jax.learners.tma.kernel import kernel_steps as steps
            model = low_rank.low_rank_epoch(projected, target, samples, draws, rates.eta, steps)
    strengths = Projections(rates.alpha, rates.beta)
    sparse = jax.tree.map(
        lambda k, dual, strength: group_soft_threshold(k + dual / rho, strength / rho),
        *(model, state.multipliers, strengths),
    )
    multipliers = jax.tree.map(
        lambda dual, k, u: dual + rho * (k - u), state.multipliers, model, sparse
    )
    penalties = jax.tree.map(
        lambda k, strength: strength * jnp.linalg.norm(k, axis=1).sum(), state.model, strengths
    )
    history = History(
        objective=risk + sum(penalties),
        primal_residual=_distance(model, sparse),
        dual_residual=rho * _distance(sparse, state.sparse),
        rank=jnp.stack([jnp.any(u != 0, axis=1).sum() for u in sparse]),
    )
    return State(model, sparse, multipliers), history


def solve(
    state: State, key: jax.Array, problem: Problem, rates: Rates, schedule: Schedule
) -> tuple[State, History]:
    """Runs `schedule.epochs` epochs with no return to the host."""
    keys = jax.random.split(key, schedule.epochs)
    return jax.lax.scan(lambda s, k: epoch(s, k, problem, rates, schedule), state, keys)
