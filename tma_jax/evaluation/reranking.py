"""k-reciprocal re-ranking (Zhong, Zheng, Cao and Li, CVPR 2017) on sparse neighbour lists."""

import dataclasses
from collections.abc import Callable

import numpy as np
import scipy.sparse

from tma_jax.evaluation.scores import Scores, VectorScores, row_blocks, top_candidates


def _links(columns: np.ndarray) -> scipy.sparse.csr_array:
    size, count = columns.shape
    entries = (np.ones(columns.size, np.float32), columns.ravel(), np.arange(size + 1) * count)
    return scipy.sparse.csr_array(entries, shape=(size, size))


def _reciprocal(neighbours: np.ndarray, k: int) -> scipy.sparse.csr_array:
    links = _links(neighbours[:, : k + 1])
    return scipy.sparse.csr_array(links * links.T)


@dataclasses.dataclass(frozen=True)
class _OnDemand:
    shape: tuple[int, int]
    rows: Callable[[slice], np.ndarray]

    def __getitem__(self, rows: slice) -> np.ndarray:
        return self.rows(slice(*rows.indices(self.shape[0])))


def rerank(
    everyone: VectorScores, queries: int, k1: int = 20, k2: int = 6, original_weight: float = 0.3
) -> Scores:
    """`everyone` scores the `queries` query samples, then the gallery, against each other.

    Memory grows with samples x neighbours, not with samples x samples.
    """
    own = np.einsum("nd,nd->n", everyone.queries, everyone.gallery)

    def minus_distances(rows: slice) -> np.ndarray:
        """s(i,i) + s(j,j) − 2 s(i,j), with each row scaled by its largest."""
        distances = np.maximum(own[rows, None] + own - 2 * everyone[rows], 0)
        return distances / -np.maximum(distances.max(axis=1, keepdims=True), 1e-30)

    closeness = _OnDemand(everyone.shape, minus_distances)
    neighbours, _ = top_candidates(closeness, max(k1 + 1, k2))
    near, nearer = _reciprocal(neighbours, k1), _reciprocal(neighbours, round(k1 / 2))
    # A neighbour brings its own closer neighbours when over two thirds of them are already in.
    overlap = ((near @ nearer.T) * near).tocoo()
    overlap.data = 3 * overlap.data > 2 * nearer.sum(axis=1)[overlap.col]
    codes = scipy.sparse.csr_array(near + overlap.astype(np.float32) @ nearer)
    codes.eliminate_zeros()
    owners = np.repeat(np.arange(codes.shape[0]), np.diff(codes.indptr))
    for rows, block in row_blocks(closeness):
        entries = slice(codes.indptr[rows.start], codes.indptr[rows.stop])
        codes.data[entries] = np.exp(block[owners[entries] - rows.start, codes.indices[entries]])
    codes.data /= codes.sum(axis=1)[owners]
    if k2 > 1:
        codes = _links(neighbours[:, :k2]) @ codes / neighbours[:, :k2].shape[1]
    gallery = codes[queries:].tocsc()

    def reranked(rows: slice) -> np.ndarray:
        scores = original_weight * closeness[rows][:, queries:]
        for row, query in zip(scores, range(rows.start, rows.stop), strict=True):
            entries = slice(codes.indptr[query], codes.indptr[query + 1])
            others = gallery[:, codes.indices[entries]]
            least = np.minimum(others.data, np.repeat(codes.data[entries], np.diff(others.indptr)))
            shared = np.bincount(others.indices, least, len(row))
            row -= (1 - original_weight) * (1 - shared / (2 - shared))
        return scores

    return _OnDemand((queries, gallery.shape[0]), reranked)
