"""min ½ xᵀQx − cᵀx subject to 0 ≤ x ≤ upper and, optionally, hᵀx = 0.

Accelerated projected gradient, scaled by Q's diagonal, with restarts and an adaptive step. Q is
only ever multiplied with a vector, so it need not exist as a matrix.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

_ROOT_STEPS = 100


class BoxQP(NamedTuple):
    multiply: Callable[[jax.Array], jax.Array]  # x -> Qx
    diagonal: jax.Array
    linear: jax.Array  # c
    upper: jax.Array | float  # may be infinite
    signs: jax.Array | None = None  # h, of 1 and -1


class Solution(NamedTuple):
    """Also the warm start of a related problem."""

    x: jax.Array
    multiplier: jax.Array  # of the equality: an SVM's bias
    curvature: jax.Array  # 1 / step
    gap: jax.Array
    steps: jax.Array


class _State(NamedTuple):
    solution: Solution
    product: jax.Array  # Qx
    ahead: jax.Array  # the extrapolated point
    ahead_product: jax.Array
    streak: jax.Array  # steps since the last restart


def cold_start(size: int, dtype: jax.typing.DTypeLike) -> Solution:
    zero = jnp.zeros((), dtype)
    return Solution(jnp.zeros(size, dtype), zero, zero + 1, zero + jnp.inf, jnp.array(0))


def _project(
    point: jax.Array, rates: jax.Array, problem: BoxQP, guess: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """clip(point − ν·rates·h) at the ν where hᵀx = 0, by Newton steps inside a bracket."""
    signs, upper = problem.signs, problem.upper
    if signs is None:
        return jnp.clip(point, 0, upper), guess

    def at(multiplier: jax.Array) -> jax.Array:
        return jnp.clip(point - multiplier * rates * signs, 0, upper)

    def refine(state: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        multiplier, low, high, _, count = state
        x = at(multiplier)
        excess, slope = signs @ x, jnp.sum(jnp.where((x > 0) & (x < upper), rates, 0))
        low, high = jnp.where(excess > 0, multiplier, low), jnp.where(excess > 0, high, multiplier)
        newton = multiplier + excess / slope
        outward = multiplier + jnp.sign(excess) * (1 + jnp.abs(multiplier))
        fallback = jnp.where(jnp.isfinite(high - low), (low + high) / 2, outward)
        done = jnp.abs(excess) <= 50 * jnp.finfo(x.dtype).eps * x.sum()
        moved = jnp.where((newton > low) & (newton < high), newton, fallback)
        return (
            jnp.where(done, multiplier, moved),
            low,
            high,
            done | (moved == multiplier),
            count + 1,
        )

    infinity = jnp.full_like(guess, jnp.inf)
    start: tuple[jax.Array, ...] = (guess, -infinity, infinity, jnp.array(False), jnp.array(0))
    found = jax.lax.while_loop(lambda s: ~s[3] & (s[4] < _ROOT_STEPS), refine, start)[0]
    return at(found), found


def solve_box_qp(
    problem: BoxQP,
    start: Solution,
    tolerance: jax.Array | float,
    max_steps: int,
    reach: jax.Array | float | None = None,
) -> Solution:
    """Stops once the duality gap is at most `tolerance`. `start.x` must be feasible.

    Without an upper bound the gap is finite only at the optimum; `reach` then stands in for it.
    """
    scale = jnp.maximum(problem.diagonal, 1e-3 * problem.diagonal.mean() + 1e-20)
    reach = problem.upper if reach is None else reach

    def step(state: _State) -> _State:
        last = state.solution
        rates = 1 / (last.curvature * scale)
        point = state.ahead - rates * (state.ahead_product - problem.linear)
        x, multiplier = _project(point, rates, problem, last.multiplier)
        product, move = problem.multiply(x), x - state.ahead
        length = move @ (move / rates)
        too_long = move @ (product - state.ahead_product) > length + 1e-25
        streak = jnp.where(move @ ((x - last.x) / rates) < 0, 0, state.streak + 1)
        momentum = (streak / (streak + 3)).astype(x.dtype)
        slope = product - problem.linear
        slope += 0 if problem.signs is None else multiplier * problem.signs
        gap = jnp.sum(jnp.where(slope > 0, x * slope, -slope * jnp.where(x > reach, x, reach - x)))
        accepted = _State(
            Solution(x, multiplier, jnp.maximum(0.93 * last.curvature, 1e-6), gap, last.steps + 1),
            product,
            x + momentum * (x - last.x),
            product + momentum * (product - state.product),
            streak,
        )
        shorter = last._replace(curvature=2 * last.curvature, steps=last.steps + 1)
        rejected = state._replace(solution=shorter)
        return jax.tree.map(lambda a, b: jnp.where(too_long, a, b), rejected, accepted)

    product = problem.multiply(start.x)
    fresh = start._replace(gap=jnp.full_like(start.gap, jnp.inf), steps=jnp.array(0))
    return jax.lax.while_loop(
        lambda s: (s.solution.gap > tolerance) & (s.solution.steps < max_steps),
        step,
        _State(fresh, product, start.x, product, jnp.array(0)),
    ).solution
