"""The one form that every learner's result takes: a quadratic score of two samples."""

from typing import Any, NamedTuple

import numpy as np

from tma_jax.numerics.compiled import inner_products, namespace


class Metric(NamedTuple):
    """With e = projection · x: score = Σ cross·e·e′ + Σ own·(e² + e′²) + bias."""

    projection: np.ndarray | None  # (rank, dimensions); None is the identity
    cross: np.ndarray  # (rank,)
    own: np.ndarray  # (rank,)
    bias: float = 0.0

    @classmethod
    def euclidean(cls, width: int) -> "Metric":
        """−‖x − x′‖²."""
        return cls(None, np.full(width, 2, np.float32), np.full(width, -1, np.float32))

    @classmethod
    def from_factor(cls, factor: np.ndarray, bias: float = 0.0) -> "Metric":
        """bias − ‖L x − L x′‖² for L = `factor`."""
        ones = np.ones(len(factor), np.float32)
        return cls(factor.astype(np.float32), 2 * ones, -ones, float(bias))

    def scaled(self, factor: float) -> "Metric":
        return Metric(self.projection, self.cross * factor, self.own * factor, self.bias * factor)

    def _projected(self, samples: Any) -> Any:
        return samples if self.projection is None else inner_products(samples, self.projection)

    def vectors(self, samples: Any) -> tuple[Any, Any]:
        """Query and gallery vectors, whose inner product is the score."""
        xp, embedded = namespace(self, samples), self._projected(samples)
        own = inner_products(embedded**2, self.own[None])
        ones = xp.ones_like(own)
        query = xp.hstack([embedded * self.cross, own + self.bias, ones], dtype=np.float32)
        return query, xp.hstack([embedded, ones, own], dtype=np.float32)

    def directions(self, samples: Any) -> Any:
        """Vectors whose inner product is the score's positive cross term."""
        scales = namespace(self).maximum(self.cross, 0) ** 0.5
        return (self._projected(samples) * scales).astype(np.float32)

    def scores(self, queries: np.ndarray, gallery: np.ndarray) -> np.ndarray:
        return inner_products(self.vectors(queries)[0], self.vectors(gallery)[1])
