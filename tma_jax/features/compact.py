"""The short vectors that the linker compares. They depend on nothing but their own picture.

LOMO and DINOv2 describe each region of a picture by many channels. We ship for each the leading
principal axes of the regions and of the channels (a Tucker decomposition), followed by a whitening
of how one person varies. `experiments.link_weights` fits them.
"""

import functools
import io
from importlib import resources
from typing import NamedTuple

import numpy as np
import scipy.sparse

from tma_jax.data.pairs import membership
from tma_jax.features import dinov2, lomo
from tma_jax.features.cache import Rows
from tma_jax.numerics.compiled import blocks

_WIDEST = 1024
_WIDTHS = {"lomo": lomo.WIDTH, "dinov2": 8 * dinov2.WIDTH_PER_STRIPE}
# The descriptors that have a shipped projection, each with its parts' projections and columns.
_PARTS = {
    "lomo": {"lomo": slice(None)},
    "lomo_plain": {"lomo": slice(None)},
    "lomo_square": {"lomo": slice(None)},
    "dinov2": {"dinov2": slice(None)},
    "lomo+dinov2": {"lomo": slice(lomo.WIDTH), "dinov2": slice(lomo.WIDTH, None)},
}


class Projection(NamedTuple):
    regions: np.ndarray  # (regions, axes)
    channels: np.ndarray  # (channels, axes)
    mean: np.ndarray
    whitening: np.ndarray

    def __call__(self, grids: np.ndarray) -> np.ndarray:
        core = (self.regions.T @ (grids @ self.channels)).reshape(len(grids), -1)
        return (core - self.mean) @ self.whitening


def as_grids(rows: np.ndarray, name: str) -> np.ndarray:
    """(pictures, regions, channels)."""
    if name == "dinov2":
        return rows.reshape(len(rows), -1, 384)
    parts = np.split(rows, [40 * 512, 40 * (512 + 81)], axis=1)  # Colour, then two textures.
    return np.concatenate([part.reshape(len(rows), 40, -1) for part in parts], axis=2)


@functools.cache
def shipped_projection(name: str) -> Projection:
    content = resources.files(__package__).joinpath(f"{name}_projection.npz").read_bytes()
    stored = np.load(io.BytesIO(content))
    return Projection._make(stored[field].astype(np.float32) for field in Projection._fields)


@functools.cache
def _count_sketch(width: int) -> scipy.sparse.csr_array:
    # Stored vectors rest on this matrix, and only RandomState promises the same numbers for good.
    rng = np.random.RandomState(0)
    signs, axes = rng.choice(np.array([-1, 1], "f4"), width), rng.permutation(width) % _WIDEST
    return membership(axes, signs).T


def has_projection(descriptor: str | None) -> bool:
    """Whether we ship a projection for it. The user's own vectors have no name."""
    return descriptor in _PARTS


def _compacted(rows: np.ndarray, descriptor: str | None) -> np.ndarray:
    parts = _PARTS.get(descriptor or "", {})
    # A caller who names one descriptor may still pass the rows of another.
    if rows.shape[1] == sum(_WIDTHS[name] for name in parts):
        own = [shipped_projection(name)(as_grids(rows[:, at], name)) for name, at in parts.items()]
        return np.hstack(own) / len(own) ** 0.5
    return rows if rows.shape[1] <= _WIDEST else rows @ _count_sketch(rows.shape[1])


def compact(rows: Rows, descriptor: str | None) -> np.ndarray:
    """Other features stay as they are, or get a random projection if they are too wide."""
    parts = (np.asarray(rows[block], np.float32) for block in blocks(len(rows), 512))
    return np.concatenate([_compacted(part, descriptor) for part in parts])
