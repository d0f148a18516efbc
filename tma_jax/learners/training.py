"""What every learner is given."""

from typing import NamedTuple

import jax
import numpy as np
import scipy.sparse.csgraph

from tma_jax.data.pairs import DIFFERENT, SAME, PairLabels
from tma_jax.embedding.subspace import fit_subspace
from tma_jax.embedding.whitening import Embedding, Variation, fit_whitening, within_person
from tma_jax.errors import InputError

_SAMPLES_PER_TURN = 4


class TrainingSet(NamedTuple):
    """Samples, of which some have labels. `labels.matrix()` gives the label of each such pair."""

    coordinates: np.ndarray  # of all samples in the subspace, with or without labels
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
        """The coordinates of the labelled samples."""
        return self.coordinates[self.labelled]

    @property
    def width(self) -> int:
        return self.coordinates.shape[1]

    @staticmethod
    def rng(key: jax.Array) -> np.random.Generator:
        return np.random.default_rng(jax.random.key_data(key).tolist())

    def identities(self) -> np.ndarray:
        """A number that each sample shares with its matches and theirs. -1 is unlabelled."""
        matches = scipy.sparse.csr_array(self.labels.relation == SAME)
        people = scipy.sparse.csgraph.connected_components(matches, directed=False)[1]
        identities = np.full(len(self.coordinates), -1)
        identities[self.labelled] = people[self.labels.groups]
        return identities

    def weights(self) -> np.ndarray:
        """What each sample counts for."""
        weights = np.ones(len(self.coordinates), np.float32)
        weights[self.labelled] = self.labels.sample_weights()
        return weights

    def _matches(self) -> tuple[np.ndarray, Variation | None]:
        """Identities for the whitening, and the variation that they leave out."""
        labels = self.labels
        if np.count_nonzero(labels.relation == SAME) == len(labels.relation):
            return self.identities(), self.forgotten
        # Some matches join no people, as they may be wrong. So no chain of them is followed.
        (scatter, matches), degrees = self.forgotten or (0.0, 0.0), labels.degrees(SAME)
        return np.full(len(self.coordinates), -1), Variation(
            scatter + labels.scatter(self.samples, SAME, per_person=True),
            matches + labels.sample_weights() @ (degrees / (degrees + 1)),
        )

    def variation(self) -> Variation:
        identities, rest = self._matches()
        return within_person(self.coordinates, identities, self.weights(), rest)

    def whitened(self, whitening: str = "matched") -> Embedding:
        """The embedding that TMA works in."""
        (identities, rest), weights = self._matches(), self.weights()
        return fit_whitening(
            self.coordinates,
            identities,
            self.cameras,
            whitening=whitening,
            weights=weights,
            earlier=rest,
        )

    def without(self, rows: np.ndarray) -> "TrainingSet":
        """Leaves out these rows of `coordinates`, with their labels."""
        rest = np.setdiff1d(np.arange(len(self.coordinates)), rows)
        kept = np.flatnonzero(~np.isin(self.labelled, rows))
        labelled, labels = np.searchsorted(rest, self.labelled[kept]), self.labels.take(kept)
        return TrainingSet(
            self.coordinates[rest], self.cameras[rest], labelled, labels, self.forgotten
        )

    def holding_out(self, rows: np.ndarray, new_subspace: bool) -> tuple["TrainingSet", np.ndarray]:
        """`without` these rows, and every sample's coordinates in that set's subspace.

        New pictures lie partly outside a subspace. With `new_subspace`, so do these rows.
        """
        coordinates, rest = self.coordinates, np.delete(self.coordinates, rows, axis=0)
        if new_subspace and len(rest) < self.width and self.forgotten is None:
            coordinates = fit_subspace(rest, len(rest))(coordinates)
        return self._replace(coordinates=coordinates).without(rows), coordinates

    def evened(self) -> "TrainingSet":
        return self._replace(labels=self.labels.evened())

    def thinned(self) -> "TrainingSet":
        """For learners without weights: keeps that share of each person's images, evenly."""
        order = np.argsort(self.labels.groups, kind="stable")
        running = np.floor(np.cumsum(self.labels.sample_weights()[order]))
        fewer = self.without(self.labelled[order[np.diff(running, prepend=0) == 0]])
        return fewer._replace(labels=fewer.labels._replace(weights=None))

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
