"""Which samples train, in which batches, and which test."""

import dataclasses
from typing import Annotated, NamedTuple

import numpy as np

from tma_jax.adaptation import StreamSettings
from tma_jax.data.samples import Samples, codes
from tma_jax.data.splits import deal, split_identities
from tma_jax.errors import InputError, require_choice, require_positive, require_share
from tma_jax.evaluation.ranking import AP_DEFINITIONS
from tma_jax.learners.methods import LearnerSettings
from tma_jax.selection import SelectorSettings
from tma_jax.tuning import TuningSettings


@dataclasses.dataclass(frozen=True)
class Protocol:
    """The protocol."""

    trials: Annotated[
        int | None, "Random splits of the identities. Unset: 10, or 1 with an official partition."
    ] = None
    seed: Annotated[int, "The seed of the splits and of everything random in training."] = 0
    batches: Annotated[int, "With active learning, the number of identity-disjoint batches."] = 4
    cold_start: Annotated[bool, "The first batch comes without labels too."] = False
    unmatched_probes: Annotated[float, "Share of training people in the first camera only."] = 0.0
    distractors: Annotated[float, "Share of training people in the other cameras only."] = 0.0
    images_per_person: Annotated[
        int | None, "Keep at most this many training images of a person per camera."
    ] = None
    multi_query: Annotated[bool, "Pool each query with its person's others in that camera."] = False
    rerank: Annotated[bool, "Apply k-reciprocal re-ranking."] = False
    ap_definition: Annotated[str, "The definition of average precision: step or trapezoid."] = (
        "step"
    )
    tracks: Annotated[
        bool, "Train on tracks, in one pool with no labels. Market-1501's are made from its labels."
    ] = False
    switching: Annotated[float, "With tracks, the share that have an ID switch."] = 0.0
    compiled: Annotated[
        bool,
        "Run each trial as one program, side by side on accelerators, as --grid does there.",
    ] = False

    def __post_init__(self) -> None:
        require_positive(
            trials=self.trials, batches=self.batches, images_per_person=self.images_per_person
        )
        require_share(
            unmatched_probes=self.unmatched_probes,
            distractors=self.distractors,
            switching=self.switching,
        )
        require_share(
            **{"unmatched_probes + distractors": self.unmatched_probes + self.distractors}
        )
        require_choice("ap_definition", self.ap_definition, AP_DEFINITIONS)
        if self.seed < 0:
            raise InputError("seed must be 0 or more.")


@dataclasses.dataclass(frozen=True)
class Experiment:
    """Everything that decides a benchmark's result, apart from the data."""

    features: str = "lomo"
    learner: LearnerSettings = dataclasses.field(default_factory=LearnerSettings)
    selection: SelectorSettings | None = None  # None: everything is labelled at once
    stream: StreamSettings = dataclasses.field(
        default_factory=lambda: StreamSettings(within_batch=True)
    )
    protocol: Protocol = dataclasses.field(default_factory=Protocol)
    tuning: TuningSettings | None = None  # Its budget is shared among the stages.

    def __post_init__(self) -> None:
        if (self.protocol.cold_start or self.protocol.tracks) and not self.selection:
            raise InputError("--cold_start needs a --selector to ask for labels, as tracks do.")
        if self.protocol.switching and not self.protocol.tracks:
            raise InputError("--switching needs --tracks.")
        if self.tuning and self.selection and not self.clusters:
            raise InputError(
                "Tuning needs all labels at once, or clustering (--self_link) in one pool."
            )

    @property
    def clusters(self) -> bool:
        """Then there is one pool with no labels, measured before the answers and after."""
        return bool(self.selection and (self.selection.self_link or self.protocol.tracks))

    @property
    def batches(self) -> int:
        return self.protocol.batches if self.selection and not self.clusters else 1

    @property
    def stages(self) -> int:
        """How often the model is measured."""
        if self.selection and self.clusters:
            return 1 if self.selection.budget == 0 else 2
        return self.batches


class Plan(NamedTuple):
    """Sample indices for one trial."""

    batches: list[np.ndarray]
    query: np.ndarray
    gallery: np.ndarray


