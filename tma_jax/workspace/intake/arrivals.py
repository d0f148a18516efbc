"""A delivery's tracks as the workspace would store them: a few frames each, described and cut."""

import math
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tma_jax.data.images import open_image
from tma_jax.data.layouts import printable
from tma_jax.data.samples import Samples, codes, identity_column, text_column
from tma_jax.data.tracks import box_rows, evenly_spread, frames_in_order, require_one_identity
from tma_jax.errors import InputError
from tma_jax.features.cache import file_features
from tma_jax.features.compact import compact
from tma_jax.files import content_digest, relative_path
from tma_jax.linking.sightings import Sightings, motion
from tma_jax.storage.rows import PHOTO, Image, StoredTracklet, box_text
from tma_jax.video.boxes import BOXES_FILE
from tma_jax.video.tracklets import cut_tracks
from tma_jax.workspace.holdings import OpenStore
from tma_jax.workspace.intake.descriptions import Descriptor, as_bytes
from tma_jax.workspace.intake.recordings import Recording


class Frame(NamedTuple):
    image: Image
    part: int  # counts the track's tracklets
    own_vector: bytes | None
    description: bytes | None = None


class Arrival(NamedTuple):
    """One track."""

    frames: list[Frame]  # in order
    files: list[str]  # of all its frames
    recording: Recording | None

    def tracklet(self, part: int) -> tuple[StoredTracklet, np.ndarray | None]:
        first = self.frames[0].image
        if self.recording:
            return self.recording.tracklet(first.track, part)
        enrolled = first.identity and not (first.camera or first.track) and first.time is None
        return StoredTracklet(kind=PHOTO if enrolled else ""), None


def _relative(store: OpenStore, file: Path) -> str:
    path = relative_path(file.parent.resolve() / file.name, store.folder)
    if (shown := printable(path)) != path:
        raise InputError(
            f"The path {shown} is not UTF-8, so a workspace cannot hold it; rename it."
        )
    return path


def _recordings(files: Sequence[Path]) -> Mapping[Path, Recording]:
    folders = sorted({file.parent.parent for file in files})
    return {folder: Recording(folder) for folder in folders if (folder / BOXES_FILE).is_file()}


def read_arrivals(store: OpenStore, samples: Samples) -> list[Arrival]:
    if samples.paths is None:
        raise InputError("A workspace needs images to look at, and this data holds only features.")
    numbers, size, now = samples.track_numbers(), len(samples), time.time()
    times = np.full(size, np.nan) if samples.times is None else samples.times
    boxes, identities = box_rows(samples.boxes, size), identity_column(samples.identities, size)
    seen = Sightings(numbers, numbers, np.zeros(size, int), times, boxes)
    motion(seen, codes(samples.cameras), {})  # It refuses senseless times.
    require_one_identity(numbers, identities)
    names, files = text_column(samples.tracks, size, "track"), list(map(Path, samples.paths))
    recordings = _recordings(files)

    def frame(row: int, part: int) -> Frame:
        image = Image(
            id=0,
            name=str(samples.names[row]),
            path=_relative(store, files[row]),
            digest=content_digest(files[row]),
            camera=str(samples.cameras[row]),
            identity=str(identities[row]),
            track=str(names[row]),
            time=None if math.isnan(times[row]) else float(times[row]),
            box=box_text(boxes[row]),
            arrived=now,
        )
        return Frame(
            image, part, None if samples.features is None else as_bytes(samples.features[row])
        )

    def arrival(rows: np.ndarray) -> Arrival:
        recording, parts = recordings.get(files[rows[0]].parent.parent), np.zeros(len(rows), int)
        if recording and all(files[row].stem.isdecimal() and names[row] for row in rows):
            parts = recording.parts(names[rows[0]], np.array([int(files[n].stem) for n in rows]))
        else:
            recording = None
        frames = [
            frame(row, n)
            for n in sorted(set(parts.tolist()))
            for row in evenly_spread(rows[parts == n])
        ]
        return Arrival(frames, [str(files[row]) for row in rows], recording)

    return list(map(arrival, store.progress(frames_in_order(numbers, times), "Checking images")))


def described(
    store: OpenStore, descriptor: Descriptor, arrivals: Sequence[Arrival]
) -> list[Arrival]:
    """With short vectors. Tracks that `tma crops` has not cleaned are cut at ID switches."""
    frames = [frame for arrival in arrivals for frame in arrival.frames]
    images, files = [frame.image for frame in frames], [store.file(frame.image) for frame in frames]
    if descriptor.own_width:
        for file in store.progress(files, "Opening images"):
            open_image(file)
        rows = compact(
            np.array([np.frombuffer(frame.own_vector or b"", "<f4") for frame in frames])
        )
    else:
        rows = compact(
            file_features(files, [x.digest for x in images], descriptor.name, store.progress)
        )
    tracks = np.repeat(np.arange(len(arrivals)), [len(arrival.frames) for arrival in arrivals])
    times = np.array([image.time for image in images], float)
    cuts = cut_tracks(rows, tracks, np.array([image.camera for image in images]), times)
    results = iter(zip(rows, cuts.tolist(), strict=True))
    done = []
    for arrival in arrivals:
        is_clean, own = (
            arrival.tracklet(0)[1] is not None,
            zip(arrival.frames, results, strict=False),
        )
        frames = [
            frame._replace(description=as_bytes(row), part=frame.part if is_clean else cut)
            for frame, (row, cut) in own
        ]
        done.append(arrival._replace(frames=frames))
    return done
