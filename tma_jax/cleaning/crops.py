"""Cuts a tracker's boxes out of a video or a folder of frames, into CAMERA/TRACK/FRAME.jpg."""

import contextlib
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tma_jax.data.alignment import in_video_frames, in_video_pixels
from tma_jax.data.box_settings import BoxSettings
from tma_jax.data.boxes import (
    BOXES_FILE,
    MOST_BAD,
    PARTIAL_FILE,
    PREVIEW_FILE,
    Boxes,
    read_boxes,
    where,
    write_boxes,
)
from tma_jax.data.clocks import fit_clock, write_clock
from tma_jax.data.detections import is_visible, pixel_corners
from tma_jax.data.frames import DEFAULT_FPS, Frame, frame_rate, frame_size, read_frames
from tma_jax.data.preview import busiest_frame, with_boxes
from tma_jax.data.subjects import of_wanted_classes, partial_tracks
from tma_jax.data.tracks import FRAMES_PER_TRACK, frames_in_order
from tma_jax.data.yolo_labels import read_labels
from tma_jax.errors import InputError
from tma_jax.files import staging_folder
from tma_jax.progress import Progress, silent


class Cropped(NamedTuple):
    boxes: int
    tracks: int
    images: int
    notes: list[str]  # what was assumed, left out or is in doubt


def _hidden_share(boxes: Boxes, corners: np.ndarray) -> np.ndarray:
    """How much of each box lies outside the frame, or under the box that covers it most."""
    areas, hidden = np.maximum(boxes.places[:, 2:].prod(axis=1), 1), np.zeros(len(corners))
    for rows in frames_in_order(boxes.frames, boxes.tracks):
        low, high = corners[rows, :2], corners[rows, 2:]
        shared = (np.minimum(high[:, None], high) - np.maximum(low[:, None], low)).clip(0).prod(2)
        own = shared.diagonal()
        hidden[rows] = 1 - (own - (shared - np.diag(own)).max(axis=1)) / areas[rows]
    return hidden


def _chosen(boxes: Boxes, corners: np.ndarray, usable: np.ndarray, most: int) -> np.ndarray:
    """Each track's first and last box, and the clearest one of each stretch in between."""
    hidden, chosen = _hidden_share(boxes, corners), []
    for rows in frames_in_order(boxes.tracks[usable], boxes.frames[usable]):
        rows = usable[rows]
        if len(rows) > most:
            stretches = np.array_split(rows[1:-1], most - 2)
            # Among equally clear boxes, the middle one is furthest from its neighbours.
            costs = (hidden[s] + 0.05 * np.abs(np.linspace(-1, 1, len(s))) for s in stretches)
            between = [s[cost.argmin()] for s, cost in zip(stretches, costs, strict=True)]
            rows = np.r_[rows[0], between, rows[-1]]
        chosen.append(rows)
    return np.concatenate(chosen)


def _visible(boxes: Boxes, size: tuple[int, int], source: Path) -> tuple[np.ndarray, list[str]]:
    """Which boxes are in a track and show some of the frame."""
    tracked = boxes.tracks >= 0
    visible = tracked & is_visible(boxes.corners, size)
    outside = boxes.lines[tracked & ~visible]
    if not len(outside):
        return visible, []
    found = (
        f"{len(outside)} boxes that are empty or outside the {size[0]}x{size[1]} frame; the first "
        f"is in {where(source, outside[0])}."
    )
    if len(outside) > MOST_BAD * tracked.sum():
        raise InputError(f"There are {found} Check --box_format and --box_resolution.")
    return visible, [f"Left out {found}"]


