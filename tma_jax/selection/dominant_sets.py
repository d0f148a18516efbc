"""Probe relevant sets (section 3.3): the gallery vertices in the probe's dominant set.

Replicator updates never reach exactly zero, so the paper's h > 0 would take the whole gallery.
Our support rule: a vertex is in the set if its participation is at least the average.
"""

import functools
from collections.abc import Callable

import chex
import jax
import jax.numpy as jnp
import numpy as np

from tma_jax.numerics.compiled import blocks, bucket, pad_to, precise_jit
from tma_jax.numerics.replicator import ReplicatorState, replicate
from tma_jax.selection.pool import Pool, Shortlist

# Past this gallery size, a probe's graph holds only its best-scoring candidates.
_WHOLE_GALLERY, _CANDIDATES = 512, 96
_MAX_STEPS, _LONGEST_STRIDE = 500, 10
_ROUNDING = 1 - 1e-5
CONSTRAINED_EPSILON, PEELING_EPSILON = 1e-5, 0.1
FindSet = Callable[[jax.Array, jax.Array, jax.Array, float], jax.Array]


def _dominant_among(
    payoff: Callable[[jax.Array], jax.Array], vertices: jax.Array, epsilon: float, max_steps: int
) -> tuple[jax.Array, ReplicatorState]:
    found = replicate(payoff, vertices / vertices.sum(), epsilon, max_steps)
    return (vertices > 0) & ~(found.participation * vertices.sum() < _ROUNDING), found


def dominant_set(
    affinity: jax.Array, epsilon: float = 1e-6, max_steps: int = 1000
) -> tuple[jax.Array, ReplicatorState]:
    """The most cohesive cluster of a graph: the support of a maximum of hᵀWh (eq. 14-15).

    Args:
        affinity: W, (n, n): symmetric and non-negative, with a zero diagonal.
        epsilon: the replicator stops once a step gains no more than this.
        max_steps: or after this many.

    Returns:
        A boolean mask of the vertices whose participation is at least the average, and the
        replicator's last state.

    >>> triangle_and_tail = jnp.array([[0, 1, 1, 0], [1, 0, 1, 0], [1, 1, 0, 1], [0, 0, 1, 0]])
    >>> dominant_set(triangle_and_tail)[0].tolist()
    [True, True, True, False]
    """
    weights = jnp.asarray(affinity, jnp.result_type(affinity, float))
    chex.assert_shape(weights, weights.shape[:1] * 2)
    return _dominant_among(lambda h: weights @ h, jnp.ones_like(weights[0]), epsilon, max_steps)


def _graph(gallery: jax.Array, probe: jax.Array) -> Callable[[jax.Array], jax.Array]:
    """h -> Wh, with the probe as the last vertex."""
    padded, edges = jnp.pad(gallery, (0, 1)), jnp.pad(probe, (0, 1))
    is_probe = jnp.arange(len(edges)) == len(probe)
    return lambda h: jnp.where(is_probe, h @ edges, h @ padded + h[-1] * edges)


