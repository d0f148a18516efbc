"""Columns of labels, from any source, as `Samples`."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tma_jax.data.names import split_named
from tma_jax.data.samples import PARTS, Samples, check_count, text_column, track_numbers
from tma_jax.data.tables import NUMBER
from tma_jax.data.times import time_column
from tma_jax.data.tracks import lacks_seconds, on_one_clock
from tma_jax.errors import InputError, require_choice

LABEL_COLUMNS = ("name", "identity", "camera", "split", "track", "frame", "time")


def _refuse_two_spellings(path: Path, name: str, column: np.ndarray) -> None:
    spellings: dict[str, str] = {}
    for label in np.unique(column).tolist():
        if spellings.setdefault(label.casefold(), label) != label:
            raise InputError(
                f"{path}: the {name} values {spellings[label.casefold()]!r} and {label!r} "
                "differ only in letter case. Spell them alike, or tell them apart."
            )


def _with_tracks(
    samples: Samples, path: Path, columns: Mapping[str, Any], typed: bool, time_format: str | None
) -> Samples:
    clock = "time" if columns.get("frame") is None else "frame"
    if columns.get("track") is None:
        # Without tracks, only frame numbers show that two boxes were seen at once.
        frames = text_column(columns.get("frame"), len(samples), f"frame in {path}")
        if all(map(NUMBER.fullmatch, frames.tolist())):
            return dataclasses.replace(samples, times=time_column(frames, len(frames)))
        if columns.get(clock) is None:
            return samples
        return samples.noting(f"{clock} unused without tracks")
    tracks = text_column(columns["track"], len(samples), f"track in {path}")
    tracks, notes = np.where(tracks == "-1", "", tracks), []
    numbers = track_numbers(samples.cameras, tracks)
    if clock == "frame":
        times = time_column(columns[clock], len(samples), f"frame in {path}")
    else:
        name = f"time in {path}"
        times = time_column(columns.get(clock), len(samples), name, time_format, numbers)
    if clock == "frame" and np.nansum(times % 1):
        raise InputError(f"{path}: frames are whole numbers, with no thousands separator.")
    if clock == "frame" and columns.get("time") is not None:
        notes.append("time unused beside frame")
    if lacks_seconds(times):
        notes.append("the times have no seconds, so tracks within one minute may be linked")
    if not on_one_clock(numbers, times):
        times[:] = np.nan
        notes.append("no times, as each track counts its own frames")
    if typed and len(np.unique(numbers[tracks != ""])) > len(set(tracks.tolist()) - {""}):
        notes.append("a track name in two cameras is two tracks")
    return dataclasses.replace(samples, tracks=tracks, times=times).noting(*notes)


def assemble(
    path: Path,
    size: int,
    columns: Mapping[str, Any],
    *,
    typed: bool = True,
    time_format: str | None = None,
    **content: Any,
) -> Samples:
    """Labels that someone `typed` are checked for slips; the names of folders are not."""
    check_count(size, path)
    identities, cameras, splits = (
        text_column(columns.get(name), size, f"{name} in {path}") for name in LABEL_COLUMNS[1:4]
    )
    parts = {split: split_named(split) for split in set(splits.tolist())}
    for split in filter(None, parts):
        require_choice(f"split in {path}:", parts[split] or split, PARTS)
    if typed:
        _refuse_two_spellings(path, "identity", identities)
        _refuse_two_spellings(path, "camera", cameras)
    names = np.arange(size).astype(str)
    if columns.get("name") is not None:  # A file's name keeps any space at its start.
        names = (
            np.array(columns["name"])
            if content.get("paths") is not None
            else text_column(columns["name"], size, f"name in {path}")
        )
    samples = Samples(
        names, identities, cameras, np.array([parts[x] for x in splits.tolist()]), **content
    )
    return _with_tracks(samples, path, columns, typed, time_format)
