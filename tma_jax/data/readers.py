"""One entry point for every form of data, and the readers of manifests and feature files."""

import re
import unicodedata
from pathlib import Path

import numpy as np

from tma_jax.data.columns import LABEL_COLUMNS, assemble
from tma_jax.data.folders import read_folder
from tma_jax.data.formats import refuse_other_formats
from tma_jax.data.images import SUFFIXES, any_deep
from tma_jax.data.samples import Samples, check_count, checked_features
from tma_jax.data.tables import RECORDING_COLUMNS, Table, read_table
from tma_jax.data.vectors import (
    ARRAY_FILES,
    feature_columns,
    is_numbered_family,
    read_arrays,
    table_features,
    with_embeddings,
)
from tma_jax.errors import InputError, NoDataError, several_recordings
from tma_jax.files import user_path


def read_samples(
    source: str | Path,
    layout: str = "auto",
    *,
    keep_junk: bool = False,
    expect_tracks: bool = False,
    embeddings: str | Path | None = None,
    pattern: str | None = None,
    time_format: str | None = None,
) -> Samples:
    """Reads an image, a folder of them, a CSV manifest, or features as .npy, .npz, .mat or CSV.

    Samples with the identity -1 are junk and left out, unless `keep_junk` is set. With
    `expect_tracks`, numbered folders inside each camera's are tracks. `embeddings` is a file of
    the pictures' ready-made vectors. `pattern` says what the paths in a folder mean, like
    "{camera}/{identity}_*". `time_format` is "day_first", "month_first", "seconds", "spreadsheet"
    or a `strptime` pattern. The result's `notes` say what was understood, and what was not used.
    """
    path = user_path(source)
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if path.is_dir():
        samples = read_folder(path, layout, expect_tracks, pattern, time_format)
    elif path.suffix.lower() in SUFFIXES:
        samples = assemble(path, 1, {"name": [path.name]}, paths=np.array([str(path)]))
    elif path.suffix.lower() in ARRAY_FILES:
        samples = _read_arrays(path, time_format)
    elif path.suffix.lower() in (".csv", ".tsv", ".txt"):
        samples = _read_csv(path, time_format)
    else:
        refuse_other_formats(path, "a CSV manifest, or features as CSV, .npy, .npz or .mat")
        raise InputError(f"{path} is not a folder, an image, or a .csv, .npy, .npz or .mat file.")
    if pattern and not path.is_dir():
        samples = samples.noting("--pattern unused, as this is no folder")
    if embeddings:
        samples = with_embeddings(samples, user_path(embeddings))
    if samples.paths is not None and any_deep(samples.paths):
        samples = samples.noting("pictures of over 8 bits scaled to the range in use")
    junk = samples.identities == "-1"
    if keep_junk or not junk.any():
        return samples
    if junk.all():
        raise InputError(f"Every sample in {path} has the junk identity -1.")
    return samples.take(~junk).noting(f"{junk.sum()} junk samples (identity -1) ignored")


def _listed(names: list[str]) -> str:
    return ", ".join(names if len(names) < 12 else [*names[:3], "...", names[-1]])


def _unused(kind: str, names: list[str]) -> list[str]:
    return [f"unused {kind}: {_listed(names)}"] if names else []


def _read_arrays(path: Path, time_format: str | None) -> Samples:
    features, arrays = read_arrays(path)
    features = checked_features(features, path)
    samples = assemble(path, len(features), arrays, time_format=time_format, features=features)
    return samples.noting(
        *_unused("arrays", [name for name in arrays if name not in LABEL_COLUMNS])
    )


def _is_header(names: list[str]) -> bool:
    return bool({"path", *LABEL_COLUMNS} & set(names)) or is_numbered_family(names)


def _picture_file(folder: Path, name: str) -> Path:
    """A manifest and a disk may write é in different ways."""
    spellings = [name, *(unicodedata.normalize(form, name) for form in ("NFC", "NFD"))]
    files = [folder / user_path(spelling) for spelling in spellings]
    return next(filter(Path.is_file, files), files[0])


def _pictures(path: Path, table: Table, listed: list[str]) -> np.ndarray:
    first_line: dict[Path, int] = {}
    for name, line in zip(listed, table.lines, strict=True):
        file = _picture_file(path.parent, name)
        if not file.is_file():
            raise InputError(f"{path}, line {line}: there is no image {name!r} in {path.parent}.")
        if first_line.setdefault(file, line) != line:
            raise InputError(f"{path} lists {name!r} twice: lines {first_line[file]} and {line}.")
    return np.array([str(file) for file in first_line])


def _refuse_tracks_of_two_recordings(path: Path, table: Table, samples: Samples) -> None:
    """A tracker starts its numbers again in each video, so one number would join two people."""
    for column in set(RECORDING_COLUMNS.split()) & set(table.header):
        tracks, recordings = samples.track_numbers().tolist(), table.column(column) or []
        is_counter = len(set(recordings)) > len(recordings) / 2  # as `seq` may be
        if len(set(zip(tracks, recordings, strict=True))) > len(set(tracks)) and not is_counter:
            advice = f"They share track names. Split the file by {column!r}, or rename the tracks."
            raise several_recordings(path, recordings, advice)


def _read_csv(path: Path, time_format: str | None) -> Samples:
    table = read_table(path, _is_header, "a column path, identity or camera, or f0, f1, ...")
    if not table.rows:
        raise NoDataError(f"{path} has no rows below its header.")
    check_count(len(table.rows), path)
    columns = {name: table.column(name) for name in LABEL_COLUMNS}
    for name in ("identity", "camera", "track"):  # pandas writes 7 as 7.0 in a column with blanks.
        if labels := columns[name]:
            columns[name] = [re.sub(r"^(-?\d+)[.,]0$", r"\1", label) for label in labels]
    if "id" in table.header and columns["identity"] is None:
        raise InputError(f"{path}: rename the column 'id' to identity, or to name for a row's id.")
    listed = [name.replace("\\", "/") for name in table.column("path") or []]
    vector = feature_columns(table, beside_pictures=bool(listed))
    used = {"", "path", *LABEL_COLUMNS, *vector} - ({"name"} if listed else set())
    notes = [f"features: {_listed(vector)}"] if vector else []
    notes += _unused("columns", [name for name in table.header if name not in used])
    features = table_features(path, table, vector) if vector or not listed else None
    paths = None
    if vector and listed and not any(_picture_file(path.parent, name).is_file() for name in listed):
        notes.append("no pictures, as none of the files is there")
    elif listed:
        paths = _pictures(path, table, listed)
    columns |= {"name": listed} if listed else {}
    samples = assemble(
        path, len(table.rows), columns, time_format=time_format, paths=paths, features=features
    )
    _refuse_tracks_of_two_recordings(path, table, samples)
    return samples.noting(*notes)
