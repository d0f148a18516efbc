"""One vector a track, free of what its camera adds. Tracks are numbered 0, 1, ..."""

import numpy as np

from tma_jax.data.pairs import group_sums
from tma_jax.embedding.whitening import Embedding
from tma_jax.numerics.compiled import blocks
from tma_jax.numerics.proximal import unit_length

# The mean of a camera with few tracks is mostly those people's looks.
_PRIOR_TRACKS = 10
_AXES = 256


def pooled_tracks(
    embedding: Embedding, coordinates: np.ndarray, tracks: np.ndarray, cameras: np.ndarray
) -> np.ndarray:
    """Unit vectors along the axes on which the tracks differ most. `cameras` are the tracks'."""
    means = group_sums(coordinates, tracks) / np.bincount(tracks)[:, None].astype(np.float32)
    pooled, seen_by = unit_length(embedding(means)), cameras - cameras.min()
    counts = np.bincount(seen_by).astype(np.float32)[:, None]
    pooled -= (group_sums(pooled, seen_by) / (counts + _PRIOR_TRACKS))[seen_by]
    if pooled.shape[1] > _AXES:
        pooled = pooled @ np.linalg.eigh(pooled.T @ pooled)[1][:, -_AXES:]
    return unit_length(pooled)


def central_samples(rows: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The row nearest to the mean of each group."""
    means = group_sums(rows, groups) / np.bincount(groups)[:, None].astype(np.float32)
    gaps = (rows[block] - means[groups[block]] for block in blocks(len(rows), 8192))
    order = np.lexsort((np.concatenate([np.einsum("nd,nd->n", x, x) for x in gaps]), groups))
    return order[np.unique(groups[order], return_index=True)[1]]
