"""The video again, with each person's ID or name on their box."""

import colorsys
from collections.abc import Sequence
from pathlib import Path

from tma_jax.errors import InputError
from tma_jax.progress import Progress
from tma_jax.storage.recordings import StoredRecording
from tma_jax.storage.store import Store
from tma_jax.video.frames import video_library
from tma_jax.video.marks import footage_marks, same_footage
from tma_jax.video.rendering import Label, LabelledBox, write_video
from tma_jax.workspace.holdings import Holdings, grouped, person_id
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


def require_mp4(path: Path) -> None:
    if path.suffix.lower() != ".mp4" or path.is_dir():
        raise InputError(f"--render writes an .mp4 file, not {path}.")
    video_library()


def recording_for(
    store: Store, latest: Sequence[StoredRecording], camera: str, path: Path
) -> StoredRecording:
    """That camera's latest video, or else the latest of all."""
    require_mp4(path)
    filmed = [one for one in latest if one.video and camera in ("", one.camera)]
    if not filmed:
        whose = f" of the camera {camera}" if camera else ""
        raise InputError(f"--render needs a video, and the workspace has none{whose}.")
    video = store.locate(filmed[-1].video)
    if not video.exists() or not same_footage(footage_marks(video), filmed[-1].marks.split()):
        raise InputError(
            f"{video} is gone or has changed. Pass it again, with --video and --boxes."
        )
    return filmed[-1]


def render(held: Holdings, recording: StoredRecording, path: Path, progress: Progress) -> None:
    boxes, duplicate = identified_boxes(held, recording)
    places, corners = boxes.tracks[~duplicate].tolist(), boxes.corners[~duplicate].tolist()
    labels = {place: label(held, place) for place in set(places)}
    marks = map(LabelledBox, corners, map(labels.__getitem__, places))
    by_frame = grouped(marks, boxes.frames[~duplicate])
    write_video(held.store.locate(recording.video), recording.fps, by_frame, path, progress)
