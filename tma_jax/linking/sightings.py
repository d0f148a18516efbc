"""When each sample was seen, and what that says about who is who."""

from typing import NamedTuple

import numpy as np

from tma_jax.data.pairs import DIFFERENT, SAME
from tma_jax.data.tracks import box_rows, frames_in_order, overlapping, plausible_times, spans
from tma_jax.identity.log import OUTRIGHT, Log, Source


class Sightings(NamedTuple):
    """One entry for each of an adapter's samples."""

    deliveries: np.ndarray  # frame numbers compare only within one delivery
    times: np.ndarray  # NaN is unknown
    boxes: np.ndarray  # (samples, 4): left, top, width and height; NaN is unknown
    # The first stage's verdict on its tracklet, as in `link.Constraints`.
    local_people: np.ndarray
    local_probabilities: np.ndarray
    windows: np.ndarray

    @classmethod
    def unweighed(
        cls, deliveries: np.ndarray, times: np.ndarray, boxes: np.ndarray | None = None
    ) -> "Sightings":
        none, boxes = np.full(len(times), -1), box_rows(boxes, len(times))
        return cls(deliveries, times, boxes, none, np.ones(len(times)), none)

    def plus(self, later: "Sightings") -> "Sightings":
        return Sightings._make(map(np.concatenate, zip(self, later, strict=True)))


def seen_at_once(
    starts: np.ndarray, ends: np.ndarray, views: np.ndarray, local_people: np.ndarray
) -> np.ndarray:
    """The cannot-links (m, 2): tracklets that share some time in one view, as two local people.

    Args:
        starts: (tracklets,) NaN is unknown.
        ends: likewise.
        views: (tracklets,) a number for each pair of a camera and a clock.
        local_people: (tracklets,) negative for none.
    """
    both_ends = plausible_times(np.tile(np.arange(len(starts)), 2), np.r_[starts, ends])
    timed, found = np.flatnonzero(np.isfinite(both_ends[: len(starts)])), [np.zeros((0, 2), int)]
    for run in frames_in_order(views[timed], timed) if len(timed) else []:
        own = timed[run]
        found.append(own[overlapping(starts[own], ends[own])])
    pairs = np.vstack(found)
    first, second = local_people[pairs.T]
    return pairs[(first != second) | (first < 0)]


def track_entries(tracklets: np.ndarray, cameras: np.ndarray, seen: Sightings) -> Log:
    """For one delivery's samples, by place: a tracklet is one person, and two at once are two."""
    firsts, starts, ends = spans(tracklets, seen.times)
    own_first = firsts[np.unique(tracklets, return_inverse=True)[1]]
    along = Log.of(own_first, np.arange(len(tracklets)), SAME, Source.TRACK)
    apart = firsts[seen_at_once(starts, ends, cameras[firsts], seen.local_people[firsts])]
    at_once = Log.of_pairs(apart, DIFFERENT, Source.TOGETHER, OUTRIGHT)
    return along.take(along.first != along.second).plus(at_once)
