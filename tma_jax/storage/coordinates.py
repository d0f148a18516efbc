"""A workspace's PCA subspace and its images' coordinates, kept because they take minutes."""

from pathlib import Path

import numpy as np

from tma_jax.adaptation.memory import Memory
from tma_jax.errors import InputError
from tma_jax.storage.archive import read_archive, write_archive
from tma_jax.storage.models import subspace_content, subspace_from

_KIND, _VERSION = "tma_jax basis", 2


def save_coordinates(file: Path, memory: Memory, features: str) -> None:
    """The memory's numbers are those of the images."""
    content = {
        "features": features,
        "span": subspace_content(memory.subspace, np.float16),
        "ids": memory.numbers,
        "coordinates": memory.coordinates,
    }
    write_archive(file, _KIND, _VERSION, content)


def load_coordinates(file: Path, features: str) -> Memory | None:
    """None if the file is missing or damaged, or is of other features."""
    try:
        stored = read_archive(file, _KIND, {_VERSION: dict})
    except InputError:
        return None
    if stored["features"] != features:
        return None
    subspace, numbers = subspace_from(stored["span"]), stored["ids"]
    return Memory(subspace, numbers, stored["coordinates"], len(numbers))
