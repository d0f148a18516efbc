"""The file in which `tma crops` notes when a camera's frames were taken."""

import json
import math
from collections.abc import Mapping
from pathlib import Path

from tma_jax.data.crop_folders import CLOCK_FILE, CLOCK_VERSION, Clock

_TOLERANCE = 0.002  # in seconds; some containers round their timestamps to a millisecond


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
    (folder / CLOCK_FILE).write_text(
        json.dumps({"format_version": CLOCK_VERSION, **clock._asdict()})
    )
