"""Ready-made vectors: in arrays, in columns, and in a file beside the pictures."""

import dataclasses
import re
import zipfile
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from tma_jax.data.samples import Samples, checked_features, text_column
from tma_jax.data.tables import Table, column_name, read_table
from tma_jax.errors import InputError

LABEL_COLUMNS = ("name", "identity", "camera", "split", "track", "frame", "time")
NUMBER = re.compile(r"[-+]?[\d.,]+(e[-+]?\d+)?")


def read_arrays(path: Path) -> tuple[np.ndarray, dict[str, Any]]:
    """The features of an .npz or .mat file, and all its arrays."""
    import scipy.io
    import scipy.sparse

    try:
        if path.suffix.lower() == ".mat":
            stored = scipy.io.loadmat(path, simplify_cells=True)
        else:
            with path.open("rb") as stream, np.lib.npyio.NpzFile(stream) as archive:
                stored = dict(archive)
    except NotImplementedError as error:
        raise InputError(f"{path} is a version 7.3 file; save it with -v7.") from error
    except (ValueError, EOFError, zipfile.BadZipFile, scipy.io.matlab.MatReadError) as error:
        raise InputError(
            f"Cannot read {path}; it must hold arrays of numbers or of str ({error})."
        ) from error
    arrays = {column_name(key): value for key, value in stored.items() if key[:2] != "__"}
    if "features" not in arrays:
        raise InputError(f"{path} has no array 'features'; it has {', '.join(arrays) or 'none'}.")
    features = arrays["features"]
    features = np.atleast_2d(features.toarray() if scipy.sparse.issparse(features) else features)
    return features, arrays


def numbered_columns(names: list[str]) -> list[str]:
    """The longest family like f0, f1, ..., or the 0, 1, ... that pandas writes."""
    families: dict[str, dict[int, str]] = {}
    for match in filter(None, (re.fullmatch(r"([a-z_]*)(\d+)", name) for name in names)):
        families.setdefault(match[1], {})[int(match[2])] = match[0]
    family = max(families.values(), key=len, default={})
    counted = len(family) > 1 and min(family) <= 1 and max(family) - min(family) + 1 == len(family)
    return list(family.values()) if counted else []


def table_features(path: Path, table: Table, only: list[str] | None = None) -> np.ndarray:
    # A column with no name is a row index.
    ignored = ("", "path", "id", "index", "unnamed:_0", *LABEL_COLUMNS)
    wanted = [
        index
        for index, name in enumerate(table.header)
        if (name in only if only else name not in ignored)
    ]
    # By name, so that two files agree whatever the order of their columns.
    wanted.sort(key=lambda i: re.sub(r"\d+", lambda run: run[0].zfill(12), table.header[i]))
    if not wanted:
        raise InputError(f"{path} has neither a column path nor columns of features.")
    cells = [[row[index] for index in wanted] for row in table.rows]
    decimal_point = any("." in cell for row in cells for cell in row)
    features = np.empty((len(cells), len(wanted)))
    for row, (values, line) in enumerate(zip(cells, table.lines, strict=True)):
        for column, value in enumerate(values):
            try:
                features[row, column] = float(value if decimal_point else value.replace(",", "."))
            except ValueError:
                hint = " Use one decimal mark and no thousands separator."
                raise InputError(
                    f"{path}, line {line}: {value!r} under {table.header[wanted[column]]!r} "
                    f"is not a number.{hint if NUMBER.fullmatch(value) else ''}"
                ) from None
    with_comma = [cell for row in cells for cell in row if "," in cell]
    if with_comma and all(re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", cell) for cell in with_comma):
        raise InputError(
            f"{path}: the comma in {with_comma[0]!r} may mark decimals or thousands. "
            "Save the file with decimal points and no thousands separator."
        )
    return checked_features(features, path)


def _named_vectors(path: Path) -> tuple[np.ndarray, Any]:
    if path.suffix.lower() == ".npy":
        try:
            return checked_features(np.load(path), path), None
        except (ValueError, EOFError) as error:
            raise InputError(f"Cannot read {path} as a matrix of numbers ({error}).") from error
    if path.suffix.lower() in (".npz", ".mat"):
        features, arrays = read_arrays(path)
        return checked_features(features, path), arrays.get("path", arrays.get("name"))
    table = read_table(path, lambda row: bool({"path", "name"} & set(row)), "a column path or name")
    features = table_features(path, table, numbered_columns(table.header))
    return features, table.column("path") or table.column("name")


def with_embeddings(samples: Samples, path: Path) -> Samples:
    """Gives each picture the row whose name ends its path, or without names, the next row."""
    if samples.paths is None:
        raise InputError("--embeddings go beside pictures, and this data has none.")
    vectors, names = _named_vectors(path)
    if names is None:
        if len(vectors) != len(samples):
            raise InputError(f"{path} has {len(vectors)} vectors for {len(samples)} pictures.")
        note = f"vectors taken in order, from {samples.names[0]} to {samples.names[-1]}"
        return dataclasses.replace(samples, features=vectors, notes=(*samples.notes, note))
    rows: dict[tuple[str, ...], int] = {}
    for row, name in enumerate(text_column(names, len(vectors), f"name in {path}").tolist()):
        if rows.setdefault(PurePosixPath(name.replace("\\", "/")).parts, row) != row:
            raise InputError(f"{path} names {name!r} twice.")
    taken: dict[int, str] = {}
    for name, file in zip(samples.names.tolist(), samples.paths.tolist(), strict=True):
        parts = PurePosixPath(Path(file).absolute().as_posix()).parts
        endings = [*(parts[start:] for start in range(len(parts))), PurePosixPath(name).parts]
        if (found := next((rows[ending] for ending in endings if ending in rows), None)) is None:
            raise InputError(f"{path} has no vector for {name}.")
        if taken.setdefault(found, name) != name:
            raise InputError(
                f"One name in {path} fits both {taken[found]} and {name}; add their folders."
            )
    return dataclasses.replace(samples, features=vectors[list(taken)])
