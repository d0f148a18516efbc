"""What tracks say by their times and places alone, as entries of the log."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from tma_jax.data.pairs import DIFFERENT, SAME
from tma_jax.data.tracks import frames_in_order, is_date, plausible_times
from tma_jax.identity.log import OUTRIGHT, Log, Source
from tma_jax.linking.motion import box_evidence
from tma_jax.linking.tracklets import Pairs
from tma_jax.video.frames import DEFAULT_FPS

Paths = Mapping[int, np.ndarray]  # of those tracklets whose every box is known, by first sample


class Sightings(NamedTuple):
    """When and where each sample was seen. A track is numbered by one of its samples."""

    tracks: np.ndarray  # as the tracker gave them
    parts: np.ndarray  # the tracklets, which are the tracks after cuts
    deliveries: np.ndarray  # frame numbers compare only within one delivery
    times: np.ndarray  # NaN is unknown
    boxes: np.ndarray  # (samples, 4): left, top, width, height; NaN is unknown

    @classmethod
    def unknown(cls, tracks: np.ndarray) -> "Sightings":
        """For samples of which only the tracks are known."""
        size = len(tracks)
        times, boxes = np.full(size, np.nan), np.full((size, 4), np.nan)
        return cls(tracks, tracks, np.zeros(size, int), times, boxes)

    def plus(self, later: "Sightings") -> "Sightings":
        return Sightings._make(map(np.concatenate, zip(self, later, strict=True)))

    def take(self, index: np.ndarray | slice) -> "Sightings":
        return Sightings._make(column[index] for column in self)


def motion(seen: Sightings, cameras: np.ndarray, paths: Paths) -> tuple[Pairs, Pairs]:
    """`box_evidence` between first samples. Without a path, a tracklet's samples stand in."""
    if not np.isfinite(seen.times).any():
        return Pairs(), Pairs()
    times = plausible_times(seen.parts, seen.times)
    # Whole numbers beside boxes are taken for frame numbers, unless they are dates.
    fractions = np.isin(seen.deliveries, seen.deliveries[times % 1 > 0])
    in_frames = np.isfinite(seen.boxes[:, 0]) & ~fractions & ~is_date(times)
    rows = np.c_[np.where(in_frames, times / DEFAULT_FPS, times), seen.boxes]
    firsts = np.unique(seen.parts, return_index=True)[1]
    runs = zip(firsts.tolist(), frames_in_order(seen.parts, times), strict=True)
    views = seen.deliveries[firsts] * (cameras.max() + 2) + cameras[firsts]
    apart, continuity = box_evidence([paths.get(first, rows[run]) for first, run in runs], views)
    return Pairs(firsts[apart.pairs], apart.values), Pairs(firsts[continuity.pairs], continuity[1])


def track_entries(seen: Sightings, apart: Pairs) -> Log:
    """A tracklet is one person, and two seen at once are two. Samples are numbered by place."""
    _, firsts, part = np.unique(seen.parts, return_index=True, return_inverse=True)
    along = Log.of(firsts[part], np.arange(len(part)), SAME, Source.TRACK)
    at_once = Log.of_pairs(apart.pairs, DIFFERENT, Source.TOGETHER, OUTRIGHT)
    return along.take(along.first != along.second).plus(at_once)
