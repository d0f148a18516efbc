"""MLAPG (Liao and Li, ICCV 2015): a logistic loss over a PSD matrix, by accelerated descent."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from tma_jax.numerics.compiled import precise_jit
from tma_jax.numerics.proximal import project_psd

_MAX_STEPS, _TOLERANCE = 300, 1e-4


class _State(NamedTuple):
    matrix: jax.Array
    ahead: jax.Array
    rate: jax.Array
    loss: jax.Array
    change: jax.Array
    steps: jax.Array


def _distances(matrix: jax.Array, samples: jax.Array) -> jax.Array:
    products = samples @ matrix @ samples.T
    return jnp.diag(products)[:, None] + jnp.diag(products) - 2 * products


@precise_jit
def mlapg(samples: jax.Array, labels: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """M, the threshold and the loss, for `labels` (n, n) of 1, -1 and 0 for unknown."""
    weights = (labels > 0) / jnp.sum(labels > 0) + (labels < 0) / jnp.sum(labels < 0)
    start = jnp.eye(samples.shape[1], dtype=samples.dtype)
    threshold = jnp.mean(_distances(start, samples), where=labels != 0)

    def loss(matrix: jax.Array) -> jax.Array:
        margins = labels * (_distances(matrix, samples) - threshold)
        return jnp.sum(weights * jax.nn.softplus(margins))

    def step(state: _State) -> _State:
        value, gradient = jax.value_and_grad(loss)(state.ahead)
        matrix = project_psd(state.ahead - state.rate * gradient)
        move, reached = matrix - state.ahead, loss(matrix)
        bound = value + jnp.sum(move * (gradient + move / (2 * state.rate)))
        momentum = state.steps / (state.steps + 3)
        ahead = matrix + momentum * (matrix - state.matrix)
        change = jnp.abs(state.loss - reached)
        accepted = _State(matrix, ahead, state.rate, reached, change, state.steps + 1)
        rejected = state._replace(rate=state.rate / 2)
        return jax.tree.map(lambda a, b: jnp.where(reached <= bound, a, b), accepted, rejected)

    rate, infinity = 2048 / threshold**2, jnp.full_like(threshold, jnp.inf)
    final = jax.lax.while_loop(
        lambda s: (s.steps < _MAX_STEPS) & (s.change > _TOLERANCE) & (s.rate > 1e-9 * rate),
        step,
        _State(start, start, rate, infinity, infinity, jnp.zeros_like(threshold)),
    )
    return final.matrix, threshold, final.loss
