"""How long ago each track was seen, and which dates cannot be trusted to say so.

A track is at least as old as its arrival. Its date can make it older, measured against the site's
clock, which is the newest date that can be trusted. A doubtful date is not used at all.
"""

import re
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tma_jax.data.tracks import DAY, date_text, frames_in_order, is_date
from tma_jax.errors import InputError
from tma_jax.workspace.holdings import Holdings

# Dates that lie this far apart suggest a wrong year.
WRONG_YEAR = 300 * DAY
# After a gap in the dates, a smaller share of a delivery's tracks suggests a slip of the hand.
_STRAY_SHARE = 0.05
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": DAY, "w": 7 * DAY}
_DOUBTS_NAMED = 5


def duration(text: object, flag: str = "forget_after", unit: str = "d") -> float:
    """In seconds. A number alone is in `unit`."""
    found = re.fullmatch(r"(\d+\.?\d*)\s*([smhdw]?)", str(text).strip().lower())
    if not found or not float(found[1]):
        raise InputError(f"--{flag} takes a time above 0, like 30d, 12h or 10m, not {text!r}.")
    return float(found[1]) * _SECONDS[found[2] or unit]


class Dates(NamedTuple):
    """One entry for each track, in seconds since 1970. NaN is unknown."""

    first: np.ndarray
    last: np.ndarray
    arrived: np.ndarray
    cameras: np.ndarray


def _strays(dates: np.ndarray, gap: float) -> np.ndarray:
    """A mask of one delivery's dates that lie apart from most of the others."""
    ordered = np.sort(dates)
    starts = ordered[np.r_[True, np.diff(ordered) > gap]]
    period = np.searchsorted(starts, dates, "right") - 1
    sizes = np.bincount(period)
    few = sizes < min(max(_STRAY_SHARE * len(dates), 2), sizes.max())
    return (few | (starts < starts[~few][-1] - WRONG_YEAR))[period]


def site_clock(dates: Dates, patience: float) -> tuple[float, np.ndarray]:
    """The newest date that can be trusted, and a mask of the tracks whose dates are doubtful."""
    first, last, arrived, cameras = dates
    dated = is_date(first) | is_date(last)
    doubtful = dated & ((last - first > DAY) | (last > arrived + DAY))
    clock = -np.inf
    trusted = np.flatnonzero(dated & ~doubtful)
    for run in frames_in_order(arrived[trusted], trusted) if len(trusted) else []:
        batch = trusted[run]
        doubtful[batch] = _strays(last[batch], max(patience, DAY))
        batch = batch[~doubtful[batch]]
        newest = {c: last[batch][cameras[batch] == c].max() for c in np.unique(cameras[batch])}
        for camera, date in newest.items():
            if date < max(clock, *newest.values()) - patience:
                doubtful[batch[cameras[batch] == camera]] = True
        # Where cameras disagree, any of them may be the one that is ahead.
        ahead = np.array([date for date in newest.values() if date > clock])
        if len(ahead) and (len(batch) > 1 or ahead.min() < clock + patience or clock == -np.inf):
            clock = ahead[ahead <= ahead.min() + patience].max()
    return clock, doubtful | dated & (clock - last > max(WRONG_YEAR, 2 * patience))


def track_ages(dates: Dates, patience: float, now: float) -> tuple[np.ndarray, np.ndarray]:
    """Seconds since each track was seen, and the mask of doubtful dates."""
    clock, doubtful = site_clock(dates, patience)
    by_date = np.where(is_date(dates.last) & ~doubtful, clock - dates.last, 0)
    return np.maximum(now - dates.arrived, by_date), doubtful


def _doubts(held: Holdings, tracklets: np.ndarray) -> str:
    times = np.r_[held.column("first_time"), held.column("last_time")]
    usual = np.median(times[is_date(times)])
    oddest = [
        max(frames, key=lambda image: abs((image.time or usual) - usual))
        for frames in map(held.frames, tracklets[-_DOUBTS_NAMED:])
        if frames
    ]
    named = (
        f"{image.name} ({date_text(image.time or 0)}, camera {image.camera or 'unknown'})"
        for image in oddest
    )
    return (
        f"{len(tracklets)} tracks have a doubtful date, so they age from their arrival: "
        f"{', '.join(named)}. Correct the dates and deliver them again."
    )


def expired_people(held: Holdings, patience: float, note: Callable[[str], None]) -> set[int]:
    """The IDs whose last track is over `patience` seconds old. Doubtful dates are named."""
    if not held.tracklets:
        return set()
    first, last, arrived = map(held.column, ("first_time", "last_time", "arrived"))
    dates = Dates(first, last, arrived, held.cameras)
    ages, doubtful = track_ages(dates, patience, now := time.time())
    recent = (ages <= patience) | held.in_view(now)
    if (doubtful & recent).any():  # Those that have reached the limit anyway need no remark.
        note(_doubts(held, np.flatnonzero(doubtful & recent)))
    return held.members.keys() - set(held.ids[recent].tolist())
