"""Folders of images: by camera, by identity, by track, flat, or in Market-1501's layout."""

import os
import re
from pathlib import Path

import numpy as np

from tma_jax.data.boxes import BOXES_FILE, read_boxes
from tma_jax.data.images import SUFFIXES
from tma_jax.data.samples import Samples, check_count
from tma_jax.data.tracks import on_one_clock, time_column
from tma_jax.errors import InputError, require_choice

LAYOUTS = ("auto", "cameras", "identities", "flat", "market", "tracks")
_MARKET_NAME = re.compile(r"(-1|\d+)_c(\d+)s\d+_", re.IGNORECASE)
_CAMERA_FOLDER = re.compile(r"cam", re.IGNORECASE)
_TRACK_FOLDER = re.compile(r"(track|trk|tracklet)[\W_]*(id[\W_]*)?\d+", re.IGNORECASE)
_MARKET_PARTS = {
    "bounding_box_train": "train",
    "query": "query",
    "bounding_box_test": "gallery",
    "gt_bbox": "multi_query",
}


def _image_files(root: Path) -> tuple[list[Path], int]:
    """Images below `root`, relative to it, and the number of other visible files."""
    images, others, visited = [], 0, set()
    for folder, children, names in os.walk(root, followlinks=True):
        here = Path(folder)
        visited.add(here.resolve())
        children[:] = [
            child
            for child in children
            if not child.startswith((".", "__MACOSX")) and (here / child).resolve() not in visited
        ]
        visible = [name for name in names if not name.startswith(".")]
        found = [name for name in visible if Path(name).suffix.lower() in SUFFIXES]
        images += [here.relative_to(root) / name for name in found]
        others += len(visible) - len(found) - (BOXES_FILE in visible)
        check_count(len(images), root)
    return sorted(images, key=Path.as_posix), others


def _holds_tracks(root: Path, files: list[Path], expected: bool) -> bool:
    """Numbered inner folders may be people too, so they count only where tracks are `expected`."""
    if any(len(file.parts) != 3 for file in files):
        return False
    cameras, inner = ({file.parts[depth] for file in files} for depth in (0, 1))
    if all((root / camera / BOXES_FILE).is_file() for camera in cameras):
        return True
    named_cam = all(map(_CAMERA_FOLDER.match, cameras))
    if all(map(_TRACK_FOLDER.fullmatch, inner)):
        return expected or named_cam or not any(map(str.isdecimal, cameras))
    if expected:
        return all(re.fullmatch(r"([tp]|id|person)?[\W_]*\d+", name.lower()) for name in inner)
    # In cam_a/0007/0007.png the name repeats the person; in a track, it counts the frames.
    counted = all(file.stem.isdecimal() for file in files)
    return named_cam and counted and any(file.stem != file.parts[1] for file in files)


def _detect(root: Path, files: list[Path], expect_tracks: bool) -> str:
    if all(_MARKET_NAME.match(file.name) for file in files):
        return "market"
    if _holds_tracks(root, files, expect_tracks):
        return "tracks"
    folders = {file.parts[0] if len(file.parts) > 1 else "" for file in files}
    if folders == {""}:
        return "camera" if _CAMERA_FOLDER.match(root.resolve().name) else "flat"
    named_cam = {bool(_CAMERA_FOLDER.match(folder)) for folder in folders}
    if "" not in folders and named_cam == {True}:
        return "cameras"
    # A few large folders are as likely to be cameras or splits as people.
    few_and_large = len(folders) < 10 and len(files) > 20 * len(folders)
    if "" not in folders and named_cam == {False} and not few_and_large:
        return "identities"
    raise InputError(
        f"Cannot tell what the sub-folders of {root} stand for: "
        "pass --layout cameras, identities, tracks or flat."
    )


def _numbered_identities(files: list[Path]) -> list[str]:
    """The first run of digits in each name; 7 and 007 are one person, under the first spelling."""
    spellings: dict[int, str] = {}
    runs = [re.search(r"\d+", file.stem) for file in files]
    return [spellings.setdefault(int(run[0]), run[0]) if run else "" for run in runs]


