"""The score, the loss and its gradient over all labelled pairs (eq. 1-5)."""

import math
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import optax

from tma_jax.numerics.sharding import map_rows

_WHOLE_UP_TO, _BLOCK = 2048, 512


class Projections(NamedTuple):
    """Two (rank, dimensions) matrices: K and P, or U and V, or their multipliers."""

    similarity: jax.Array
    dissimilarity: jax.Array


class Problem(NamedTuple):
    """Labelled pairs in fixed shapes. Padding samples belong to a group with no labels."""

    samples: jax.Array  # (n, dimensions)
    groups: jax.Array  # as in PairLabels
    relation: jax.Array
    weights: jax.Array  # (2,) of one matching pair and of one other pair
    pairs: jax.Array  # (2, capacity, 2) matching and other pairs, for stochastic steps to draw
    counts: jax.Array  # (2,) how many of those rows are filled
    match_share: jax.Array  # total weight of the matching pairs


def similarity(projection: jax.Array, probe: jax.Array, gallery: jax.Array) -> jax.Array:
    """Eq. 1: (K p)·(K g), with K = `projection`."""
    return jnp.sum((probe @ projection.T) * (gallery @ projection.T), axis=-1)


def dissimilarity(projection: jax.Array, probe: jax.Array, gallery: jax.Array) -> jax.Array:
    """Eq. 2: ‖P p − P g‖², with P = `projection`."""
    return jnp.sum(((probe - gallery) @ projection.T) ** 2, axis=-1)


def score(model: Projections, probe: jax.Array, gallery: jax.Array) -> jax.Array:
    """Eq. 3 without the label, so that higher means more alike.

    >>> x = jnp.array([1.0, 0.0])
    >>> float(score(Projections(jnp.eye(2), jnp.eye(2)), x, -x))
    -3.0
    """
    alike = similarity(model.similarity, probe, gallery)
    return alike - dissimilarity(model.dissimilarity, probe, gallery) / 2


def hinge_loss(
    model: Projections, probe: jax.Array, gallery: jax.Array, label: jax.Array
) -> jax.Array:
    """Eq. 4, for `label` 1 (same) or -1 (different)."""
    return jnp.asarray(optax.losses.hinge_loss(score(model, probe, gallery), label))


def project(model: Projections, samples: jax.Array) -> Projections:
    """Kx and Px of every sample, one a row."""
    return Projections(samples @ model.similarity.T, samples @ model.dissimilarity.T)


def risk_and_gradient(
    projected: Projections, problem: Problem, mesh: jax.sharding.Mesh | None = None
) -> tuple[jax.Array, Projections]:
    """J of eq. 5 and its subgradient, from `project(model, problem.samples)`.

    With A the matrix of weighted labels of the pairs inside the margin and D its row sums,
    ∇K = −(XKᵀ)ᵀ A X and ∇P = (XPᵀ)ᵀ (D − A) X. A exists only a block of rows at a time, and
    `mesh` spreads the blocks over devices.
    """
    chex.assert_equal_shape_prefix([*projected, problem.samples, problem.groups], 1)
    size = len(problem.samples)

    def block(rows: jax.Array, projected: Projections, problem: Problem) -> tuple[jax.Array, ...]:
        joined = jnp.hstack(projected)
        half_norms = jnp.sum(projected.dissimilarity**2, axis=1) / 2
        scores = joined[rows] @ joined.T - half_norms[rows, None] - half_norms
        labels = problem.relation[problem.groups[rows]][:, problem.groups]
        labels = jnp.where(rows[:, None] == jnp.arange(size), 0, labels).astype(scores.dtype)
        weights = jnp.where(labels > 0, problem.weights[0], problem.weights[1]) * jnp.abs(labels)
        slack = jnp.maximum(1 - labels * scores, 0)
        active = jnp.where(slack > 0, weights * labels, 0)
        return jnp.sum(weights * slack, axis=1), active.sum(axis=1), active @ problem.samples

    rows = size if size <= _WHOLE_UP_TO else math.gcd(size, _BLOCK)
    losses, degrees, pulled = map_rows(block, jnp.arange(size), rows, mesh, projected, problem)
    gradient = Projections(
        -projected.similarity.T @ pulled,
        projected.dissimilarity.T @ (degrees[:, None] * problem.samples - pulled),
    )
    return losses.sum() / 2, gradient
