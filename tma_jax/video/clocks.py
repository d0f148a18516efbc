"""The file in which `tma crops` notes when a camera's frames were taken."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tma_jax.errors import InputError

CLOCK_FILE, _VERSION = "clock.json", 2
_TOLERANCE = 0.002  # in seconds; some containers round their timestamps to a millisecond


class Clock(NamedTuple):
    """The times of a few frames, between which the frame rate is steady."""

    start: float | None  # the date of the first frame, in seconds since 1970
    frames: list[int]  # numbered as the crops are; the first is the video's first
    offsets: list[float]  # their seconds since the first frame

    def seconds(self, frames: np.ndarray) -> np.ndarray:
        """Since the first frame, for any frames up to that of the last box."""
        return np.interp(frames, self.frames, self.offsets)


def fit_clock(start: float | None, seconds: Mapping[int, float]) -> Clock:
    """From the time of each frame, in order. It keeps those at which the rate changes."""
    previous, *later = seconds
    kept, slowest, fastest = [previous], math.inf, -math.inf
    for frame in later:
        # A line from the last kept frame must pass close to every frame since.
        if not fastest <= (seconds[frame] - seconds[kept[-1]]) / (frame - kept[-1]) <= slowest:
            kept.append(previous)
            slowest, fastest = math.inf, -math.inf
        elapsed, steps = seconds[frame] - seconds[kept[-1]], frame - kept[-1]
        slowest = min(slowest, (elapsed + _TOLERANCE) / steps)
        fastest = max(fastest, (elapsed - _TOLERANCE) / steps)
        previous = frame
    kept += later[-1:]
    return Clock(start, kept, [round(seconds[frame], 6) for frame in kept])


def write_clock(folder: Path, clock: Clock) -> None:
    (folder / CLOCK_FILE).write_text(json.dumps({"format_version": _VERSION, **clock._asdict()}))


def read_clock(folder: Path) -> Clock | None:
    if not (file := folder / CLOCK_FILE).is_file():
        return None
    try:
        stored = json.loads(file.read_bytes())
        version = stored["format_version"]
        if version == 1:  # One rate, for more frames than any video has.
            first, count = stored["first_frame"], 2**40
            stored |= {"frames": [first, first + count], "offsets": [0, count / stored["fps"]]}
        if version in (1, _VERSION):
            frames, offsets = np.array([stored["frames"], stored["offsets"]], float)
            start = None if stored["start"] is None else float(stored["start"])
            return Clock(start, frames.astype(int).tolist(), offsets.tolist())
    except (ValueError, KeyError, TypeError, ZeroDivisionError) as error:
        raise InputError(f"{file} is damaged ({error!r}); run `tma crops` again.") from error
    raise InputError(f"{file} has format version {version}; upgrade tma_jax to read it.")
