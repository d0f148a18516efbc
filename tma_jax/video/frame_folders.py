"""Which frame each file of a folder is, by the number or the time in its name."""

import collections
import contextlib
import itertools
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tma_jax.data.formats import VIDEO_SUFFIXES
from tma_jax.data.names import TimedName, timed_names
from tma_jax.data.times import time_column
from tma_jax.errors import InputError, several_recordings

_MOST_PER_SECOND = 60
_BARE_TIME = re.compile(r"(?<!\d)([01]\d|2[0-3])([0-5]\d)([0-5]\d)(?:\D?(\d{3}))?(?!\d)")


class FrameFiles(NamedTuple):
    files: dict[int, Path]  # in order, by their frame numbers
    seconds: np.ndarray | None  # (files,) since the first, if the names are times


def _with_bare_times(stems: list[str]) -> list[TimedName] | None:
    """Names like 180059 and 180100. Frame numbers would begin low, or run on without a gap."""
    matches = [found for stem in stems if (found := _BARE_TIME.search(stem))]
    numbers = sorted({int("".join(found.group(1, 2, 3))) for found in matches})
    if len(matches) < len(stems) or numbers[-1] < 10_000 or (np.diff(numbers) == 1).all():
        return None
    return [
        TimedName(
            before=found.string[: found.start()],
            time=":".join(found.group(1, 2, 3)),
            digits=found[4] or "",
            after=found.string[found.end() :],
        )
        for found in matches
    ]


def _whole_seconds(names: list[TimedName]) -> np.ndarray | None:
    """Where day and month could be either way round, the reading with the shorter span is right."""
    readings = []
    for time_format in ("day_first", "month_first", "%y-%m-%d %H:%M:%S"):
        with contextlib.suppress(InputError):
            readings.append(time_column([name.time for name in names], len(names), "", time_format))
    return min(readings, key=np.ptp, default=None)


def _fractions(names: list[TimedName]) -> np.ndarray | None:
    """Of a second, if the digits after the seconds are not a counter."""
    written = np.array([float(f"0.{name.digits}") for name in names])
    is_padded = {len(name.digits) for name in names} in ({3}, {6}, {9})
    after_count = names[0].time.isdecimal()  # of seconds since 1970
    return written if after_count or (is_padded and np.ptp(written) > 0.1) else None


def _even_steps(seconds: np.ndarray) -> np.ndarray:
    """Fractions that spread out the files that share a second, which are in order."""
    firsts, ends = (np.searchsorted(seconds, seconds, side) for side in ("left", "right"))
    return (np.arange(len(seconds)) - firsts) / (ends - firsts)


def _require_one_source(folder: Path, names: Sequence[TimedName]) -> None:
    """The rest of a name may hold a counter, but a camera's name comes back after another's."""
    sources = [f"{name.before}*{name.after}" for name in names]
    changes = sum(one != other for one, other in itertools.pairwise(sources))
    words = {re.sub(r"\d+", "", source) for source in sources}
    if len(words) > 1 or changes >= len(set(sources)):
        raise several_recordings(folder, sources)
    # These are the frames of videos that were named by their start.
    counts = collections.Counter(name.time for name in names)
    if max(counts.values()) > _MOST_PER_SECOND:
        raise several_recordings(folder, counts)


def _by_time(folder: Path, files: list[Path]) -> FrameFiles | None:
    stems = [file.stem for file in files]
    names = timed_names(stems) or _with_bare_times(stems)
    if not names or (seconds := _whole_seconds(names)) is None or not np.ptp(seconds):
        return None
    counters, fractions = np.array([float(name.digits or 0) for name in names]), _fractions(names)
    order = np.lexsort((counters if fractions is None else fractions, seconds))
    _require_one_source(folder, [names[n] for n in order])
    seconds, numbers = seconds[order] - seconds.min(), np.arange(1, len(names) + 1)
    steps = np.diff(counters[order])
    if steps.min() > 0 and np.median(steps) == 1:  # Each name has a frame number too.
        numbers, fractions = counters[order].astype(int), None
    seconds += _even_steps(seconds) if fractions is None else fractions[order]
    in_order = {number: files[n] for number, n in zip(numbers.tolist(), order, strict=True)}
    return FrameFiles(in_order, seconds - seconds[0])


def _by_number(folder: Path, files: list[Path]) -> FrameFiles:
    """The frame is the number that varies most, as in cam2_0015 and 0015_cam2."""
    runs = [list(re.finditer(r"\d+", file.stem)) for file in files]
    if not all(runs):
        raise InputError(f"{files[runs.index([])]} has no frame number or time in its name.")
    count = min(map(len, runs))
    places = [*range(-1, -count - 1, -1), *range(count)]
    place = max(places, key=lambda n: len({int(found[n][0]) for found in runs}))
    numbers = [found[place] for found in runs]
    sources = {f"{one.string[: one.start()]}*{one.string[one.end() :]}" for one in numbers}
    numbered = {int(one[0]): file for one, file in zip(numbers, files, strict=True)}
    # The rest of a name may also be something of the frame's own, such as a hash.
    if len(sources) > 1 and (len(numbered) < len(files) or len(sources) <= len(files) / 2):
        raise several_recordings(folder, sources)
    for one, file in zip(numbers, files, strict=True):
        if (other := numbered[int(one[0])]) != file:
            raise InputError(f"{file} and {other.name} are both frame {int(one[0])}; keep one.")
    return FrameFiles(dict(sorted(numbered.items())), None)


def visible_files(folder: Path) -> list[Path]:
    return sorted(file for file in folder.iterdir() if not file.name.startswith("."))


def read_frame_names(folder: Path, suffixes: Collection[str]) -> FrameFiles:
    """For the files with these suffixes. Those that are named by times are numbered from 1."""
    entries = visible_files(folder)
    if files := [file for file in entries if file.suffix.lower() in suffixes]:
        return _by_time(folder, files) or _by_number(folder, files)
    inner = [one.name for one in entries if one.is_dir() or one.suffix.lower() in VIDEO_SUFFIXES]
    if len(inner) > 1:
        raise several_recordings(folder, inner)
    found = f"It holds {inner[0]}; pass that" if inner else f"None is {', '.join(sorted(suffixes))}"
    raise InputError(f"{folder} must hold a file for each frame of one video. {found}.")
