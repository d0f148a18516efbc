"""The metric that a site's own tracklets and links give: a centring, and a whitening."""

from typing import NamedTuple

import numpy as np
import scipy.linalg

from tma_jax.data.pairs import group_sums
from tma_jax.linking.groups import Embedded
from tma_jax.linking.tracklets import Tracklets
from tma_jax.numerics.proximal import unit_length

FOLDS = 3
# The mean of a source with few people is mostly their looks, so it is shrunk by this many.
_PRIOR_PEOPLE = 5
# In units of one link: the identity matrix for each dimension, a crop, and any tracklet.
_IDENTITY, _CROP, _TRACKLET = 0.3, 0.2, 0.1
# The total variance is shrunk toward the identity matrix by this many rows for each dimension.
_PRIOR_ROWS = 0.3
_LARGE_GROUP = 8  # From this size on, a group counts by the root of its size.
_SAMPLED = 128  # So many rows will do for a median or a quantile.
# A crowd is this share of the rows, at this share of the squared distance of far pairs.
_CROWD, _CLOSE = 0.4, 0.3


class Scatter(NamedTuple):
    matrix: np.ndarray  # (width, width)
    degrees: float  # of freedom

    @classmethod
    def within(cls, rows: np.ndarray, groups: np.ndarray) -> "Scatter":
        """A large group counts by the root of its size, so one regular cannot outweigh the rest."""
        groups = np.unique(groups, return_inverse=True)[1]
        sizes = np.bincount(groups).astype(np.float32)
        shares = np.minimum(1, _LARGE_GROUP / sizes) ** 0.5
        residuals = rows - (group_sums(rows, groups) / sizes[:, None])[groups]
        residuals = (residuals * shares[groups, None] ** 0.5)[sizes[groups] > 1]
        return cls(residuals.T @ residuals, float(shares @ (sizes - 1)))

    def plus(self, other: "Scatter") -> "Scatter":
        return Scatter(self.matrix + other.matrix, self.degrees + other.degrees)

    def in_links(self) -> np.ndarray:
        """Scaled so that each degree of freedom weighs as much as the identity matrix."""
        return self.matrix * float(self.degrees * len(self.matrix) / (np.trace(self.matrix) or 1))


class SiteMetric(NamedTuple):
    """Cameras and deliveries have a last row of zeros, for those that came after the fit."""

    centre: np.ndarray  # (width,)
    cameras: np.ndarray  # (cameras + 1, width): what each adds to its tracklets
    deliveries: np.ndarray  # (deliveries + 1, width): likewise
    whitenings: np.ndarray  # (FOLDS, width, width)
    crop_whitening: np.ndarray  # (width, width): has seen no link; keeps the crops' total variance

    def centred(self, tracklets: Tracklets) -> np.ndarray:
        by_camera = self.cameras.take(tracklets.cameras, axis=0, mode="clip")
        by_delivery = self.deliveries.take(tracklets.deliveries, axis=0, mode="clip")
        return tracklets.means - self.centre - by_camera - by_delivery

    def embed(self, tracklets: Tracklets, folds: np.ndarray) -> Embedded:
        centred = self.centred(tracklets)
        vectors = np.stack([centred @ whitening for whitening in self.whitenings], axis=1)
        return Embedded(unit_length(vectors), (centred + self.centre) @ self.crop_whitening, folds)


