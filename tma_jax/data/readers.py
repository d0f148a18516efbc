"""One entry point for every form of data, and the readers of manifests and feature files."""

import dataclasses
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tma_jax.data.folders import read_folder
from tma_jax.data.samples import (
    PARTS,
    Samples,
    check_count,
    checked_features,
    text_column,
    track_numbers,
)
from tma_jax.data.tables import read_table
from tma_jax.data.tracks import on_one_clock, time_column
from tma_jax.data.vectors import (
    LABEL_COLUMNS,
    NUMBER,
    numbered_columns,
    read_arrays,
    table_features,
    with_embeddings,
)
from tma_jax.errors import InputError, require_choice

_SHORTEST_VECTOR = 8  # Beside pictures, fewer numbered columns are corners or key points.


def read_samples(
    source: str | Path,
    layout: str = "auto",
    *,
    keep_junk: bool = False,
    expect_tracks: bool = False,
    embeddings: str | Path | None = None,
) -> Samples:
    """Reads a folder of images, a CSV manifest, or features as .npz, .mat or CSV.

    Samples with the identity -1 are junk and left out, unless `keep_junk` is set. With
    `expect_tracks`, numbered folders inside each camera's are tracks. `embeddings` is a file of
    the pictures' ready-made vectors.
    """
    path = Path(source).expanduser()
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if path.is_dir():
        samples = read_folder(path, layout, expect_tracks)
    elif path.suffix.lower() in (".npz", ".mat"):
        samples = _read_arrays(path)
    elif path.suffix.lower() in (".csv", ".tsv", ".txt"):
        samples = _read_csv(path)
    else:
        raise InputError(f"{path} is not a folder or a .csv, .npz or .mat file.")
    if embeddings:
        samples = with_embeddings(samples, Path(embeddings).expanduser())
    junk = samples.identities == "-1"
    if keep_junk or not junk.any():
        return samples
    if junk.all():
        raise InputError(f"Every sample in {path} has the junk identity -1.")
    note = f"{junk.sum()} junk samples (identity -1) ignored"
    return dataclasses.replace(samples.take(~junk), notes=(*samples.notes, note))


def _assemble(path: Path, size: int, columns: Mapping[str, Any], **content: Any) -> Samples:
    check_count(size, path)
    names, identities, cameras, parts = (
        text_column(columns.get(name), size, f"{name} in {path}") for name in LABEL_COLUMNS[:4]
    )
    parts = np.char.lower(parts)
    for part in set(parts.tolist()) - {""}:
        require_choice(f"split in {path}:", part, PARTS)
    for name, column in (("identity", identities), ("camera", cameras)):
        spellings: dict[str, str] = {}
        for label in np.unique(column).tolist():
            if spellings.setdefault(label.casefold(), label) != label:
                raise InputError(
                    f"{path}: the {name} values {spellings[label.casefold()]!r} and {label!r} "
                    "differ only in letter case. Spell them alike, or tell them apart."
                )
    if columns.get("name") is None:
        names = np.arange(size).astype(str)
    return _with_tracks(Samples(names, identities, cameras, parts, **content), path, columns)


def _with_tracks(samples: Samples, path: Path, columns: Mapping[str, Any]) -> Samples:
    clock = "time" if columns.get("frame") is None else "frame"
    if columns.get("track") is None:
        # Without tracks, only frame numbers show that two boxes were seen at once.
        frames = text_column(columns.get("frame"), len(samples), f"frame in {path}")
        numbered = all(map(NUMBER.fullmatch, frames.tolist()))
        return (
            dataclasses.replace(samples, times=time_column(frames, len(frames)))
            if numbered
            else samples
        )
    tracks = text_column(columns["track"], len(samples), f"track in {path}")
    tracks, notes = np.where(tracks == "-1", "", tracks), list(samples.notes)
    times = time_column(columns.get(clock), len(samples), f"{clock} in {path}")
    if clock == "frame" and np.nansum(times % 1):
        raise InputError(f"{path}: frames are whole numbers, with no thousands separator.")
    numbers = track_numbers(samples.cameras, tracks)
    if not on_one_clock(numbers, times):
        times[:] = np.nan
        notes.append("no times, as each track counts its own frames")
    if len(np.unique(numbers[tracks != ""])) > len(set(tracks.tolist()) - {""}):
        notes.append("a track name in two cameras is two tracks")
    return dataclasses.replace(samples, tracks=tracks, times=times, notes=tuple(notes))


def _read_arrays(path: Path) -> Samples:
    features, arrays = read_arrays(path)
    labelled = {np.size(arrays[name]) for name in LABEL_COLUMNS if name in arrays}
    if path.suffix.lower() == ".mat" and labelled == {features.shape[1]} != {len(features)}:
        features = features.T  # MATLAB's habit: one sample a column.
    return _assemble(path, len(features), arrays, features=checked_features(features, path))


def _is_header(names: list[str]) -> bool:
    return bool({"path", *LABEL_COLUMNS} & set(names) or numbered_columns(names))


def _read_csv(path: Path) -> Samples:
    table = read_table(path, _is_header, "a column path, identity or camera, or f0, f1, ...")
    if not table.rows:
        raise InputError(f"{path} has no rows below its header.")
    check_count(len(table.rows), path)
    columns = {name: table.column(name) for name in LABEL_COLUMNS}
    for name in ("identity", "camera", "track"):  # pandas writes 7 as 7.0 in a column with blanks.
        if labels := columns[name]:
            columns[name] = [re.sub(r"^(-?\d+)[.,]0$", r"\1", label) for label in labels]
    if "id" in table.header and columns["identity"] is None:
        raise InputError(f"{path}: rename the column 'id' to identity, or to name for a row's id.")
    listed = table.column("path")
    if listed is None:
        return _assemble(path, len(table.rows), columns, features=table_features(path, table))
    listed = [name.replace("\\", "/") for name in listed]
    first_line: dict[Path, int] = {}
    for name, line in zip(listed, table.lines, strict=True):
        file = path.parent / name
        if not file.is_file():
            raise InputError(f"{path}, line {line}: there is no image {name!r} in {path.parent}.")
        if first_line.setdefault(file, line) != line:
            raise InputError(f"{path} lists {name!r} twice: lines {first_line[file]} and {line}.")
    paths = np.array([str(file) for file in first_line])
    vector = numbered_columns(table.header)
    features = table_features(path, table, vector) if len(vector) >= _SHORTEST_VECTOR else None
    return _assemble(path, len(listed), columns | {"name": listed}, paths=paths, features=features)
