"""Which samples train, in which batches, and which test."""

import dataclasses
from typing import NamedTuple

import numpy as np

from tma_jax.data.samples import Samples, codes
from tma_jax.data.splits import deal, split_identities
from tma_jax.errors import InputError, require_choice, require_positive, require_share
from tma_jax.evaluation.ranking import AP_DEFINITIONS


@dataclasses.dataclass(frozen=True)
class Protocol:
    """Attributes:
    trials: random splits of the identities. Unset: 10, or 1 with an official partition.
    seed: of the splits and of everything random in training.
    batches: how many batches the training identities arrive in, with a selector.
    cold_start: the first batch comes without labels too.
    unmatched_probes: share of training people seen by the first camera only.
    distractors: share of training people seen by the other cameras only.
    images_per_person: keep at most this many training images of a person per camera.
    multi_query: pool each query with its person's other images from that camera.
    rerank: apply k-reciprocal re-ranking.
    ap_definition: step or trapezoid.
    """

    trials: int | None = None
    seed: int = 0
    batches: int = 4
    cold_start: bool = False
    unmatched_probes: float = 0.0
    distractors: float = 0.0
    images_per_person: int | None = None
    multi_query: bool = False
    rerank: bool = False
    ap_definition: str = "step"

    def __post_init__(self) -> None:
        require_positive(
            trials=self.trials, batches=self.batches, images_per_person=self.images_per_person
        )
        require_share(unmatched_probes=self.unmatched_probes, distractors=self.distractors)
        require_share(
            **{"unmatched_probes + distractors": self.unmatched_probes + self.distractors}
        )
        require_choice("ap_definition", self.ap_definition, AP_DEFINITIONS)
        if self.seed < 0:
            raise InputError("seed must be 0 or more.")


class Plan(NamedTuple):
    """Sample indices for one trial."""

    batches: list[np.ndarray]
    query: np.ndarray
    gallery: np.ndarray


def has_partition(samples: Samples) -> bool:
    return {"train", "query", "gallery"} <= set(samples.parts.tolist())


def pair_count(cameras: np.ndarray) -> int:
    """Probe x gallery pairs under two cameras; otherwise all unordered pairs."""
    sizes = np.unique(cameras, return_counts=True)[1]
    return int(sizes.prod() if len(sizes) == 2 else len(cameras) * (len(cameras) - 1) // 2)


def check_usable(samples: Samples, protocol: Protocol, *, one_to_one: bool) -> None:
    """Says before any training what would make the run pointless."""
    people, cameras = codes(samples.identities), codes(samples.cameras)
    known = people >= 0
    if not known.any():
        raise InputError("A benchmark needs identities, and this data has none.")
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
        train, query, gallery = (
            np.flatnonzero(samples.parts == part) for part in ("train", "query", "gallery")
        )
        train = train[people[train] >= 0]
        if np.isin(people[query], people[train]).any():
            raise InputError("Some query identities are also in the training split.")
    else:
        train, test = split_identities(people, protocol.seed, trial)
        query = gallery = np.union1d(test, np.flatnonzero(people < 0))
        if cameras.max() == 1 and cameras.min() == 0:
            query, gallery = query[cameras[query] == 0], gallery[cameras[gallery] == 1]
    rng = np.random.default_rng([protocol.seed, trial, 1])
    train = train[_thinned(people[train], cameras[train], protocol, rng)]
    if len(np.unique(people[train])) < 2 * batches:
        raise InputError(f"Too few training identities for {batches} batches; lower --batches.")
    # Shuffled, so that the order of the files says nothing about who is who.
    dealt = [rng.permutation(train[pile]) for pile in deal(people[train], batches, rng)]
    return Plan(dealt, query, gallery)
