"""Features on disk: one file per image content and descriptor, read back a block at a time."""

import dataclasses
import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tma_jax.data.images import open_image, resized
from tma_jax.data.samples import Samples
from tma_jax.features.extractors import (
    BATCH,
    Describe,
    Extractor,
    describe_images,
    extractors,
    resolved,
)
from tma_jax.files import atomic_write, cache_folder
from tma_jax.numerics.compiled import blocks
from tma_jax.progress import Progress, silent

_FORMAT_VERSION = 1


@dataclasses.dataclass(frozen=True)
class CachedRows:
    """A feature matrix on disk. Indexing selects rows lazily; `np.asarray` reads them."""

    files: np.ndarray  # (samples, descriptors) paths
    width: int

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.files), self.width

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: slice | np.ndarray) -> "CachedRows":
        return CachedRows(self.files[index], self.width)

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> np.ndarray:
        rows = np.empty(self.shape, dtype or np.float32)
        for row, files in zip(rows, self.files, strict=True):
            np.concatenate([np.fromfile(file, "<f4") for file in files], out=row)
        return rows


Rows = np.ndarray | CachedRows


def content_digest(path: str | Path) -> str:
    with Path(path).open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _files(name: str, extractor: Extractor, digests: Sequence[str]) -> list[str]:
    settings = f"{_FORMAT_VERSION} {extractor.size} {extractor.settings}"
    folder = (
        cache_folder() / "features" / f"{name}-{hashlib.sha256(settings.encode()).hexdigest()[:12]}"
    )
    return [f"{folder}/{digest[:2]}/{digest}" for digest in digests]


def _is_whole(file: str, extractor: Extractor) -> bool:
    """A power cut can leave a short file; it is simply made again."""
    return Path(file).exists() and Path(file).stat().st_size == 4 * extractor.width


def is_cached(digest: str, features: str) -> bool:
    return all(
        _is_whole(_files(name, x, [digest])[0], x) for name, x in extractors(features).items()
    )


def file_features(
    paths: Sequence[Any], digests: Sequence[str], features: str, progress: Progress
) -> CachedRows:
    """Opens only the images whose digests the cache lacks."""
    columns, width = [], 0
    for name, extractor in extractors(features).items():
        files = _files(name, extractor, digests)
        missing = [index for index, file in enumerate(files) if not _is_whole(file, extractor)]
        for block in progress(blocks(len(missing), BATCH), f"Computing {name}"):
            pixels = [resized(open_image(paths[i]), extractor.size) for i in missing[block]]
            for index, row in zip(missing[block], extractor(pixels), strict=True):
                with atomic_write(Path(files[index]), durable=False) as stream:
                    stream.write(row.astype("<f4").tobytes())
        columns.append(files)
        width += extractor.width
    return CachedRows(np.array(columns, object).T, width)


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
        batches = progress(blocks(len(samples), BATCH), "Computing features")
        pictures = (
            [np.asarray(open_image(path)) for path in samples.paths[rows]] for rows in batches
        )
        return np.concatenate([describe_images(batch, features) for batch in pictures])
    digests = [content_digest(path) for path in progress(samples.paths, "Reading images")]
    return file_features(samples.paths.tolist(), digests, features, progress)


def forget(digest: str) -> None:
    """Deletes every cached descriptor of one image."""
    for file in (cache_folder() / "features").glob(f"*/{digest[:2]}/{digest}"):
        file.unlink()


def fingerprint(rows: Rows) -> str:
    """Changes whenever the features do."""
    if isinstance(rows, CachedRows):
        return hashlib.sha256(
            " ".join(Path(file).name for file in rows.files[:, 0]).encode()
        ).hexdigest()
    return hashlib.sha256(np.ascontiguousarray(rows).data).hexdigest()
