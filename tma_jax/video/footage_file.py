"""The file in which `tma crops` notes which footage a camera's crops come from."""

import json
from pathlib import Path
from typing import NamedTuple

from tma_jax.data.crop_folders import FOOTAGE_FILE
from tma_jax.errors import InputError

_VERSION = 1


class Origin(NamedTuple):
    marks: list[str]  # from `marks.footage_marks`
    video: str  # its absolute path
    boxes: str  # that of the tracker's file
    fps: float | None  # if it was given


def write_footage(folder: Path, footage: Origin) -> None:
    content = {"format_version": _VERSION, **footage._asdict()}
    (folder / FOOTAGE_FILE).write_text(json.dumps(content))


def read_footage(folder: Path) -> Origin | None:
    """Crops of version 0.2.0 and earlier have none."""
    if not (file := folder / FOOTAGE_FILE).is_file():
        return None
    try:
        stored = json.loads(file.read_bytes())
        if (version := stored.pop("format_version")) == _VERSION:
            return Origin(**stored)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{file} is damaged ({error!r}); run `tma crops` again.") from error
    raise InputError(f"{file} has format version {version}; upgrade tma_jax to read it.")
