"""One person's sightings along a time axis, with a lane for each camera."""

from collections.abc import Sequence
from typing import NamedTuple

from tma_jax.data.tracks import date_cell


class Sighting(NamedTuple):
    camera: str
    start: float
    end: float
    delivery: str
    caption: str
    doubtful: bool
    in_seconds: bool = False  # otherwise, times that are no dates may be frame numbers


class Mark(NamedTuple):
    left: float  # like the width, a percentage of the axis
    width: float
    caption: str
    doubtful: bool


class Timeline(NamedTuple):
    start: str
    end: str
    lanes: dict[str, list[Mark]]


def duration_text(seconds: float) -> str:
    """As a video player shows it.

    >>> duration_text(4.4), duration_text(754), duration_text(90_000)
    ('0:04', '12:34', '25:00:00')
    """
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02}:{rest:02}" if hours else f"{minutes}:{rest:02}"


def time_text(time: float, in_seconds: bool = False) -> str:
    """A date, a time into a video, a frame number, or a time on a clock with an unknown unit."""
    if date := date_cell(time):
        return date
    if in_seconds and time >= 0:
        return duration_text(time)
    return f"{'time' if time % 1 else 'frame'} {time:.10g}"


def span_text(start: float, end: float, in_seconds: bool = False) -> str:
    """The end leaves out what it shares with the start.

    >>> span_text(1767600000, 1767600004), span_text(3, 5), span_text(3, 3), span_text(3, 65, True)
    ('2026-01-05 08:00:00 to 08:00:04', 'frame 3 to 5', 'frame 3', '0:03 to 1:05')
    """
    first, last = time_text(start, in_seconds), time_text(end, in_seconds)
    if first == last:
        return first
    day_or_unit = first.split()[0]
    return f"{first} to {last.removeprefix(f'{day_or_unit} ')}"


def _timeline(sightings: Sequence[Sighting], clock: str) -> Timeline:
    start, end = min(one.start for one in sightings), max(one.end for one in sightings)
    scale = 100 / (end - start or 1)
    lanes: dict[str, list[Mark]] = {}
    for one in sightings:
        left, width = (one.start - start) * scale, (one.end - one.start) * scale
        mark = Mark(round(left, 2), round(width, 2), one.caption, one.doubtful)
        lanes.setdefault(one.camera, []).append(mark)
    in_seconds = all(one.in_seconds for one in sightings)
    first = ", ".join(filter(None, [clock, time_text(start, in_seconds)]))
    return Timeline(first, time_text(end, in_seconds), lanes)


def timelines(sightings: Sequence[Sighting]) -> list[Timeline]:
    """Dates share one axis. Other times can only be compared within their delivery.

    >>> seen = [("gate", 0, 10, "monday"), ("hall", 30, 40, "monday"), ("gate", 5, 6, "friday")]
    >>> monday, friday = timelines([Sighting(*one, "", False) for one in seen])
    >>> monday.start, monday.lanes["hall"][0][:2], friday.end
    ('monday, frame 0', (75.0, 25.0), 'frame 6')
    """
    clocks: dict[tuple[bool, str], list[Sighting]] = {}
    for one in sightings:
        dated = bool(date_cell(one.start))
        clocks.setdefault((dated, "" if dated else one.delivery), []).append(one)
    return [_timeline(own, clock) for (_, clock), own in clocks.items()]