def _save_crops(
    frames: Iterable[Frame],
    boxes: Boxes,
    chosen: np.ndarray,
    shown: np.ndarray,
    size: tuple,
    folder: Path,
) -> tuple[dict[int, float], list[int]]:
    """Saves the `chosen` boxes and a preview of those `shown`.

    Returns the time of each frame up to that of the last box, and the damaged frames.
    """
    corners, seconds, damaged, number = pixel_corners(boxes.corners, size), {}, [], 0
    last = boxes.frames.max()
    wanted = {
        int(boxes.frames[chosen[at[0]]]): chosen[at]
        for at in frames_in_order(boxes.frames[chosen], chosen)
    }
    preview = busiest_frame(boxes.frames[shown & np.isin(boxes.frames, list(wanted))])
    for number, time, picture in frames:
        seconds[number], rows, image = time, wanted.pop(number, []), None
        if picture and len(rows):
            with contextlib.suppress(InputError):  # One damaged file in a folder of frames.
                image = picture()
        if picture is None or (len(rows) and image is None):
            damaged.append(number)
        if image is not None:
            image = image.resize(size)  # OpenCV gives a tracker every frame at the first size.
            for row in rows:
                file = folder / str(boxes.tracks[row]) / f"{number:06d}.jpg"
                file.parent.mkdir(exist_ok=True)
                image.crop(tuple(corners[row])).save(file, quality=95, subsampling=0)
            # An earlier frame stands in, in case the busiest one is damaged.
            if number == preview or not (folder / PREVIEW_FILE).exists():
                now = shown & (boxes.frames == number)
                with_boxes(image, corners[now], boxes.tracks[now]).save(folder / PREVIEW_FILE)
        if number >= last:
            break
    if not wanted:
        return seconds, damaged
    raise InputError(
        f"The boxes go up to frame {boxes.frames.max()}, but the video has no frame {min(wanted)}; "
        f"its last is {number}. Nothing was written. Check --first_frame and --frame_step."
    )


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
) -> Cropped:
    """Fills one camera's `folder`, wholly or not at all.

    `start` is the date of the first frame. Without `fps`, times come from the timestamps.
    """
    settings = settings or BoxSettings()
    if frames_per_track < 3:
        raise InputError("A track needs 3 or more frames: its first, its last and one between.")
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
    size, untracked = frame_size(video), np.sum(boxes.tracks < 0)
    notes = [*boxes.notes, *_rate_notes(video, start, fps)]
    notes += [f"Left out {untracked} boxes that are in no track."] if untracked else []
    boxes, class_notes = of_wanted_classes(boxes, settings.classes, boxes_file)
    boxes, pixel_notes = in_video_pixels(boxes, size, settings, boxes_file)
    timeline, frame_notes = in_video_frames(boxes, video, settings, boxes_file)
    boxes = boxes._replace(frames=timeline.frames)
    visible, edge_notes = _visible(boxes, size, boxes_file)
    notes += class_notes + pixel_notes + frame_notes + edge_notes

    legs = [] if settings.keep_partial else partial_tracks(boxes)
    if legs:
        notes.append(
            f"Left out {len(legs)} brief tracks that seem to show only legs; they are listed in "
            f"{folder / PARTIAL_FILE}. --keep_partial keeps them."
        )
    usable = np.flatnonzero(visible & ~np.isin(boxes.tracks, legs))
    chosen = _chosen(boxes, pixel_corners(boxes.corners, size), usable, frames_per_track)

    with staging_folder(folder) as staging:
        frames = progress(read_frames(video, fps), "Cutting frames")
        numbered = (frame._replace(number=timeline.start + frame.number) for frame in frames)
        seconds, damaged = _save_crops(numbered, boxes, chosen, visible, size, staging)
        if damaged:
            notes.append(
                f"Skipped {len(damaged)} frames that cannot be decoded; the first is {damaged[0]}. "
                "Check the crops after it, since the tracker may have counted frames differently."
            )
            chosen = chosen[~np.isin(boxes.frames[chosen], damaged)]
        write_boxes(staging / BOXES_FILE, boxes)
        if legs:
            (staging / PARTIAL_FILE).write_text("".join(f"{track}\n" for track in legs))
        write_clock(staging, fit_clock(start, seconds))
        staging.replace(folder)
    return Cropped(len(boxes.frames), len(np.unique(boxes.tracks[chosen])), len(chosen), notes)
