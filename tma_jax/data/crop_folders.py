"""The files that `tma crops` leaves beside a camera's crops, as far as they describe samples."""

import csv
import json
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tma_jax.errors import InputError

BOXES_FILE = "boxes.txt"
CLOCK_FILE = "clock.json"
TRACKLETS_FILE = "tracklets.json"
FOOTAGE_FILE = "footage.json"
PREVIEW_FILE = "preview.jpg"
CLOCK_VERSION = 2


class Clock(NamedTuple):
    """The times of a few frames, between which the frame rate is steady."""

    start: float | None  # the date of the first frame, in seconds since 1970
    frames: list[int]  # numbered as the crops are; the first is the video's first
    offsets: list[float]  # their seconds since the first frame

    def seconds(self, frames: np.ndarray) -> np.ndarray:
        """Since the first frame, for any frames up to that of the last box."""
        return np.interp(frames, self.frames, self.offsets)


def _damaged(file: Path, error: Exception) -> InputError:
    return InputError(f"{file} is damaged ({error!r}); run `tma crops` again.")


def read_clock(folder: Path) -> Clock | None:
    if not (file := folder / CLOCK_FILE).is_file():
        return None
    try:
        stored = json.loads(file.read_bytes())
        version = stored["format_version"]
        if version == 1:  # One rate, for more frames than any video has.
            first, count = stored["first_frame"], 2**40
            stored |= {"frames": [first, first + count], "offsets": [0, count / stored["fps"]]}
        if version in (1, CLOCK_VERSION):
            frames, offsets = np.array([stored["frames"], stored["offsets"]], float)
            start = None if stored["start"] is None else float(stored["start"])
            return Clock(start, frames.astype(int).tolist(), offsets.tolist())
    except (ValueError, KeyError, TypeError, ZeroDivisionError) as error:
        raise _damaged(file, error) from error
    raise InputError(f"{file} has format version {version}; upgrade tma_jax to read it.")


def read_places(folder: Path) -> dict[tuple[str, int], list[float]]:
    """The left, top, width and height of each box, by its track and its frame."""
    file, places = folder / BOXES_FILE, {}
    try:
        for row in filter(None, csv.reader(file.read_text("utf-8-sig").splitlines())):
            frame, track, left, top, width, height = row[:6]
            places[track, int(frame)] = [float(value) for value in (left, top, width, height)]
    except (ValueError, csv.Error) as error:
        raise _damaged(file, error) from error
    return places
