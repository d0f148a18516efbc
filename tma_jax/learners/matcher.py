"""A finished model: features in, scores out."""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import numpy as np

from tma_jax.data.samples import checked_features, codes, identity_column, text_column
from tma_jax.embedding.subspace import Subspace, fit_subspace
from tma_jax.errors import InputError
from tma_jax.features.cache import CachedRows, Rows
from tma_jax.features.extractors import resolved
from tma_jax.learners.calibration import Calibration, calibrate
from tma_jax.learners.interface import Model, joined_directions, joined_vectors
from tma_jax.learners.methods import LearnerSettings, for_use
from tma_jax.learners.training import TrainingSet
from tma_jax.numerics.compiled import inner_products, side_by_side
from tma_jax.numerics.proximal import unit_length
from tma_jax.progress import Progress, silent

_CALIBRATION_FOLDS = 5


class Part(NamedTuple):
    """Models that share a PCA subspace."""

    span: Subspace
    models: tuple[Model, ...]


def checked_rows(features: Any) -> Any:
    """Cached rows were checked as they were made, and traced ones have no values yet."""
    if isinstance(features, CachedRows | jax.core.Tracer):
        return features
    return checked_features(features)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Matcher:
    """Scores pairs of feature rows; higher means more alike.

    It is a pytree, and its scores and vectors run under `jax.jit`, `jax.vmap` and `jax.grad`.

    Attributes:
        parts: the fitted maps, whose scores add up.
        method: the learner's name.
        features: the descriptor of the training images; None for ready-made features.
        calibration: probabilities and thresholds, if there were enough people to hold out.
    """

    parts: tuple[Part, ...]
    method: str = dataclasses.field(metadata={"static": True})
    features: str | None = dataclasses.field(default=None, metadata={"static": True})
    calibration: Calibration | None = None

    def vectors(self, features: Rows) -> tuple[np.ndarray, np.ndarray]:
        """Query vectors and gallery vectors, whose inner product is the score."""
        rows = checked_rows(features)
        found = [joined_vectors(models, span.project(rows)) for span, models in self.parts]
        queries, gallery = zip(*found, strict=True)
        return side_by_side(queries), side_by_side(gallery)

    def embed(self, features: Rows) -> np.ndarray:
        """One unit vector per sample, for a tracker or a vector index that compares by cosine.

        It leaves out the score's terms of one sample alone, so it ranks a little differently.
        `calibration.cosine_threshold(rate)` is the cosine that this share of impostors exceeds.
        """
        rows = checked_rows(features)
        return unit_length(
            side_by_side([joined_directions(m, span.project(rows)) for span, m in self.parts])
        )

    def scores(self, queries: Rows, gallery: Rows) -> np.ndarray:
        """The score of every query against every gallery sample."""
        return inner_products(self.vectors(queries)[0], self.vectors(gallery)[1])

    def pair_scores(self, first: Rows, second: Rows) -> np.ndarray:
        """The score of each row of `first` with the same row of `second`."""
        if len(first) != len(second):
            raise InputError(f"Pairs need as many rows on each side: {len(first)}, {len(second)}.")
        return (self.vectors(first)[0] * self.vectors(second)[1]).sum(axis=1)

    def fused(self, other: "Matcher", weight: float = 1.0) -> "Matcher":
        """A model that scores this one's score plus `weight` times the other's."""
        if other.features != self.features:
            raise InputError(
                f"Cannot fuse models of {self.features} and {other.features} features."
            )
        added = [
            Part(span, tuple(one._replace(metric=one.metric.scaled(weight)) for one in models))
            for span, models in other.parts
        ]
        return Matcher((*self.parts, *added), f"{self.method}+{other.method}", self.features)


def labelled_training(
    features: Rows,
    identities: Any,
    cameras: Any,
    settings: LearnerSettings,
    progress: Progress = silent,
) -> tuple[Subspace, TrainingSet]:
    rows = checked_rows(features)
    people = codes(identity_column(identities, len(rows)))
    seen_by = codes(text_column(cameras, len(rows), "camera"))
    if (people < 0).all():
        raise InputError(
            "Cannot train: no sample has an identity. --layout or --pattern reads them from "
            "paths, and `tma identify` needs none."
        )
    TrainingSet.from_identities(np.zeros((len(rows), 0)), people).require_both_classes()
    span = fit_subspace(rows, settings.subspace_limit, progress)
    training = TrainingSet.from_identities(span.project(rows), people, seen_by)
    return span, training.evened() if settings.weigh_people else training


def fit_afresh(
    settings: LearnerSettings, key: jax.Array, training: TrainingSet, progress: Progress = silent
) -> tuple[Model, ...]:
    """The settings' models, with no warm start and ready for use."""
    models = [learner.fit(training, key, None, progress) for learner in settings.learners()]
    return for_use(models, settings, training.coordinates)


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
    """Trains on samples whose identities are known.

    Args:
        features: (samples, features), or the rows that `sample_features` gives.
        identities: any labels. "", None, NaN and -1 mark a sample without one.
        cameras: any labels, if they are known.
        settings: which learner, and how.
        descriptor: names the features, as in `FEATURES`, so that the model can be used on images.
        calibrated: also fit probabilities, at the cost of five more fits.

    >>> features = np.array([[0, 0], [0, 3], [1, 0], [1, 3]])
    >>> matcher = fit(features, ["Ann", "Ann", "Bo", "Bo"], calibrated=False)
    >>> matcher.scores(features[:1], features[1:]).argmax().item()
    0
    """
    settings = settings or LearnerSettings()
    span, training = labelled_training(features, identities, cameras, settings, progress)
    refit = functools.partial(fit_afresh, settings, jax.random.key(seed))
    matcher = Matcher(
        (Part(span, refit(training, progress)),), settings.name, descriptor and resolved(descriptor)
    )
    if not calibrated:
        return matcher
    new_subspace = span.components is not None
    found = calibrate(
        training, refit, _CALIBRATION_FOLDS, new_subspace=new_subspace, progress=progress
    )
    return dataclasses.replace(matcher, calibration=found)
