"""Who was who when labelling began on a workspace's present tracks."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from tma_jax.errors import InputError
from tma_jax.storage.archive import read_archive, write_archive

_KIND, _VERSION = "tma_jax progress", 1


class Start(NamedTuple):
    images: np.ndarray  # their numbers, rising
    ids: np.ndarray  # negative for fragments and objects
    answers: list[str]  # the tokens of those that had been given already


def save_start(file: Path, start: Start) -> None:
    write_archive(file, _KIND, _VERSION, start._asdict())


def load_start(file: Path) -> Start | None:
    """None if the file is missing or damaged, which loses only the count of progress."""
    try:
        return read_archive(file, _KIND, {_VERSION: lambda content: Start(**content)})
    except InputError:
        return None
