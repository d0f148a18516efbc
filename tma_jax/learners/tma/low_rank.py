"""The stochastic epoch in O(r) a step, with the iterates of `stochastic.dense_epoch` at ηρ = 1.

There K̃ cancels out of eq. 7. With (A, B) = `target` and (p, g) the latest pair, what is left is
K̃ = A + u gᵀ + v pᵀ and P̃ = B − w (p − g)ᵀ, so three r-vectors carry the whole state.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from tma_jax.learners.tma.objective import Projections, project
from tma_jax.learners.tma.stochastic import Draws

_GRAM_UP_TO = 4096
_CHUNK = 128
Vectors = tuple[jax.Array, jax.Array, jax.Array]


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


def _sums(terms: Vectors) -> Vectors:
    # One joint reduction: on the CPU a step costs what its number of operations costs.
    zero = jnp.zeros((), terms[0].dtype)
    return jax.lax.reduce(terms, (zero,) * 3, lambda a, b: tuple(map(jnp.add, a, b)), (0,))


def step(
    carry: Vectors,
    probe: Sequence[jax.Array],
    gallery: Sequence[jax.Array],
    s: Scalars,
    sums: Callable[[Vectors], Vectors] = _sums,
) -> Vectors:
    """The next (u, v, w). `probe` and `gallery` are a sample's projections by A, K, B and P."""
    u, v, w = carry
    alike_p = probe[0] + u * s.last_gp + v * s.last_pp
    alike_g = gallery[0] + u * s.last_gg + v * s.last_pg
    gap = probe[2] - gallery[2] - w * (s.last_pp - s.last_pg - s.last_gp + s.last_gg)

    def correction(pull: jax.Array | float) -> tuple[jax.Array, jax.Array]:
        return pull * alike_p - s.before * probe[1], pull * alike_g - s.before * gallery[1]

    def moved(u: jax.Array, v: jax.Array) -> jax.Array:
        return (probe[0] + u * s.pg + v * s.pp) * (gallery[0] + u * s.gg + v * s.pg)

    # Eq. 8 tests the margin after K̃ has moved, so score both ways in which it can move.
    terms = (alike_p * alike_g, moved(*correction(0)), moved(*correction(s.push)))
    now, idle, pulled = sums((terms[0] - gap**2 / 2, terms[1] - gap**2 / 2, terms[2] - gap**2 / 2))
    active = s.label * now < 1
    after = jnp.where(s.label * jnp.where(active, pulled, idle) < 1, s.push, 0)
    u, v = correction(jnp.where(active, s.push, 0))
    return u, v, after * gap - s.before * (probe[3] - gallery[3])


def scan_steps(
    table: jax.Array, first_w: jax.Array, pairs: jax.Array, scalars: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Runs the steps on `table` (n, 4, r). Returns each sample's coefficients in ΣK̃ and ΣP̃."""
    size, _, rank = table.shape

    def rows(sample: jax.Array) -> list[jax.Array]:
        starts = [(sample, jnp.uint32(k), jnp.uint32(0)) for k in range(4)]
        return [jax.lax.dynamic_slice(table, start, (1, 1, rank))[0, 0] for start in starts]

    def one(carry: Vectors, inputs: Any) -> tuple[Vectors, Vectors]:
        (p, g), values = inputs
        carry = step(carry, rows(p), rows(g), Scalars(*values))
        return carry, carry

    # Adding into the tables a chunk at a time keeps XLA from copying them at every step.
    def chunk(carry: tuple, inputs: tuple[jax.Array, jax.Array]) -> tuple[tuple, None]:
        vectors, alike, apart = carry
        vectors, every_step = jax.lax.scan(one, vectors, inputs)
        u, v, w = every_step
        p, g = inputs[0].T
        return (vectors, alike.at[p].add(v).at[g].add(u), apart.at[p].add(-w).at[g].add(w)), None

    # Padding steps have all scalars zero, so they add nothing.
    pairs, scalars = (
        jnp.pad(x, [(0, -len(x) % _CHUNK), (0, 0)]).reshape(-1, _CHUNK, x.shape[1])
        for x in (pairs.astype(jnp.uint32), scalars)
    )
    zero, zeros = jnp.zeros_like(first_w), jnp.zeros((size, rank), table.dtype)
    return jax.lax.scan(chunk, ((zero, zero, first_w), zeros, zeros), (pairs, scalars))[0][1:]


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
    run_steps: Callable[..., tuple[jax.Array, jax.Array]] = scan_steps,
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
