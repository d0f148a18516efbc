"""A delivery's tracks as the workspace would store them: a few frames each, described and cut."""

import math
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tma_jax.data.crop_folders import BOXES_FILE
from tma_jax.data.images import open_image
from tma_jax.data.layouts import printable
from tma_jax.data.samples import Samples, codes, identity_column, text_column
from tma_jax.data.tracks import (
    box_rows,
    evenly_spread,
    frames_in_order,
    is_date,
    require_one_identity,
)
from tma_jax.errors import InputError
from tma_jax.features.cache import file_features
from tma_jax.features.compact import compact
from tma_jax.files import content_digest
from tma_jax.linking.sightings import Sightings, track_entries
from tma_jax.storage.rows import PHOTO, Image, StoredTracklet, box_text
from tma_jax.video.first_stage.folders import sort_out_tracks
from tma_jax.workspace.holdings import OpenStore
from tma_jax.workspace.intake.descriptions import Descriptor, as_bytes, as_rows
from tma_jax.workspace.intake.recordings import Recording
from tma_jax.workspace.intake.replacing import earlier_recording


class Crop(NamedTuple):
    image: Image
    part: int  # tells the track's tracklets apart
    own_vector: bytes | None
    description: bytes | None = None


class Arrival(NamedTuple):
    """One track."""

    crops: list[Crop]  # in order
    files: list[str]  # of all its frames
    recording: Recording | None
    tracklets: Mapping[int, StoredTracklet] = {}  # by part, once the first stage has seen it

    @property
    def first(self) -> Image:
        return self.crops[0].image

    @property
    def is_cut(self) -> bool:
        return bool(self.recording and self.recording.is_cut(self.first.track))


def _relative(store: OpenStore, file: Path) -> str:
    path = store.relative(file)
    if (shown := printable(path)) != path:
        raise InputError(
            f"The path {shown} is not UTF-8, so a workspace cannot hold it; rename it."
        )
    return path


def _recording(store: OpenStore, folder: Path) -> Recording:
    """Footage that comes again without a date keeps the one that it had."""
    recording = Recording(folder)
    if recording.footage and recording.clock and recording.clock.start is None:
        with store.reading() as records:
            if earlier := earlier_recording(records, recording.marks):
                recording.clock = recording.clock._replace(start=earlier.start)
    return recording


def read_arrivals(store: OpenStore, samples: Samples) -> list[Arrival]:
    if samples.paths is None:
        raise InputError("A workspace needs images to look at, and this data holds only features.")
    numbers, size, now = samples.track_numbers(), len(samples), time.time()
    times = np.full(size, np.nan) if samples.times is None else samples.times
    boxes, identities = box_rows(samples.boxes, size), identity_column(samples.identities, size)
    seen = Sightings.unweighed(np.zeros(size, int), times)
    track_entries(numbers, codes(samples.cameras), seen)  # It refuses senseless times.
    require_one_identity(numbers, identities)
    names, files = text_column(samples.tracks, size, "track"), list(map(Path, samples.paths))
    folders = sorted({file.parent.parent for file in files})
    recordings = {x: _recording(store, x) for x in folders if (x / BOXES_FILE).is_file()}

    def crop(row: int, part: int, moment: float) -> Crop:
        image = Image(
            id=0,
            name=str(samples.names[row]),
            path=_relative(store, files[row]),
            digest=content_digest(files[row]),
            camera=str(samples.cameras[row]),
            identity=str(identities[row]),
            track=str(names[row]),
            time=None if math.isnan(moment) else float(moment),
            box=box_text(boxes[row]),
            arrived=now,
        )
        own_vector = None if samples.features is None else as_bytes(samples.features[row])
        return Crop(image, part, own_vector)

    def arrival(rows: np.ndarray) -> Arrival:
        recording, track = recordings.get(files[rows[0]].parent.parent), str(names[rows[0]])
        if not (track and all(files[row].stem.isdecimal() for row in rows)):
            recording = None
        parts, moments, tracklets = np.zeros(len(rows), int), times[rows], {}
        if recording and recording.is_cut(track):
            frames = [int(files[row].stem) for row in rows]
            parts = recording.parts(track, np.array(frames))
            if not is_date(moments).any():  # The recording may have inherited a date.
                dates = np.array(list(map(recording.time, frames)))
                moments = np.where(is_date(dates), dates, moments)
            tracklets = {part: recording.tracklet(track, part) for part in parts.tolist()}
        crops = [
            crop(rows[n], part, moments[n])
            for part in sorted(set(parts.tolist()))
            for n in evenly_spread(np.flatnonzero(parts == part))
        ]
        return Arrival(crops, [str(files[row]) for row in rows], recording, tracklets)

    return list(map(arrival, store.progress(frames_in_order(numbers, times), "Checking images")))


def _vectors(
    store: OpenStore, descriptor: Descriptor, crops: Sequence[Crop], known: Mapping[str, np.ndarray]
) -> np.ndarray:
    """(crops, width): the short vectors. Those that are `known` by digest are not made again."""
    files, digests = [store.file(x.image) for x in crops], [x.image.digest for x in crops]
    if descriptor.own_width:
        for file in store.progress(files, "Opening images"):
            open_image(file)
        return compact(as_rows(crop.own_vector or b"" for crop in crops), "")
    if known.keys() >= set(digests):
        return np.array([known[digest] for digest in digests])
    return compact(file_features(files, digests, descriptor.name, store.progress), descriptor.name)


def _sorted_out(arrivals: Sequence[Arrival], vectors: np.ndarray) -> list[Arrival]:
    """Takes tracks that `tma crops` has not cut through the first stage."""
    images = [crop.image for arrival in arrivals for crop in arrival.crops]
    tracks = np.repeat(np.arange(len(arrivals)), [len(arrival.crops) for arrival in arrivals])
    cameras, times = np.array([x.camera for x in images]), np.array([x.time for x in images], float)
    boxes = np.array([image.box.split() or ["nan"] * 4 for image in images], float)
    tracklets, verdicts = sort_out_tracks(vectors, tracks, cameras, times, boxes)
    parts, done = iter(tracklets.tolist()), []
    for arrival in arrivals:
        crops, first = [crop._replace(part=next(parts)) for crop in arrival.crops], arrival.first
        is_photo = first.identity and not (first.camera or first.track) and first.time is None
        rows = {}
        for part in {crop.part for crop in crops}:
            person, chance, window, kind = verdicts[part]
            rows[part] = StoredTracklet(
                kind=PHOTO if is_photo else kind,
                local_person=person,
                local_probability=chance,
                window=window,
            )
        done.append(arrival._replace(crops=crops, tracklets=rows))
    return done


def described(
    store: OpenStore,
    descriptor: Descriptor,
    arrivals: Sequence[Arrival],
    known: Mapping[str, np.ndarray],
) -> list[Arrival]:
    """With short vectors, and with the first stage's verdict on each tracklet."""
    vectors = _vectors(store, descriptor, [x for one in arrivals for x in one.crops], known)
    rows = iter(vectors)
    done = [
        one._replace(crops=[crop._replace(description=as_bytes(next(rows))) for crop in one.crops])
        for one in arrivals
    ]
    if uncut := [n for n, arrival in enumerate(done) if not arrival.is_cut]:
        own = np.repeat([not one.is_cut for one in done], [len(one.crops) for one in done])
        for n, arrival in zip(
            uncut, _sorted_out([done[n] for n in uncut], vectors[own]), strict=True
        ):
            done[n] = arrival
    return done
