"""Embeddings that stretch the directions that tell people apart, and shrink those that do not."""

import functools
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np

from tma_jax.data.pairs import group_sums
from tma_jax.data.samples import codes, identity_column
from tma_jax.errors import NOTHING_TO_LEARN, InputError, require_choice
from tma_jax.numerics.compiled import bucket, inner_products, namespace, pad_to, precise_jit
from tma_jax.numerics.proximal import unit_length
from tma_jax.numerics.spectral import scaled_eigenvectors

WHITENINGS = ("matched", "discriminant", "total", "none")
# The unlabelled prior weighs as much as this many matches.
_PRIOR_MATCHES = 4.0
_RIDGE = 0.02
# The least weight of an axis, and the matches at which the others' shares count half.
_LEAST_SHARE, _MATCHES_FOR_SHARES = 0.05, 50


class Embedding(NamedTuple):
    """A pytree that is called on samples u: transform (u − mean), optionally at unit length."""

    mean: Any
    transform: Any = None  # None is the identity
    normalise: bool = False

    def __call__(self, coordinates: Any) -> Any:
        mapped = coordinates - self.mean
        if namespace(mapped) is np:
            mapped = mapped.astype(np.float32, copy=False)
        if self.transform is not None:
            mapped = inner_products(mapped, self.transform)
        return unit_length(mapped) if self.normalise else mapped

    def linear(self, coordinates: Any) -> "Embedding":
        """Without the step to unit length: one scale gives `coordinates` a mean square of 1."""
        squares = self._replace(normalise=False)(coordinates) ** 2
        transform = np.eye(len(self.mean), dtype="f4") if self.transform is None else self.transform
        return Embedding(self.mean, transform / squares.sum(axis=1).mean() ** 0.5)

    def rotated(self, rotation: np.ndarray) -> "Embedding":
        """The same map for a grown subspace, in which the old coordinates u are `rotation` u."""
        transform = rotation.T if self.transform is None else self.transform @ rotation.T
        return Embedding(rotation @ self.mean, transform, self.normalise)


jax.tree_util.register_pytree_node(
    Embedding,
    lambda self: (self[:2], self.normalise),
    lambda normalise, arrays: Embedding._make([*arrays, normalise]),
)


class Variation(NamedTuple):
    """How images of one person differ: the within-person scatter, and of how many matches."""

    scatter: Any
    matches: Any

    def rotated(self, rotation: np.ndarray) -> "Variation":
        return Variation(rotation @ self.scatter @ rotation.T, self.matches)


def numbered(labels: Any, size: int) -> Any:
    """One integer for each sample, from labels of any type. -1 is unknown."""
    if not (isinstance(labels, np.ndarray | jax.Array) and labels.dtype.kind == "i"):
        labels = codes(identity_column(labels, size if labels is None else len(labels)))
    chex.assert_shape(labels, (size,))
    return labels


def _from_zero(labels: Any) -> tuple[Any, int]:
    """Integers renumbered from 0, and how many there are. Traced ones might all differ."""
    if isinstance(labels, jax.core.Tracer):
        return jnp.unique(labels, return_inverse=True, size=len(labels))[1], len(labels)
    values, index = np.unique(labels, return_inverse=True)
    return index, len(values)


def within_person(
    samples: Any, identities: Any, weights: Any, earlier: Variation | None = None
) -> Variation:
    """The scatter of the labelled samples around their own person's mean, added to `earlier`."""
    xp, (person, count) = namespace(samples, identities, weights), _from_zero(identities)
    if xp is jnp:
        sums: Any = jax.ops.segment_sum(samples, person, count)
    else:
        sums = group_sums(samples, person)
    sizes = (jnp.bincount(person, length=count) if xp is jnp else np.bincount(person))[person]
    sizes = sizes.astype(samples.dtype)
    weights = (weights * (identities >= 0)).astype(samples.dtype)
    residuals = samples - sums[person] / sizes[:, None]
    scatter = inner_products(residuals.T * weights, residuals.T)
    matches = xp.sum(weights * (1 - 1 / sizes))
    before = earlier or Variation(0.0, 0.0)
    return Variation(before.scatter + scatter, before.matches + matches)


def _root_of_share(ratios: jax.Array, least: jax.Array) -> jax.Array:
    return jnp.sqrt(jnp.maximum(1 - 1 / jnp.maximum(ratios, 1), least))