def peeled_set(
    gallery: jax.Array, probe: jax.Array, present: jax.Array, epsilon: float
) -> jax.Array:
    """The paper's rule: removes one dominant set after another until one holds the probe.

    `gallery` (n, n) and `probe` (n,) are edge weights; `present` masks the gallery vertices.
    """
    payoff = _graph(gallery, probe)

    def peel(state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        remaining = state[0] & ~state[1]
        return remaining, _dominant_among(
            payoff, remaining.astype(probe.dtype), epsilon, _MAX_STEPS
        )[0]

    vertices = jnp.append(present, True)
    state = (vertices, jnp.zeros_like(vertices))
    return jax.lax.while_loop(lambda state: ~state[1][-1], peel, state)[1][:-1]


def constrained_set(
    gallery: jax.Array, probe: jax.Array, present: jax.Array, epsilon: float
) -> jax.Array:
    """The dominant set forced to hold the probe (Zemene and Pelillo, ECCV 2016).

    A diagonal penalty on the gallery vertices, above the largest eigenvalue of their graph,
    leaves no local maximum without the probe. The largest degree bounds that eigenvalue.
    """
    payoff, inside = _graph(gallery, probe), present.astype(probe.dtype)
    penalty = 1.01 * jnp.max((inside @ gallery) * inside) + 1e-3
    diagonal = jnp.append(inside * penalty, 0)
    start = jnp.append(inside / jnp.maximum(inside.sum(), 1), 1) / 2
    # A shift by the whole penalty makes tiny steps. Three times the heaviest edge keeps every
    # payoff positive too, and follows the same path in fewer, longer steps.
    heaviest = jnp.maximum(gallery.max(), probe.max())
    stride = jnp.floor(penalty / (3 * heaviest + 1e-3)).clip(1, _LONGEST_STRIDE)
    limits = stride * epsilon, _MAX_STEPS / stride, penalty / stride
    found = replicate(lambda h: payoff(h) - diagonal * h, start, *limits)
    shares = found.participation[:-1]
    return present & (shares * inside.sum() >= _ROUNDING * shares.sum())


@functools.partial(precise_jit, static_argnums=0)
def relevant_sets(
    find_set: FindSet, gallery: jax.Array, probes: jax.Array, present: jax.Array, epsilon: float
) -> jax.Array:
    """`find_set` for each row of `probes`. `gallery` is one shared graph, or one for each."""
    axes = (None if gallery.ndim == 2 else 0, 0, 0, None)
    return jax.vmap(find_set, axes)(gallery, probes, present, epsilon)


def _shortlist(pool: Pool, find_set: FindSet, epsilon: float) -> Shortlist:
    sides, size = pool.sides(), len(pool.members)
    weights = np.empty((size, size), np.float32)
    for rows in pool.row_blocks():
        weights[rows] = pool.probabilities(pool.scores(rows))
    np.fill_diagonal(weights, 0)
    # Each pair belongs to one probe: the sample on the earlier side.
    probes, gallery = np.flatnonzero(sides < sides.max()), np.flatnonzero(sides > sides.min())
    found = [(np.zeros(0, int),) * 2]
    for block in blocks(len(probes), _WHOLE_GALLERY):
        rows = probes[block]
        edges = weights[np.ix_(rows, gallery)]
        present = sides[rows, None] < sides[gallery]
        if len(gallery) <= _WHOLE_GALLERY:
            columns = np.broadcast_to(gallery, edges.shape)
            graph = pad_to(weights[np.ix_(gallery, gallery)], *[bucket(len(gallery))] * 2)
        else:
            best = np.argpartition(np.where(present, -edges, 1), _CANDIDATES, axis=1)
            best = best[:, :_CANDIDATES]
            edges = np.take_along_axis(edges, best, 1)
            present = np.take_along_axis(present, best, 1)
            columns = gallery[best]
            graph = pad_to(weights[columns[:, :, None], columns[:, None]], bucket(len(rows)))
        padded = (pad_to(x, bucket(len(rows)), graph.shape[-1]) for x in (edges, present))
        members = np.asarray(relevant_sets(find_set, graph, *padded, epsilon))
        row, place = np.nonzero(members)
        found.append((rows[row], columns[row, place]))
    first, second = map(np.concatenate, zip(*found, strict=True))
    order = np.argsort(-weights[first, second], kind="stable")
    first, second = first[order], second[order]
    return Shortlist(pool.members[first], pool.members[second], weights[first, second])


def constrained_sets(pool: Pool) -> Shortlist:
    return _shortlist(pool, constrained_set, pool.settings.epsilon or CONSTRAINED_EPSILON)


def peeled_sets(pool: Pool) -> Shortlist:
    return _shortlist(pool, peeled_set, pool.settings.epsilon or PEELING_EPSILON)
