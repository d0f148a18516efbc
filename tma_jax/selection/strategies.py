"""Query strategies as pure functions, for `paper_trial`. Each is the selector of the same name."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from tma_jax.selection import baselines, dominant_sets


class Candidates(NamedTuple):
    """What a pure query strategy is given: all pairs of the n images of one batch.

    `strategy(candidates, key)` returns a boolean (n, n) mask of the pairs to ask about. Those
    that are not `askable` are left out afterwards.
    """

    scores: jax.Array  # (n, n) by the current model
    probabilities: jax.Array  # (n, n) by Platt scaling
    askable: jax.Array  # (n, n) each pair across cameras once, with its probe as the row
    epsilon: Any  # as in `SelectorSettings`
    per_probe: Any  # likewise


Strategy = Callable[[Candidates, jax.Array], jax.Array]


def _sets(
    find_set: dominant_sets.FindSet, usual_epsilon: float, candidates: Candidates, _: jax.Array
) -> jax.Array:
    askable = candidates.askable
    in_gallery = askable.any(axis=0)
    edges = jnp.where(in_gallery & ~jnp.eye(len(askable), dtype=bool), candidates.probabilities, 0)
    gallery = jnp.where(in_gallery[:, None], edges, 0)
    epsilon = usual_epsilon if candidates.epsilon is None else candidates.epsilon
    return dominant_sets.relevant_sets(find_set, gallery, edges, askable, epsilon)


def _first_few(candidates: Candidates, order: jax.Array) -> jax.Array:
    """`per_probe` askable pairs a probe, in this order of the flattened pairs."""
    askable = jnp.asarray(candidates.askable)
    count = candidates.per_probe * askable.any(axis=1).sum()
    chosen = jnp.cumsum(askable.ravel()[order]) <= count
    return askable & jnp.zeros_like(chosen).at[order].set(chosen).reshape(askable.shape)


def _random(candidates: Candidates, key: jax.Array) -> jax.Array:
    return _first_few(candidates, jax.random.permutation(key, candidates.askable.size))


def _uncertainty(candidates: Candidates, _: jax.Array) -> jax.Array:
    return _first_few(candidates, baselines.by_uncertainty(candidates.probabilities.ravel()))


def _top_k(candidates: Candidates, _: jax.Array) -> jax.Array:
    scores = jnp.where(candidates.askable, candidates.scores, -jnp.inf)
    probes = jnp.indices(scores.shape)[0]
    return _first_few(candidates, baselines.by_place(probes.ravel(), scores.ravel()))


def _every_pair(candidates: Candidates, _: jax.Array) -> jax.Array:
    return candidates.askable


STRATEGIES: dict[str, Strategy] = {
    "dominant_sets": functools.partial(
        _sets, dominant_sets.constrained_set, dominant_sets.CONSTRAINED_EPSILON
    ),
    "dominant_sets_peeling": functools.partial(
        _sets, dominant_sets.peeled_set, dominant_sets.PEELING_EPSILON
    ),
    "all": _every_pair,
    "supervised": _every_pair,
    "random": _random,
    "uncertainty": _uncertainty,
    "top_k": _top_k,
}
