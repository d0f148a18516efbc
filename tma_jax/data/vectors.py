"""Ready-made vectors: in arrays, in columns, and in a file beside the pictures."""

import dataclasses
import re
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from tma_jax.data.columns import LABEL_COLUMNS
from tma_jax.data.samples import Samples, checked_features, normal_name, text_column
from tma_jax.data.tables import NUMBER, Table, column_name, read_table
from tma_jax.errors import InputError

ARRAY_FILES = (".npy", ".npz", ".mat")
_LONG_FAMILY = 8  # Fewer numbered columns may be corners or key points.
_FEATURE_PREFIX = re.compile(r"(f|feat|features?|e|emb|embedding|v|vec|vector|dim|)_?")
_NEVER_FEATURES = {"", "path", "id", "index", "unnamed:_0", *LABEL_COLUMNS}
_ABOUT_A_BOX = re.compile(
    r"(bb(ox)?_)?([xy]_?([12]|min|max|c|center)?|[wh]|left|top|right|bottom)|bb(ox)?_\w+"
    r"|conf|confidence|score|visibility|class_id"
)
# As query_f, gallery_label and query_cam, which the field's evaluation scripts write.
_OF_A_PART = re.compile(r"(train|query|gallery)_(\w+)")
_SHORT_NAMES = {
    "f": "features",
    "feat": "features",
    "feats": "features",
    "feature": "features",
    "id": "identity",
    "ids": "identity",
    "pids": "identity",
    "cams": "camera",
    "camids": "camera",
}


def _load(path: Path) -> dict[str, Any]:
    import scipy.io
    import scipy.sparse

    try:
        if path.suffix.lower() == ".npy":
            return {"features": np.load(path)}
        if path.suffix.lower() == ".mat":
            stored = scipy.io.loadmat(path)
        else:
            with path.open("rb") as stream, np.lib.npyio.NpzFile(stream) as archive:
                stored = dict(archive)
    except NotImplementedError as error:
        raise InputError(f"{path} is a version 7.3 file; save it with -v7.") from error
    except Exception as error:  # A damaged file can fail anywhere in these parsers.
        raise InputError(
            f"Cannot read {path}; it must be whole, and hold arrays of numbers or of str ({error})."
        ) from error
    return {
        column_name(key): value.toarray() if scipy.sparse.issparse(value) else value
        for key, value in stored.items()
        if key[:2] != "__"
    }


def _in_rows(path: Path, arrays: dict[str, Any]) -> np.ndarray:
    """MATLAB's habit is one sample per column, which the number of labels gives away."""
    features = np.atleast_2d(arrays.pop("features"))
    labelled = {np.size(arrays[name]) for name in LABEL_COLUMNS if name in arrays}
    turned = path.suffix.lower() == ".mat" and labelled == {features.shape[1]} != {len(features)}
    return features.T if turned else features


def _joined_parts(path: Path, arrays: dict[str, Any]) -> dict[str, Any]:
    parts: dict[str, dict[str, Any]] = {}
    for found in filter(None, map(_OF_A_PART.fullmatch, list(arrays))):
        name = _SHORT_NAMES.get(found[2], column_name(found[2]))
        if name in ("features", *LABEL_COLUMNS):
            parts.setdefault(found[1], {})[name] = arrays.pop(found[0])
    if not parts or not all("features" in part for part in parts.values()):
        raise InputError(f"{path} has no array 'features'; it has {', '.join(arrays) or 'none'}.")
    rows = {name: _in_rows(path, part) for name, part in parts.items()}
    if len({matrix.shape[1:] for matrix in rows.values()}) > 1:
        raise InputError(f"{path}: the features of {' and '.join(rows)} differ in width.")
    for label in set().union(*parts.values()):
        texts = (
            text_column(parts[n].get(label), len(rows[n]), f"{n}_{label} in {path}") for n in rows
        )
        arrays[label] = np.concatenate(list(texts))
    splits = np.repeat(list(rows), list(map(len, rows.values())))
    return arrays | {"features": np.concatenate(list(rows.values())), "split": splits}


