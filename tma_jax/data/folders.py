"""A folder of images as `Samples`."""

import dataclasses
import filecmp
import os
from pathlib import Path, PurePosixPath

import numpy as np

from tma_jax.data import names
from tma_jax.data.columns import assemble
from tma_jax.data.crop_folders import (
    BOXES_FILE,
    CLOCK_FILE,
    FOOTAGE_FILE,
    PREVIEW_FILE,
    TRACKLETS_FILE,
    read_clock,
    read_places,
)
from tma_jax.data.images import SUFFIXES
from tma_jax.data.layouts import LAYOUTS, by_layout, printable
from tma_jax.data.samples import Samples, check_count, normal_name
from tma_jax.data.times import time_column
from tma_jax.data.tracks import on_one_clock
from tma_jax.errors import InputError, NoDataError, require_choice


def _image_files(root: Path) -> tuple[list[Path], int]:
    """Images below `root`, relative to it, and the number of other visible files."""
    images, others, visited = [], 0, set()
    for folder, children, found in os.walk(root, followlinks=True):
        here = Path(folder)
        visited.add(here.resolve())
        children[:] = [
            child
            for child in children
            if not child.startswith((".", "__MACOSX")) and (here / child).resolve() not in visited
        ]
        visible = [name for name in found if not name.startswith(".")]
        if BOXES_FILE in visible:
            visible = [
                name for name in visible if name not in (TRACKLETS_FILE, PREVIEW_FILE, FOOTAGE_FILE)
            ]
        pictures = [name for name in visible if Path(name).suffix.lower() in SUFFIXES]
        images += [here.relative_to(root) / name for name in pictures]
        others += len(visible) - len(pictures) - len({BOXES_FILE, CLOCK_FILE} & set(visible))
        check_count(len(images), root)
    return sorted(images, key=Path.as_posix), others


def _with_moments(samples: Samples, stems: np.ndarray, time_format: str | None) -> Samples:
    """Times from the frames' names, and boxes and dates from what `tma crops` left."""
    assert samples.tracks is not None and samples.paths is not None
    times, boxes, notes = np.full(len(stems), np.nan), np.full((len(stems), 4), np.nan), []
    for camera in np.unique(samples.cameras).tolist():
        seen = samples.cameras == camera
        # The folder's name may be spelled in another way than the camera's.
        folder, *others = {Path(path).parents[1] for path in samples.paths[seen]}
        if any(other.parent == folder.parent for other in others):
            raise InputError(f"Two folders in {folder.parent} are named {camera}; rename one.")
        is_cropped = (folder / BOXES_FILE).is_file()
        own_format = None if is_cropped else time_format
        texts = (
            stems[seen] if "%" in (own_format or "") else names.frame_times(stems[seen].tolist())
        )
        tracks = samples.tracks[seen]
        times[seen] = time_column(texts, len(texts), f"A name in {folder}", own_format, tracks)
        if is_cropped:
            places = read_places(folder)
            wanted = zip(tracks, times[seen], strict=True)
            boxes[seen] = [places.get(key, [np.nan] * 4) for key in wanted]
            if (clock := read_clock(folder)) and clock.start is not None:
                times[seen] = clock.start + clock.seconds(times[seen])
        elif not on_one_clock(tracks, times[seen]):
            times[seen] = np.nan
            notes.append(f"no times in {camera}, as each track counts its own frames")
    return dataclasses.replace(samples, times=times, boxes=boxes).noting(*notes)


def _once_each(samples: Samples) -> Samples:
    """Prepared copies of a set hold each training picture in train or val, and in train_all."""
    assert samples.paths is not None
    seen: dict[tuple[str, str, str], int] = {}
    kept = np.ones(len(samples), bool)
    for place in np.argsort(samples.parts, kind="stable"):
        if part := samples.parts[place]:
            name = PurePosixPath(samples.names[place]).name
            first = seen.setdefault(
                ("train" if part == "val" else part, samples.identities[place], name), place
            )
            kept[place] = first == place or not filecmp.cmp(
                samples.paths[first], samples.paths[place], shallow=False
            )
    return samples if kept.all() else samples.take(kept).noting(f"{np.sum(~kept)} copies left out")


def read_folder(
    root: Path,
    layout: str,
    expect_tracks: bool = False,
    pattern: str | None = None,
    time_format: str | None = None,
) -> Samples:
    require_choice("layout", layout, LAYOUTS)
    files, others = _image_files(root)
    if not files:
        raise NoDataError(f"{root} holds no images ({', '.join(sorted(SUFFIXES))}).")
    shown = [printable(file.as_posix()) for file in files]
    notes: list[str] = []
    if pattern:
        labels = names.by_pattern(list(map(normal_name, shown)), normal_name(pattern))
    else:
        notes, labels = by_layout(root, list(map(PurePosixPath, shown)), layout, expect_tracks)
    columns = {field: [one.get(field, "") for one in labels] for field in set().union(*labels)}
    if distractors := sum(map(bool, columns.get("nobody", []))):
        notes.append(f"{distractors} distractors (identity 0000) kept")
    if others:
        notes.append(f"{others} other files skipped")
    paths = np.array([str(root / file) for file in files])
    samples = assemble(
        root,
        len(files),
        columns | {"name": shown},
        typed=bool(pattern),
        time_format=time_format,
        paths=paths,
    )
    if "moment" in columns:
        samples = _with_moments(samples, np.array(columns["moment"]), time_format)
    return _once_each(samples.noting(*notes))
