"""The vectors of a workspace's images: the short ones that it stores, and the full features."""

import hashlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tma_jax.features import cache
from tma_jax.features.cache import Rows
from tma_jax.features.compact import compact, has_projection
from tma_jax.progress import Progress
from tma_jax.storage.records import Records
from tma_jax.storage.rows import Image
from tma_jax.storage.store import Store
from tma_jax.workspace.options import stored_options

# Earlier releases took own vectors of these widths for LOMO or DINOv2. Under another key, their
# short vectors are made again.
_ONCE_PROJECTED = 26_960, 18_432, 45_392


def as_bytes(vector: np.ndarray) -> bytes:
    return vector.astype("<f4").tobytes()


def as_rows(vectors: Iterable[bytes]) -> np.ndarray:
    return np.array([np.frombuffer(vector, "<f4") for vector in vectors])


class Descriptor(NamedTuple):
    """How a workspace describes its images."""

    name: str
    own_width: int  # of the user's own vectors, which then take its place

    @classmethod
    def of(cls, store: Store, records: Records) -> "Descriptor":
        return cls(stored_options(store, records.book).features, records.vector_width())

    @property
    def key(self) -> str:
        if self.own_width:
            return "own, sketched" if self.own_width in _ONCE_PROJECTED else "own"
        return hashlib.sha256(self.name.encode()).hexdigest()[:12]

    @property
    def features(self) -> str | None:
        """The name of what the vectors come from. The user's own have none."""
        return None if self.own_width else self.name

    @property
    def pretrained(self) -> bool:
        return has_projection(self.features)


def describable(store: Store, descriptor: Descriptor, images: Iterable[Image]) -> list[Image]:
    """An image whose file is gone counts for as long as its features last."""
    return [
        image
        for image in images
        if descriptor.own_width
        or store.is_intact(image)
        or cache.is_cached(image.digest, descriptor.name)
    ]


def full_features(
    store: Store, descriptor: Descriptor, images: Sequence[Image], progress: Progress
) -> Rows:
    if descriptor.own_width:
        with store.reading() as records:
            stored = records.own_vectors(image.id for image in images)
        erased = bytes(4 * descriptor.own_width)  # Whatever is made of it will not be stored.
        return as_rows(stored.get(image.id, erased) for image in images)
    files: list[Path] = list(map(store.file, images))
    return cache.file_features(files, [image.digest for image in images], descriptor.name, progress)


def forget_unheld(store: Store, digests: Iterable[str]) -> None:
    """Long work may have cached the features of someone who was erased meanwhile."""
    digests = set(digests)
    with store.reading() as records:
        held = {image.digest for image in records.images_with("digest", digests)}
    for digest in digests - held:
        cache.forget(digest)


def describe_all(store: Store, progress: Progress) -> None:
    """Stores the short vectors that are missing, as after a change of features."""
    with store.reading() as records:
        descriptor = Descriptor.of(store, records)
        waiting = records.images_with("id", records.undescribed(descriptor.key))
    vectors = {}
    if images := describable(store, descriptor, waiting):
        rows = compact(full_features(store, descriptor, images, progress), descriptor.features)
        vectors = {image.id: as_bytes(row) for image, row in zip(images, rows, strict=True)}
    if (lost := [x.id for x in waiting if x.id not in vectors]) and store.coordinates_file.exists():
        from tma_jax.workspace.learning import vectors_from_coordinates

        found = vectors_from_coordinates(store, descriptor, lost)
        vectors |= {image: as_bytes(row) for image, row in found.items()}
    if vectors:
        with store.writing() as records:
            records.put_descriptions(vectors, descriptor.key)
        forget_unheld(store, (image.digest for image in images))