def has_partition(samples: Samples) -> bool:
    parts = set(samples.parts.tolist())
    return "train" in parts and ("test" in parts or {"query", "gallery"} <= parts)


def pair_count(cameras: np.ndarray) -> int:
    """Probe x gallery pairs under two cameras; otherwise all unordered pairs."""
    sizes = np.unique(cameras, return_counts=True)[1]
    return int(sizes.prod() if len(sizes) == 2 else len(cameras) * (len(cameras) - 1) // 2)


def check_usable(samples: Samples, protocol: Protocol, *, one_to_one: bool) -> None:
    """Says before any training what would make the run pointless."""
    people, cameras = codes(samples.identities), codes(samples.cameras)
    known = people >= 0
    if not known.any():
        raise InputError(
            "A benchmark needs identities, and this data has none; see --layout and --pattern."
        )
    views = np.unique(np.c_[people, cameras][known], axis=0)
    if (cameras >= 0).all() and len(views) == people.max() + 1:
        cause = (
            "All images come from one camera" if not cameras.any() else "Nobody is in two cameras"
        )
        raise InputError(
            f"{cause}, so the same-camera rule removes every match. Add a camera that sees the "
            "same people, or leave the cameras out (--layout identities, or no camera column)."
        )
    matched = np.sum(np.bincount(people[known]) > 1)
    if matched < 4:
        raise InputError(f"A benchmark needs 4 people with several images; there are {matched}.")
    if one_to_one and len(views) < known.sum() and protocol.images_per_person != 1:
        raise InputError("--one_to_one does not hold: someone has several images from one camera.")
    if (protocol.unmatched_probes or protocol.distractors) and cameras.max() < 1:
        raise InputError("unmatched_probes and distractors need at least two cameras.")
    if protocol.multi_query and "multi_query" not in samples.parts:
        raise InputError("multi_query needs Market-1501's gt_bbox, or a split named multi_query.")


def _thinned(
    people: np.ndarray, cameras: np.ndarray, protocol: Protocol, rng: np.random.Generator
) -> np.ndarray:
    """The training samples that the protocol's options leave."""
    everyone, person = np.unique(people, return_inverse=True)
    lot = ((rng.permutation(len(everyone)) + 0.5) / len(everyone))[person]
    is_probe = cameras == cameras.min()
    kept = np.where(is_probe, lot <= 1 - protocol.distractors, lot >= protocol.unmatched_probes)
    if protocol.images_per_person:
        order = np.lexsort((rng.random(len(people)), cameras, person))
        views = (person * (cameras.max() + 2) + cameras)[order]
        surplus = (
            np.arange(len(order)) - np.searchsorted(views, views) >= protocol.images_per_person
        )
        kept[order[surplus]] = False
    return kept


def plan_trial(samples: Samples, protocol: Protocol, trial: int, batches: int) -> Plan:
    people, cameras = codes(samples.identities), codes(samples.cameras)
    if has_partition(samples):
        train, test, query, gallery = (
            np.flatnonzero(samples.parts == part) for part in ("train", "test", "query", "gallery")
        )
        train = train[people[train] >= 0]
    else:
        train, test = split_identities(people, protocol.seed, trial)
        test = np.union1d(test, np.flatnonzero(people < 0))
        query = gallery = test[:0]
    if not len(query):
        query = gallery = test
        if cameras.max() == 1 and cameras.min() == 0:
            query, gallery = query[cameras[query] == 0], gallery[cameras[gallery] == 1]
    gallery = gallery if len(gallery) else test
    if np.isin(people[query], people[train]).any():
        raise InputError("Some query identities are also in the training split.")
    rng = np.random.default_rng([protocol.seed, trial, 1])
    train = train[_thinned(people[train], cameras[train], protocol, rng)]
    if len(np.unique(people[train])) < 2 * batches:
        raise InputError(f"Too few training identities for {batches} batches; lower --batches.")
    # Shuffled, so that the order of the files says nothing about who is who.
    dealt = [rng.permutation(train[pile]) for pile in deal(people[train], batches, rng)]
    return Plan(dealt, query, gallery)
