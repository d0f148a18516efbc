"""K and P outside the solver: their start, their move into a grown span, and their tempering."""

from typing import Any

import numpy as np

from tma_jax.learners.metric import Metric
from tma_jax.learners.tma.objective import Projections
from tma_jax.learners.tma.settings import TMASettings
from tma_jax.numerics.compiled import inner_products
from tma_jax.numerics.proximal import psd_factor


def projections_of(metric: Metric) -> Projections:
    """K and P of a metric that `fit_tma` fitted."""
    assert metric.projection is not None
    rows: Any = metric.projection
    return Projections(rows[metric.own == 0], rows[metric.own != 0])


def carry_over(model: Projections, rotation: np.ndarray, settings: TMASettings) -> Projections:
    """The model in a grown span: unchanged on old directions, and at its start on new ones."""
    fresh = settings.start_scale**2 * (np.eye(len(rotation)) - inner_products(rotation, rotation))

    def carried(matrix: Any) -> Any:
        if not len(matrix):
            return np.zeros((0, len(rotation)), np.float32)
        turned = inner_products(rotation, matrix)
        factor = psd_factor(inner_products(turned, turned) + fresh).astype(np.float32)
        return factor[np.linalg.norm(factor, axis=1) > 1e-2 * settings.start_scale]

    return Projections(*map(carried, model))


def start_along(axes: np.ndarray, settings: TMASettings, rng: np.random.Generator) -> Projections:
    def rows(term: str) -> Any:
        if settings.terms not in ("both", term):
            return axes[:0]
        random = settings.start == "random"
        start = rng.normal(size=axes.shape) / len(axes) ** 0.5 if random else axes
        return (settings.start_scale * start).astype(np.float32)

    return Projections(rows("similarity"), rows("dissimilarity"))


def tempered(matrix: np.ndarray, settings: TMASettings) -> np.ndarray:
    """Draws the singular values towards those of the start, and keeps the rank."""
    if settings.temper == 1 or not len(matrix):
        return matrix
    squares, axes = np.linalg.eigh(inner_products(matrix, matrix))
    stretch = np.sqrt(np.maximum(squares, 1e-6 * squares[-1])) / settings.start_scale
    return (axes * stretch ** (settings.temper - 1)).T[::-1] @ matrix
