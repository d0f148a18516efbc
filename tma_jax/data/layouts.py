"""What the sub-folders above some pictures stand for."""

import os
import re
from pathlib import Path, PurePosixPath

import numpy as np

from tma_jax.data import names
from tma_jax.data.crop_folders import BOXES_FILE
from tma_jax.data.names import Labels
from tma_jax.data.tracks import on_one_clock
from tma_jax.errors import InputError

LAYOUTS = ("auto", "cameras", "identities", "flat", "market", "tracks")
_CAMERA_FOLDER = re.compile(r"cam", re.IGNORECASE)
_TRACK_FOLDER = re.compile(r"(track|trk|tracklet)[\W_]*(id[\W_]*)?\d+", re.IGNORECASE)
_PERSON_FOLDER = re.compile(r"(person|pid|subject)[\W_]*\d+", re.IGNORECASE)
_NUMBERED_FOLDER = re.compile(r"([tp]|id|person)?[\W_]*\d+", re.IGNORECASE)
Names = list[PurePosixPath]


def printable(text: str) -> str:
    return os.fsencode(text).decode(errors="backslashreplace")


def _inner_folders(root: Path, files: Names, expect_tracks: bool) -> str | None:
    """The layout of CAMERA/INNER/picture, or None if that is not the form."""
    if any(len(file.parts) != 3 for file in files):
        return None
    outer, inner = ({file.parts[depth] for file in files} for depth in (0, 1))
    named_cam = all(map(_CAMERA_FOLDER.match, outer))
    if all((root / camera / BOXES_FILE).is_file() for camera in outer):
        return "tracks"
    if all(map(_TRACK_FOLDER.fullmatch, inner)):
        return (
            "tracks" if expect_tracks or named_cam or not any(map(str.isdecimal, outer)) else None
        )
    dated = all(map(names.DATE.search, inner))
    if expect_tracks and not dated and all(map(_NUMBERED_FOLDER.fullmatch, inner)):
        return "tracks"
    if not named_cam or dated:
        return None
    if all(map(_PERSON_FOLDER.fullmatch, inner)) or all(
        f.stem.startswith(f.parts[1]) for f in files
    ):
        return "cameras"
    if all(file.stem.isdecimal() and file.parts[1].isdecimal() for file in files):
        folders = np.array([str(file.parent) for file in files])
        if len(set(folders)) > 1 and on_one_clock(
            folders, np.array([float(f.stem) for f in files])
        ):
            return "tracks"  # They are named by the frames of a video.
    raise InputError(
        f"Cannot tell whether {root / files[0].parent} is a track or a person: pass --layout "
        "tracks, or --pattern '{camera}/{identity}/*'."
    )


def _detect(root: Path, files: Names, expect_tracks: bool) -> str:
    if layout := _inner_folders(root, files, expect_tracks):
        return layout
    folders = {file.parts[0] if len(file.parts) > 1 else "" for file in files}
    if folders == {""}:
        return "cameras" if _CAMERA_FOLDER.match(root.resolve().name) else "flat"
    named_cam = {bool(_CAMERA_FOLDER.match(folder)) for folder in folders}
    if "" not in folders and named_cam == {True}:
        return "cameras"
    # A few large folders are as likely to be cameras as people, and dated ones are neither.
    few_and_large = len(folders) < 10 and len(files) > 20 * len(folders)
    if (
        "" not in folders
        and named_cam == {False}
        and not few_and_large
        and not all(map(names.DATE.search, folders))
    ):
        return "identities"
    raise InputError(
        f"Cannot tell what the sub-folders of {root} stand for: "
        "pass --layout cameras, identities, tracks or flat, or a --pattern."
    )


