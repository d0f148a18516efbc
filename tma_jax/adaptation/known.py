"""The known people, ready for a question: who is this photo, or this track in view?"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tma_jax.identity.gallery import FOLDS, Gallery, Site, fit_gallery, score
from tma_jax.identity.metric import Scatter
from tma_jax.identity.model import decide, shipped_weights
from tma_jax.identity.tracklets import Pairs, Tracklets

MAX_KNOWN, _TRACKLETS_PER_PERSON = 20_000, 20
_NONE = Pairs()
Ranking = dict[int, float]  # IDs with their probabilities, the likeliest first


class Known(NamedTuple):
    """One entry for each tracklet. An ID decides its fold."""

    numbers: np.ndarray
    people: np.ndarray
    gallery: Gallery

    def take(self, index: np.ndarray) -> "Known":
        site, gallery = self.gallery.site, self.gallery
        site = site._replace(tracklets=site.tracklets.take(index))
        gallery = gallery._replace(site=site, vectors=gallery.vectors[:, index])
        return Known(self.numbers[index], self.people[index], gallery)

    def put(self, numbers: np.ndarray, people: np.ndarray, tracklets: Tracklets) -> "Known":
        """With these tracklets last, in place of any that have their numbers."""
        others = self.take(~np.isin(self.numbers, numbers))
        site, gallery = others.gallery.site, others.gallery
        gallery = gallery._replace(
            site=site._replace(tracklets=site.tracklets.plus(tracklets)),
            vectors=np.hstack([gallery.vectors, gallery.metric(tracklets)]),
        )
        return Known(np.r_[others.numbers, numbers], np.r_[others.people, people], gallery)

    def nearest_camera(self, vector: np.ndarray) -> int:
        """A photo from an unknown camera counts as one from the camera that it resembles most."""
        metric = self.gallery.metric
        return int(np.linalg.norm(vector - metric.centre - metric.cameras, axis=1).argmin())


def fit_known(
    numbers: np.ndarray, people: np.ndarray, tracklets: Tracklets, crops: Scatter, pretrained: bool
) -> Known:
    site = Site(tracklets, crops, _NONE, _NONE, np.zeros((0, 0), bool), pretrained)
    groups = np.unique(people, return_inverse=True)[1]
    return Known(numbers, people, fit_gallery(site, groups, people % FOLDS))


def worth_keeping(people: np.ndarray, named: Sequence[int]) -> np.ndarray:
    """The places of each person's latest tracklets, MAX_KNOWN in all, and named people first."""
    order = np.argsort(people, kind="stable")
    later = np.searchsorted(people[order], people[order], "right") - np.arange(len(order))
    kept = np.sort(order[later <= _TRACKLETS_PER_PERSON])
    return np.sort(kept[np.argsort(np.isin(people[kept], named), kind="stable")][-MAX_KNOWN:])


def rankings(known: Known, apart: Pairs = _NONE, continuity: Pairs = _NONE) -> list[Ranking]:
    """For each query, in the order of their negative IDs: whom it may show.

    The pairs are of places in `known`. What a ranking lacks to a sum of one is for someone new.
    """
    ids, groups = np.unique(known.people, return_inverse=True)
    queries = np.flatnonzero(ids < 0)
    if len(queries) == len(ids):
        return [{} for _ in queries]
    traits = np.zeros((len(groups), 0), bool)
    site = known.gallery.site._replace(apart=apart, continuity=continuity, traits=traits)
    gallery = known.gallery._replace(site=site, folds=known.people % FOLDS)
    scores = score(shipped_weights(), gallery, groups, queries, ids >= 0)
    found = []
    for candidates, chances in zip(ids[scores.groups], decide(scores.log_odds), strict=True):
        order = np.argsort(-chances, kind="stable")[: np.count_nonzero(chances)]
        found.append(dict(zip(candidates[order].tolist(), chances[order].tolist(), strict=True)))
    return found


def warm_up() -> None:
    """Compiles the scoring, so that the first real question does not wait for that."""
    numbers = np.arange(2)
    tracklets = Tracklets.of(np.eye(2, dtype="f4"), numbers, [0, 0], [0, 0], [np.nan] * 2)
    rankings(fit_known(numbers, numbers - 1, tracklets, Scatter(np.eye(2, dtype="f4"), 1), False))
