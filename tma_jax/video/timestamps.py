"""Frames' times from their timestamps, of which some may be missing or wrong."""

import collections
import itertools
from collections.abc import Iterable, Iterator
from typing import TypeVar

_NEIGHBOURS = 50  # A longer run of wrong timestamps is taken for a pause.
_SAME_TIME, _JUMP = 0.01, 2.5  # in steps between frames
Item = TypeVar("Item")


def _next_in_line(
    stamp: float, previous: float, following: Iterable[float | None], step: float
) -> tuple[int, float] | None:
    """If `stamp` is a stray, how many frames later the stamps go on from `previous`, and where.

    After a pause, or where joined files start again, they go on from `stamp` instead.
    """
    just_after = previous + step * _SAME_TIME
    for distance, later in enumerate(following, 1):
        if later is None:
            continue
        if stamp > just_after:
            if later < stamp:
                return (distance, later) if later > just_after else None
        elif later - previous > (distance + 1) * step / 2:  # It leaves room for those between.
            return distance, later
    return None


def with_seconds(
    stamped: Iterable[tuple[float | None, Item]], step: float
) -> Iterator[tuple[float, Item]]:
    """Each frame with its seconds since the first, which always increase.

    `step` is the nominal time between frames. Only a jump makes it read ahead.
    """
    source = iter(stamped)
    waiting: collections.deque[tuple[float | None, Item]] = collections.deque()

    def following() -> Iterator[float | None]:
        yield from [stamp for stamp, _ in waiting]
        for frame in itertools.islice(source, _NEIGHBOURS - len(waiting)):
            waiting.append(frame)
            yield frame[0]

    origin, previous = None, -step  # `origin` is the timestamp of second 0.
    while frame := waiting.popleft() if waiting else next(source, None):
        stamp, seconds = frame[0], previous + step
        if stamp is None:
            pass
        elif origin is None:
            origin = stamp - seconds
        elif _SAME_TIME < (stamp - origin - previous) / step < _JUMP:
            seconds = stamp - origin
        elif found := _next_in_line(stamp, origin + previous, following(), step):
            distance, later = found
            seconds = previous + min(step, (later - origin - previous) / (distance + 1))
        elif (stamp - origin - previous) / step > _SAME_TIME:
            seconds = stamp - origin
        else:
            origin = stamp - seconds
        yield seconds, frame[1]
        previous = seconds
