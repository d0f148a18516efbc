"""A set of images or feature rows, with what is known about each."""

import dataclasses
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tma_jax.data.arrays import as_array, as_numbers
from tma_jax.errors import InputError
from tma_jax.wording import counted

MAX_SAMPLES = 500_000
_LARGEST_VALUE = 1e15
PARTS = ("train", "val", "test", "query", "gallery", "multi_query")


@dataclasses.dataclass(frozen=True)
class Samples:
    """Parallel arrays of text, one entry per sample; "" is unknown. Made by `read_samples`."""

    names: np.ndarray
    identities: np.ndarray
    cameras: np.ndarray
    parts: np.ndarray  # one of PARTS, where the data brings its own partition
    paths: np.ndarray | None = None  # image files
    features: np.ndarray | None = None  # ready-made rows
    notes: tuple[str, ...] = ()  # how the reader understood the data, and what it left out
    tracks: np.ndarray | None = None  # names, each local to its camera
    times: np.ndarray | None = None  # numbers on each camera's own clock; NaN is unknown
    boxes: np.ndarray | None = None  # (samples, 4): left, top, width and height in the frame

    def __len__(self) -> int:
        return len(self.names)

    def take(self, index: np.ndarray | slice) -> "Samples":
        arrays: dict[str, Any] = {
            k: v[index] for k, v in vars(self).items() if isinstance(v, np.ndarray)
        }
        return dataclasses.replace(self, **arrays)

    def noting(self, *notes: str) -> "Samples":
        return dataclasses.replace(self, notes=(*self.notes, *notes))

    def track_numbers(self) -> np.ndarray:
        return track_numbers(self.cameras, text_column(self.tracks, len(self), "track"))

    def spelled_like(self, other: "Samples") -> "Samples":
        """Respells numbered identities that `other` has with other leading zeros."""
        known = set(other.identities.tolist())
        spellings = {int(name): name for name in sorted(known) if name.isdecimal()}
        identities = [
            spellings.get(int(name), name) if name.isdecimal() and name not in known else name
            for name in self.identities.tolist()
        ]
        return dataclasses.replace(self, identities=np.array(identities))

    def summary(self) -> str:
        found = counted(len(self), "feature row" if self.paths is None else "image")
        if self.features is not None:
            found += "" if self.paths is None else " with vectors"
            found += f" of {counted(self.features.shape[1], 'value')}"
        for labels, thing in [(self.identities, "identity"), (self.cameras, "camera")]:
            found += f", {counted(len(set(labels.tolist()) - {''}), thing)}"
        if self.tracks is not None:
            found += f", {counted(len(np.unique(self.track_numbers())), 'track')}"
        sizes = [f"{np.sum(self.parts == part)} {part}" for part in PARTS if part in self.parts]
        if sizes:
            found += f"; split into {', '.join(sizes)}"
        return "; ".join([found, *self.notes])

    def rules_off(self) -> list[str]:
        """What cannot apply, because the data lacks something."""
        timed = self.times is not None and not np.isnan(self.times).all()
        lacks = {
            "no identities, so nothing can be measured or ticked": not any(self.identities),
            "no cameras, so matches from one camera count too": not any(self.cameras),
            "no times, so tracks seen at once may be linked": self.tracks is not None and not timed,
        }
        return [rule for rule, lacking in lacks.items() if lacking]


def normal_name(name: str) -> str:
    """The one spelling of a camera, a person or a track. A Mac writes é as two characters."""
    return unicodedata.normalize("NFC", name).replace("\N{NO-BREAK SPACE}", " ").strip()


def text_column(values: Sequence[Any] | np.ndarray | None, size: int, name: str) -> np.ndarray:
    """Labels of any type as text. MATLAB and pandas store the label 7 as 7.0, and none as NaN."""
    if values is None:
        return np.full(size, "")

    def text(value: Any) -> str:
        if isinstance(value, np.ndarray):  # A cell of a MATLAB cell array.
            return " ".join(map(text, value.ravel().tolist()))
        if value is None:
            return ""
        if isinstance(value, float):
            return "" if np.isnan(value) else str(int(value) if value.is_integer() else value)
        return normal_name(value.decode() if isinstance(value, bytes) else str(value))

    given = np.ravel(as_array(values, name))
    if given.dtype.kind == "U":  # Most labels repeat, and each needs to be looked at only once.
        labels, index = np.unique(given, return_inverse=True)
        column = np.array(list(map(text, labels.tolist())), str)[index]
    else:
        column = np.array(list(map(text, given.tolist())), str)
    if len(column) != size:
        raise InputError(f"There are {size} samples but {len(column)} values of {name}.")
    return column


def identity_column(values: Sequence[Any] | np.ndarray | None, size: int) -> np.ndarray:
    """Identities as text. -1 is unlabelled, as in scikit-learn and Market-1501."""
    column = text_column(values, size, "identity")
    return np.where(column == "-1", "", column)


def codes(labels: np.ndarray) -> np.ndarray:
    """Labels as integers from 0 in sorted order; unknown is -1."""
    values, index = np.unique(labels, return_inverse=True)
    return index - int("" in values.tolist())


def track_numbers(cameras: np.ndarray, tracks: np.ndarray) -> np.ndarray:
    """For each sample, the first one of its track. A sample without a track is one by itself."""
    keys = (codes(cameras) + 1) * (len(tracks) + 1) + codes(tracks) + 1
    _, firsts, index = np.unique(keys, return_index=True, return_inverse=True)
    return np.where(tracks == "", np.arange(len(tracks)), firsts[index])


def checked_features(features: Any, source: str | Path = "The features") -> np.ndarray:
    """A finite float32 matrix, or an error that names the rows."""
    matrix = as_numbers(features, str(source), np.float32)
    if matrix.ndim != 2 or matrix.size == 0:
        raise InputError(
            f"{source}: expected numbers in one row per sample, found the shape {matrix.shape}."
        )
    bad = np.flatnonzero(~np.isfinite(matrix).all(axis=1))
    if len(bad):
        rows = ", ".join(map(str, bad[:10]))
        if len(bad) > 10:
            rows += f" and {len(bad) - 10} more"
        raise InputError(f"{source}: NaN or infinity in rows {rows} (counting from 0).")
    if max(matrix.max(), -matrix.min()) > _LARGEST_VALUE:
        raise InputError(f"{source}: values beyond {_LARGEST_VALUE:g} would overflow; scale them.")
    return matrix


def check_count(count: int, source: Path, limit: int = MAX_SAMPLES) -> None:
    if count > limit:
        raise InputError(f"{source} holds more than the limit of {limit:,} samples.")
