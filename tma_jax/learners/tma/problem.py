"""Labelled samples as the solver takes them: fixed shapes, with a weight on each pair."""

from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp

from tma_jax.embedding.whitening import numbered


class Problem(NamedTuple):
    """J of eq. 5 is Σ |w| loss(score, sign w) over all ordered pairs of samples."""

    samples: jax.Array  # (n, dimensions)
    weights: jax.Array  # (n, n) symmetric; above 0 for matches, 0 for unlabelled pairs and padding

    def second_moment(self) -> jax.Array:
        """Σ xxᵀ, with each sample weighted as in J."""
        return (self.samples.T * jnp.abs(self.weights).sum(axis=1)) @ self.samples


def pair_problem(samples: Any, labels: jax.Array, balanced: bool, weigh_people: bool) -> Problem:
    """`make_problem` from a label for each pair: 1 same, -1 different, 0 unknown or itself."""
    samples = jnp.asarray(samples, jnp.result_type(samples, float))
    chex.assert_rank(samples, 2)
    chex.assert_shape(labels, (len(samples), len(samples)))
    weights = jnp.abs(labels).astype(samples.dtype)
    if weigh_people:  # Whoever has no match yet counts like one image of a pair.
        images = jnp.maximum(1 + jnp.sum(labels > 0, axis=1), 2).astype(samples.dtype)
        weights /= images[:, None] * images

    def normalised(weights: jax.Array) -> jax.Array:
        return weights / jnp.where(weights.any(), weights.sum(), 1)

    if balanced:
        weights = normalised(weights * (labels > 0)) + normalised(weights * (labels < 0))
    return Problem(samples, normalised(weights) * labels)


def make_problem(
    samples: Any, identities: Any, *, balanced: bool = True, weigh_people: bool = True
) -> Problem:
    """Labels every pair of samples by their identities, and weighs it for the loss (eq. 5).

    Args:
        samples: (n, dimensions). The default rates and start suit centred rows of unit length.
        identities: (n,) integers, or text outside `jit`. -1 is unlabelled.
        balanced: give the matches half of the weight. Off, it is the paper's plain mean.
        weigh_people: give each person the same weight, however many images they have.

    Returns:
        A pytree of device arrays, with 4 bytes for each pair.

    >>> make_problem(jnp.eye(4), [7, 7, 8, -1]).weights[0].tolist()
    [0.0, 0.25, -0.125, 0.0]
    """
    identities = numbered(identities, len(samples))
    known = (identities >= 0)[:, None] & (identities >= 0) & ~jnp.eye(len(samples), dtype=bool)
    labels = jnp.where(identities[:, None] == identities, 1, -1) * known
    return pair_problem(samples, labels.astype(jnp.int8), balanced, weigh_people)
