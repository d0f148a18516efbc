"""The solver (algorithm 1): a state, an epoch, and a scan over epochs."""

import functools
import math
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np

from tma_jax.embedding.subspace import MAX_DIMENSIONS
from tma_jax.errors import InputError, require_choice
from tma_jax.learners.tma import low_rank, stochastic
from tma_jax.learners.tma.matrices import first_projections
from tma_jax.learners.tma.objective import Loss, Projections, as_loss, project, risk_and_gradient
from tma_jax.learners.tma.problem import Problem
from tma_jax.learners.tma.settings import STEPS_PER_SAMPLE, TMASettings
from tma_jax.numerics.compiled import opaque
from tma_jax.numerics.proximal import group_soft_threshold, row_norms
from tma_jax.numerics.spectral import eigh

SOLVERS = ("batch", "stochastic", "dense")
_STEP = 0.5  # 1/ρ, as a share of the stability limit that the samples' second moment sets
_POWER_STEPS = 100
_RHO_UP, _RHO_DOWN = 2.0, 0.7


class State(NamedTuple):
    """The variables of algorithm 1, between two epochs."""

    model: Projections  # K, P
    sparse: Projections  # U, V
    multipliers: Projections  # Λ, Ψ


class Rates(NamedTuple):
    """The settings that can vary under `vmap`, and without recompiling."""

    alpha: Any = TMASettings.alpha  # strength of the ℓ2,1 term on K
    beta: Any = TMASettings.beta  # and on P
    eta: Any = None  # stochastic step size; unset, 1/ρ
    rho: Any = None  # ADMM penalty; unset, 1/η, or from the data if both are unset


_DEFAULT_RATES = Rates()


class History(NamedTuple):
    """What an epoch reports. From `solve`, each field has one entry per epoch."""

    objective: jax.Array  # eq. 5, as the epoch starts
    primal_residual: jax.Array  # ‖(K − U, P − V)‖
    dual_residual: jax.Array  # ρ ‖change of (U, V)‖
    rank: jax.Array  # non-zero rows of U and of V


def init(key: jax.Array, problem: Problem, model: Projections | None = None) -> State:
    """The state before the first epoch: U = K, V = P and Λ = Ψ = 0.

    Args:
        key: for a random start. The default start uses none.
        problem: from `make_problem`.
        model: K and P to restart from. Unset, both are 0.55 times the samples' principal axes.

    >>> from tma_jax.learners.tma import make_problem
    >>> init(jax.random.key(0), make_problem(jnp.eye(3), [0, 0, 1])).model.similarity.shape
    (3, 3)
    """
    model = model or first_projections(key, problem, TMASettings())
    chex.assert_shape(list(model), (None, problem.samples.shape[1]))
    return State(model, model, jax.tree.map(jnp.zeros_like, model))


@functools.cache
def _power_start(size: int) -> np.ndarray:
    """A constant, because each program would take a fifth of a second to compile the draw."""
    with jax.ensure_compile_time_eval():
        return np.asarray(jax.random.normal(jax.random.key(0), (size,), jnp.float32))


def with_rho(rates: Rates, problem: Problem, solver: str) -> Rates:
    """Sets ρ. Batch steps are stable below 1/‖Σ‖₂; stochastic ones feed on ⟨x, x′⟩, or ‖Σ‖_F."""
    if rates.rho is not None or rates.eta is not None:
        return rates if rates.rho is not None else rates._replace(eta=None, rho=1 / rates.eta)
    moment = problem.second_moment()
    size = jnp.linalg.norm(moment)
    if solver == "batch":

        def power_step(_: int, vector: jax.Array) -> jax.Array:
            return moment @ (vector / jnp.linalg.norm(vector))

        start = _power_start(max(len(moment), MAX_DIMENSIONS))[: len(moment)].astype(moment.dtype)
        size = jnp.linalg.norm(jax.lax.fori_loop(0, _POWER_STEPS, power_step, start))
    return rates._replace(rho=size / _STEP)


def _check(rates: Rates, solver: str) -> None:
    require_choice("solver", solver, SOLVERS)
    if solver in ("batch", "dense") or rates.eta is None or rates.rho is None:
        return
    traced = any(isinstance(rate, jax.core.Tracer) for rate in (rates.eta, rates.rho))
    if traced or not math.isclose(float(rates.eta) * float(rates.rho), 1, rel_tol=1e-6):
        raise InputError(
            f"The {solver} solver's O(r) step needs eta * rho = 1. Give only one of the two, or "
            "use the dense solver, which takes any."
        )


def _distance(first: Projections, second: Projections) -> jax.Array:
    gaps = jnp.concatenate([row_norms(a - b) for a, b in zip(first, second, strict=True)])
    return row_norms(gaps)


