"""Puts a tracker's boxes into the video's own pixels and frames, and says where that is in doubt.

Each step also returns notes for the user. A flag that is given is never doubted.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from tma_jax.data.samples import normal_name
from tma_jax.errors import InputError
from tma_jax.video.box_settings import BoxSettings
from tma_jax.video.boxes import Boxes, first_frame, where
from tma_jax.video.detections import resolution_note
from tma_jax.video.frames import frame_count, frame_files, frames_before_keyframe
from tma_jax.video.yolo_labels import label_files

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


class Numbering(NamedTuple):
    """Crops are numbered by the video's frames, from 0 or 1 as the boxes show."""

    frames: np.ndarray  # of each box
    start: int  # the number of the video's first frame


def _step_notes(last: int, video: Path, unshown: int) -> list[str]:
    if frame_count(video) < 1.8 * last:
        return []
    if (count := frame_count(video, exact=True) - unshown) < 1.8 * last:
        return []
    return [
        f"The boxes end at frame {last} of {count}. If the tracker saw only every Nth frame, "
        f"pass N as --frame_step; {max(count // last, 2)} would fit."
    ]


def _indices(boxes: Boxes, first: int, opening: str, step: int, source: Path) -> np.ndarray:
    """How many frames lie before each box's. `first` is the tracker's number for `opening`."""
    if len(early := boxes.lines[boxes.frames < first]):
        raise InputError(
            f"{where(source, early[0])}: this box comes before {opening}, which is frame {first}. "
            "Pass the tracker's number for that frame as --first_frame."
        )
    return (boxes.frames - first) * step


def _assumed(boxes: Boxes, first: int, opening: str, settings: BoxSettings) -> list[str]:
    if settings.first_frame is not None or boxes.frames.min() == 0:
        return []
    return [f"Assumed that the tracker's frame {first} is {opening}; --first_frame changes that."]


def _in_file(
    boxes: Boxes, video: Path, settings: BoxSettings, source: Path
) -> tuple[Numbering, list[str]]:
    if source.is_dir() and label_files(source).seconds is not None:
        raise InputError(
            f"The files in {source} are named by several times, and not by the frames of one "
            "video. Keep only this video's labels, or pass the pictures' folder as --video."
        )
    start, opening, notes = first_frame(boxes), "the video's first frame", []
    first, step = start, settings.frame_step or 1
    if unshown := frames_before_keyframe(video):
        opening = "the video's first keyframe"
        notes.append(f"The first {unshown} frames cannot be decoded, as no keyframe precedes them.")
        shown = frame_count(video, exact=True) - unshown
        if boxes.frames.min() >= start + unshown and boxes.frames.max() >= start + shown:
            first += unshown  # This tracker has counted them.
    if settings.first_frame is not None:
        first = settings.first_frame
    indices = _indices(boxes, first, opening, step, source)
    if step > 1 and source.is_dir():
        indices += step - 1  # With `vid_stride`, Ultralytics skips frames before it reads one.
        opening = f"the video's frame {step}"
    notes += _assumed(boxes, first, opening, settings)
    if settings.frame_step is None:
        notes += _step_notes(int(indices.max()) + 1, video, unshown)
    return Numbering(start + indices, start), notes


def _by_labels_names(boxes: Boxes, files: dict[int, Path], labels: Path) -> np.ndarray | None:
    """Each box's file number, if every file of labels has the name of a picture."""
    numbers = {normal_name(file.stem): number for number, file in files.items()}
    names = {n: normal_name(file.stem) for n, file in label_files(labels).files.items()}
    if not set(names.values()) <= numbers.keys():
        return None
    return np.array([numbers[names[frame]] for frame in boxes.frames.tolist()])


def _counts_files(places: np.ndarray, claimed: np.ndarray, numbers: np.ndarray) -> bool:
    """Whether the tracker counted the files, and did not read the numbers in their names.

    Each box has its place among the files if it did, and the number it claims if it did not.
    """
    if places.min() < 0 or places.max() >= len(numbers) or (numbers[places] == claimed).all():
        return False
    if (without_file := np.mean(~np.isin(claimed, numbers))) > 0.5:
        return True
    gaps = np.flatnonzero(np.diff(numbers) > 1)
    around_gaps = np.isin(numbers[gaps], claimed) & np.isin(numbers[gaps + 1], claimed)
    if not without_file and (around_gaps.any() or not len(gaps)):
        return False  # The boxes skip what is missing.
    return bool(places.max() == len(numbers) - 1)


def _in_folder(
    boxes: Boxes, video: Path, settings: BoxSettings, source: Path
) -> tuple[Numbering, list[str]]:
    files, step = frame_files(video).files, settings.frame_step or 1
    numbers, start = np.array(list(files)), first_frame(boxes)
    lowest, opening = int(numbers[0]), files[numbers[0]].name
    counted_from = start if settings.first_frame is None else settings.first_frame
    if lowest > 1 and settings.first_frame is None:
        start = lowest  # An excerpt keeps its frames' numbers.
    if source.is_dir() and (named := _by_labels_names(boxes, files, source)) is not None:
        return Numbering(start + named - lowest, start), []
    first = lowest if source.is_dir() else start
    if settings.first_frame is not None:
        first = settings.first_frame
    places, claimed = (boxes.frames - counted_from) * step, lowest + (boxes.frames - first) * step
    counts_files = settings.frames_by == "position"
    if settings.frames_by is None and step == 1:
        counts_files = _counts_files(places, claimed, numbers)
    if counts_files:
        first = counted_from
        if _indices(boxes, first, opening, step, source).max() >= len(numbers):
            raise InputError(
                f"The boxes go up to frame {boxes.frames.max()}, but {video} has only "
                f"{len(numbers)} files. Check --frames_by."
            )
        indices = numbers[places] - lowest
    else:
        indices = _indices(boxes, first, opening, step, source)
    notes = _assumed(boxes, first, opening, settings)
    if len(gaps := np.flatnonzero(np.diff(numbers) > step)) and settings.frames_by is None:
        taken, other = ("position", "number") if counts_files else ("number", "position")
        notes.append(
            f"{video} has no frame {numbers[gaps[0]] + 1}. Assumed that the tracker knew each "
            f"file by its {taken}; otherwise pass --frames_by {other}."
        )
    if settings.frame_step is None:
        notes += _step_notes(int(indices.max()) + 1, video, 0)
    return Numbering(start + indices, start), notes


def in_video_frames(
    boxes: Boxes, video: Path, settings: BoxSettings, source: Path
) -> tuple[Numbering, list[str]]:
    place = _in_folder if video.is_dir() else _in_file
    numbering, notes = place(boxes, video, settings, source)
    if numbering.start == 0 and numbering.frames.min() > 0:
        # Nothing would show a later reader that they count from 0.
        numbering = Numbering(numbering.frames + 1, 1)
    return numbering, notes
