"""What the boxes of one camera say about pairs of tracklets. This is ours, not the papers'.

A path has rows of time, left, top, width and height, where NaN is an unknown box. Distances are
measured in box heights, and times in seconds.
"""

from typing import NamedTuple

import numpy as np

from tma_jax.data.tracks import index_pairs, overlapping

_LONGEST_GAP = 10.0  # After this long, a box's place says nothing about who it is.
# Two boxes that overlap by this much may be on one person. They may also part for a moment.
DUPLICATE, _MOMENT = 0.3, 0.4
_MOMENTS_COMPARED, _MOST_FOLLOWERS = 7, 100
# A tracklet that begins at once where another was heading has this log-likelihood ratio. It fades
# with the gap, and the box may then be off in x, y and log height by a drift for each second.
_IN_PLACE, _USUAL_GAP, _BOX_ERROR, _DRIFT = 5.0, 2.0, 0.2, np.array([0.4, 0.2, 0.1])
_IN_FRONT = 0.97  # A box is in front of another if it reaches below this share of that one.


class Paths(NamedTuple):
    """All paths end to end on one axis, so that one interpolation reads any of them."""

    starts: np.ndarray  # (paths,)
    ends: np.ndarray
    shifts: np.ndarray  # from each path's times to that axis
    columns: np.ndarray  # (5, boxes)

    @classmethod
    def of(cls, rows: np.ndarray, firsts: np.ndarray) -> "Paths":
        """`rows` holds one path after another, and `firsts` the row at which each begins."""
        sizes = np.diff(firsts, append=len(rows))
        starts, ends = rows[firsts, 0], rows[firsts + sizes - 1, 0]
        shifts = np.cumsum(ends - starts + 1) - ends
        columns = rows.T.copy()
        columns[0] += np.repeat(shifts, sizes)
        return cls(starts, ends, shifts, columns)

    def rows_at(self, times: np.ndarray) -> np.ndarray:
        """One row of each path, at its own time or at its nearer end."""
        times = times.clip(self.starts, self.ends)
        boxes = self.at(np.arange(len(times)), times)
        return np.c_[times, boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, 2:]]

    def at(self, which: np.ndarray, times: np.ndarray) -> np.ndarray:
        """The centre, width and height of each box."""
        where = times.clip(self.starts[which], self.ends[which]) + self.shifts[which]
        left, top, width, height = (np.interp(where, self.columns[0], x) for x in self.columns[1:])
        return np.stack([left + width / 2, top + height / 2, width, height], axis=-1)

    def velocity(self, which: np.ndarray, since: np.ndarray) -> np.ndarray:
        """Over one second. That of a shorter path is shrunk, since it is mostly noise."""
        moved = self.at(which, since + 1) - self.at(which, since)
        return moved[:, :2] / (np.minimum(self.ends - self.starts, 1)[which, None] + 0.2)


def thinned_path(path: np.ndarray, most: int) -> np.ndarray:
    """Rows that are evenly spread in time, with the first and the last."""
    times = np.linspace(path[0, 0], path[-1, 0], most)
    return path[np.unique(np.searchsorted(path[:, 0], times))]


def occlusions(boxes: np.ndarray, size: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """For each of a frame's boxes (n, 4): the share that is outside the frame or behind the box
    that covers most of it, and its largest intersection over union with another box."""
    areas, bottoms = np.maximum(boxes[:, 2] * boxes[:, 3], 1), boxes[:, 1] + boxes[:, 3]
    low, high = boxes[:, :2].clip(0, size), (boxes[:, :2] + boxes[:, 2:]).clip(0, size)
    sides = (np.minimum(high[:, None], high) - np.maximum(low[:, None], low)).clip(0)
    shared = sides[..., 0] * sides[..., 1]
    inside = shared.diagonal().copy()
    np.fill_diagonal(shared, 0)
    in_front = bottoms > (boxes[:, 1] + _IN_FRONT * boxes[:, 3])[:, None]
    visible = inside - shared.max(axis=1, where=in_front, initial=0)
    overlaps = shared / (areas[:, None] + areas - shared)
    return (1 - visible / areas).clip(0, 1), overlaps.max(axis=1, initial=0)


def _overlaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The shared area over the geometric mean of the two, so that a box on a person's legs
    overlaps that on the whole person. It is 0 where a box is unknown."""
    sides = (first[..., 2:] + second[..., 2:]) / 2 - np.abs(first[..., :2] - second[..., :2])
    shared = sides.clip(0, np.minimum(first[..., 2:], second[..., 2:])).prod(axis=-1)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.nan_to_num(shared / np.sqrt((first * second)[..., 2:].prod(axis=-1)))


class AtOnce(NamedTuple):
    """The pairs of paths that share some time."""

    pairs: np.ndarray  # (m, 2)
    apart: np.ndarray  # whether they are a cannot-link; if not, they may be two boxes on one person
    overlap: np.ndarray  # the mean, from 0 to 1


def at_once(paths: Paths) -> AtOnce:
    pairs = overlapping(paths.starts, paths.ends)
    begin, end = paths.starts[pairs].max(axis=1), paths.ends[pairs].min(axis=1)
    times = np.linspace(begin, end, _MOMENTS_COMPARED, axis=1)
    overlap = _overlaps(paths.at(pairs[:, :1], times), paths.at(pairs[:, 1:], times))
    parted = np.mean(overlap < DUPLICATE, axis=1) * (end - begin) > _MOMENT
    return AtOnce(pairs, parted | ~overlap.any(axis=1), overlap.mean(axis=1))


def in_turn(paths: Paths, followers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pairs (m, 2) of a path and one of these that begins about where it was heading, and
    their log-likelihood ratios."""
    order = followers[np.argsort(paths.starts[followers])]
    low = paths.starts[order].searchsorted(paths.ends, "right")
    high = paths.starts[order].searchsorted(paths.ends + _LONGEST_GAP, "right")
    earlier, later = index_pairs(low, np.minimum(high, low + _MOST_FOLLOWERS))
    later, every = order[later], np.arange(len(paths.starts))
    last, first = paths.at(every, paths.ends)[earlier], paths.at(every, paths.starts)[later]
    leaving = paths.velocity(every, paths.ends - 1)[earlier]
    arriving = paths.velocity(every, paths.starts)[later]
    gap = (paths.starts[later] - paths.ends[earlier])[:, None]
    height = (last[:, 3:] + first[:, 3:]) / 2
    with np.errstate(divide="ignore", invalid="ignore"):
        offset = ((first - last)[:, :2] - gap * (leaving + arriving) / 2) / height
        miss = np.c_[offset, np.log(first[:, 3] / last[:, 3])]
    spread = np.hypot(_BOX_ERROR, gap * _DRIFT)
    misfit = np.sum((miss / spread) ** 2 / 2 + np.log(spread / _BOX_ERROR), axis=1)
    ratios = _IN_PLACE - gap[:, 0] / _USUAL_GAP - misfit
    plausible = ratios > -_IN_PLACE
    return np.c_[earlier, later][plausible], ratios[plausible]
