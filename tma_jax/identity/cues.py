"""The probability that two groups of tracks are one person, from cues that need no labels.

The cues say how a pair stands out from its neighbours and from strangers, so they mean much the
same for any features. A small network, fitted by experiments/link_weights.py, combines them.
"""

import json
from collections.abc import Iterator
from importlib import resources
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from tma_jax.data.pairs import group_sums
from tma_jax.embedding.pooling import central_samples
from tma_jax.identity.people import People
from tma_jax.numerics.compiled import blocks, inner_products
from tma_jax.numerics.proximal import unit_length

_NEIGHBOURS, _CLOSEST, _REFERENCES = 20, 5, 256
_LARGEST_POOL = 4000  # The network has met no larger one.
WEIGHTS = json.loads(resources.files(__package__).joinpath("link_weights.json").read_text())


class Views(NamedTuple):
    """Each track under several models. The one in `fold` has seen no guess about that track."""

    tracks: np.ndarray  # a sample that stands for each
    vectors: np.ndarray  # (models, tracks, dimensions)
    fold: np.ndarray


class Groups(NamedTuple):
    of_track: np.ndarray
    views: Views  # of the groups, each under its most central track's sample
    cameras: np.ndarray  # (groups, cameras) shares of their tracks


def pooled_groups(people: People, views: Views) -> Groups:
    group = np.unique(people.person[views.tracks], return_inverse=True)[1]
    pooled = np.stack([unit_length(group_sums(vectors, group)) for vectors in views.vectors])
    central = central_samples(views.vectors[0], group)
    seen_by = people.cameras[views.tracks]
    counts = group_sums((seen_by[:, None] == np.unique(seen_by)).astype(float), group)
    pooled_views = Views(views.tracks[central], pooled, views.fold[central])
    return Groups(group, pooled_views, counts / counts.sum(axis=1, keepdims=True))


def _score_rows(
    views: Views, columns: np.ndarray | slice, among: Any = True
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for fold, vectors in enumerate(views.vectors):
        rows = np.flatnonzero((views.fold == fold) & among)
        for block in blocks(len(rows), 512):
            yield rows[block], inner_products(vectors[rows[block]], vectors[columns])


def neighbouring(
    people: People, views: Views, among: Any = True, count: int = _NEIGHBOURS
) -> np.ndarray:
    """Pairs (m, 2) of each group that `among` marks and the nearest ones that it may yet join."""
    count, pairs = min(count, len(views.tracks)), []
    for rows, scores in _score_rows(views, slice(None), among):
        scores[people.closed_block(views.tracks[rows], views.tracks)] = -2
        nearest = np.argpartition(scores, -count, axis=1)[:, -count:]
        pairs.append(np.c_[rows.repeat(count), nearest.ravel()])
    return np.concatenate(pairs)


def _standard_scores(views: Views, first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, ...]:
    """Cosines as `first` sees them, and how far each stands out from its cosines with strangers."""
    size = len(views.tracks)
    middle, spread = np.zeros((2, size))
    for rows, scores in _score_rows(
        views, np.unique(np.linspace(0, size - 1, _REFERENCES).astype(int))
    ):
        # The lower half holds strangers, however many tracks one person has.
        low, middle[rows] = np.quantile(scores, [0.16, 0.5], axis=1)
        spread[rows] = middle[rows] - low
    spread = (spread + 3 * spread.mean()) / 4 + 1e-6
    cosines = np.zeros(len(first))
    for block in blocks(len(first), 4096):
        fold = views.fold[first[block]]
        sides = views.vectors[fold, first[block]], views.vectors[fold, second[block]]
        cosines[block] = np.einsum("nd,nd->n", *sides)
    return cosines, (cosines - middle[first]) / spread[first], np.log(spread[first])


def cues(groups: Groups, pairs: np.ndarray, searched: np.ndarray | None = None) -> np.ndarray:
    """One row of terms for each pair of groups, each of about unit size.

    `searched` marks the groups whose neighbours are all in `pairs`, if not every group's are.
    """
    size, (first, second) = len(groups.cameras), np.r_[pairs, pairs[:, ::-1]].T
    cosines, standard, spread = (
        x.reshape(2, -1).mean(axis=0) for x in _standard_scores(groups.views, first, second)
    )
    both_ways = np.tile(standard, 2)
    order, rank = np.lexsort((-both_ways, first)), np.empty(len(first), int)
    starts = np.searchsorted(first[order], np.arange(size))
    rank[order] = np.arange(len(first)) - starts[first[order]]
    best, usual = both_ways[order][starts[first]], np.bincount(first, both_ways * (rank < 10), size)
    usual = (usual / np.minimum(np.bincount(first, minlength=size), 10).clip(1))[first]
    entries = np.r_[first[rank < _CLOSEST], :size], np.r_[second[rank < _CLOSEST], :size]
    closest = scipy.sparse.csr_array((np.ones(len(entries[0])), entries))
    shared = (closest[pairs[:, 0]] * closest[pairs[:, 1]]).sum(axis=1) / (_CLOSEST + 1)
    ranks, tracks = np.log1p(rank).reshape(2, -1), np.log(np.bincount(groups.of_track))[pairs]
    overlap = np.sum(groups.cameras[pairs[:, 0]] * groups.cameras[pairs[:, 1]], axis=1)
    leading = (rank == 0) & (True if searched is None else searched[first])
    whole_pool = [
        np.log(min(size, _LARGEST_POOL) / 100) / 2,
        np.log(len(groups.of_track) / size),
        np.arcsinh(np.median(best[leading]) / 2) - 1,
        1,
    ]
    return np.column_stack(
        [
            ranks.min(axis=0),
            ranks.max(axis=0) - 1,
            2 * np.arcsinh(standard / 2) - 2,
            5 * cosines - 1,
            spread.clip(-4) + 2.5,
            np.arcsinh(both_ways - best).reshape(2, -1).mean(axis=0),
            np.arcsinh(both_ways - usual).reshape(2, -1).mean(axis=0),
            3 * shared,
            2 * (overlap - np.sum(groups.cameras.mean(axis=0) ** 2)),
            tracks.min(axis=1).clip(max=3),
            tracks.max(axis=1).clip(max=3),
            np.tile(whole_pool, (len(pairs), 1)),
        ]
    )


def log_odds(terms: Any, weights: dict[str, Any]) -> Any:
    """One hidden layer beside a linear term. It runs on the host or, for fitting, the device."""
    hidden = terms @ weights["hidden"]
    return terms @ weights["linear"] + hidden / (1 + hidden**2) ** 0.5 @ weights["output"]
