"""What the boxes say about pairs of tracklets in one camera: cannot-links, and continuity.

Lengths are in box heights, and times in seconds.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tma_jax.data.tracks import index_pairs, overlapping
from tma_jax.linking.tracklets import Pairs

# Two boxes that overlap by this much may be on one person, so they are no proof of two people.
# Nor is it proof if they part for a moment.
_DUPLICATE, _MOMENT = 0.3, 0.4
_DUPLICATE_AT_A_GLANCE = 0.5
_LONGEST_GAP, _MOST_FOLLOWERS = 10.0, 100
# A tracklet that begins at once where another was heading has this log-likelihood ratio. It fades
# with the gap, and the box may then be off in x, y and log height by a drift for each second.
_IN_PLACE, _USUAL_GAP, _BOX_ERROR, _DRIFT = 5.0, 2.0, 0.2, np.array([0.4, 0.2, 0.1])


class _Paths(NamedTuple):
    """All paths end to end on one axis, so that one interpolation reads any of them."""

    starts: np.ndarray
    ends: np.ndarray
    shifts: np.ndarray
    rows: np.ndarray

    @classmethod
    def of(cls, paths: Sequence[np.ndarray]) -> "_Paths":
        starts, ends = np.array([(path[0, 0], path[-1, 0]) for path in paths]).T
        shifts = np.cumsum(ends - starts + 1) - ends
        rows = np.concatenate(paths)
        rows[:, 0] += np.repeat(shifts, list(map(len, paths)))
        return cls(starts, ends, shifts, rows)

    def at(self, which: np.ndarray, times: np.ndarray) -> np.ndarray:
        """The centre, width and height of each box."""
        where = times.clip(self.starts[which], self.ends[which]) + self.shifts[which]
        left, top, width, height = (np.interp(where, self.rows[:, 0], x) for x in self.rows.T[1:])
        return np.stack([left + width / 2, top + height / 2, width, height], axis=-1)

    def velocity(self, which: np.ndarray, since: np.ndarray) -> np.ndarray:
        """Over one second. That of a shorter path is shrunk, since it is mostly noise."""
        moved = self.at(which, since + 1) - self.at(which, since)
        return moved[:, :2] / (np.minimum(self.ends - self.starts, 1)[which, None] + 0.2)


def _overlaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The shared area over the geometric mean of the two, so that a box on a person's legs
    overlaps that on the whole person. It is 0 where a box is unknown."""
    sides = (first[..., 2:] + second[..., 2:]) / 2 - np.abs(first[..., :2] - second[..., :2])
    shared = sides.clip(0, np.minimum(first[..., 2:], second[..., 2:])).prod(axis=-1)
    return np.nan_to_num(shared / np.sqrt((first * second)[..., 2:].prod(axis=-1)))


def is_beside(path: np.ndarray, other: np.ndarray) -> bool:
    """Whether `other` is in view at the end of `path`, and `path` is not a later box on top of it.

    A stream cannot wait the moment that a cannot-link takes.
    """
    if not other[0, 0] <= path[-1, 0] <= other[-1, 0]:
        return False
    if other[0, 0] > path[0, 0]:
        return True
    boxes = np.array([path[-1, 1:], other[other[:, 0].searchsorted(path[-1, 0]), 1:]])
    boxes[:, :2] += boxes[:, 2:] / 2
    return bool(_overlaps(*boxes) < _DUPLICATE_AT_A_GLANCE)


def _at_once(paths: _Paths, since: int) -> tuple[np.ndarray, Pairs]:
    """Of the tracklets that share some time: the cannot-links, and the log-likelihood ratios of
    those whose boxes lie on each other."""
    pairs = overlapping(paths.starts, paths.ends)
    pairs = pairs[pairs.max(axis=1) >= since]
    begin, end = paths.starts[pairs].max(axis=1), paths.ends[pairs].min(axis=1)
    times = np.linspace(begin, end, 7, axis=1)
    overlap = _overlaps(paths.at(pairs[:, :1], times), paths.at(pairs[:, 1:], times))
    apart = np.mean(overlap < _DUPLICATE, axis=1) * (end - begin) > _MOMENT
    closeness = (overlap.mean(axis=1) - _DUPLICATE) / (1 - _DUPLICATE)
    duplicates = Pairs(pairs, _IN_PLACE * closeness).take(closeness > 0)
    return pairs[apart | ~overlap.any(axis=1)], duplicates


def _in_turn(paths: _Paths) -> Pairs:
    """The log-likelihood ratios of tracklets of which one begins soon after the other's end."""
    order = np.argsort(paths.starts)
    low, high = (
        paths.starts[order].searchsorted(paths.ends + x, "right") for x in (0, _LONGEST_GAP)
    )
    earlier, later = index_pairs(low, np.minimum(high, low + _MOST_FOLLOWERS))
    later = order[later]
    end, start = paths.ends[earlier], paths.starts[later]
    last, first, gap = paths.at(earlier, end), paths.at(later, start), (start - end)[:, None]
    height = (last[:, 3:] + first[:, 3:]) / 2
    step = (first - last)[:, :2] / height
    velocity = (paths.velocity(earlier, end - 1) + paths.velocity(later, start)) / 2 / height
    miss = np.c_[step - velocity * gap, np.log(first[:, 3] / last[:, 3])]
    spread = np.hypot(_BOX_ERROR, gap * _DRIFT)
    fit = np.sum((miss / spread) ** 2 / 2 + np.log(spread / _BOX_ERROR), axis=1)
    ratios = _IN_PLACE - gap[:, 0] / _USUAL_GAP - fit
    return Pairs(np.c_[earlier, later], ratios).take(ratios > -_IN_PLACE)


def box_evidence(
    paths: Sequence[np.ndarray], views: np.ndarray, since: int = 0
) -> tuple[Pairs, Pairs]:
    """The cannot-links, and the pairs that continue each other with their likelihood ratios.

    Args:
        paths: for each tracklet, rows of time, left, top, width and height. NaN is unknown.
        views: a number for each tracklet, which it shares with those of one camera and clock.
        since: pairs of tracklets that both come before this one may be left out.
    """
    apart, continuity = Pairs(), Pairs()
    timed = np.array([np.isfinite(path[[0, -1], 0]).all() for path in paths], bool)
    for view in np.unique(views[timed]):
        own = np.flatnonzero(timed & (views == view))
        joined = _Paths.of([paths[number] for number in own.tolist()])
        with np.errstate(divide="ignore", invalid="ignore"):
            ruled_out, duplicates = _at_once(joined, int(own.searchsorted(since)))
            pairs, ratios = duplicates.plus(_in_turn(joined))
        apart = apart.plus(Pairs(own[ruled_out], np.ones(len(ruled_out))))
        continuity = continuity.plus(Pairs(own[pairs], np.exp(ratios)))
    return apart, continuity
