"""k-reciprocal re-ranking (Zhong, Zheng, Cao and Li, CVPR 2017) on sparse neighbour lists."""

import dataclasses

import numpy as np
import scipy.sparse

from tma_jax.evaluation.scores import VectorScores, row_blocks, top_candidates


def _links(columns: np.ndarray) -> scipy.sparse.csr_array:
    size, count = columns.shape
    entries = (np.ones(columns.size, np.float32), columns.ravel(), np.arange(size + 1) * count)
    return scipy.sparse.csr_array(entries, shape=(size, size))


def _reciprocal(neighbours: np.ndarray, k: int) -> scipy.sparse.csr_array:
    links = _links(neighbours[:, : k + 1])
    return scipy.sparse.csr_array(links * links.T)


@dataclasses.dataclass(frozen=True)
class _Closeness:
    """Minus the distance s(i,i) + s(j,j) − 2 s(i,j), each row scaled by its largest."""

    scores: VectorScores
    own: np.ndarray

    @property
    def shape(self) -> tuple[int, int]:
        return self.scores.shape

    def __getitem__(self, rows: slice) -> np.ndarray:
        distances = np.maximum(self.own[rows, None] + self.own - 2 * self.scores[rows], 0)
        return distances / -np.maximum(distances.max(axis=1, keepdims=True), 1e-30)


@dataclasses.dataclass(frozen=True)
class Reranked:
    """Query x gallery scores after re-ranking, a block of rows at a time."""

    closeness: _Closeness
    query_codes: scipy.sparse.csr_array
    gallery_codes: scipy.sparse.csc_array
    original_weight: float

    @property
    def shape(self) -> tuple[int, int]:
        return self.query_codes.shape[0], self.gallery_codes.shape[0]

    def __getitem__(self, rows: slice) -> np.ndarray:
        rows = slice(*rows.indices(self.shape[0]))
        scores = self.original_weight * self.closeness[rows][:, self.shape[0] :]
        codes = self.query_codes
        for row, query in zip(scores, range(rows.start, rows.stop), strict=True):
            entries = slice(codes.indptr[query], codes.indptr[query + 1])
            others = self.gallery_codes[:, codes.indices[entries]]
            least = np.minimum(others.data, np.repeat(codes.data[entries], np.diff(others.indptr)))
            shared = np.bincount(others.indices, least, self.shape[1])
            row -= (1 - self.original_weight) * (1 - shared / (2 - shared))
        return scores


def rerank(
    everyone: VectorScores, queries: int, k1: int = 20, k2: int = 6, original_weight: float = 0.3
) -> Reranked:
    """`everyone` scores the `queries` query samples, then the gallery, against each other.

    Memory grows with samples x neighbours, not with samples x samples.
    """
    closeness = _Closeness(everyone, np.einsum("nd,nd->n", everyone.queries, everyone.gallery))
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
    return Reranked(closeness, codes[:queries], codes[queries:].tocsc(), original_weight)
