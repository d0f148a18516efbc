"""The rules for a tracker's boxes and track numbers, which files and live streams share."""

import collections
import decimal
import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from tma_jax.data.arrays import as_array, as_numbers
from tma_jax.data.tables import MISSING, is_number
from tma_jax.errors import InputError

NO_TRACK, MAX_BOXES = -1, 1000
# The largest integers of C's types. DeepStream marks an untracked object with the last.
_MARKERS = {2**31 - 1, 2**32 - 1, 2**63 - 1, 2**64 - 1}


def track_number(value: Any) -> int:
    """The exact number, or NO_TRACK for each way of saying "in no track"."""
    if not isinstance(value, int):
        text = str(value).lower()
        if text in MISSING:
            return NO_TRACK
        value = int(text) if text.isdecimal() else _whole_number(text)
    return NO_TRACK if value < 0 or value in _MARKERS else value


def _whole_number(text: str) -> int:
    """Of a number with a sign, a point or an exponent."""
    number = float(text) if is_number(text) else math.nan
    # A float or a spreadsheet keeps only some digits of the long markers.
    if any(math.isclose(number, 2**bits, rel_tol=1e-5) for bits in (63, 64)):
        return NO_TRACK
    if not number.is_integer():
        raise InputError(f"Track numbers are whole numbers, not {text[:30]!r}.")
    if number > 2**53 or int(decimal.Decimal(text).as_tuple().exponent) > 0:
        raise InputError(f"The track number {text} has been rounded. Give it with all its digits.")
    return int(number)


def track_array(numbers: Iterable[int]) -> np.ndarray:
    """int64, or Python's integers if some number needs all 64 bits, which leaves none for -1."""
    numbers = list(numbers)
    return np.array(numbers, np.int64 if max(numbers, default=0) < 2**63 else object)


def pixel_corners(corners: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """The part of each box that lies in a frame of `size` = (width, height), in whole pixels."""
    return np.fmin(np.fmax(corners, 0), (*size, *size)).round().astype(int)


def is_visible(corners: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """False for a box that is not finite, is empty, ends before it begins or lies outside."""
    inside = pixel_corners(corners, size)
    return np.isfinite(corners).all(axis=1) & (inside[:, 2:] - inside[:, :2] >= 2).all(axis=1)


def resolution_note(
    corners: np.ndarray, size: tuple[int, int], *, whole_video: bool = False
) -> str | None:
    """Says so if the boxes seem to come from frames of another size than (width, height).

    Real boxes cross the frame's edge too, but few go far beyond it. For a moment, one person near
    the camera may give most of the boxes, so the finer signs count only over a `whole_video`.
    """
    corners, frame = corners[np.isfinite(corners).all(axis=1)], np.array(size)
    if not len(corners):
        return None
    ends = corners[:, 2:]
    middle, most, reach = np.quantile(ends, [0.5, 0.9, 0.98], axis=0)
    beyond = (ends - frame > (ends - corners[:, :2]) / 2).any(axis=1)
    too_large = beyond.mean() > 0.03 or (middle > 1.03 * frame).any() or (most > 1.1 * frame).any()
    too_small = (reach < 0.8 * frame).all()
    if not (too_large or too_small if whole_video else beyond.mean() > 0.3):
        return None
    return (
        f"The boxes reach to about {reach[0]:.0f}x{reach[1]:.0f}, but the frames are "
        f"{size[0]}x{size[1]}."
    )


class Detections(NamedTuple):
    corners: np.ndarray  # (n, 4) floats as given: left, top, right, bottom
    tracks: np.ndarray  # NO_TRACK for a box that is in no track, or cannot be used
    notes: list[str]  # Their words do not vary, so that a stream can give each only once.


def _corners(boxes: Any) -> np.ndarray:
    corners = as_numbers([] if boxes is None else boxes, "boxes")
    corners = corners if corners.size else corners.reshape(0, 4)
    if corners.ndim != 2 or corners.shape[1] != 4:
        raise InputError(
            f"Boxes are (n, 4) numbers: left, top, right, bottom. These are {corners.shape}."
        )
    if len(corners) > MAX_BOXES:
        raise InputError(f"{len(corners)} boxes in a frame are over the limit of {MAX_BOXES}.")
    return corners


def _track_numbers(tracker_ids: Any, count: int) -> list[int]:
    if tracker_ids is None:
        return [NO_TRACK] * count
    # As one array, long numbers beside a -1 would be rounded.
    parts = tracker_ids if isinstance(tracker_ids, list | tuple) else [tracker_ids]
    given = [number for part in parts for number in as_array(part, "tracker_ids").ravel().tolist()]
    if len(given) != count:
        raise InputError(f"There are {count} boxes, but {len(given)} tracker_ids.")
    return [track_number(int(n) if _is_exact_float(n) else n) for n in given]


def _is_exact_float(number: Any) -> bool:
    return isinstance(number, float) and number.is_integer() and number <= 2**53


def read_detections(boxes: Any, tracker_ids: Any, size: tuple[int, int]) -> Detections:
    """One live frame's boxes, for a frame of `size` = (width, height).

    A bad box costs only that box. Arguments of the wrong shape or kind raise `InputError`.
    """
    corners = _corners(boxes)
    numbers = _track_numbers(tracker_ids, len(corners))
    if 0 < corners.max(initial=0, where=np.isfinite(corners)) < 2:
        raise InputError("The boxes seem to be fractions of the frame; give them in pixels.")
    tracks, notes = track_array(numbers), []
    unusable = (tracks >= 0) & ~is_visible(corners, size)
    if unusable.any():
        tracks[unusable] = NO_TRACK
        notes.append(
            "Left out a box that is not finite, is empty or lies outside the frame. Boxes are "
            "left, top, right and bottom, in the frame's pixels."
        )
    counts = collections.Counter(tracks.tolist())
    if repeated := [number for number, count in counts.items() if count > 1 and number >= 0]:
        tracks[np.isin(tracks, repeated)] = NO_TRACK
        notes.append("Left out boxes that have the same track number in one frame.")
    return Detections(corners, tracks, notes)
