"""The three ways into a workspace: a folder or manifest, a video, and enrolled photos."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from tma_jax.data import Samples, read_samples
from tma_jax.data.arrays import as_array
from tma_jax.data.images import jpeg, open_image
from tma_jax.data.samples import checked_features, normal_name
from tma_jax.data.times import time_column
from tma_jax.data.tracks import FRAMES_PER_TRACK, is_date
from tma_jax.errors import InputError
from tma_jax.files import user_path
from tma_jax.storage.own_crops import incoming_folder
from tma_jax.video.box_settings import BoxSettings
from tma_jax.video.crops import write_crops
from tma_jax.video.marks import footage_marks
from tma_jax.workspace.holdings import OpenStore
from tma_jax.workspace.intake.arrivals import read_arrivals
from tma_jax.workspace.intake.deliveries import add_arrivals, require_room
from tma_jax.workspace.intake.descriptions import Descriptor
from tma_jax.workspace.intake.replacing import earlier_recording

_LONGEST_PHOTO = 1024


def read_delivery(
    source: str | Path, *, use_identities: bool = False, pattern: str | None = None, **reading: Any
) -> Samples:
    """`read_samples` for a workspace, where a number in a path is a track and not a person."""
    reading |= {"keep_junk": not use_identities, "expect_tracks": not use_identities}
    samples = read_samples(source, pattern=pattern, **reading)
    if use_identities or pattern or not user_path(source).is_dir():
        return samples
    unused = ["identities in paths unused without --use_identities"] * any(samples.identities)
    return dataclasses.replace(samples, identities=np.full(len(samples), "")).noting(*unused)


def rgb_pixels(picture: Any, what: str, *, bgr: bool) -> np.ndarray:
    pixels = as_array(picture, "The picture")
    if pixels.ndim != 3 or pixels.shape[2] != 3 or not pixels.size or pixels.dtype != np.uint8:
        raise InputError(
            f"{what} (height, width, 3) RGB of uint8, not {pixels.shape} of {pixels.dtype}."
        )
    return pixels[..., ::-1] if bgr else pixels


def read_photo(photo: Any, *, bgr: bool) -> Image.Image:
    if isinstance(photo, str | Path):
        return open_image(photo)
    if isinstance(photo, Image.Image):
        return photo.convert("RGB")
    return Image.fromarray(rgb_pixels(photo, "A photo is a file, or", bgr=bgr))


def add_samples(store: OpenStore, samples: Samples, name: str, **how: Any) -> int:
    """Returns how many images are new. `how` is as for `add_arrivals`."""
    require_room(store, len(np.unique(samples.track_numbers())))
    return add_arrivals(store, read_arrivals(store, samples), name, **how)


def add_video(
    store: OpenStore,
    video: Path,
    boxes: Path,
    camera: str,
    *,
    start: Any = None,
    fps: float | None = None,
    time_format: str | None = None,
    frames_per_track: int = FRAMES_PER_TRACK,
    **box_settings: Any,
) -> int:
    """`tma crops` into a folder of the workspace, followed by the usual intake."""
    if unknown := box_settings.keys() - {field.name for field in dataclasses.fields(BoxSettings)}:
        raise InputError(f"A video has no setting {min(unknown)!r}.")
    camera = camera_folder(camera)
    date = start_date(start, time_format)
    settings = BoxSettings(**box_settings)
    if not video.exists():
        raise InputError(f"{video} does not exist.")
    marks = footage_marks(video)
    with store.reading() as records:
        features, earlier = Descriptor.of(store, records).name, earlier_recording(records, marks)
    if earlier and fps is None:
        fps = earlier.fps
    with incoming_folder(store) as folder:
        files, clock = (video, boxes, folder / camera), (date, fps)
        cropped = write_crops(
            *files,
            frames_per_track,
            store.progress,
            *clock,
            settings,
            features=features,
            marks=marks,
        )
        for note in cropped.notes:
            store.note(note)
        samples = read_delivery(folder, layout="tracks")
        return add_samples(store, samples, video.resolve().name, copy=True, vectors=cropped.vectors)


def camera_folder(camera: str) -> str:
    name = normal_name(camera)
    if not name or Path(name).name != name or name.startswith("."):
        raise InputError("--camera names a folder, so it holds no slash and starts with no dot.")
    return name


def start_date(start: Any, time_format: str | None) -> float | None:
    if start is None:
        return None
    seconds = time_column([start], 1, "--start", time_format)
    if not is_date(seconds)[0]:
        raise InputError(f"--start takes a date and time like 2026-12-24 18:00:05, not {start!r}.")
    return float(seconds[0])


def enrol(store: OpenStore, name: str, photos: Any, features: Any, *, bgr: bool) -> None:
    """The workspace keeps copies, whose names do not hold the person's."""
    several = (isinstance(photos, Sequence) and not isinstance(photos, str)) or np.ndim(photos) == 4
    if not (
        pictures := [read_photo(photo, bgr=bgr) for photo in (photos if several else [photos])]
    ):
        raise InputError(f"Enrolling {name} needs a photo.")
    rows = (
        None
        if features is None
        else checked_features(np.atleast_2d(as_array(features, "features")), "features")
    )
    if rows is not None and len(rows) != len(pictures):
        raise InputError(f"There are {len(pictures)} photos, but {len(rows)} rows of features.")
    with incoming_folder(store) as folder:
        files = [folder / f"{number}.jpg" for number in range(len(pictures))]
        for picture, file in zip(pictures, files, strict=True):
            picture.thumbnail((_LONGEST_PHOTO, _LONGEST_PHOTO))
            file.write_bytes(jpeg(picture, 95))
        names = np.array([f"enrolled/{folder.name[:8]}/{x.name}" for x in files])
        blank = np.full(len(files), "")
        samples = Samples(
            names, np.full(len(files), name), blank, blank, np.array(list(map(str, files))), rows
        )
        add_samples(store, samples, "enrolled", copy=True)
