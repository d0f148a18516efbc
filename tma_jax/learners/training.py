"""What every learner is given, and what it returns."""

from typing import Any, NamedTuple

import numpy as np

from tma_jax.data.pairs import DIFFERENT, SAME, PairLabels
from tma_jax.errors import InputError
from tma_jax.features.whitening import Basis, Variation, matched_variation
from tma_jax.learners.metric import Metric

_SAMPLES_PER_TURN = 4


class TrainingSet(NamedTuple):
    coordinates: np.ndarray  # of all samples in the span, with or without labels
    cameras: np.ndarray  # integers; -1 is unknown
    labelled: np.ndarray  # the rows that `labels` speaks of
    labels: PairLabels
    forgotten: Variation | None = None  # of samples that a stream no longer keeps

    @classmethod
    def from_identities(
        cls, coordinates: np.ndarray, identities: np.ndarray, cameras: np.ndarray | None = None
    ) -> "TrainingSet":
        """`identities` are integers; -1 is unknown."""
        labelled = np.flatnonzero(identities >= 0)
        cameras = np.full(len(identities), -1) if cameras is None else cameras
        return cls(coordinates, cameras, labelled, PairLabels.from_identities(identities[labelled]))

    @property
    def samples(self) -> np.ndarray:
        return self.coordinates[self.labelled]

    def variation(self) -> Variation:
        return matched_variation(self.samples, self.labels).plus(self.forgotten)

    def lacks(self) -> str | None:
        """Why nothing can be learned yet, if that is so."""
        if not self.labels.count(SAME):
            return "no two samples are known to show the same person"
        if not self.labels.count(DIFFERENT):
            return "no two samples are known to show different people"
        return None

    def require_both_classes(self) -> None:
        if reason := self.lacks():
            raise InputError(f"Cannot train: {reason}.")

    def limited(self, size: int, rng: np.random.Generator) -> "TrainingSet":
        """Keeps `size` samples' labels: a few of each person in turn, and matched people first."""
        if len(self.labelled) <= size:
            return self
        groups = self.labels.groups
        # Samples labelled one pair at a time stay beside their first match.
        leader = np.argmax(self.labels.relation == SAME, axis=1)[groups]
        mixed = rng.permutation(len(groups))
        by_leader = mixed[np.argsort(leader[mixed], kind="stable")]
        place = np.empty(len(groups), int)
        place[by_leader] = np.arange(len(groups)) - np.searchsorted(*[leader[by_leader]] * 2)
        turn = place // _SAMPLES_PER_TURN
        order = np.lexsort(
            (rng.permutation(len(groups))[leader], turn, self.labels.degrees(SAME) == 0)
        )
        kept = np.sort(order[:size])
        return self._replace(labelled=self.labelled[kept], labels=self.labels.take(kept))


class Fitted(NamedTuple):
    """A metric with the basis that it works in."""

    basis: Basis
    metric: Metric
    report: dict[str, Any]  # the solver's account of the fit, as JSON values

    def vectors(self, coordinates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.metric.vectors(self.basis(coordinates))
