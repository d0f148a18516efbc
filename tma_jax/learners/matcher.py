"""A finished model: features in, scores out."""

import dataclasses
from typing import Any, NamedTuple

import jax
import numpy as np

from tma_jax.data.samples import checked_features, codes, text_column
from tma_jax.errors import InputError
from tma_jax.features.cache import CachedRows, Rows
from tma_jax.features.span import Span, grow_span
from tma_jax.learners.calibration import Calibration, calibrate
from tma_jax.learners.methods import Learned, LearnerSettings, Request, learn
from tma_jax.learners.training import Fitted, TrainingSet
from tma_jax.numerics.compiled import inner_products
from tma_jax.progress import Progress, silent


class Part(NamedTuple):
    span: Span
    heads: tuple[Fitted, ...]


def checked_rows(features: Any) -> Rows:
    return features if isinstance(features, CachedRows) else checked_features(features)


@dataclasses.dataclass(frozen=True)
class Matcher:
    """Scores pairs of feature rows; higher means more alike.

    Attributes:
        parts: the fitted maps, whose scores add up.
        method: the learner's name.
        features: the descriptor of the training images; None for ready-made features.
        calibration: probabilities and thresholds, if there were enough people to hold out.
    """

    parts: tuple[Part, ...]
    method: str
    features: str | None = None
    calibration: Calibration | None = None

    def vectors(self, features: Rows) -> tuple[np.ndarray, np.ndarray]:
        """Query vectors and gallery vectors, whose inner product is the score."""
        rows = checked_rows(features)
        found = [Learned(heads, None).vectors(span.project(rows)) for span, heads in self.parts]
        queries, gallery = zip(*found, strict=True)
        return np.hstack(queries), np.hstack(gallery)

    def scores(self, queries: Rows, gallery: Rows) -> np.ndarray:
        """The score of every query against every gallery sample."""
        return inner_products(self.vectors(queries)[0], self.vectors(gallery)[1])

    def pair_scores(self, first: Rows, second: Rows) -> np.ndarray:
        """The score of each row of `first` with the same row of `second`."""
        if len(first) != len(second):
            raise InputError(f"Pairs need as many rows on each side: {len(first)}, {len(second)}.")
        return np.einsum("nd,nd->n", self.vectors(first)[0], self.vectors(second)[1])

    def fused(self, other: "Matcher", weight: float = 1.0) -> "Matcher":
        """A model that scores this one's score plus `weight` times the other's."""
        if other.features != self.features:
            raise InputError(
                f"Cannot fuse models of {self.features} and {other.features} features."
            )
        added = [
            Part(span, tuple(head._replace(metric=head.metric.scaled(weight)) for head in heads))
            for span, heads in other.parts
        ]
        return Matcher((*self.parts, *added), f"{self.method}+{other.method}", self.features)


def labelled_training(
    features: Rows, identities: Any, cameras: Any, max_dimensions: int, progress: Progress = silent
) -> tuple[Span, TrainingSet]:
    rows = checked_rows(features)
    people = codes(text_column(identities, len(rows), "identity"))
    seen_by = codes(text_column(cameras, len(rows), "camera"))
    if (people < 0).all():
        raise InputError("Cannot train: no sample has an identity. `tma label` needs none.")
    TrainingSet.from_identities(np.zeros((len(rows), 0)), people).require_both_classes()
    span, _ = grow_span(None, rows, max_dimensions, progress)
    return span, TrainingSet.from_identities(span.project(rows), people, seen_by)


def fit(
    features: Rows,
    identities: Any,
    cameras: Any = None,
    settings: LearnerSettings | None = None,
    *,
    descriptor: str | None = None,
    calibrated: bool = True,
    seed: int = 0,
    progress: Progress = silent,
) -> Matcher:
    """Trains on samples whose identities are known; "" marks a sample without one.

    `descriptor` names the features, as in `FEATURES`, so that the model can be used on images.
    """
    settings = settings or LearnerSettings()
    span, training = labelled_training(features, identities, cameras, settings.span_limit, progress)
    request = Request(training, settings, jax.random.key(seed))
    (learned,) = learn([request], progress)
    new_span = settings.method != "euclidean"
    calibration = calibrate(request, new_span=new_span, progress=progress) if calibrated else None
    return Matcher((Part(span, learned.heads),), settings.method, descriptor, calibration)
