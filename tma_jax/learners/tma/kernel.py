"""The O(r) steps as one Pallas kernel, so that a GPU launches once an epoch and not once a step."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl
from jax.experimental.pallas import triton

from tma_jax.learners.tma.low_rank import Scalars, Totals, Vectors, step
from tma_jax.learners.tma.objective import Loss


def _kernel(
    loss: Loss, table: Any, first_w: Any, pairs: Any, scalars: Any, _: Any, totals: Any
) -> None:
    def one(t: jax.Array, carry: Vectors) -> Vectors:
        p, g = pairs[t, 0], pairs[t, 1]
        probe, gallery = ([table[sample, k, :] for k in range(4)] for sample in (p, g))
        values = Scalars(*(scalars[t, k] for k in range(len(Scalars._fields))))
        u, v, w = step(carry, probe, gallery, values, loss)
        for sample, matrix, change in ((p, 0, v), (g, 0, u), (p, 1, -w), (g, 1, w)):
            totals[sample, matrix, :] += change
        return u, v, w

    w = first_w[...]
    jax.lax.fori_loop(0, pairs.shape[0], one, (jnp.zeros_like(w), jnp.zeros_like(w), w))


def kernel_steps(
    loss: Loss, table: jax.Array, first_w: jax.Array, pairs: jax.Array, scalars: jax.Array
) -> Totals:
    """`low_rank.scan_steps`, compiled by Triton on NVIDIA GPUs and interpreted elsewhere."""
    size, _, rank = table.shape
    extra = (0, pl.next_power_of_2(rank) - rank)  # Triton loads only powers of two.
    zeros = jnp.zeros((size, 2, rank + extra[1]), table.dtype)

    def call(**options: Any) -> Any:
        kernel = functools.partial(_kernel, loss)
        shape = jax.ShapeDtypeStruct(zeros.shape, zeros.dtype)
        return pl.pallas_call(kernel, shape, input_output_aliases={4: 0}, **options)

    totals = jax.lax.platform_dependent(
        jnp.pad(table, [(0, 0), (0, 0), extra]),
        jnp.pad(first_w, extra),
        pairs,
        scalars,
        zeros,
        cuda=call(compiler_params=triton.CompilerParams(num_warps=4, num_stages=1)),
        default=call(interpret=True),
    )
    return totals[:, 0, :rank], totals[:, 1, :rank]
