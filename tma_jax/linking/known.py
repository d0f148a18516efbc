"""The known people, ready for a question: who is this photo, or this track in view?"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tma_jax.linking.gallery import Gallery, Site, fit_gallery, score
from tma_jax.linking.groups import Embedded, Groups, still_cameras
from tma_jax.linking.metric import FOLDS, Scatter
from tma_jax.linking.model import posterior, shipped_weights
from tma_jax.linking.scope import latest_of_each
from tma_jax.linking.tracklets import Pairs, Tracklets
from tma_jax.numerics.compiled import pad_to

MAX_KNOWN = 20_000
Ranking = dict[int, float]  # IDs with their probabilities, the likeliest first


def _unstacked(tracklets: Tracklets) -> Tracklets:
    """With each mean as an array of its own, so that adding or dropping one copies no other."""
    return tracklets._replace(means=np.fromiter(tracklets.means, object, tracklets.size))


def _bare(gallery: Gallery, tracklets: Tracklets, people: np.ndarray) -> Gallery:
    """With these tracklets, and without their embedded vectors."""
    site = gallery.site._replace(tracklets=tracklets, traits=np.zeros((len(people), 0), bool))
    return gallery._replace(site=site, embedded=Embedded(np.zeros(0), np.zeros(0), people % FOLDS))


class Known(NamedTuple):
    """The first two have an entry for each tracklet. An ID decides its fold."""

    numbers: np.ndarray
    people: np.ndarray
    gallery: Gallery  # without vectors, which are pooled for each ID
    pooled: Groups  # in the order of the IDs

    def tracklets(self, index: np.ndarray) -> Tracklets:
        some = self.gallery.site.tracklets.take(index)
        width = len(self.gallery.metric.centre)
        return some._replace(means=np.array(list(some.means), np.float32).reshape(-1, width))

    def has(self, numbers: np.ndarray, people: np.ndarray, tracklets: Tracklets) -> bool:
        """Whether `put` would change nothing but the order. The `numbers` are sorted."""
        places = np.flatnonzero(np.isin(self.numbers, numbers))
        places = places[np.argsort(self.numbers[places])]
        own = self.numbers[places], self.people[places], *self.tracklets(places)
        pairs = zip(own, (numbers, people, *tracklets), strict=True)
        return all(np.array_equal(old, new, equal_nan=True) for old, new in pairs)

    def put(self, numbers: np.ndarray, people: np.ndarray, tracklets: Tracklets) -> "Known":
        """With these tracklets last, in place of any that have their numbers."""
        return self._changed(~np.isin(self.numbers, numbers), numbers, people, tracklets)

    def without(self, numbers: Sequence[int]) -> "Known | None":
        kept, none = ~np.isin(self.numbers, numbers), np.zeros(0, int)
        return self._changed(kept, none, none, self.tracklets(none)) if kept.any() else None

    def _changed(
        self, kept: np.ndarray, numbers: np.ndarray, people: np.ndarray, new: Tracklets
    ) -> "Known":
        """Pools the vectors again only for the IDs that gain or lose a tracklet."""
        site, touched = self.gallery.site, np.r_[self.people[~kept], people]
        tracklets = site.tracklets.take(kept).plus(_unstacked(new))
        numbers, people = np.r_[self.numbers[kept], numbers], np.r_[self.people[kept], people]
        ids, stills = np.unique(people), still_cameras(tracklets)
        earlier = np.unique(self.people).searchsorted(ids)
        # A new ID gets a copy of some other entry, which is overwritten below.
        pooled = Groups._make(column.take(earlier, axis=0, mode="clip") for column in self.pooled)
        cameras = pooled.cameras[:, : len(stills)]
        if cameras.shape[1] < len(stills):
            cameras = pad_to(cameras, len(ids), len(stills))
        pooled = pooled._replace(cameras=cameras, photos=cameras @ stills)
        known = Known(numbers, people, _bare(self.gallery, tracklets, people), pooled)
        if len(members := np.flatnonzero(np.isin(people, touched))):
            changed, own = np.unique(people[members], return_inverse=True)
            some = known.tracklets(members)
            embedded = self.gallery.metric.embed(some, people[members] % FOLDS)
            for column, fresh in zip(pooled, Groups.of(some, embedded, own, stills), strict=True):
                column[ids.searchsorted(changed)] = fresh
        return known

    def nearest_camera(self, vector: np.ndarray) -> int:
        """A photo from an unknown camera counts as one from the camera that it resembles most."""
        metric = self.gallery.metric
        return int(np.linalg.norm(vector - metric.centre - metric.cameras, axis=1).argmin())


def fit_known(
    numbers: np.ndarray, people: np.ndarray, tracklets: Tracklets, crops: Scatter, pretrained: bool
) -> Known:
    site = Site(tracklets, crops, Pairs(), np.zeros((len(people), 0), bool), pretrained)
    groups = np.unique(people, return_inverse=True)[1]
    gallery = fit_gallery(site, groups, groups, people % FOLDS)
    bare = _bare(gallery, _unstacked(tracklets), people)
    return Known(numbers, people, bare, gallery.pooled(groups))


def worth_keeping(people: np.ndarray, named: Sequence[int]) -> np.ndarray:
    """The places of each person's latest tracklets, MAX_KNOWN in all, and named people first."""
    kept = latest_of_each(people)
    return np.sort(kept[np.argsort(np.isin(people[kept], named), kind="stable")][-MAX_KNOWN:])


def rankings(known: Known, ruled_out: Sequence[int] | np.ndarray = ()) -> list[Ranking]:
    """For each query, in the order of their negative IDs: whom it may show.

    What a ranking lacks to a sum of one is for someone new. The IDs `ruled_out` are in none.
    """
    ids, groups = np.unique(known.people, return_inverse=True)
    queries = np.flatnonzero(ids < 0)
    if len(queries) == len(ids):
        return [{} for _ in queries]
    scores = score(shipped_weights(), known.gallery, groups, queries, ids >= 0, known.pooled)
    odds = np.where(np.isin(ids[scores.groups], ruled_out), -np.inf, scores.log_odds)
    found = []
    for candidates, chances in zip(ids[scores.groups], posterior(odds), strict=True):
        order = np.argsort(-chances, kind="stable")[: np.count_nonzero(chances)]
        found.append(dict(zip(candidates[order].tolist(), chances[order].tolist(), strict=True)))
    return found
