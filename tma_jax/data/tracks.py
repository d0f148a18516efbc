"""Tracks: their times, their frames in order, and which of them one camera saw at once.

A track's number is that of any one of its samples, as `track_numbers` gives it.
"""

import datetime
from typing import Any

import numpy as np

from tma_jax.data.arrays import as_numbers
from tma_jax.errors import InputError

FRAMES_PER_TRACK = 8
DAY = 86_400
# Times in this range are seconds since 1970; no video has so many frames.
_DATES = (1e9, 1e10)
_MOST_AT_ONCE = 500


def is_date(times: np.ndarray | float) -> Any:
    """Other times are frame numbers, or come from a clock with an unknown start."""
    return (times > _DATES[0]) & (times < _DATES[1])


def date_text(seconds: float) -> str:
    date = datetime.datetime.fromtimestamp(seconds, datetime.UTC)
    return date.isoformat(" ", "seconds").removesuffix("+00:00")


def date_cell(time: float | None) -> str:
    """Blank for a time that is no date."""
    return date_text(time) if time and _DATES[0] < time < _DATES[1] else ""


def lacks_seconds(times: np.ndarray) -> bool:
    """Spreadsheets save dates to the minute unless they are told otherwise."""
    known = times[~np.isnan(times)]
    return len(known) > 1 and bool(is_date(known).all()) and not (known % 60).any()


def plausible_times(tracks: np.ndarray, times: np.ndarray) -> np.ndarray:
    """A dated track that lasts over a day holds a wrong date, so its times become unknown."""
    _, starts, ends = spans(tracks, times)
    wrong = (is_date(starts) | is_date(ends)) & (ends - starts > DAY)
    return np.where(wrong[np.unique(tracks, return_inverse=True)[1]], np.nan, times)


def middles(starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Of each track's span of time. It is unknown where `plausible_times` doubts the span."""
    tracks = np.tile(np.arange(len(starts)), 2)
    return plausible_times(tracks, np.r_[starts, ends]).reshape(2, -1).mean(axis=0)


def require_one_identity(tracks: np.ndarray, identities: np.ndarray) -> None:
    seen: dict[int, str] = {}
    for track, identity in zip(tracks.tolist(), identities.tolist(), strict=True):
        if identity and seen.setdefault(track, identity) != identity:
            raise InputError(
                f"A track is one person, but one has the identities {seen[track]!r} and "
                f"{identity!r}. Give its two parts different track names."
            )


def spans(tracks: np.ndarray, times: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each track's first sample in the list, and its first and last time."""
    _, firsts, index = np.unique(tracks, return_index=True, return_inverse=True)
    starts, ends = np.full((2, len(firsts)), np.nan)
    np.fmin.at(starts, index, times)
    np.fmax.at(ends, index, times)
    return firsts, starts, ends


def on_one_clock(tracks: np.ndarray, times: np.ndarray) -> bool:
    """False where each track counts its own frames, from 0 or from 1."""
    _, starts, _ = spans(tracks, times)
    return len(starts) < 2 or not (starts <= 1).all()


def frames_in_order(tracks: np.ndarray, times: np.ndarray) -> list[np.ndarray]:
    """Each track's samples, by time and else as they are listed."""
    order = np.lexsort((times, tracks))
    return np.split(order, np.flatnonzero(np.diff(tracks[order])) + 1)


def evenly_spread(frames: np.ndarray, most: int = FRAMES_PER_TRACK) -> np.ndarray:
    """Some of a track's frames, with its first and last: neighbours look alike."""
    return frames[np.linspace(0, len(frames) - 1, min(most, len(frames))).round().astype(int)]


def few_frames(tracks: np.ndarray, times: np.ndarray) -> np.ndarray:
    return np.concatenate(list(map(evenly_spread, frames_in_order(tracks, times))))


def index_pairs(low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each i with each j from low[i] up to, but not including, high[i]."""
    counts = high - low
    first = np.repeat(np.arange(len(low)), counts)
    return first, np.arange(len(first)) + (high - np.cumsum(counts))[first]


def box_rows(boxes: Any, size: int) -> np.ndarray:
    """Left, top, width and height for each sample. NaN is unknown."""
    rows = np.full((size, 4), np.nan) if boxes is None else as_numbers(boxes, "boxes")
    if rows.shape != (size, 4):
        raise InputError(f"Expected boxes of shape ({size}, 4), not {rows.shape}.")
    return rows


def overlapping(starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Pairs (m, 2) of spans on one clock that share some time."""
    order = np.lexsort((ends, starts))
    low = 1 + np.arange(len(order))
    # Two spans that share only a minute's number need not overlap.
    side: Any = "left" if lacks_seconds(np.r_[starts, ends]) else "right"
    high = np.maximum(np.searchsorted(starts[order], ends[order], side), low)
    if np.mean(high - low) > _MOST_AT_ONCE:
        raise InputError(
            f"The times put over {2 * _MOST_AT_ONCE} tracks in one camera at once, on average. "
            "Give each frame its own time, or leave the times out."
        )
    return order[np.column_stack(index_pairs(low, high))]
