"""K and P around the solver: their start, and their pruning and tempering at the end."""

from typing import Any

import jax
import jax.numpy as jnp

from tma_jax.learners.tma.objective import Projections
from tma_jax.learners.tma.problem import Problem
from tma_jax.learners.tma.settings import TMASettings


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
    axes = jnp.linalg.eigh(moment - jnp.diag(~real) * jnp.trace(moment))[1].T[::-1]
    return start_along(axes * real[:, None], settings)


def finished(model: Projections, sparse: Projections, scale: Any, temper: Any) -> Projections:
    """Zeroes the rows that are zero in U and V, and raises singular values / `scale` to `temper`.

    The rows come out longest first, so the zero ones are last.
    """

    def finish(matrix: jax.Array, support: jax.Array) -> jax.Array:
        matrix *= support.any(axis=1, keepdims=True)
        unit = jnp.abs(matrix).max() + 1e-30  # The square of a dying row would underflow.
        squares, axes = jnp.linalg.eigh((matrix / unit) @ (matrix / unit).T)
        stretch = jnp.sqrt(jnp.maximum(squares, 1e-6 * (squares[-1] + 1))) * unit / scale
        return (axes * stretch ** (temper - 1)).T[::-1] @ matrix

    return jax.tree.map(finish, model, sparse)
