"""The video again, with each person's ID or name on their box."""

import colorsys
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tma_jax.errors import InputError
from tma_jax.progress import Progress
from tma_jax.video.frames import video_library
from tma_jax.video.rendering import Label, LabelledBox, write_video
from tma_jax.workspace.holdings import Holdings, grouped, person_id
from tma_jax.workspace.intake.recordings import Recording
from tma_jax.workspace.outputs.review import DOUBTFUL
from tma_jax.workspace.outputs.tracker_files import identified_boxes

_GREY = (150, 150, 150)


def colour(person: int) -> tuple[int, ...]:
    """Steps of the golden ratio keep the hues of nearby numbers apart."""
    return tuple(round(255 * x) for x in colorsys.hsv_to_rgb(person * 0.618034 % 1, 0.8, 1))


def label(held: Holdings, place: int) -> Label:
    """What a tracklet's boxes show."""
    person, found = int(held.ids[place]), held.identities
    if reason := held.not_people.get(person):
        return Label(reason, reason, _GREY, doubtful=True)
    is_weak_match = found.status[place] == "match" and found.probability[place] < DOUBTFUL
    doubtful = bool(found.status[place] == "unsure" or is_weak_match)
    mark = "?" if doubtful else ""
    name = held.names.get(person, person_id(person))
    return Label(name + mark, person_id(person) + mark, colour(person), doubtful)


def render_ids(
    held: Holdings,
    video: Path,
    fps: float | None,
    frames: np.ndarray,  # (boxes,) counted from 0
    corners: np.ndarray,  # (boxes, 4)
    places: np.ndarray,  # (boxes,) of their tracklets in `held`
    path: Path,
    progress: Progress,
) -> None:
    labels = {place: label(held, place) for place in set(places.tolist())}
    boxes = map(LabelledBox, corners.tolist(), (labels[place] for place in places.tolist()))
    write_video(video, fps, grouped(boxes, frames), path, progress)


def recording_for(path: Path, recordings: Sequence[Recording]) -> Recording:
    """The latest one whose video is known."""
    recording = next((one for one in reversed(recordings) if one.video), None)
    if not recording or not recording.video:
        raise InputError("--render draws on the --video that is added with it.")
    check_target(path, recording.video[0])
    return recording


def check_target(path: Path, video: Path) -> None:
    if path.suffix.lower() != ".mp4" or path.is_dir():
        raise InputError(f"--render writes an .mp4 file, not {path}.")
    if path.resolve() == video.resolve():
        raise InputError(f"--render would overwrite the video, {path}.")
    video_library()


def render(held: Holdings, recording: Recording, path: Path, progress: Progress) -> None:
    assert recording.video and recording.clock
    rows, places, duplicate = identified_boxes(held, recording)
    rows, places = rows[~duplicate], places[~duplicate]
    frames = recording.boxes.frames[rows] - recording.clock.frames[0]
    render_ids(
        held, *recording.video, frames, recording.boxes.corners[rows], places, path, progress
    )
