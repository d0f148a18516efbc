"""Features on disk: one file per image content and descriptor, read back a block at a time."""

import dataclasses
import hashlib
import shutil
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tma_jax.data.images import open_image, resized
from tma_jax.data.samples import Samples
from tma_jax.features.extractors import (
    Describe,
    Extractor,
    describe_images,
    extractors,
    resolved,
)
from tma_jax.files import atomic_write, cache_folder, content_digest
from tma_jax.numerics.compiled import blocks
from tma_jax.numerics.sharding import agreed, one_ahead, pictures_at_once
from tma_jax.progress import Progress, silent

_FORMAT_VERSION = 2  # The values, then their CRC-32.
_CHECK_BYTES = 4


@dataclasses.dataclass(frozen=True)
class CachedRows:
    """A feature matrix on disk. Indexing selects rows lazily; `np.asarray` reads them."""

    files: np.ndarray  # (samples, descriptors) paths
    width: int
    kind: str = "<f4"

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.files), self.width

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: slice | np.ndarray) -> "CachedRows":
        return CachedRows(self.files[index], self.width, self.kind)

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> np.ndarray:
        rows = np.empty(self.shape, dtype or self.kind)
        for row, files in zip(rows, self.files, strict=True):
            parts = (Path(file).read_bytes()[:-_CHECK_BYTES] for file in files)
            np.concatenate([np.frombuffer(part, self.kind) for part in parts], out=row)
        return rows


Rows = np.ndarray | CachedRows


def _folder(name: str, extractor: Extractor) -> Path:
    settings = f"{_FORMAT_VERSION} {extractor.size} {extractor.settings}"
    return (
        cache_folder() / "features" / f"{name}-{hashlib.sha256(settings.encode()).hexdigest()[:12]}"
    )


def _files(name: str, extractor: Extractor, digests: Sequence[str]) -> list[str]:
    folder = _folder(name, extractor)
    return [f"{folder}/{digest[:2]}/{digest}" for digest in digests]


def _check(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(_CHECK_BYTES, "little")


def _is_whole(file: str, extractor: Extractor) -> bool:
    """A power cut can leave a file short or full of zeros; it is simply made again."""
    stored = Path(file).read_bytes() if Path(file).exists() else b""
    size = np.dtype(extractor.kind).itemsize * extractor.width
    return stored[size:] == _check(stored[:size])


def is_cached(digest: str, features: str) -> bool:
    return all(
        _is_whole(_files(name, x, [digest])[0], x) for name, x in extractors(features).items()
    )


def store_rows(name: str, extractor: Extractor, digests: Sequence[str], rows: np.ndarray) -> None:
    for file, row in zip(_files(name, extractor, digests), rows, strict=True):
        with atomic_write(Path(file), durable=False) as stream:
            content = row.astype(extractor.kind).tobytes()
            stream.write(content + _check(content))


def extracted(
    name: str,
    extractor: Extractor,
    paths: Sequence[Any],
    digests: Sequence[str],
    progress: Progress,
) -> CachedRows:
    """Opens only the images whose digests the cache lacks."""
    files = _files(name, extractor, digests)
    missing = np.flatnonzero(agreed([not _is_whole(file, extractor) for file in files]))

    def start(block: slice) -> tuple[list[str], Any]:
        pixels = [resized(open_image(paths[i]), extractor.size) for i in missing[block]]
        return [digests[i] for i in missing[block]], extractor.start(pixels)

    batches = progress(blocks(len(missing), pictures_at_once()), f"Computing {name}")
    for described, rows in one_ahead(map(start, batches)):
        store_rows(name, extractor, described, np.asarray(rows)[: len(described)])
    return CachedRows(np.array(files, object)[:, None], extractor.width, extractor.kind)


def file_features(
    paths: Sequence[Any], digests: Sequence[str], features: str, progress: Progress
) -> CachedRows:
    parts = [
        extracted(name, extractor, paths, digests, progress)
        for name, extractor in extractors(features).items()
    ]
    return CachedRows(np.hstack([part.files for part in parts]), sum(part.width for part in parts))


def sample_features(
    samples: Samples, features: str | Describe = "lomo", progress: Progress = silent
) -> Rows:
    """The samples' ready-made features, or their images' descriptors by way of the cache.

    A function from pictures to vectors may stand for a descriptor. Its results are not cached.
    """
    if not callable(features):
        extractors(features := resolved(features))  # A wrong name fails at once.
    if samples.features is not None:
        return samples.features
    assert samples.paths is not None
    if callable(features):
        batches = progress(blocks(len(samples), pictures_at_once()), "Computing features")
        pictures = (
            [np.asarray(open_image(path)) for path in samples.paths[rows]] for rows in batches
        )
        return np.concatenate([describe_images(batch, features) for batch in pictures])
    digests = [content_digest(path) for path in progress(samples.paths, "Reading images")]
    return file_features(samples.paths.tolist(), digests, features, progress)


def forget(digest: str) -> None:
    """Deletes every cached descriptor of one image, whole or half written."""
    for file in (cache_folder() / "features").glob(f"*/{digest[:2]}/*{digest[:40]}*"):
        file.unlink()


def forget_descriptor(features: str) -> None:
    """Deletes all that one descriptor has cached."""
    for name, extractor in extractors(features).items():
        shutil.rmtree(_folder(name, extractor), ignore_errors=True)


def fingerprint(rows: Rows) -> str:
    """Changes whenever the features do."""
    if isinstance(rows, CachedRows):
        return hashlib.sha256(
            " ".join(Path(file).name for file in rows.files[:, 0]).encode()
        ).hexdigest()
    return hashlib.sha256(np.ascontiguousarray(rows).data).hexdigest()
