"""What a learner is, and what it returns."""

import json
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from tma_jax.embedding.whitening import Embedding
from tma_jax.learners.metric import Metric
from tma_jax.learners.training import TrainingSet
from tma_jax.numerics.compiled import side_by_side
from tma_jax.progress import Progress


class Model(NamedTuple):
    """A metric, with the embedding of subspace coordinates that it works in."""

    embedding: Embedding
    metric: Metric
    report: dict[str, Any]  # the solver's account of the fit, as JSON values

    def vectors(self, coordinates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.metric.vectors(self.embedding(coordinates))


# The report is static, and text because static parts must be hashable.
jax.tree_util.register_pytree_node(
    Model,
    lambda self: (self[:2], json.dumps(self.report)),
    lambda report, maps: Model._make([*maps, json.loads(report)]),
)


def joined_vectors(models: Sequence[Model], coordinates: np.ndarray) -> tuple[np.ndarray, ...]:
    """Query and gallery vectors for the sum of the models' scores."""
    sides = zip(*(model.vectors(coordinates) for model in models), strict=True)
    return tuple(map(side_by_side, sides))


def joined_directions(models: Sequence[Model], coordinates: np.ndarray) -> np.ndarray:
    return side_by_side([model.metric.directions(model.embedding(coordinates)) for model in models])


def _keep(training: TrainingSet, previous: Model | None) -> Model:
    """Before the first fit, distance after whitening stands in, as it needs no labels."""
    return previous or Model(training.whitened(), Metric.euclidean(training.width), {})


def _rotate(model: Model, rotation: np.ndarray) -> Model:
    return model._replace(embedding=model.embedding.rotated(rotation))


class Learner(NamedTuple):
    """A method, for `LearnerSettings(method=...)`. Only `name` and `fit` are needed.

    Attributes:
        name: for results and model files.
        fit: `fit(training, key, previous, progress)`. `previous` is the last fit, or None.
        refresh: `refresh(training, previous)`, a cheap stand-in between fits.
        carry_over: `carry_over(model, rotation)`, the `previous` for a subspace that has grown.

    >>> def fit(training, key, previous, progress):
    ...     return Model(training.whitened(), Metric.euclidean(training.width), report={})
    >>> Learner("whitening", fit).name
    'whitening'
    """

    name: str
    fit: Callable[[TrainingSet, jax.Array, Model | None, Progress], Model]
    refresh: Callable[[TrainingSet, Model | None], Model] = _keep
    carry_over: Callable[[Model, np.ndarray], Model] = _rotate
