"""The stochastic epoch in O(r) a step, with the iterates of `stochastic.dense_epoch` at ηρ = 1.

There K̃ cancels out of eq. 7. With (A, B) = `target` and (p, g) the latest pair, what is left is
K̃ = A + u gᵀ + v pᵀ and P̃ = B − w (p − g)ᵀ, so three r-vectors carry the whole state.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.experimental.xla_metadata import set_xla_metadata

from tma_jax.learners.tma.objective import Projections, project
from tma_jax.learners.tma.stochastic import Draws

_GRAM_UP_TO = 4096
_LANES = 32
_ONE_FUNCTION_UP_TO = 2048
Vectors = tuple[jax.Array, jax.Array, jax.Array]
Totals = tuple[jax.Array, jax.Array]


class Scalars(NamedTuple):
    """What a step needs beside vectors; all of it is known before the epoch runs."""

    label: jax.Array
    push: jax.Array  # η y
    before: jax.Array  # η y if the pair is inside the snapshot's margin, else 0
    last_pp: jax.Array  # ⟨last probe, this probe⟩, and so on
    last_pg: jax.Array
    last_gp: jax.Array
    last_gg: jax.Array
    pp: jax.Array
    pg: jax.Array
    gg: jax.Array


def step(
    carry: Vectors,
    probe: Sequence[jax.Array],
    gallery: Sequence[jax.Array],
    s: Scalars,
    total: Callable[[jax.Array], jax.Array] = jnp.sum,
) -> Vectors:
    """The next (u, v, w). `probe` and `gallery` are a sample's projections by A, K, B and P."""
    u, v, w = carry
    gap = probe[2] - gallery[2] - w * (s.last_pp - s.last_pg - s.last_gp + s.last_gg)
    distance = total(gap**2) / 2

    def pull(alike_p: jax.Array, alike_g: jax.Array) -> jax.Array:
        return jnp.where(s.label * (total(alike_p * alike_g) - distance) < 1, s.push, 0)

    alike_p = probe[0] + u * s.last_gp + v * s.last_pp
    alike_g = gallery[0] + u * s.last_gg + v * s.last_pg
    now = pull(alike_p, alike_g)
    u, v = now * alike_p - s.before * probe[1], now * alike_g - s.before * gallery[1]
    # Eq. 8 tests the margin after K̃ has moved.
    after = pull(probe[0] + u * s.pg + v * s.pp, gallery[0] + u * s.gg + v * s.pg)
    return u, v, after * gap - s.before * (probe[3] - gallery[3])


def _total_in_lanes(terms: jax.Array) -> jax.Array:
    """XLA's CPU code keeps the order of a sum, so only columns side by side use SIMD."""
    return terms.reshape(-1, _LANES).sum(axis=0).sum()


@jax.jit
def _scan(table: jax.Array, first_w: jax.Array, pairs: jax.Array, scalars: jax.Array) -> Totals:
    rank = len(first_w)
    extra = (0, -rank % _LANES)
    table, first_w = jnp.pad(table, [(0, 0), (0, 0), extra]), jnp.pad(first_w, extra)

    def rows(sample: jax.Array) -> list[jax.Array]:
        starts = [(sample, jnp.uint32(k), jnp.uint32(0)) for k in range(4)]
        return [jax.lax.dynamic_slice(table, at, (1, 1, len(first_w)))[0, 0] for at in starts]

    def add(totals: jax.Array, sample: jax.Array, change: jax.Array) -> jax.Array:
        row = jax.lax.dynamic_index_in_dim(totals, sample, keepdims=False)
        return jax.lax.dynamic_update_index_in_dim(totals, row + change, sample, 0)

    def one(carry: Any, inputs: Any) -> tuple[Any, None]:
        (p, g), values = inputs
        u, v, w = step(carry[0], rows(p), rows(g), Scalars(*values), _total_in_lanes)
        return ((u, v, w), tuple(map(add, carry[1], (p, g, p, g), (v, u, w, w)))), None

    # Four tables where two would do: XLA copies a table that is written twice in one step.
    zero, zeros = jnp.zeros_like(first_w), jnp.zeros_like(table[:, 0])
    start = ((zero, zero, first_w), (zeros,) * 4)
    v, u, w_at_p, w_at_g = jax.lax.scan(one, start, (pairs.astype(jnp.uint32), scalars))[0][1]
    return (v + u)[:, :rank], (w_at_g - w_at_p)[:, :rank]