def _frame_time(stem: str) -> str:
    """A date and time in a file's name, or else its last run of digits."""
    date = re.search(r"(20\d\d)\D?(\d\d)\D?(\d\d)\D?(\d\d)\D?(\d\d)\D?(\d\d)(?:\D?(\d+))?", stem)
    if date:
        return "{}-{}-{}T{}:{}:{}.{}".format(*date.groups("0"))
    return ["", *re.findall(r"\d+(?:\.\d+)?", stem)][-1]


def _read_tracks(root: Path, files: list[Path], notes: list[str]) -> Samples:
    if odd := [file for file in files if len(file.parts) != 3]:
        raise InputError(f"{root / odd[0]} is not CAMERA/TRACK/FRAME, as --layout tracks needs.")
    cameras, tracks = (np.array([file.parts[depth] for file in files]) for depth in (0, 1))
    times = time_column([_frame_time(file.stem) for file in files], len(files), f"A name in {root}")
    boxes = np.full((len(files), 4), np.nan)
    for camera in np.unique(cameras).tolist():
        seen = cameras == camera
        if (file := root / camera / BOXES_FILE).is_file():
            stored = read_boxes(file)
            places = dict(
                zip(
                    zip(stored.tracks.astype(str), stored.frames, strict=True),
                    stored.places,
                    strict=True,
                )
            )
            boxes[seen] = [
                places.get(key, [np.nan] * 4) for key in zip(tracks[seen], times[seen], strict=True)
            ]
        elif not on_one_clock(tracks[seen], times[seen]):
            times[seen] = np.nan
            notes = [*notes, f"no times in {camera}, as each track counts its own frames"]
    names, blank = np.array([file.as_posix() for file in files]), np.full(len(files), "")
    paths = np.array([str(root / file) for file in files])
    return Samples(names, blank, cameras, blank, paths, None, tuple(notes), tracks, times, boxes)


def read_folder(root: Path, layout: str, expect_tracks: bool = False) -> Samples:
    require_choice("layout", layout, LAYOUTS)
    files, others = _image_files(root)
    if not files:
        raise InputError(f"{root} holds no images ({', '.join(sorted(SUFFIXES))}).")
    layout = _detect(root, files, expect_tracks) if layout == "auto" else layout
    notes = [f"{others} other files skipped"] if others else []
    if layout == "tracks":
        return _read_tracks(root, files, notes)
    identities = cameras = parts = [""] * len(files)
    loose = [file for file in files if len(file.parts) == 1]
    if layout == "camera" or (layout == "cameras" and len(loose) == len(files)):
        identities, cameras = _numbered_identities(files), [root.resolve().name] * len(files)
    elif layout in ("cameras", "identities") and loose:
        raise InputError(f"{root / loose[0]} is in no sub-folder, as --layout {layout} needs.")
    elif layout == "cameras":
        identities, cameras = _numbered_identities(files), [file.parts[0] for file in files]
    elif layout == "identities":
        identities = [file.parts[0] for file in files]
        inner = [file.parts[1] if len(file.parts) > 2 else "" for file in files]
        cameras = inner if all(map(_CAMERA_FOLDER.match, inner)) else cameras
    elif layout == "market":
        identities, cameras = map(list, zip(*(_market_labels(root, f) for f in files), strict=True))
        parts = [_MARKET_PARTS.get(file.parent.name.lower(), "") for file in files]
        if distractors := identities.count(""):
            notes.append(f"{distractors} distractors (identity 0000) kept")
    return Samples(
        names=np.array([file.as_posix() for file in files]),
        identities=np.array(identities),
        cameras=np.array(cameras),
        parts=np.array(parts),
        paths=np.array([str(root / file) for file in files]),
        notes=tuple(notes),
    )


def _market_labels(root: Path, file: Path) -> tuple[str, str]:
    match = _MARKET_NAME.match(file.name)
    if not match:
        raise InputError(f"{root / file} is not named like Market-1501's 0001_c1s1_000151_01.jpg.")
    return ("" if int(match[1]) == 0 else match[1]), f"c{match[2]}"
