"""The stochastic epoch in O(r) per step, with the iterates of `stochastic.dense_epoch` at ηρ = 1.

There K̃ cancels out of eq. 7. With (A, B) = `target` and (p, g) the latest pair, what is left is
K̃ = A + u gᵀ + v pᵀ and P̃ = B − w (p − g)ᵀ, so three r-vectors carry the whole state.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from tma_jax.learners.tma.objective import (
    Loss,
    Projections,
    loss_and_pull,
    project,
    projected_score,
    score_vectors,
)
from tma_jax.learners.tma.stochastic import Draws
from tma_jax.numerics.segments import SEGMENT, scan_in_segments

_GRAM_UP_TO = 4096
_LANES = 32
WORKING_BYTES = 128 << 20  # the most that one trial's segments take, beside its table
_BLOCK_BYTES = WORKING_BYTES // 4  # of a block's states, which XLA holds in several copies
Vectors = tuple[jax.Array, jax.Array, jax.Array]
Rows = Sequence[jax.Array] | jax.Array
Totals = tuple[jax.Array, jax.Array]


class Scalars(NamedTuple):
    """What a step needs beside vectors; all of it is known before the epoch runs."""

    label: jax.Array
    eta: jax.Array
    before: jax.Array  # η times the pair's pull at the snapshot
    last_pp: jax.Array  # ⟨last probe, this probe⟩, and so on
    last_pg: jax.Array
    last_gp: jax.Array
    last_gg: jax.Array
    pp: jax.Array
    pg: jax.Array
    gg: jax.Array


def _step(
    carry: Vectors,
    probe: Rows,
    gallery: Rows,
    s: Scalars,
    loss: Loss,
    total: Callable[[jax.Array], jax.Array],
) -> Vectors:
    """The next (u, v, w). `probe` and `gallery` are a sample's projections by A, K, B and P."""
    u, v, w = carry
    gap = probe[2] - gallery[2] - w * (s.last_pp - s.last_pg - s.last_gp + s.last_gg)

    def pull(alike_p: jax.Array, alike_g: jax.Array) -> jax.Array:
        sides = Projections(alike_p, gap), Projections(alike_g, jnp.zeros_like(gap))
        return s.eta * loss_and_pull(loss, projected_score(*sides, total), s.label)[1]

    alike_p = probe[0] + u * s.last_gp + v * s.last_pp
    alike_g = gallery[0] + u * s.last_gg + v * s.last_pg
    now = pull(alike_p, alike_g)
    u, v = now * alike_p - s.before * probe[1], now * alike_g - s.before * gallery[1]
    # Eq. 8 takes the loss after K̃ has moved.
    after = pull(probe[0] + u * s.pg + v * s.pp, gallery[0] + u * s.gg + v * s.pg)
    return u, v, after * gap - s.before * (probe[3] - gallery[3])


def _total_in_lanes(terms: jax.Array) -> jax.Array:
    """XLA's CPU code keeps the order of a sum, so only columns side by side use SIMD."""
    return terms.reshape(-1, _LANES).sum(axis=0).sum()


@functools.partial(jax.jit, static_argnums=0)
def _scan(
    loss: Loss, table: jax.Array, first_w: jax.Array, pairs: jax.Array, scalars: jax.Array
) -> Totals:
    """Runs the steps on `table` (n, 4, r). Returns each sample's coefficients in ΣK̃ and ΣP̃."""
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
        u, v, w = _step(carry[0], rows(p), rows(g), Scalars(*values), loss, _total_in_lanes)
        return ((u, v, w), tuple(map(add, carry[1], (p, g, p, g), (v, u, w, w)))), None

    # Four tables where two would do: XLA copies a table that is written twice in one step.
    zero, zeros = jnp.zeros_like(first_w), jnp.zeros_like(table[:, 0])
    start = ((zero, zero, first_w), (zeros,) * 4)
    v, u, w_at_p, w_at_g = jax.lax.scan(one, start, (pairs.astype(jnp.uint32), scalars))[0][1]
    return (v + u)[:, :rank], (w_at_g - w_at_p)[:, :rank]


