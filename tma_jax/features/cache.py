"""Features on disk: one file per image content and descriptor, read back a block at a time."""

import dataclasses
import hashlib
from pathlib import Path

import numpy as np

from tma_jax.data.images import open_image, resized
from tma_jax.data.samples import Samples
from tma_jax.features.extractors import BATCH, extractors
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
            np.concatenate([np.frombuffer(file.read_bytes(), "<f4") for file in files], out=row)
        return rows


Rows = np.ndarray | CachedRows


def content_digest(path: str | Path) -> str:
    with Path(path).open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def sample_features(samples: Samples, features: str = "lomo", progress: Progress = silent) -> Rows:
    """The samples' ready-made features, or their images' descriptors by way of the cache."""
    described = extractors(features)
    if samples.paths is None:
        assert samples.features is not None
        return samples.features
    digests = [content_digest(path) for path in progress(samples.paths, "Reading images")]
    columns, width = [], 0
    for name, extractor in described.items():
        settings = f"{_FORMAT_VERSION} {extractor.size} {extractor.settings}"
        key = hashlib.sha256(settings.encode()).hexdigest()[:12]
        folder = cache_folder() / "features" / f"{name}-{key}"
        files = [folder / digest[:2] / digest for digest in digests]
        expected = 4 * extractor.width
        # A power cut can leave a short file; it is simply made again.
        missing = [i for i, f in enumerate(files) if not f.exists() or f.stat().st_size != expected]
        for block in progress(blocks(len(missing), BATCH), f"Computing {name}"):
            pixels = [resized(open_image(samples.paths[i]), extractor.size) for i in missing[block]]
            for index, row in zip(missing[block], extractor(pixels), strict=True):
                with atomic_write(files[index], durable=False) as stream:
                    stream.write(row.astype("<f4").tobytes())
        columns.append(files)
        width += extractor.width
    return CachedRows(np.array(columns, object).T, width)


def forget(digest: str) -> None:
    """Deletes every cached descriptor of one image."""
    for file in (cache_folder() / "features").glob(f"*/{digest[:2]}/{digest}"):
        file.unlink()


def fingerprint(rows: Rows) -> str:
    """Changes whenever the features do."""
    if isinstance(rows, CachedRows):
        return hashlib.sha256(" ".join(file.name for file in rows.files[:, 0]).encode()).hexdigest()
    return hashlib.sha256(np.ascontiguousarray(rows).data).hexdigest()