@functools.partial(precise_jit, static_argnames="whitening")
def _whiten(
    coordinates: jax.Array, seen_by: jax.Array, variation: Variation, whitening: str, width: Any
) -> Embedding:
    """Columns of `coordinates` from `width` on are padding.

    Every transform is symmetric. It turns no axis, so K and P survive a refit of the whitening.
    """
    count = seen_by.sum()
    shares = seen_by.sum(axis=1) / count
    mean = shares @ coordinates
    if whitening == "none":
        return Embedding(mean)
    centred = coordinates - mean
    total = (centred.T * shares) @ centred
    identity = jnp.eye(len(mean), dtype=mean.dtype) * jnp.trace(total) / jnp.minimum(width, count)
    noise = total + 2 * identity
    if whitening != "total":
        noise = (_PRIOR_MATCHES * noise + variation.scatter) / (_PRIOR_MATCHES + variation.matches)
        offsets = centred.T @ seen_by / jnp.sqrt(jnp.maximum(seen_by.sum(axis=0), 1) * count)
        noise += offsets @ offsets.T + _RIDGE * identity
        total -= offsets @ offsets.T
    _, root = scaled_eigenvectors(lambda variances: variances**-0.25, noise)
    transform = root.T @ root
    if whitening == "discriminant":
        least = _LEAST_SHARE + 1 / (1 + variation.matches / _MATCHES_FOR_SHARES)
        _, root = scaled_eigenvectors(_root_of_share, transform @ total @ transform, least)
        transform = root.T @ root @ transform
    return Embedding(mean, transform, normalise=True)


def _spread(coordinates: np.ndarray) -> float:
    if not (spread := float(np.ptp(coordinates, axis=0).max())):
        raise InputError(NOTHING_TO_LEARN)
    return spread


def whitened_embedding(
    coordinates: Any, seen_by: Any, variation: Variation, whitening: str
) -> Embedding:
    """`seen_by` (samples, cameras) holds each sample's weight under its camera."""
    if namespace(coordinates, seen_by, variation) is jnp:
        return _whiten(coordinates, seen_by, variation, whitening, coordinates.shape[1])
    # NumPy arrays are padded to a few compiled shapes, and scaled to suit float32.
    (size, width), unit = coordinates.shape, _spread(coordinates)
    mean, transform, normalise = jax.device_get(
        _whiten(
            pad_to(coordinates / unit, bucket(size), bucket(width)),
            pad_to(seen_by, bucket(size), bucket(seen_by.shape[1])),
            Variation(pad_to(variation.scatter / unit**2, *[bucket(width)] * 2), variation.matches),
            whitening,
            width,
        )
    )
    transform = None if transform is None else transform[:width, :width] / unit
    return Embedding(mean[:width] * unit, transform, normalise)


def fit_whitening(
    samples: Any,
    identities: Any,
    cameras: Any = None,
    *,
    whitening: str = "matched",
    weights: Any = None,
    earlier: Variation | None = None,
) -> Embedding:
    """Whitens the ways in which one person's images differ. This part is ours.

    Samples are centred, multiplied by C to the power −½, and scaled to unit length, where

        C = (4 (Σ + 2 v I) + S) / (4 + m) + Σ_cameras + 0.02 v I.

    Σ is the covariance of all samples, and v its mean variance. S is the within-person scatter of
    m matches. Σ_cameras is the covariance of the cameras' means, so that using the result needs
    no camera. With no matches, it needs no labels either.

    Args:
        samples: (n, dimensions), such as a `Subspace` gives.
        identities: (n,) integers, or any labels outside `jit`. -1 is unlabelled.
        cameras: likewise, if they are known.
        whitening: "matched" is the above. "discriminant" then weighs each axis by the share of
            its variance that lies between people. "total" takes C = Σ + 2 v I, and "none" only
            centres. Static under `jit`.
        weights: (n,) what each sample counts for. `fit` lowers them for a person with more than
            twice the median number of images.
        earlier: S and m of samples that a stream no longer keeps.

    Returns:
        A pytree that is called on samples. Its gradient holds where eigenvalues repeat.

    >>> samples = jnp.array([[1.0, 3.0], [1.0, -3.0], [-1.0, 3.0], [-1.0, -3.0]])
    >>> transform = fit_whitening(samples, ["Ann", "Ann", "Bo", "Bo"]).transform
    >>> bool(transform[0, 0] > transform[1, 1])
    True
    """
    require_choice("whitening", whitening, WHITENINGS)
    chex.assert_rank(samples, 2)
    size = len(samples)
    samples = samples.astype(np.promote_types(samples.dtype, np.float32), copy=False)
    weights = np.ones(size, np.float32) if weights is None else weights
    camera, count = _from_zero(numbered(cameras, size))
    seen_by = (camera[:, None] == np.arange(count)) * weights[:, None]
    variation = within_person(samples, numbered(identities, size), weights, earlier)
    return whitened_embedding(samples, seen_by, variation, whitening)


def principal_embedding(coordinates: np.ndarray, dimensions: int | None = None) -> Embedding:
    """Plain PCA, without the directions in which the samples do not vary."""
    mean = coordinates.mean(axis=0, dtype=np.float64)
    centred = (coordinates - mean) / _spread(coordinates)
    variances, axes = np.linalg.eigh(centred.T @ centred)
    keep = np.flatnonzero(variances > 1e-9 * variances[-1])[::-1][:dimensions]
    return Embedding(mean.astype(np.float32), axes.T[keep].astype(np.float32))