def _in_blocks(
    loss: Loss, table: jax.Array, first_w: jax.Array, pairs: jax.Array, scalars: jax.Array
) -> Totals:
    """`_scan`, a block of steps at a time, with each block's segments side by side."""
    steps, first = len(pairs), jnp.zeros((3, len(first_w)), table.dtype).at[2].set(first_w)
    segments = math.ceil(steps / SEGMENT)
    blocks = math.ceil(segments / max(_BLOCK_BYTES // (SEGMENT * first.nbytes), 1))
    order = jnp.arange(blocks * math.ceil(segments / blocks) * SEGMENT).reshape(blocks, -1)
    # A state is a difference of terms this large, so it is known only up to their rounding.
    tolerance = jnp.finfo(table.dtype).eps * Scalars(*scalars[0]).eta * jnp.abs(table).max()

    def step(state: jax.Array, inputs: Any) -> jax.Array:
        (p, g), values = inputs
        u, v, w = state
        return jnp.stack(_step((u, v, w), table[p], table[g], Scalars(*values), loss, jnp.sum))

    def block(carry: Any, numbers: jax.Array) -> tuple[Any, None]:
        state, (alike, apart) = carry
        # The last block is filled up with the first steps again, which add nothing.
        inputs = pairs[numbers % steps], scalars[numbers % steps]
        states, _ = scan_in_segments(step, state, inputs, tolerance)
        p, g = jnp.where(numbers < steps, inputs[0].T, len(table))
        u, v, w = states.swapaxes(0, 1)
        alike = alike.at[p].add(v, mode="drop").at[g].add(u, mode="drop")
        apart = apart.at[p].add(-w, mode="drop").at[g].add(w, mode="drop")
        return (states[-1], (alike, apart)), None

    zeros = jnp.zeros_like(table[:, 0])
    return jax.lax.scan(block, (first, (zeros, zeros)), order)[0][1]


@functools.partial(jax.jit, static_argnums=0)
def _segmented(loss: Loss, table: jax.Array, *arguments: jax.Array) -> Totals:
    """`_in_blocks`, with the derivatives of `_scan`, since its own loop cannot be reversed."""
    # The arrays that a user's loss closes over become arguments, to keep their derivatives.
    closed, constants = jax.closure_convert(loss, table[0, 0, 0], table[0, 0, 0])

    def run(runner: Callable[..., Totals], constants: list, *arguments: jax.Array) -> Totals:
        return runner(lambda score, label: closed(score, label, *constants), *arguments)

    steps = jax.custom_jvp(functools.partial(run, _in_blocks))
    steps.defjvp(functools.partial(jax.jvp, functools.partial(run, _scan)))
    return steps(constants, table, *arguments)


def _runs_in_segments() -> bool:
    """An accelerator spends far longer launching a step than computing it. A CPU does not."""
    return jax.default_backend() != "cpu"


def _products(first: jax.Array, second: jax.Array, left: jax.Array, right: jax.Array) -> jax.Array:
    """⟨first[left], second[right]⟩, from the whole matrix where that is small and pays."""
    if len(first) <= _GRAM_UP_TO and len(first) ** 2 < 50 * left.size:
        return (first @ second.T)[left, right]
    return jax.lax.map(
        lambda pair: jnp.sum(first[pair[0]] * second[pair[1]], -1), (left, right), batch_size=64
    )


def _scalars(
    projected: Projections, samples: jax.Array, draws: Draws, eta: jax.Array, loss: Loss
) -> Scalars:
    p, g = draws.pairs.T
    last_p, last_g = jnp.roll(p, 1), jnp.roll(g, 1)
    left, right = jnp.stack([last_p, last_p, last_g, last_g, p], 1), jnp.stack([p, g, p, g, g], 1)
    *last, pg = _products(samples, samples, left, right).T
    lengths, etas = jnp.sum(samples**2, 1), jnp.full_like(draws.labels, eta)
    before = eta * loss_and_pull(loss, _products(*score_vectors(projected), p, g), draws.labels)[1]
    return Scalars._make([draws.labels, etas, before, *last, lengths[p], pg, lengths[g]])


def low_rank_epoch(
    projected: Projections,
    target: Projections,
    samples: jax.Array,
    draws: Draws,
    eta: jax.Array,
    loss: Loss,
) -> Projections:
    """The mean iterate (eq. 9). `projected` holds the snapshot's projections of the samples."""
    fixed, s = project(target, samples), _scalars(projected, samples, draws, eta, loss)
    # The first step starts from the snapshot: its K terms cancel, and only P̃ can move.
    p, g = draws.pairs[0]
    probe, gallery = (Projections(fixed.similarity[i], projected.dissimilarity[i]) for i in (p, g))
    after = eta * loss_and_pull(loss, projected_score(probe, gallery), s.label[0])[1]
    w = (after - s.before[0]) * (probe.dissimilarity - gallery.dissimilarity)
    # One table holds both terms, so the one of lower rank is padded.
    rank = max(map(len, target))
    rows = (fixed[0], projected[0], fixed[1], projected[1])
    table = jnp.stack([jnp.pad(x, [(0, 0), (0, rank - x.shape[1])]) for x in rows], axis=1)
    w = jnp.pad(w, (0, rank - len(w)))
    run = _segmented if _runs_in_segments() else _scan
    alike, apart = run(loss, table, w, draws.pairs[1:], jnp.column_stack(s)[1:])
    sums = Projections(alike, apart.at[p].add(-w).at[g].add(w))
    return jax.tree.map(
        lambda base, total: base + total.T[: len(base)] @ samples / len(s.label), target, sums
    )
