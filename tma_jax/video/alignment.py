"""Puts a tracker's boxes into the video's own pixels and frames, and says where that is in doubt.

Each step also returns notes for the user. A flag that is given is never doubted.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from tma_jax.errors import InputError
from tma_jax.video.box_settings import BoxSettings
from tma_jax.video.boxes import Boxes, first_frame, where
from tma_jax.video.detections import resolution_note
from tma_jax.video.frames import frame_count, frame_files

_CORNERS = "Pass --box_format xyxy if they are, or --box_format xywh if not."
_RESOLUTION = "If the tracker saw frames of another size, pass that as --box_resolution."


def _corner_notes(places: np.ndarray, size: np.ndarray, source: Path) -> list[str]:
    """A right edge always exceeds its left edge and moves with it. A width does neither."""
    starts, ends = places[:, :2], places[:, 2:]
    if np.mean((ends > starts).all(axis=1)) < 0.98:
        return []
    doubt = f"In {source}, the widths and heights look like right and bottom edges. {_CORNERS}"
    widths = ends[:, 0] - starts[:, 0]
    move_together = np.ptp(starts[:, 0]) > np.median(widths) and widths.std() < ends[:, 0].std()
    if move_together or np.mean((starts + ends > 1.1 * size).any(axis=1)) > 0.5:
        raise InputError(doubt)
    return [doubt]


def in_video_pixels(
    boxes: Boxes, frame_size: tuple[int, int], settings: BoxSettings, source: Path
) -> tuple[Boxes, list[str]]:
    size, tracked = np.array(frame_size), boxes.places[boxes.tracks >= 0]
    in_fractions = np.median(np.abs(tracked).max(axis=1)) < 2
    seen = np.array([1, 1] if in_fractions else settings.resolution or size)
    notes = []
    if not settings.box_format and not source.is_dir():
        notes += _corner_notes(tracked, seen, source)
    doubt = resolution_note(boxes.corners[boxes.tracks >= 0], frame_size, whole_video=True)
    if doubt and not settings.resolution and not in_fractions:
        notes.append(f"{doubt} {_RESOLUTION}")
    return boxes._replace(places=boxes.places * np.tile(size / seen, 2)), notes


class Timeline(NamedTuple):
    """Crops are numbered by the video's frames, from 0 or 1 as the boxes show."""

    frames: np.ndarray  # of each box
    start: int  # the number of the video's first frame


def _step_notes(last: int, video: Path) -> list[str]:
    if frame_count(video) < 1.8 * last or (count := frame_count(video, exact=True)) < 1.8 * last:
        return []
    return [
        f"The boxes end at frame {last} of {count}. If the tracker saw only every Nth frame, "
        f"pass N as --frame_step; {max(count // last, 2)} would fit."
    ]


def in_video_frames(
    boxes: Boxes, video: Path, settings: BoxSettings, source: Path
) -> tuple[Timeline, list[str]]:
    start = first = first_frame(boxes)
    opening = "the video's first frame"
    if video.is_dir():
        number, file = next(iter(frame_files(video).items()))
        opening = file.name
        if number > 1 and settings.first_frame is None:  # An excerpt keeps its frames' numbers.
            start = first = number
        elif source.is_dir():  # Labels are named after their images.
            first = number
    if settings.first_frame is not None:
        first = settings.first_frame
    if len(early := boxes.lines[boxes.frames < first]):
        raise InputError(
            f"{where(source, early[0])}: this box comes before {opening}, which is frame {first}. "
            "Pass the tracker's number for that frame as --first_frame."
        )
    step = settings.frame_step or 1
    indices = (boxes.frames - first) * step
    if step > 1 and source.is_dir() and not video.is_dir():
        indices += step - 1  # With `vid_stride`, Ultralytics skips frames before it reads one.
        opening = f"the video's frame {step}"
    notes = []
    if settings.first_frame is None and boxes.frames.min() > 0:
        notes.append(
            f"Assumed that the tracker's frame {first} is {opening}; --first_frame changes that."
        )
    if settings.frame_step is None:
        notes += _step_notes(int(indices.max()) + 1, video)
    if start == 0 and indices.min() > 0:
        start = 1  # Nothing would show a later reader that they count from 0.
    return Timeline(start + indices, start), notes
