"""One epoch of variance-reduced steps (eq. 7-9).

With `target` = U − (Λ + ∇J)/ρ, and its twin for P, eq. 7 reads
K̃ ← K̃ − ηρ (K̃ − target) − η (∇ℓ(K̃) − ∇ℓ(K)).
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from tma_jax.learners.tma.objective import Problem, Projections, score


class Draws(NamedTuple):
    pairs: jax.Array  # (steps, 2) sample indices
    labels: jax.Array  # (steps,) 1 or -1


def draw_pairs(key: jax.Array, problem: Problem, steps: int) -> Draws:
    """Draws pairs by the weights that they have in the full gradient."""
    class_key, pair_key = jax.random.split(key)
    kind = (jax.random.uniform(class_key, (steps,)) >= problem.match_share).astype(jnp.int32)
    rows = (jax.random.uniform(pair_key, (steps,)) * problem.counts[kind]).astype(jnp.int32)
    return Draws(problem.pairs[kind, rows], (1 - 2 * kind).astype(problem.samples.dtype))


def dense_epoch(
    snapshot: Projections,
    target: Projections,
    samples: jax.Array,
    draws: Draws,
    eta: jax.Array,
    rho: jax.Array,
) -> Projections:
    """The steps as printed, O(r·d) each, for any η and ρ. Returns the mean iterate."""

    def step(
        carry: tuple[Projections, Projections], draw: Draws
    ) -> tuple[tuple[Projections, Projections], None]:
        (alike, apart), total = carry
        probe, gallery = samples[draw.pairs]
        gap = probe - gallery

        def pull(model: Projections) -> jax.Array:
            return eta * draw.labels * (draw.labels * score(model, probe, gallery) < 1)

        before, now = pull(snapshot), pull(Projections(alike, apart))
        on_probe, on_gallery = (
            now * (alike @ x) - before * (snapshot.similarity @ x) for x in (probe, gallery)
        )
        alike -= eta * rho * (alike - target.similarity)
        alike += jnp.outer(on_probe, gallery) + jnp.outer(on_gallery, probe)
        on_gap = pull(Projections(alike, apart)) * (apart @ gap)
        on_gap -= before * (snapshot.dissimilarity @ gap)
        apart -= eta * rho * (apart - target.dissimilarity) + jnp.outer(on_gap, gap)
        moved = Projections(alike, apart)
        return (moved, jax.tree.map(jnp.add, total, moved)), None

    zeros = jax.tree.map(jnp.zeros_like, snapshot)
    (_, total), _ = jax.lax.scan(step, (snapshot, zeros), draws)
    return jax.tree.map(lambda matrix: matrix / len(draws.labels), total)
