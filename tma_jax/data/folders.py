"""Folders of images: by camera, by identity, flat, or in Market-1501's layout."""

import os
import re
from pathlib import Path

import numpy as np

from tma_jax.data.images import SUFFIXES
from tma_jax.data.samples import Samples, check_count
from tma_jax.errors import InputError, require_choice

LAYOUTS = ("auto", "cameras", "identities", "flat", "market")
_MARKET_NAME = re.compile(r"(-1|\d+)_c(\d+)s\d+_", re.IGNORECASE)
_CAMERA_FOLDER = re.compile(r"cam", re.IGNORECASE)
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
        others += len(visible) - len(found)
        check_count(len(images), root)
    return sorted(images, key=Path.as_posix), others


def _detect(root: Path, files: list[Path]) -> str:
    if all(_MARKET_NAME.match(file.name) for file in files):
        return "market"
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
        "pass --layout cameras, identities or flat."
    )


def _numbered_identities(files: list[Path]) -> list[str]:
    """The first run of digits in each name; 7 and 007 are one person, under the first spelling."""
    spellings: dict[int, str] = {}
    runs = [re.search(r"\d+", file.stem) for file in files]
    return [spellings.setdefault(int(run[0]), run[0]) if run else "" for run in runs]


def read_folder(root: Path, layout: str) -> Samples:
    require_choice("layout", layout, LAYOUTS)
    files, others = _image_files(root)
    if not files:
        raise InputError(f"{root} holds no images ({', '.join(sorted(SUFFIXES))}).")
    layout = _detect(root, files) if layout == "auto" else layout
    notes = [f"{others} other files skipped"] if others else []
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
