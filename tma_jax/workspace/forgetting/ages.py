"""How long ago each track was seen, by a rule that no mistyped date can set off.

A track ages from its arrival. It also ages as the site's clock advances, which is faster while an
archive is being delivered. That clock is the latest date that two deliveries have reached.
"""

import re
import time

import numpy as np

from tma_jax.data.tracks import DAY, date_text, is_date
from tma_jax.errors import InputError
from tma_jax.wording import counted
from tma_jax.workspace.holdings import Holdings

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": DAY, "w": 7 * DAY}
_DOUBTS_NAMED = 5


def duration(text: object, flag: str = "forget_after", unit: str = "d") -> float:
    """In seconds. A number alone is in `unit`."""
    found = re.fullmatch(r"(\d+\.?\d*)\s*([smhdw]?)", str(text).strip().lower())
    if not found or not float(found[1]):
        raise InputError(f"--{flag} takes a time above 0, like 30d, 12h or 10m, not {text!r}.")
    return float(found[1]) * _SECONDS[found[2] or unit]


def ages_by_dates(dates: np.ndarray, deliveries: np.ndarray, patience: float) -> np.ndarray:
    """How far the site's clock has advanced since each track came, and since its date.

    Args:
        dates: (tracks,) seconds since 1970. NaN is unknown, and gives an age of 0.
        deliveries: (tracks,) numbered in the order of their arrival.
        patience: a longer leap of the clock is taken for a corrected mistake, and is not counted.
    """
    ages, dated = np.zeros(len(dates)), np.isfinite(dates)
    order, delivery = np.unique(deliveries[dated], return_inverse=True)
    if len(order) < 2:
        return ages
    newest = np.full(len(order), -np.inf)
    np.maximum.at(newest, delivery, dates[dated])
    # clock[n] is the second latest date among the deliveries up to n + 1.
    clock = np.maximum.accumulate(np.minimum(np.maximum.accumulate(newest)[:-1], newest[1:]))
    steps = np.diff(clock, prepend=clock[0])
    elapsed = np.cumsum(np.where(steps <= patience, steps, 0))
    # A track's own delivery sets the clock until two others have followed it.
    since_arrival = elapsed[-1] - elapsed.take(delivery + 1, mode="clip")
    ages[dated] = np.minimum(since_arrival, clock[-1] - dates[dated])
    return ages


def _impossible(held: Holdings) -> np.ndarray:
    """The mask of the tracklets that are dated in the future, or last over a day."""
    first, last, arrived = map(held.column, ("first_time", "last_time", "arrived"))
    return (is_date(first) | is_date(last)) & ((last - first > DAY) | (last > arrived + DAY))


def doubtful_dates(held: Holdings) -> str:
    """A remark on impossible dates, or nothing."""
    if not len(places := np.flatnonzero(_impossible(held))):
        return ""
    named = (
        f"{one.first_image} (camera {one.camera or 'unknown'}, "
        f"{date_text(one.first_time or 0)} to {date_text(one.last_time or 0)})"
        for one in (held.tracklets[place] for place in places[-_DOUBTS_NAMED:])
    )
    return (
        f"There is a doubtful date in {counted(len(places), 'track')}: {', '.join(named)}. "
        "Correct the dates and deliver them again."
    )


def expired_people(held: Holdings, patience: float) -> set[int]:
    """The IDs whose last track is over `patience` seconds old."""
    now, last = time.time(), held.column("last_time")
    dates = np.where(is_date(last) & ~_impossible(held), last, np.nan)
    by_dates = ages_by_dates(dates, held.column("delivery", int), patience)
    ages = np.maximum(now - held.column("arrived"), by_dates)
    recent = (ages <= patience) | held.in_view(now)
    return held.members.keys() - set(held.ids[recent].tolist())
