"""The file in which `tma crops` lists a camera's tracklets."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tma_jax.data.crop_folders import TRACKLETS_FILE
from tma_jax.errors import InputError

_VERSION = 2


class Extent(NamedTuple):
    track: str
    first_frame: int
    last_frame: int
    kind: str = ""  # or "object", or "fragment"
    # As in the first stage's `Verdict`. Version 1 has none of these.
    person: int = -1
    probability: float = 1.0
    window: int = -1


def write_extents(folder: Path, extents: Sequence[Extent]) -> None:
    listed = [extent._asdict() for extent in extents]
    (folder / TRACKLETS_FILE).write_text(
        json.dumps({"format_version": _VERSION, "tracklets": listed})
    )


def read_extents(folder: Path) -> list[Extent]:
    """None are listed for crops that were not cleaned."""
    if not (file := folder / TRACKLETS_FILE).is_file():
        return []
    try:
        stored = json.loads(file.read_bytes())
        if (version := stored["format_version"]) in (1, _VERSION):
            return [Extent(**fields) for fields in stored["tracklets"]]
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{file} is damaged ({error!r}); run `tma crops` again.") from error
    raise InputError(f"{file} has format version {version}; upgrade tma_jax to read it.")