@jax.custom_batching.sequential_vmap
def _scan_as_one_function(*arguments: jax.Array) -> Totals:
    """JAX 0.10 dispatches each operation of a CPU loop, unless its call has these marks.

    XLA sets them itself only on loops over a few bytes. They fail on a call that holds a library
    kernel, as sums of 4,096 terms do, so they stay with the sizes and the version that were tried.
    """
    return set_xla_metadata(_scan(*arguments), xla_cpu_small_call="true", inlineable="false")


def scan_steps(
    table: jax.Array, first_w: jax.Array, pairs: jax.Array, scalars: jax.Array
) -> Totals:
    """Runs the steps on `table` (n, 4, r). Returns each sample's coefficients in ΣK̃ and ΣP̃."""
    tried = jax.__version_info__ < (0, 11) and len(first_w) <= _ONE_FUNCTION_UP_TO
    run = _scan_as_one_function if tried and jax.default_backend() == "cpu" else _scan
    return run(table, first_w, pairs, scalars)


def _products(rows: jax.Array, left: jax.Array, right: jax.Array) -> jax.Array:
    """⟨rows[left], rows[right]⟩, from the Gram matrix where that is small and pays."""
    if len(rows) <= _GRAM_UP_TO and len(rows) ** 2 < 50 * left.size:
        return (rows @ rows.T)[left, right]
    return jax.lax.map(
        lambda pair: jnp.sum(rows[pair[0]] * rows[pair[1]], axis=-1), (left, right), batch_size=64
    )


def _scalars(projected: Projections, samples: jax.Array, draws: Draws, eta: jax.Array) -> Scalars:
    p, g = draws.pairs.T
    last_p, last_g = jnp.roll(p, 1), jnp.roll(g, 1)
    left, right = jnp.stack([last_p, last_p, last_g, last_g, p], 1), jnp.stack([p, g, p, g, g], 1)
    *last, pg = _products(samples, left, right).T
    lengths, half_norms = jnp.sum(samples**2, 1), jnp.sum(projected.dissimilarity**2, 1) / 2
    scores = _products(jnp.hstack(projected), p, g) - half_norms[p] - half_norms[g]
    push = eta * draws.labels
    before = jnp.where(draws.labels * scores < 1, push, 0)
    return Scalars._make([draws.labels, push, before, *last, lengths[p], pg, lengths[g]])


def low_rank_epoch(
    projected: Projections,
    target: Projections,
    samples: jax.Array,
    draws: Draws,
    eta: jax.Array,
    run_steps: Callable[..., Totals] = scan_steps,
) -> Projections:
    """The mean iterate (eq. 9). `projected` holds the snapshot's projections of the samples."""
    fixed, s = project(target, samples), _scalars(projected, samples, draws, eta)
    # The first step starts from the snapshot: its K terms cancel, and only P̃ can move.
    p, g = draws.pairs[0]
    gap = projected.dissimilarity[p] - projected.dissimilarity[g]
    inside = s.label[0] * (fixed.similarity[p] @ fixed.similarity[g] - gap @ gap / 2) < 1
    w = (s.push[0] * inside - s.before[0]) * gap
    table = jnp.stack([fixed[0], projected[0], fixed[1], projected[1]], axis=1)
    alike, apart = run_steps(table, w, draws.pairs[1:], jnp.column_stack(s)[1:])
    sums = Projections(alike, apart.at[p].add(-w).at[g].add(w))
    return jax.tree.map(lambda base, total: base + total.T @ samples / len(s.label), target, sums)