def _regulars(rows: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The groups, but if many rows crowd together, those are one.

    Until a regular's tracklets are linked, their looks would pass for the site's mean.
    """
    some = rows[:: len(rows) // _SAMPLED + 1]
    distances = np.vecdot(rows, rows)[:, None] + np.vecdot(some, some) - 2 * rows @ some.T
    close = distances < _CLOSE * np.quantile(distances, 0.9)
    if close.mean() <= _CROWD**2:
        return groups
    crowd = close[:, close.sum(axis=0).argmax()]
    return np.where(crowd, groups[crowd.argmax()], groups)


def _offsets(rows: np.ndarray, sources: np.ndarray, groups: np.ndarray, prior: int) -> np.ndarray:
    """(sources + 1, width): the mean of each source, in which each of its groups counts once."""
    cells = sources * len(groups) + groups
    _, cell, sizes = np.unique(cells, return_inverse=True, return_counts=True)
    people = np.bincount(sources, 1 / sizes[cell])
    shares = (1 / sizes[cell] / (people + prior)[sources]).astype(np.float32)
    return np.pad(group_sums(rows * shares[:, None], sources), [(0, 1), (0, 0)])


def _shared_parts(rows: np.ndarray, sources: np.ndarray) -> np.ndarray:
    """For each source, the share of its mean that a typical pair of its rows has in common.

    A change of light shifts every row, whereas a few people's looks pull the mean apart.
    """
    shares = np.zeros(sources.max() + 2, np.float32)
    for source in np.flatnonzero(np.bincount(sources) > 1):
        own = rows[sources == source]
        own = own[:: len(own) // _SAMPLED + 1]
        common = np.median((own @ own.T)[np.triu_indices(len(own), 1)])
        shares[source] = common / (np.sum(own.mean(axis=0) ** 2) + 1e-30)
    return shares.clip(0, 1)


def _centring(tracklets: Tracklets, people: np.ndarray, pretrained: bool) -> tuple[np.ndarray, ...]:
    """The centre, the cameras' and the deliveries' offsets, and the means without all three.

    Only `pretrained` vectors have a known origin to shrink the centre toward.
    """
    rows = tracklets.means
    centre = _offsets(rows, np.zeros_like(people), people, _PRIOR_PEOPLE * pretrained)[0]
    cameras = _offsets(rows - centre, tracklets.cameras, people, _PRIOR_PEOPLE)
    rest = rows - centre - cameras[tracklets.cameras]
    deliveries = _offsets(rest, tracklets.deliveries, people, _PRIOR_PEOPLE)
    deliveries *= _shared_parts(rest, tracklets.deliveries)[:, None]
    return centre, cameras, deliveries, rest - deliveries[tracklets.deliveries]


def _whitening(covariance: np.ndarray) -> np.ndarray:
    return scipy.linalg.lapack.strtri(scipy.linalg.cholesky(covariance, check_finite=False))[0]


def _discriminant(rows: np.ndarray, shares: np.ndarray, whitening: np.ndarray) -> np.ndarray:
    """The whitening, with less weight on the directions in which people hardly differ.

    As in PLDA, a direction's squared weight is v / (v + 1), where v is the variance of the whitened
    rows along it. That matrix is I - (V + I)⁻¹, and any factor of it gives the same cosines.
    """
    identity = np.eye(len(whitening), dtype=np.float32)
    whitened = (rows * shares[:, None] ** 0.5) @ whitening
    count, prior = float(shares.sum()), _PRIOR_ROWS * len(whitening)
    total = Scatter(whitened.T @ whitened, count).in_links()
    root = _whitening((total + prior * identity) / (count + prior) + identity)
    weights = scipy.linalg.cholesky(identity - root @ root.T, lower=True, check_finite=False)
    return whitening @ weights


def fit_metric(
    tracklets: Tracklets, crops: Scatter, groups: np.ndarray, folds: np.ndarray, pretrained: bool
) -> SiteMetric:
    """Whitens how one person varies: between crops, and between the tracklets that `groups` link.

    Like TMA's whitening, it starts from the total variance. Each whitening leaves one fold out.
    """
    width = len(crops.matrix)
    by_crops = _IDENTITY * width * np.eye(width, dtype=np.float32) + _CROP * crops.in_links()
    crop_whitening = _whitening(by_crops)
    if left := np.sum(crops.matrix @ crop_whitening * crop_whitening):
        crop_whitening *= np.sqrt(np.trace(crops.matrix) / left)
    people = _regulars(_centring(tracklets, groups, pretrained)[-1] @ crop_whitening, groups)
    centre, cameras, deliveries, rest = _centring(tracklets, people, pretrained)
    # A few regulars must not pass for all that people differ in.
    shares = np.minimum(1, _LARGE_GROUP / np.bincount(people)[people]).astype(np.float32)
    whitenings = []
    for fold in range(FOLDS):
        seen = folds != fold
        rows, covariance = rest[seen], by_crops.copy()
        if seen.any():
            covariance += Scatter.within(rows, groups[seen]).in_links()
            covariance += _TRACKLET * Scatter(rows.T @ rows, len(rows)).in_links()
        whitenings.append(_discriminant(rows, shares[seen], _whitening(covariance)))
    return SiteMetric(centre, cameras, deliveries, np.stack(whitenings), crop_whitening)
