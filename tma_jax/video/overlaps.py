"""Which boxes of two trackers' runs over one recording show the same person."""

from collections.abc import Sequence

import numpy as np

_SAME_BOX = 0.5  # intersection over union, as in MOT's measures
_LONGEST_STEP = 15  # frames between two boxes, across which a path is interpolated


def _intersection_over_union(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    low = np.maximum(first[:, :2], second[:, :2])
    high = np.minimum(first[:, :2] + first[:, 2:], second[:, :2] + second[:, 2:])
    shared = (high - low).clip(0).prod(axis=1)
    return shared / (first[:, 2:].prod(axis=1) + second[:, 2:].prod(axis=1) - shared + 1e-9)


def covering_paths(boxes: np.ndarray, paths: Sequence[np.ndarray]) -> np.ndarray:
    """For each box, the index of the path that lies on it best, or -1.

    Args:
        boxes: (boxes, 5) frame, left, top, width and height.
        paths: each has such rows, in the order of their frames.
    """
    order = np.argsort(boxes[:, 0], kind="stable")
    frames = boxes[order, 0]
    covering, best = np.full(len(boxes), -1), np.full(len(boxes), _SAME_BOX)
    for number, path in enumerate(paths):
        times = path[:, 0]
        rows = order[frames.searchsorted(times[0]) : frames.searchsorted(times[-1], "right")]
        before, after = (times.searchsorted(boxes[rows, 0], side) for side in ("right", "left"))
        rows = rows[times[after] - times[before - 1] <= _LONGEST_STEP]
        there = np.column_stack([np.interp(boxes[rows, 0], times, side) for side in path.T[1:]])
        overlaps = _intersection_over_union(boxes[rows, 1:], there)
        better = overlaps >= best[rows]
        covering[rows[better]], best[rows[better]] = number, overlaps[better]
    return covering