def read_arrays(path: Path) -> tuple[np.ndarray, dict[str, Any]]:
    """The features of one of the ARRAY_FILES, and its other arrays."""
    arrays = _load(path)
    arrays = arrays if "features" in arrays else _joined_parts(path, arrays)
    return _in_rows(path, arrays), arrays


def _families(names: list[str]) -> dict[str, dict[int, str]]:
    """Columns like f0, f1, ..., or the 0, 1, ... that pandas writes, by prefix and number."""
    families: dict[str, dict[int, str]] = {}
    for match in filter(None, (re.fullmatch(r"([a-z_]*)(\d+)", name) for name in names)):
        families.setdefault(match[1], {})[int(match[2])] = match[0]
    return {prefix: family for prefix, family in families.items() if len(family) > 1}


def is_numbered_family(names: list[str]) -> bool:
    family = max(_families(names).values(), key=len, default={})
    return bool(family) and min(family) <= 1 and max(family) - min(family) + 1 == len(family)


def feature_columns(table: Table, *, beside_pictures: bool) -> list[str]:
    """A family named like features; or else long families; or else the other numeric columns.

    They are sorted, so that two files agree whatever the order of their columns.
    """
    families = _families(table.header)
    named = [family for prefix, family in families.items() if _FEATURE_PREFIX.fullmatch(prefix)]
    long = [family for family in families.values() if len(family) >= _LONG_FAMILY]
    chosen = [family for family in named if family in long] or long or named
    names = [name for family in chosen for name in family.values()]
    if not names and not beside_pictures:
        others = [name for name in table.header if name not in _NEVER_FEATURES]
        numeric = [n for n in others if any(map(NUMBER.fullmatch, table.column(n) or []))] or others
        names = [name for name in numeric if not _ABOUT_A_BOX.fullmatch(name)]
        # Without a whole box, x, y and h are as likely to be measurements.
        names = names if names and len(numeric) - len(names) >= 4 else numeric
    return sorted(names, key=lambda name: re.sub(r"\d+", lambda run: run[0].zfill(12), name))


def table_features(path: Path, table: Table, names: list[str]) -> np.ndarray:
    if not (wanted := list(map(table.header.index, names))):
        raise InputError(f"{path} has neither a column path nor columns of features.")
    cells = [[row[index].replace("−", "-") for index in wanted] for row in table.rows]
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
    if path.suffix.lower() in ARRAY_FILES:
        features, arrays = read_arrays(path)
        return checked_features(features, path), arrays.get("path", arrays.get("name"))
    table = read_table(path, lambda row: bool({"path", "name"} & set(row)), "a column path or name")
    features = table_features(path, table, feature_columns(table, beside_pictures=False))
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
        return dataclasses.replace(samples, features=vectors).noting(note)
    rows: dict[tuple[str, ...], int] = {}
    for row, name in enumerate(text_column(names, len(vectors), f"name in {path}").tolist()):
        if rows.setdefault(PurePosixPath(name.replace("\\", "/")).parts, row) != row:
            raise InputError(f"{path} names {name!r} twice.")
    taken: dict[int, str] = {}
    for name, file in zip(samples.names.tolist(), samples.paths.tolist(), strict=True):
        parts = PurePosixPath(normal_name(Path(file).absolute().as_posix())).parts
        endings = [parts[start:] for start in range(len(parts))]
        endings.append(PurePosixPath(normal_name(name)).parts)
        if (found := next((rows[ending] for ending in endings if ending in rows), None)) is None:
            raise InputError(f"{path} has no vector for {name}.")
        if taken.setdefault(found, name) != name:
            raise InputError(
                f"One name in {path} fits both {taken[found]} and {name}; add their folders."
            )
    return dataclasses.replace(samples, features=vectors[list(taken)])
