"""A workspace's span and its images' coordinates, kept in a file because they take minutes."""

from collections.abc import Sequence

import numpy as np

from tma_jax.adaptation.memory import Memory
from tma_jax.embedding.span import Span, grow_span
from tma_jax.errors import InputError
from tma_jax.features.cache import Rows, file_features
from tma_jax.learners.methods import LearnerSettings
from tma_jax.progress import Progress
from tma_jax.storage.archive import read_archive, write_archive
from tma_jax.storage.models import SPAN, built, content_of
from tma_jax.storage.workspace import Image, Workspace

_KIND, _VERSION = "tma_jax basis", 2
# From this many images on, what is learned from all of them is not made anew for each delivery.
LARGE_WORKSPACE = 4096
# The span is made from at most this many images. A large workspace's lasts until it grows by half.
_SPAN_IMAGES = 8192


def workspace_memory(
    workspace: Workspace,
    images: Sequence[Image],
    numbers: np.ndarray,
    features: str,
    progress: Progress,
) -> Memory:
    """Of the `images` at these `numbers`."""
    ids = np.array([images[number].id for number in numbers])
    try:
        stored = read_archive(workspace.span_file, _KIND, {_VERSION: dict})
    except InputError:
        stored = {"features": None}
    kept = np.isin(ids, stored["ids"] if stored["features"] == features else [])
    lasts = kept.any() and LARGE_WORKSPACE <= stored["made_at"] > len(ids) / 1.5
    if not kept.all() and not lasts:
        kept[:] = False
    new = [images[number] for number in numbers[~kept]]
    rows: Rows
    if workspace.vector_width():
        vectors = workspace.vectors() if new else {}
        rows = np.array([vectors[image.id] for image in new])
    else:
        rows = file_features(
            list(map(workspace.file, new)), [i.digest for i in new], features, progress
        )
    if kept.any():
        span = built(Span, stored["span"], SPAN)
        coordinates = stored.pop("coordinates")[
            np.searchsorted(stored["ids"], ids).clip(max=len(stored["ids"]) - 1)
        ]
    else:
        some = np.unique(np.linspace(0, len(rows) - 1, _SPAN_IMAGES).astype(int))
        span, _ = grow_span(None, rows[some], LearnerSettings.max_dimensions, progress)
        coordinates = np.zeros((len(ids), len(span.energy)), np.float32)
        stored = {"features": features, "made_at": len(ids), "span": content_of(span, SPAN)}
    if new:
        coordinates[~kept] = span.project(rows)
        write_archive(
            workspace.span_file, _KIND, _VERSION, stored | {"ids": ids, "coordinates": coordinates}
        )
    return Memory(span, numbers, coordinates, len(numbers))
