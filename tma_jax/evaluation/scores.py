"""Query x gallery scores that are computed a block of rows at a time."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Protocol

import jax
import numpy as np

from tma_jax.numerics.compiled import blocks, inner_products, precise_jit
from tma_jax.numerics.sharding import map_rows

_BLOCK_ENTRIES = 1 << 24


class Scores(Protocol):
    """A matrix, or anything that gives rows of one."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, rows: slice, /) -> np.ndarray: ...


@functools.partial(precise_jit, static_argnames="mesh")
def _products(queries: jax.Array, gallery: jax.Array, mesh: jax.sharding.Mesh) -> jax.Array:
    return map_rows(lambda rows, gallery: rows @ gallery.T, queries, len(queries), mesh, gallery)


@dataclasses.dataclass(frozen=True)
class VectorScores:
    """Inner products of query and gallery vectors. `mesh` shards the rows over devices."""

    queries: np.ndarray
    gallery: np.ndarray
    mesh: jax.sharding.Mesh | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.queries), len(self.gallery)

    def __getitem__(self, rows: slice | np.ndarray) -> np.ndarray:
        if self.mesh is None:
            return np.asarray(inner_products(self.queries[rows], self.gallery))
        return np.asarray(_products(self.queries[rows], self.gallery, self.mesh))


def row_blocks(scores: Scores) -> Iterator[tuple[slice, np.ndarray]]:
    for rows in blocks(scores.shape[0], max(1, _BLOCK_ENTRIES // max(scores.shape[1], 1))):
        yield rows, scores[rows]


def top_candidates(scores: Scores, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The columns of each row's `count` highest scores, best first, and those scores."""
    count = min(count, scores.shape[1])
    columns, values = [], []
    for _, block in row_blocks(scores):
        best = np.sort(np.argpartition(block, -count, axis=1)[:, -count:], axis=1)
        order = np.argsort(-np.take_along_axis(block, best, 1), axis=1, kind="stable")
        columns.append(np.take_along_axis(best, order, 1))
        values.append(np.take_along_axis(block, columns[-1], 1))
    return np.concatenate(columns), np.concatenate(values)
