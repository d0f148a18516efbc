"""The score, the loss and its gradient over all labelled pairs (eq. 1-5)."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
import optax

from tma_jax.errors import InputError, require_choice
from tma_jax.learners.tma.problem import Problem
from tma_jax.numerics.sharding import map_rows

_WHOLE_UP_TO, _BLOCK = 2048, 512
Loss = Callable[[Any, Any], Any]  # (score, label of 1 or -1) -> loss, element by element
HINGE: Loss = optax.losses.hinge_loss
LOSSES: dict[str, Loss] = {
    "hinge": HINGE,
    "logistic": lambda score, label: jax.nn.softplus(-label * score),
}
_sum_last = functools.partial(jnp.sum, axis=-1)


class Projections(NamedTuple):
    """A value for each term of the score: the matrices K and P, or a sample's Kx and Px."""

    similarity: jax.Array
    dissimilarity: jax.Array


def project(model: Projections, samples: jax.Array) -> Projections:
    """Kx and Px of every sample, one per row."""
    return Projections(samples @ model.similarity.T, samples @ model.dissimilarity.T)


def projected_score(
    probe: Projections, gallery: Projections, total: Callable[..., jax.Array] = _sum_last
) -> jax.Array:
    """The one definition of the score, from which every solver takes its own."""
    gap = probe.dissimilarity - gallery.dissimilarity
    return total(probe.similarity * gallery.similarity) - total(gap**2) / 2


def score_vectors(projected: Projections) -> tuple[jax.Array, jax.Array]:
    """Query and gallery vectors whose inner product is the score, for all pairs at once."""
    own = projected_score(projected, jax.tree.map(jnp.zeros_like, projected))[:, None]
    ones = jnp.ones_like(own)
    return jnp.hstack([*projected, own, ones]), jnp.hstack([*projected, ones, own])


def score(model: Projections, probe: jax.Array, gallery: jax.Array) -> jax.Array:
    """Eq. 3 without the label, so that higher means more alike: (Kp)·(Kg) − ½‖Pp − Pg‖².

    Args:
        model: K and P, each (rank, dimensions).
        probe: p, (..., dimensions).
        gallery: g, which broadcasts against p.

    Returns:
        One score for each pair.

    >>> x = jnp.array([1.0, 0.0])
    >>> float(score(Projections(jnp.eye(2), jnp.eye(2)), x, -x))
    -3.0
    """
    return projected_score(project(model, probe), project(model, gallery))


def similarity(projection: jax.Array, probe: jax.Array, gallery: jax.Array) -> jax.Array:
    """Eq. 1: (Kp)·(Kg), with K = `projection`."""
    return score(Projections(projection, projection[:0]), probe, gallery)


def dissimilarity(projection: jax.Array, probe: jax.Array, gallery: jax.Array) -> jax.Array:
    """Eq. 2: ‖Pp − Pg‖², with P = `projection`."""
    return -2 * score(Projections(projection[:0], projection), probe, gallery)


def hinge_loss(
    model: Projections, probe: jax.Array, gallery: jax.Array, label: jax.Array
) -> jax.Array:
    """Eq. 4: max(0, 1 − label · score), the solver's default loss on these pairs."""
    return HINGE(score(model, probe, gallery), label)


def as_loss(loss: str | Callable[..., Any]) -> Loss:
    """The function of a score and a label that a user's choice stands for."""
    if not callable(loss):
        require_choice("loss", loss, LOSSES)
        return LOSSES[loss]
    if loss is hinge_loss:
        return HINGE
    try:
        inspect.signature(loss).bind("score", "label")
    except TypeError as error:
        raise InputError(f"Pass a loss that takes (score, label): {error}.") from error
    return loss


def loss_and_pull(loss: Loss, scores: jax.Array, labels: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Each pair's loss, and how hard that pulls its score up: −∂loss/∂score."""
    values, pulls = jax.jvp(lambda s: loss(s, labels), (scores,), (jnp.full_like(scores, -1),))
    chex.assert_equal_shape([values, scores], custom_message="A loss gives one value per pair.")
    return values, pulls


def risk_and_gradient(
    projected: Projections, problem: Problem, loss: Loss, mesh: jax.sharding.Mesh | None = None
) -> tuple[jax.Array, Projections]:
    """J of eq. 5 and its subgradient, from `project(model, problem.samples)`.

    With A the matrix of twice the pairs' weighted pulls and D its row sums,
    ∇K = −(XKᵀ)ᵀ A X and ∇P = (XPᵀ)ᵀ (D − A) X. A exists only a block of rows at a time, and
    `mesh` spreads the blocks over devices.
    """

    def block(rows: Any, gallery: jax.Array, samples: jax.Array) -> tuple[jax.Array, ...]:
        queries, weights = rows
        labels = jnp.where(weights > 0, 1, -1).astype(weights.dtype)
        losses, pulls = loss_and_pull(loss, queries @ gallery.T, labels)
        pulls *= 2 * jnp.abs(weights)
        return jnp.sum(jnp.abs(weights) * losses, axis=1), pulls.sum(axis=1), pulls @ samples

    (queries, gallery), (samples, weights) = score_vectors(projected), problem
    rows = len(samples) if len(samples) <= _WHOLE_UP_TO else _BLOCK
    losses, degrees, pulled = map_rows(block, (queries, weights), rows, mesh, gallery, samples)
    gradient = Projections(
        -projected.similarity.T @ pulled,
        projected.dissimilarity.T @ (degrees[:, None] * samples - pulled),
    )
    return losses.sum(), gradient