def epoch(
    state: State,
    key: jax.Array,
    problem: Problem,
    rates: Rates = _DEFAULT_RATES,
    *,
    solver: str = "batch",
    loss: str | Loss = "hinge",
    steps: int | None = None,
    mesh: jax.sharding.Mesh | None = None,
) -> tuple[State, History]:
    """Moves K and P (eq. 7-9), shrinks them into U and V (10-11), and updates Λ and Ψ (12-13).

    Args:
        state: from `init` or an earlier epoch.
        key: draws the pairs of the stochastic steps.
        problem: from `make_problem`.
        rates: α, β, η and ρ.
        solver: "batch" is linearised ADMM, K ← U − (Λ + ∇J)/ρ. "stochastic" is eq. 7-9 in O(r)
            per step, which needs ηρ = 1. "dense" is eq. 7-9 in O(r·d) per step, for any η and ρ.
        loss: "hinge" or `hinge_loss` (eq. 4), "logistic", or any `loss(score, label)` that acts
            element by element, with labels of 1 and -1.
        steps: T, the stochastic steps. Unset, 8 for each sample.
        mesh: spreads the rows of the full gradient over devices.

    Returns:
        The next state, and this epoch's `History`. `solve` has an example.
    """
    _check(rates, solver)
    loss = as_loss(loss)
    chex.assert_rank([rate for rate in rates if rate is not None], 0)
    chex.assert_shape(problem.weights, problem.samples.shape[:1] * 2)
    problem = opaque(problem)
    alpha, beta, eta, rho = with_rho(rates, problem, solver)
    eta, samples = 1 / rho if eta is None else eta, problem.samples
    projected = project(state.model, samples)
    risk, gradient = risk_and_gradient(projected, problem, loss, mesh)
    model = target = jax.tree.map(
        lambda u, dual, slope: u - (dual + slope) / rho, state.sparse, state.multipliers, gradient
    )
    if solver != "batch":
        draws = stochastic.draw_pairs(
            key, problem, max(steps or STEPS_PER_SAMPLE * len(samples), 2)
        )
        if solver == "dense":
            model = stochastic.dense_epoch(state.model, target, samples, draws, eta, rho, loss)
        else:
            model = low_rank.low_rank_epoch(projected, target, samples, draws, eta, loss)
    strengths = Projections(alpha, beta)
    sparse = jax.tree.map(
        lambda k, dual, strength: group_soft_threshold(k + dual / rho, strength / rho),
        *(model, state.multipliers, strengths),
    )
    multipliers = jax.tree.map(
        lambda dual, k, u: dual + rho * (k - u), state.multipliers, model, sparse
    )
    penalties = jax.tree.map(
        lambda k, strength: strength * row_norms(k).sum(), state.model, strengths
    )
    history = History(
        objective=risk + sum(penalties),
        primal_residual=_distance(model, sparse),
        dual_residual=rho * _distance(sparse, state.sparse),
        rank=jnp.stack([jnp.any(u != 0, axis=1).sum() for u in sparse]),
    )
    return State(model, sparse, multipliers), history


def solve(
    state: State,
    key: jax.Array,
    problem: Problem,
    rates: Rates = _DEFAULT_RATES,
    *,
    epochs: int = 40,
    solver: str = "batch",
    **options: Any,
) -> tuple[State, History]:
    """Minimises J(K, P) + α‖K‖₂,₁ + β‖P‖₂,₁ (eq. 5) by a `lax.scan` over `epochs` epochs.

    The other arguments, with the options `loss`, `steps` and `mesh`, are those of `epoch`.
    With every solver, `jax.grad` differentiates the result with respect to the samples, the
    start and the rates. It unrolls the epochs, so its memory grows with their number.

    Returns:
        The last state, whose `model` is K and P, and the `History` of all epochs.

    >>> from tma_jax.learners.tma import make_problem
    >>> key, problem = jax.random.key(0), make_problem(jnp.eye(4), [0, 0, 1, 1])
    >>> state, history = solve(init(key, problem), key, problem, Rates(rho=2.0), epochs=30)
    >>> bool(history.objective[-1] < history.objective[0] / 2)
    True
    """
    _check(rates, solver)
    problem = opaque(problem)
    rates = with_rho(rates, problem, solver)

    def step(state: State, key: jax.Array) -> tuple[State, History]:
        return epoch(state, key, problem, rates, solver=solver, **options)

    return jax.lax.scan(step, state, jax.random.split(key, epochs))


def adapt(state: State, history: History, rates: Rates) -> tuple[State, Rates]:
    """Our step between calls of `solve`, which lets a strong ℓ2,1 term converge.

    Rotating K or P from the left leaves the loss as it is. The penalty is then smallest when the
    rows are the singular directions, so a low rank shows as zero rows. ρ doubles if the objective
    rose, and otherwise falls, which lengthens the steps.
    """
    axes = jax.tree.map(lambda u: eigh(u @ u.T)[1].T[::-1], state.sparse)
    rotated = State._make(jax.tree.map(jnp.matmul, axes, part) for part in state)
    rose = jnp.any(jnp.diff(history.objective) > 0)
    return rotated, rates._replace(rho=rates.rho * jnp.where(rose, _RHO_UP, _RHO_DOWN))
