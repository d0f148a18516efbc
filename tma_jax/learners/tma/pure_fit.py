"""A fit as one pure function: the rounds of the learner's fit, without visits to the host."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from tma_jax.learners.tma import admm, matrices
from tma_jax.learners.tma.objective import Projections
from tma_jax.learners.tma.problem import Problem
from tma_jax.learners.tma.settings import EPOCHS_PER_CHECK, TMASettings, has_diverged
from tma_jax.numerics.compiled import bucket


class _Fitting(NamedTuple):
    state: admm.State
    rates: admm.Rates
    epochs: jax.Array  # so far
    first: jax.Array  # (2,) the objective and the dual residual of the first epoch
    objective: jax.Array  # of the latest
    done: jax.Array


def _adapted(wanted: Any, state: admm.State, history: admm.History, rates: admm.Rates) -> Any:
    """Under `vmap`, a `cond` always runs its branch. This loop runs it only if one fit needs it."""

    def once(carry: Any) -> Any:
        return jnp.array(False), admm.adapt(carry[1][0], history, carry[1][1])

    return jax.lax.while_loop(lambda carry: carry[0], once, (wanted, (state, rates)))[1]


def fit_projections(
    key: jax.Array, problem: Problem, settings: TMASettings, previous: Projections | None = None
) -> Projections:
    """K and P, from `previous` or afresh. They are NaN if the fit diverges."""
    size, zero = len(problem.samples), jnp.zeros((), problem.samples.dtype)
    options = settings.solve_options(bucket(size), (size // 2) ** 2)
    limit = settings.most_epochs(warm=previous is not None)

    def advance(run: _Fitting, epochs: int = EPOCHS_PER_CHECK) -> _Fitting:
        part, rates = jax.random.fold_in(key, run.epochs), run.rates
        state, history = admm.solve(run.state, part, problem, rates, epochs=epochs, **options)
        start = jnp.stack([history.objective[0], history.dual_residual[0]])
        first = jnp.where(run.epochs, run.first, start)
        done = settings.stops_early & settings.has_converged(first[1], history.dual_residual[-1])
        done |= run.epochs + epochs >= limit
        if settings.adapts is not False:
            state, rates = _adapted(settings.adapts & ~done, state, history, rates)
        return _Fitting(state, rates, run.epochs + epochs, first, history.objective[-1], done)

    def has_a_whole_round(run: _Fitting) -> jax.Array:
        return ~run.done & (run.epochs + EPOCHS_PER_CHECK <= limit)

    state = admm.init(key, problem, previous or matrices.first_projections(key, problem, settings))
    rates = admm.with_rho(admm.Rates(*settings.rates()), problem, options["solver"])
    rates = jax.tree.map(lambda rate: jnp.asarray(rate, zero.dtype), rates)
    run = _Fitting(state, rates, jnp.array(0), jnp.stack([zero, zero]), zero, jnp.array(False))
    run = jax.lax.while_loop(has_a_whole_round, advance, run)
    if rest := (settings.epochs or 0) % EPOCHS_PER_CHECK:
        run = advance(run, rest)
    model = matrices.finish(run.state, settings.temper, settings.start_scale)
    diverged = has_diverged(run.first[0], run.objective)
    return jax.tree.map(lambda matrix: jnp.where(diverged, jnp.nan, matrix), model)
