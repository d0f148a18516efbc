"""Cuts a tracker's boxes out of a video or a folder of frames, into CAMERA/TRACK/FRAME.jpg."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tma_jax.data.crop_folders import BOXES_FILE
from tma_jax.data.tracks import FRAMES_PER_TRACK, frames_in_order
from tma_jax.errors import InputError, require_positive
from tma_jax.files import staging_folder
from tma_jax.progress import Progress, silent
from tma_jax.video.alignment import in_video_frames, in_video_pixels
from tma_jax.video.box_settings import BoxSettings
from tma_jax.video.boxes import MOST_BAD, Boxes, read_boxes, where, write_boxes
from tma_jax.video.clocks import fit_clock, write_clock
from tma_jax.video.cropper import Cropper
from tma_jax.video.detections import is_visible
from tma_jax.video.extents import Extent, write_extents
from tma_jax.video.footage_file import Origin, write_footage
from tma_jax.video.frames import DEFAULT_FPS, Frame, frame_rate, frame_size, read_frames
from tma_jax.video.marks import footage_marks
from tma_jax.video.preview import busiest_frame
from tma_jax.video.subjects import of_wanted_classes
from tma_jax.video.yolo_labels import read_labels
from tma_jax.wording import counted


class Cropped(NamedTuple):
    boxes: int
    tracks: int
    extents: list[Extent]
    images: int
    notes: list[str]  # what was assumed, left out or is in doubt
    vectors: dict[str, np.ndarray]  # the short vector of each crop, by its file's digest


def _visible(boxes: Boxes, size: tuple[int, int], source: Path) -> tuple[np.ndarray, list[str]]:
    """Which boxes are in a track and show some of the frame."""
    tracked = boxes.tracks >= 0
    visible = tracked & is_visible(boxes.corners, size)
    outside = boxes.lines[tracked & ~visible]
    if not len(outside):
        return visible, []
    found = (
        f"{counted(len(outside), 'box')} without area or outside the {size[0]}x{size[1]} frame; "
        f"the first is in {where(source, outside[0])}."
    )
    if len(outside) > MOST_BAD * tracked.sum():
        raise InputError(f"There are {found} Check --box_format and --box_resolution.")
    return visible, [f"Left out {found}"]


def _crop(frames: Iterable[Frame], boxes: Boxes, shown: np.ndarray, cropper: Cropper) -> dict:
    """Returns the time of each frame up to that of the last box."""
    rows, seconds, last = np.flatnonzero(shown), {}, boxes.frames.max()
    runs = (rows[run] for run in frames_in_order(boxes.frames[rows], rows))
    by_frame = {int(boxes.frames[run[0]]): run for run in runs}
    preview = busiest_frame(boxes.frames[rows])
    for frame in frames:
        seconds[frame.number] = frame.seconds
        cropper.add(frame, by_frame.pop(frame.number, rows[:0]), preview=frame.number == preview)
        if frame.number >= last:
            break
    if by_frame:
        raise InputError(
            f"The boxes go up to frame {last}, but the video has no frame {min(by_frame)}; its "
            f"last is {max(seconds)}. Nothing was written. Check --first_frame and --frame_step."
        )
    return seconds


def _rate_notes(video: Path, start: float | None, fps: float | None) -> list[str]:
    if fps or frame_rate(video):
        return []
    if start is not None:
        raise InputError(f"{video} states no frame rate, so --start needs --fps.")
    return [f"{video} states no frame rate, so {DEFAULT_FPS} was assumed; --fps changes that."]


def write_crops(
    video: Path,
    boxes_file: Path,
    folder: Path,
    frames_per_track: int = FRAMES_PER_TRACK,
    progress: Progress = silent,
    start: float | None = None,
    fps: float | None = None,
    settings: BoxSettings | None = None,
    features: str = "lomo",
    marks: list[str] | None = None,
) -> Cropped:
    """Fills one camera's `folder`, wholly or not at all.

    `start` is the date of the first frame. Without `fps`, times come from the timestamps.
    `features` names the descriptor by which the first stage decides who is who. `marks`
    are the video's `footage_marks`, if they are at hand.
    """
    settings = settings or BoxSettings()
    require_positive(frames_per_track=frames_per_track, fps=fps)
    reading = boxes_file, settings.box_format, settings.untracked_id
    if boxes_file.is_dir():
        boxes = read_labels(*reading)
    else:
        boxes = read_boxes(*reading, settings.box_camera)
    if not video.exists():
        raise InputError(f"{video} does not exist.")
    if folder.exists() and any(folder.iterdir()):
        raise InputError(
            f"{folder} holds tracks already. Give each video its own --out, or delete it."
        )
    size, untracked = frame_size(video), int(np.sum(boxes.tracks < 0))
    notes = [*boxes.notes, *_rate_notes(video, start, fps)]
    notes += [f"Left out {counted(untracked, 'box')} without a track."] if untracked else []
    boxes, class_notes = of_wanted_classes(boxes, settings.classes, boxes_file)
    boxes, pixel_notes = in_video_pixels(boxes, size, settings, boxes_file)
    numbering, frame_notes = in_video_frames(boxes, video, settings, boxes_file)
    boxes = boxes._replace(frames=numbering.frames)
    visible, edge_notes = _visible(boxes, size, boxes_file)
    notes += class_notes + pixel_notes + frame_notes + edge_notes

    with staging_folder(folder) as staging:
        frames = progress(read_frames(video, fps), "Cutting frames")
        numbered = (frame._replace(number=numbering.start + frame.number) for frame in frames)
        cropper = Cropper(boxes, size, staging, frames_per_track, features)
        seconds, extents = _crop(numbered, boxes, visible, cropper), cropper.finish()
        if cropper.damaged and not extents:
            raise InputError(
                f"No box lies on a frame of {video} that can be decoded; {len(cropper.damaged)} "
                "frames are damaged. Nothing was written."
            )
        if damaged := cropper.damaged:
            notes.append(
                f"Skipped {counted(len(damaged), 'frame')} that cannot be decoded; the first is "
                f"{damaged[0]}. Check the crops after it, since the tracker may have counted "
                "frames differently."
            )
        write_boxes(staging / BOXES_FILE, boxes)
        write_extents(staging, extents)
        write_clock(staging, fit_clock(start, seconds))
        sources = str(video.resolve()), str(boxes_file.resolve())
        write_footage(staging, Origin(marks or footage_marks(video), *sources, fps))
        staging.replace(folder)
    tracks = len({extent.track for extent in extents})
    return Cropped(len(boxes.frames), tracks, extents, cropper.images, notes, cropper.vectors)
