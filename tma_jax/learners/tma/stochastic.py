"""One epoch of variance-reduced steps (eq. 7-9).

With `target` = U − (Λ + ∇J)/ρ, and its twin for P, eq. 7 reads
K̃ ← K̃ − ηρ (K̃ − target) − η (∇ℓ(K̃) − ∇ℓ(K)).
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from tma_jax.learners.tma.objective import Loss, Projections, loss_and_pull, score
from tma_jax.learners.tma.problem import Problem


class Draws(NamedTuple):
    pairs: jax.Array  # (steps, 2) sample indices
    labels: jax.Array  # (steps,) 1 or -1


def draw_pairs(key: jax.Array, problem: Problem, steps: int) -> Draws:
    """Draws pairs by their weights in J: a row, then a column of it, by bisection."""
    row_key, column_key = jax.random.split(key)
    size, running = len(problem.samples), jnp.cumsum(jnp.abs(problem.weights), axis=1)
    rows = jax.random.choice(row_key, size, (steps,), p=running[:, -1])
    wanted = (1 - jax.random.uniform(column_key, (steps,))) * running[rows, -1]

    def halve(_: int, bounds: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        middle = sum(bounds) // 2
        below = running[rows, middle] < wanted
        return jnp.where(below, middle + 1, bounds[0]), jnp.where(below, bounds[1], middle)

    columns, _ = jax.lax.fori_loop(0, size.bit_length(), halve, (0 * rows, 0 * rows + size - 1))
    labels = jnp.where(problem.weights[rows, columns] > 0, 1, -1).astype(running.dtype)
    return Draws(jnp.column_stack([rows, columns]), labels)


def dense_epoch(
    snapshot: Projections,
    target: Projections,
    samples: jax.Array,
    draws: Draws,
    eta: jax.Array,
    rho: jax.Array,
    loss: Loss,
) -> Projections:
    """The steps as printed, O(r·d) each, for any η and ρ. Returns the mean iterate."""

    def step(carry: Any, draw: Draws) -> tuple[Any, None]:
        (alike, apart), total = carry
        probe, gallery = samples[draw.pairs]
        gap = probe - gallery

        def pull(model: Projections) -> jax.Array:
            return eta * loss_and_pull(loss, score(model, probe, gallery), draw.labels)[1]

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
