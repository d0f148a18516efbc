"""The whitened basis: stretches directions that tell people apart, shrinks those that do not."""

from typing import NamedTuple

import numpy as np

from tma_jax.data.pairs import SAME, PairLabels
from tma_jax.errors import NOTHING_TO_LEARN, InputError, require_choice
from tma_jax.numerics.compiled import inner_products
from tma_jax.numerics.proximal import unit_length

WHITENINGS = ("matched", "total", "none")
# The unlabelled prior weighs as much as this many matches.
_PRIOR_MATCHES = 4.0
_RIDGE = 0.02


class Basis(NamedTuple):
    """z = transform (u − mean) for span coordinates u, then optionally scaled to unit length."""

    mean: np.ndarray
    transform: np.ndarray | None  # None is the identity
    normalise: bool

    def __call__(self, coordinates: np.ndarray) -> np.ndarray:
        mapped = (coordinates - self.mean).astype(np.float32)
        if self.transform is not None:
            mapped = inner_products(mapped, self.transform)
        return unit_length(mapped) if self.normalise else mapped


class Variation(NamedTuple):
    """How images of one person differ: all that whitening needs of samples no longer kept."""

    scatter: np.ndarray
    matches: float

    def rotated(self, rotation: np.ndarray) -> "Variation":
        return Variation(rotation @ self.scatter @ rotation.T, self.matches)

    def plus(self, other: "Variation | None") -> "Variation":
        if other is None:
            return self
        return Variation(self.scatter + other.scatter, self.matches + other.matches)


def matched_variation(coordinates: np.ndarray, labels: PairLabels) -> Variation:
    degrees = labels.degrees(SAME)
    matched = np.flatnonzero(degrees)
    if not len(matched):
        return Variation(np.zeros((coordinates.shape[1],) * 2), 0.0)
    scatter = labels.take(matched).scatter(coordinates[matched], SAME, per_person=True)
    return Variation(scatter, float(np.sum(degrees / (degrees + 1))))


def _covariance(coordinates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    mean = coordinates.mean(axis=0, dtype=np.float64)
    centred = coordinates - mean
    covariance = centred.T @ centred / len(centred)
    if not np.trace(covariance) > 0:
        raise InputError(NOTHING_TO_LEARN)
    return mean, covariance


def principal_basis(coordinates: np.ndarray, dimensions: int | None = None) -> Basis:
    """Plain PCA, without the directions in which the samples do not vary."""
    mean, covariance = _covariance(coordinates)
    variances, axes = np.linalg.eigh(covariance)
    keep = np.flatnonzero(variances > 1e-9 * variances[-1])[::-1][:dimensions]
    return Basis(mean.astype(np.float32), axes.T[keep].astype(np.float32), normalise=False)


def whitened_basis(
    coordinates: np.ndarray, cameras: np.ndarray, variation: Variation, whitening: str = "matched"
) -> Basis:
    """Whitens by the covariance that `whitening` names, then scales samples to unit length.

    "total" divides principal component i by sqrt(vᵢ + 2 mean(v)). "matched" starts there and
    moves to the covariance of matched differences as matches come in. It also counts the offsets
    between cameras as noise, so a model needs no camera when it is used. "none" only centres.

    The transform is symmetric, so axes keep their meaning and a model survives a refit.
    """
    require_choice("whitening", whitening, WHITENINGS)
    mean, total = _covariance(coordinates)
    if whitening == "none":
        return Basis(mean.astype(np.float32), None, normalise=False)
    identity = np.eye(len(mean)) * np.trace(total) / min(len(mean), len(coordinates))
    noise = total + 2 * identity
    if whitening == "matched":
        noise = (_PRIOR_MATCHES * noise + variation.scatter) / (_PRIOR_MATCHES + variation.matches)
        offsets = [
            (coordinates[cameras == camera].mean(axis=0) - mean) * np.mean(cameras == camera) ** 0.5
            for camera in np.unique(cameras)
        ]
        noise += np.transpose(offsets) @ np.array(offsets) + _RIDGE * identity
    variances, axes = np.linalg.eigh(noise)
    transform = (axes / np.sqrt(variances)) @ axes.T
    return Basis(mean.astype(np.float32), transform.astype(np.float32), normalise=True)
