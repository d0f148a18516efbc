"""Doublets and triplets from each sample's nearest labelled partners."""

import numpy as np

from tma_jax.data.pairs import DIFFERENT, SAME, PairLabels
from tma_jax.errors import require_positive
from tma_jax.numerics.compiled import blocks

_BLOCK_ENTRIES = 1 << 21


def nearest_partners(samples: np.ndarray, labels: PairLabels, k: int) -> np.ndarray:
    """(2, n, k): each sample's nearest hits, then misses; -1 where it has fewer than k."""
    require_positive(n_neighbors=k)
    size, centred = len(samples), samples - samples.mean(axis=0, dtype=np.float64)
    k, half_norms = min(k, size), np.sum(centred**2, axis=1) / 2
    found = np.empty((2, size, k), int)
    for rows in blocks(size, max(1, _BLOCK_ENTRIES // size)):
        distances = half_norms - centred[rows] @ centred.T
        relation = labels.relation[labels.groups[rows]].take(labels.groups, axis=1)
        np.fill_diagonal(relation[:, rows], 0)
        for partners, label in zip(found, (SAME, DIFFERENT), strict=True):
            allowed = np.where(relation == label, distances, np.inf)
            best = allowed.argmin(1)[:, None] if k == 1 else np.argpartition(allowed, k - 1)[:, :k]
            partners[rows] = np.where(np.isinf(np.take_along_axis(allowed, best, 1)), -1, best)
    return found


def doublets(samples: np.ndarray, labels: PairLabels, k: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """Pairs (m, 2) of each sample with its k nearest hits and misses, and which are hits."""
    partners = nearest_partners(samples, labels, k)
    kind, anchor, _ = found = np.nonzero(partners >= 0)
    return np.column_stack([anchor, partners[found]]), kind == 0


def triplets(samples: np.ndarray, labels: PairLabels, k: int = 1) -> np.ndarray:
    """(anchor, hit, miss) for every combination of a sample's k nearest hits and misses."""
    hits, misses = nearest_partners(samples, labels, k)
    anchor, hit, miss = np.nonzero((hits >= 0)[:, :, None] & (misses >= 0)[:, None])
    return np.column_stack([anchor, hits[anchor, hit], misses[anchor, miss]])