def _by_camera(root: Path, files: Names, *, chosen: bool) -> tuple[str, list[Labels]]:
    own = printable(root.resolve().name)
    cameras = [file.parts[0] if len(file.parts) > 1 else own for file in files]
    inner = [file.parts[1] if len(file.parts) > 2 else "" for file in files]
    repeated = all(
        name and file.stem.startswith(name) for name, file in zip(inner, files, strict=True)
    )
    dated = any(map(names.DATE.search, inner))
    if all(map(_PERSON_FOLDER.fullmatch, inner)) or (repeated and not dated and not chosen):
        note, people = "inner folders are people", inner
    else:
        people = names.numbered_people([file.stem for file in files], any_name=chosen)
        # One number for all of a camera's many pictures is the camera's own, or a year.
        if (
            not chosen
            and 1
            < len(set(cameras))
            == len(set(zip(cameras, people, strict=True)))
            < len(files) / 8
        ):
            people = [""] * len(files)
        examples = (f"{file.name} is {who}" for file, who in zip(files, people, strict=True) if who)
        note = (
            f"numbers in names are people ({next(examples)})"
            if any(people)
            else "the names show no person"
        )
    return note, [
        {"identity": who, "camera": camera} for who, camera in zip(people, cameras, strict=True)
    ]


def _labels(root: Path, files: Names, layout: str, expect_tracks: bool) -> tuple[str, list[Labels]]:
    """How the files were understood, and what each one's path says."""
    if layout in ("auto", "market") and (known := names.known_names([file.stem for file in files])):
        return f"named as in {known[0]}", known[1]
    if layout == "market":
        raise InputError(f"Not all of {root} is named like Market-1501's 0001_c1s1_000151_01.jpg.")
    chosen = layout != "auto"
    layout = layout if chosen else _detect(root, files, expect_tracks)
    loose = [file for file in files if len(file.parts) == 1]
    if layout == "flat" or (layout != "cameras" and len(loose) == len(files)):
        return "", [{} for _ in files]
    if 0 < len(loose) < len(files):
        raise InputError(f"{root / loose[0]} is in no sub-folder, as --layout {layout} needs.")
    if layout == "cameras":
        return _by_camera(root, files, chosen=chosen)
    if layout == "identities":
        inner = [file.parts[1] if len(file.parts) > 2 else "" for file in files]
        cameras = inner if all(map(_CAMERA_FOLDER.match, inner)) else [""] * len(files)
        return "", [
            {"identity": f.parts[0], "camera": c} for f, c in zip(files, cameras, strict=True)
        ]
    if odd := [file for file in files if len(file.parts) != 3]:
        raise InputError(f"{root / odd[0]} is not CAMERA/TRACK/FRAME, as --layout tracks needs.")
    return "inner folders are tracks", [
        {"camera": f.parts[0], "track": f.parts[1], "moment": f.stem} for f in files
    ]


def by_layout(
    root: Path, files: Names, layout: str, expect_tracks: bool
) -> tuple[list[str], list[Labels]]:
    """Each folder of a partition, such as train or query, has a layout of its own."""
    depths = [
        next((n for n, name in enumerate(f.parts[:-1], 1) if names.split_named(name)), 0)
        for f in files
    ]
    is_known = layout in ("auto", "market") and names.known_names([file.stem for file in files])
    if not is_known and (
        layout == "flat"
        or not all(depths)
        or (layout != "auto" and all(len(f.parts) == 2 for f in files))
    ):
        depths = [0] * len(files)
    groups: dict[tuple[str, ...], list[int]] = {}
    for place, (file, depth) in enumerate(zip(files, depths, strict=True)):
        groups.setdefault(file.parts[:depth], []).append(place)
    notes: list[str] = []
    labels: dict[int, Labels] = {}
    for top, places in groups.items():
        below = [PurePosixPath(*files[place].parts[len(top) :]) for place in places]
        note, found = _labels(root.joinpath(*top), below, layout, expect_tracks)
        notes.append(note)
        labels |= {
            n: one | {"split": top[-1] if top else ""} for n, one in zip(places, found, strict=True)
        }
    return list(dict.fromkeys(filter(None, notes))), [labels[place] for place in range(len(files))]
