"""LADF (Li et al., CVPR 2013): an SVM over the quadratic ½xᵀAx + ½yᵀAy + xᵀBy + b."""

import jax
import jax.numpy as jnp
import numpy as np

from tma_jax.learners.metric import Metric
from tma_jax.numerics.box_qp import BoxQP, cold_start, solve_box_qp
from tma_jax.numerics.compiled import precise_jit

_MAX_STEPS, _TOLERANCE = 1000, 1e-3


@precise_jit
def ladf(
    samples: jax.Array, pairs: jax.Array, labels: jax.Array, cost: float
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """A, B and b that minimise ½‖A‖² + ½‖B‖² + hinge losses, 1 being a match.

    A match costs `cost`, and the non-matches together weigh as much as the matches.
    """
    first, second = pairs.T

    def matrices(weights: jax.Array) -> tuple[jax.Array, jax.Array]:
        grid = jnp.zeros((len(samples),) * 2, samples.dtype).at[first, second].add(weights / 2)
        cross = samples.T @ (grid @ samples)
        return (samples.T * (grid.sum(0) + grid.sum(1))) @ samples, cross + cross.T

    def decide(own: jax.Array, cross: jax.Array) -> jax.Array:
        halves = jnp.sum((samples @ own) * samples, axis=1) / 2
        return halves[first] + halves[second] + (samples @ cross @ samples.T)[first, second]

    norms, inner = jnp.sum(samples**2, axis=1), (samples @ samples.T)[first, second]
    diagonal = (norms[first] + norms[second]) ** 2 / 4 + inner**2
    upper = cost * jnp.where(labels > 0, 1, jnp.sum(labels > 0) / jnp.sum(labels < 0))
    problem = BoxQP(
        lambda x: labels * decide(*matrices(labels * x)), diagonal, labels**2, upper, labels
    )
    start = cold_start(len(labels), samples.dtype)
    found = solve_box_qp(problem, start, _TOLERANCE * upper.sum(), _MAX_STEPS)
    return *matrices(labels * found.x), found.multiplier


def as_metric(own: np.ndarray, cross: np.ndarray, bias: float) -> Metric:
    (own_values, own_axes), (cross_values, cross_axes) = map(np.linalg.eigh, (own, cross))
    zeros = np.zeros(len(own))
    rows = np.vstack([own_axes.T, cross_axes.T])
    values = np.r_[own_values / 2, cross_values]
    return Metric(
        (rows * np.sqrt(np.abs(values))[:, None]).astype(np.float32),
        np.r_[zeros, np.sign(cross_values)].astype(np.float32),
        np.r_[np.sign(own_values), zeros].astype(np.float32),
        float(bias),
    )
