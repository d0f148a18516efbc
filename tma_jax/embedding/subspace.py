"""The PCA subspace of the samples seen so far, which grows with each batch."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg

from tma_jax.embedding.whitening import principal_embedding
from tma_jax.errors import NOTHING_TO_LEARN, InputError
from tma_jax.features.cache import Rows
from tma_jax.numerics.compiled import (
    blocks,
    converted,
    inner_products,
    namespace,
    pad_to,
    precise,
)
from tma_jax.numerics.proximal import psd_factor
from tma_jax.numerics.spectral import scaled_eigenvectors
from tma_jax.progress import Progress, silent

MAX_DIMENSIONS = 1024
_BLOCK, _FLOAT64_UP_TO = 2048, 1500
# Directions weaker than this share of the strongest are float32 rounding.
_NOISE_FLOOR = 1e-6
# Older batches count as at most this many samples per dimension, so new directions can enter.
_MEMORY = 8


def _centred(rows: Any, origin: Any) -> Any:
    if namespace(rows, origin) is jnp:
        return jnp.asarray(rows) - origin
    copy = np.array(rows, np.float32)  # Cached rows are read straight into it.
    copy -= origin
    return copy


def _mean(rows: Any) -> Any:
    if namespace(rows) is jnp:
        return rows.mean(axis=0)
    return np.asarray(rows).mean(axis=0, dtype=np.float64).astype(np.float32)


class Subspace(NamedTuple):
    """A pytree that is called on features, and gives their coordinates."""

    origin: Any  # (features,)
    components: Any  # (dimensions, features); None keeps the features as they are
    energy: Any  # (dimensions,) sums of squared coordinates
    seen: int  # the samples that `energy` stands for

    def project(self, rows: Any) -> Any:
        if rows.shape[1] != len(self.origin):
            raise InputError(
                f"These samples have {rows.shape[1]} features, but the model was fitted on "
                f"{len(self.origin)}."
            )
        if self.components is None:
            return _centred(rows, self.origin)
        centred = (_centred(rows[block], self.origin) for block in blocks(len(rows), _BLOCK))
        parts = [inner_products(block, self.components) for block in centred]
        return namespace(parts).concatenate(parts)

    def __call__(self, rows: Any) -> Any:
        return self.project(rows)

    def rounded(self) -> "Subspace":
        """With components that float16 holds exactly, which halves the files that store them."""
        if self.components is None:
            return self
        return self._replace(components=converted(converted(self.components, np.float16)))


jax.tree_util.register_pytree_node(
    Subspace,
    lambda self: (self[:3], self.seen),
    lambda seen, arrays: Subspace._make([*arrays, seen]),
)


def _inverse_lengths(energy: Any) -> Any:
    xp, strong = namespace(energy), energy > _NOISE_FLOOR * energy.max()
    return xp.where(strong, 1 / xp.sqrt(xp.where(strong, energy, 1)), 0)


def _principal_mixtures(gram: Any, limit: int) -> tuple[Any, Any]:
    """The principal components' energies, and each one as a mixture of the Gram matrix's rows."""
    if namespace(gram) is jnp:  # Shapes are fixed, so directions without energy stay as zeros.
        energy, mixtures = scaled_eigenvectors(_inverse_lengths, gram)
        return energy[:limit], mixtures[:limit]
    kind = np.float64 if len(gram) <= _FLOAT64_UP_TO else np.float32
    energy, vectors = scipy.linalg.eigh(gram.astype(kind, copy=False), driver="evd")
    scales = _inverse_lengths(energy)
    keep = np.flatnonzero(scales)[::-1][:limit]
    return energy[keep], (vectors[:, keep] * scales[keep]).T


@precise
def _absorb(subspace: Subspace, centred: Any, limit: int) -> tuple[Subspace, Any]:
    """Incremental PCA from the Gram matrix of the weighted components and the new rows."""
    xp, old = namespace(centred), len(subspace.energy)
    root = xp.sqrt(xp.maximum(subspace.energy, 1e-30))
    known = xp.vstack([xp.diag(root), inner_products(centred, subspace.components)])
    left = known * root
    right = xp.vstack([left[old:].T, inner_products(centred, centred)])
    # The origin is the first block's mean, which takes one direction from it.
    rank = len(known) - (subspace.seen == 0)
    energy, mixtures = _principal_mixtures(xp.hstack([left, right]), min(limit, rank))
    components = mixtures[:, old:].astype(centred.dtype) @ centred
    if old:
        components += (mixtures[:, :old] * root).astype(centred.dtype) @ subspace.components
    grown = Subspace(subspace.origin, components, energy, subspace.seen + len(centred))
    return grown, mixtures @ known


def narrowed(rows: Rows, least: int) -> np.ndarray:
    """The samples, moved and turned into as many columns as there are of them, or `least`."""
    centred = _centred(rows, _mean(rows[:_BLOCK]))
    factor = psd_factor(inner_products(centred, centred))
    return pad_to(factor.T.astype(np.float32), len(rows), max(least, len(rows)))


def grow_subspace(
    subspace: Subspace | None, rows: Any, max_dimensions: int, progress: Progress = silent
) -> tuple[Subspace, np.ndarray | None]:
    """Adds the directions of `rows`, keeping the strongest `max_dimensions`.

    Also returns the matrix R that takes old coordinates u to new ones, R u. Features
    no wider than `max_dimensions` are kept as they are, and R is None.
    """
    width = rows.shape[1]
    if subspace is None:
        # Without the common mean, the Gram matrix is far better conditioned.
        origin = _mean(rows[:_BLOCK])
        empty = None if width <= max_dimensions else np.zeros((0, width), np.float32)
        subspace = Subspace(origin, empty, np.zeros(width if empty is None else 0), 0)
    elif width != len(subspace.origin):
        raise InputError(
            f"This batch has {width} features; earlier ones had {len(subspace.origin)}."
        )
    if subspace.components is None:
        return subspace, None
    rotation = np.eye(len(subspace.energy))
    remembered = min(subspace.seen, _MEMORY * max_dimensions)
    subspace = subspace._replace(
        energy=subspace.energy * remembered / max(subspace.seen, 1), seen=remembered
    )
    for block in progress(blocks(len(rows), _BLOCK), "Fitting the PCA subspace"):
        subspace, turn = _absorb(subspace, _centred(rows[block], subspace.origin), max_dimensions)
        rotation = turn @ rotation
    if not len(subspace.energy):
        raise InputError(NOTHING_TO_LEARN)
    return subspace, rotation.astype(np.float32)


def fit_subspace(
    features: Any, max_dimensions: int = MAX_DIMENSIONS, progress: Progress = silent
) -> Subspace:
    """The principal components of the samples, by PCA on Gram matrices. This part is ours.

    Args:
        features: (samples, features). If they are no wider than `max_dimensions`, they are only
            centred.
        max_dimensions: the most components to keep. Static under `jit`.

    Returns:
        A pytree that is called on features. Directions in which the samples do not vary are left
        out for a NumPy array, and are zero for a JAX array, whose shapes cannot depend on values.

    >>> features = jnp.array([[3.0, 4.0, 1.0], [-3.0, -4.0, 1.0]])
    >>> jnp.abs(fit_subspace(features, 2)(features)).round().tolist()
    [[5.0], [5.0]]
    """
    return grow_subspace(None, features, max_dimensions, progress)[0]


def principal_subspace(rows: np.ndarray, dimensions: int) -> Subspace:
    """The strongest directions of rows that have more columns than that."""
    if rows.shape[1] > _BLOCK:  # Their covariance would be too large.
        return fit_subspace(rows, dimensions)
    mean, components, _ = embedding = principal_embedding(rows, dimensions)
    return Subspace(mean, components, np.sum(embedding(rows) ** 2, axis=0), len(rows))
