"""K and P around the solver: their start, and their pruning and tempering at the end."""

from typing import Any

import jax
import jax.numpy as jnp

from tma_jax.learners.tma.objective import Projections
from tma_jax.learners.tma.problem import Problem
from tma_jax.learners.tma.settings import TMASettings
from tma_jax.numerics.spectral import eigh, scaled_eigenvectors

# A direction counts toward the effective rank from this share of the largest singular value.
_NEGLIGIBLE = 0.01


def start_along(axes: Any, settings: TMASettings) -> Projections:
    """Scales `axes` into K and P. A term that is switched off is zero, and stays so."""
    scales = [settings.start_scale * (settings.terms in ("both", t)) for t in Projections._fields]
    return Projections(scales[0] * axes, scales[1] * axes)


def first_projections(
    key: jax.Array, problem: Problem, settings: TMASettings, width: Any = None
) -> Projections:
    """The start of a first fit. Columns of the samples from `width` on are padding."""
    moment = problem.second_moment()
    width = len(moment) if width is None else width
    real = jnp.arange(len(moment)) < width
    if settings.start == "random":
        drawn = jax.random.normal(key, (2, *moment.shape), moment.dtype) / jnp.sqrt(width)
        both = (start_along(axes * real * real[:, None], settings) for axes in drawn)
        return Projections._make(start[term] for term, start in enumerate(both))
    # Along the principal axes, the ℓ2,1 term can tell weak rows from strong. Padding sorts last.
    _, axes = scaled_eigenvectors(jnp.ones_like, moment - jnp.diag(~real) * jnp.trace(moment))
    return start_along(axes * real[:, None], settings)


def _tempering(squares: jax.Array, floor: jax.Array, unit: jax.Array, temper: Any) -> jax.Array:
    kept = squares > floor
    stretch = jnp.sqrt(jnp.where(kept, squares, 1)) * unit
    return jnp.where(kept, stretch ** (temper - 1), 0)


def finish(
    state: Any, temper: Any = TMASettings.temper, start_scale: Any = TMASettings.start_scale
) -> Projections:
    """K and P as `fit` returns them: pruned, and with their singular values tempered.

    Rows that are zero in U and V are dropped, as in the paper. The rest is ours: so are singular
    values under 1% of the largest, and each other one σ becomes s (σ / s) ** temper.

    Args:
        state: from `solve`.
        temper: below 1, it curbs overfitting. 1 leaves the singular values as they are.
        start_scale: s, the length of the rows that K and P started with.

    Returns:
        K and P. Their rows are the singular directions, longest first, so dropped ones are last.
    """
    pruned = jax.tree.map(lambda k, u: k * u.any(axis=1, keepdims=True), state.model, state.sparse)
    # In this unit, the square of a dying row does not underflow.
    unit = jax.lax.stop_gradient(jnp.abs(jnp.vstack(pruned)).max()) + 1e-30
    grams = [(matrix / unit) @ (matrix / unit).T for matrix in pruned]
    largest = jnp.concatenate([eigh(gram)[0] for gram in grams]).max()
    floor = jax.lax.stop_gradient(_NEGLIGIBLE**2 * largest)
    turns = [
        scaled_eigenvectors(_tempering, x, floor, unit / start_scale, temper)[1] for x in grams
    ]
    return Projections._make(map(jnp.matmul, turns, pruned))
