"""Follows a track look by look, and cuts it at an ID switch. Files and live streams share this.

A look is one box whose crop has been described. This is ours, not the papers'.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tma_jax.data.tracks import FRAMES_PER_TRACK, frames_in_order
from tma_jax.numerics.proximal import unit_length
from tma_jax.video.motion import thinned_path

LOOKS_PER_SECOND = 3
# In seconds: how long a track may be missing from the frames, and how long the frames may pause.
_PATIENCE, _LONGEST_PAUSE = 2.0, 30.0
# A track is cut where its two sides have a lower cosine than this. After a gap, it takes less.
_UNALIKE, _UNALIKE_AFTER_GAP, _GAP = 0.3, 0.5, 0.6
# The sides must also differ this many times more than their own looks' noise explains.
_BEYOND_NOISE = 3.0
_RECENT_LOOKS, _LONGEST_PATH, _PRIOR_TRACKS = 9, 256, 3


class Look(NamedTuple):
    time: float
    box: np.ndarray  # left, top, width and height
    hidden: float  # the share of the box that is covered or outside the frame
    vector: np.ndarray
    crop: Any


class Tracklet(NamedTuple):
    """It keeps a bounded number of boxes and looks, however long it is."""

    path: np.ndarray = np.zeros((0, 5))  # the time and the four numbers of each box
    looks: tuple[Look, ...] = ()

    @property
    def start(self) -> float:
        return float(self.path[0, 0])

    @property
    def end(self) -> float:
        return float(self.path[-1, 0])

    def is_lost(self, time: float, *, in_frame: bool) -> bool:
        return time - self.end > (_LONGEST_PAUSE if in_frame else _PATIENCE)

    def needs_a_look(self, time: float) -> bool:
        """All tracks fall due on the same frames, so that few frames need converting."""
        slot = time * LOOKS_PER_SECOND // 1
        return not self.looks or slot > self.looks[-1].time * LOOKS_PER_SECOND // 1

    def with_box(self, time: float, box: np.ndarray) -> "Tracklet":
        path, half = self.path, _LONGEST_PATH // 2
        if len(path) == _LONGEST_PATH:
            path = np.concatenate([thinned_path(path[:half], half // 2), path[half:]])
        return self._replace(path=np.concatenate([path, [[time, *box.tolist()]]]))


class Centre(NamedTuple):
    """The mean of a camera's looks, which is mostly its background and light."""

    total: Any = 0.0
    looks: int = 0
    tracks: int = 0

    def plus(self, vector: np.ndarray, *, new_track: bool) -> "Centre":
        return Centre(self.total + vector.astype(float), self.looks + 1, self.tracks + new_track)

    @property
    def mean(self) -> np.ndarray:
        """With few tracks it would be those people's looks, so it is shrunk."""
        return self.total / self.looks * self.tracks / (self.tracks + _PRIOR_TRACKS)


def hidden_shares(boxes: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """For one frame's boxes: how much of each is outside, or under the one that covers it most."""
    low, high = boxes[:, :2].clip(0, size), (boxes[:, :2] + boxes[:, 2:]).clip(0, size)
    shared = (np.minimum(high[:, None], high) - np.maximum(low[:, None], low)).clip(0).prod(axis=2)
    visible = shared.diagonal() - (shared - np.diag(shared.diagonal())).max(axis=1, initial=0)
    return 1 - visible / np.maximum(boxes[:, 2:].prod(axis=1), 1)


def id_switch(vectors: np.ndarray, gaps: np.ndarray, first: int = 1) -> int | None:
    """The place in a run of centred vectors, from `first` on, where it changes person.

    `gaps` marks the places before which the track was lost. Elsewhere each side needs two looks.
    """
    size = len(vectors)
    if not len(places := np.arange(first, size)):
        return None
    units = unit_length(vectors)
    sums = np.cumsum(units, axis=0)
    before, after = sums[places - 1], sums[-1] - sums[places - 1]
    cosines = np.vecdot(unit_length(before), unit_length(after))
    explained = np.vecdot(before, before) / places + np.vecdot(after, after) / (size - places)
    between, within = explained - sums[-1] @ sums[-1] / size, size - explained
    margins = np.where(gaps[places], _UNALIKE_AFTER_GAP, _UNALIKE) - cosines
    clear = between * (size - 2) > _BEYOND_NOISE * within
    margins *= gaps[places] | clear & (np.minimum(places, size - places) > 1)
    return int(places[margins.argmax()]) if margins.max() > 0 else None


def clearest(looks: Sequence[Look], most: int = FRAMES_PER_TRACK) -> list[Look]:
    """Drops one look at a time: that which is hidden most, or nearest in time to its neighbours."""
    kept = list(looks)
    while len(kept) > most:
        margin = (kept[-1].time - kept[0].time) / 2  # So that the ends are not worn away.
        times = np.r_[kept[0].time - margin, [look.time for look in kept], kept[-1].time + margin]
        clarity = np.exp(-5 * np.array([look.hidden for look in kept]))
        del kept[np.argmin((times[2:] - times[:-2]) * clarity)]
    return kept


def with_look(
    tracklet: Tracklet, look: Look, centre: np.ndarray, most: int = FRAMES_PER_TRACK
) -> tuple[Tracklet | None, Tracklet]:
    """Returns the part that an ID switch has ended, if there is one, and the part that goes on."""
    looks, path = (*tracklet.looks, look), tracklet.path
    older, recent = looks[:-_RECENT_LOOKS], looks[-_RECENT_LOOKS:]
    looks = (*clearest(older, most), *recent)
    times, box_times = np.array([one.time for one in looks]), path[:, 0]
    steps = np.diff(box_times, prepend=box_times[0])
    rows = np.searchsorted(box_times, times)
    # Where few frames are given, only a step that is longer than the usual one is a gap.
    gaps = (np.diff(times, prepend=times[0]) > _GAP) & (
        steps.min(where=steps > 0, initial=_GAP) < _GAP
    )
    vectors = np.array([one.vector for one in looks]) - centre
    place = id_switch(vectors, gaps, first=len(looks) - len(recent) + 1)
    if place is None:
        return None, Tracklet(path, looks)
    changes = np.abs(np.diff(path[rows[place - 1] : rows[place] + 1], axis=0))
    # The switch is where the track was lost, or its box jumped, or else halfway between the looks.
    jumps = [
        x.argmax()
        for x in (changes[:, 0], changes[:, 1:].sum(axis=1))
        if x.max() > 1.5 * np.median(x)
    ]
    cut = rows[place - 1] + 1 + [*jumps, len(changes) // 2][0]
    return Tracklet(path[:cut], looks[:place]), Tracklet(path[cut:], looks[place:])


def cut_tracks(
    vectors: np.ndarray, tracks: np.ndarray, cameras: np.ndarray, times: np.ndarray
) -> np.ndarray:
    """For tracks of which only a few frames are given: the first sample of each one's tracklet."""
    tracklets = np.zeros(len(tracks), int)
    for camera in np.unique(cameras):
        own = np.flatnonzero(cameras == camera)
        waiting = [own[run] for run in frames_in_order(tracks[own], times[own])]
        centre = Centre(vectors[own].sum(axis=0), len(own), len(waiting)).mean
        while waiting:
            run = waiting.pop()
            tracklets[run] = run.min()
            if len(run) > 3 and (
                place := id_switch(vectors[run] - centre, np.zeros(len(run), bool))
            ):
                waiting += np.split(run, [place])
    return tracklets
