"""The metric that a site's own tracklets and links give: a centring, and a whitening."""

from typing import NamedTuple

import numpy as np
import scipy.linalg

from tma_jax.data.pairs import group_sums
from tma_jax.linking.tracklets import Tracklets
from tma_jax.numerics.proximal import unit_length

# The mean of a source with few people is mostly their looks, so it is shrunk by this many.
_PRIOR_PEOPLE = 5
# In units of one link: the identity matrix for each dimension, a crop, and any tracklet.
_IDENTITY, _CROP, _TRACKLET = 0.3, 0.1, 0.05
_LARGE_GROUP, _SAMPLED = 8, 128
# A crowd is this share of the rows, at this share of the squared distance of far pairs.
_CROWD, _CLOSE = 0.4, 0.3


class Scatter(NamedTuple):
    matrix: np.ndarray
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


class Metric(NamedTuple):
    """Cameras and deliveries have a last row of zeros, for those that came after the fit."""

    centre: np.ndarray
    cameras: np.ndarray  # what each adds to its tracklets
    deliveries: np.ndarray
    whitenings: np.ndarray  # (folds, width, width)
    crop_whitening: np.ndarray  # It has seen no link, and keeps the crops' total variance.

    def centred(self, tracklets: Tracklets) -> np.ndarray:
        by_camera = self.cameras.take(tracklets.cameras, axis=0, mode="clip")
        by_delivery = self.deliveries.take(tracklets.deliveries, axis=0, mode="clip")
        return tracklets.means - self.centre - by_camera - by_delivery

    def __call__(self, tracklets: Tracklets) -> np.ndarray:
        """(folds, tracklets, width) unit vectors."""
        return unit_length(self.centred(tracklets) @ self.whitenings)

    def levelled(self, tracklets: Tracklets) -> np.ndarray:
        """The means in the units of the crops, without what camera, delivery and light add."""
        return (self.centred(tracklets) + self.centre) @ self.crop_whitening


def _regulars(rows: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The groups, but if many rows crowd together, those are one.

    Until a regular's tracklets are linked, their looks would pass for the site's mean.
    """
    some = rows[:: len(rows) // _SAMPLED + 1]
    distances = np.vecdot(rows, rows)[:, None] + np.vecdot(some, some) - 2 * rows @ some.T
    close = distances < _CLOSE * np.quantile(distances, 0.9)
    crowd = close[:, close.sum(axis=0).argmax()]
    return np.where(crowd, groups[crowd.argmax()], groups) if close.mean() > _CROWD**2 else groups


def _offsets(rows: np.ndarray, sources: np.ndarray, groups: np.ndarray, prior: int) -> np.ndarray:
    """The mean of each source, in which each of its groups counts once."""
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


def fit_metric(
    tracklets: Tracklets,
    crops: Scatter,
    groups: np.ndarray,
    folds: np.ndarray,
    count: int,
    pretrained: bool,
) -> Metric:
    """Whitens how one person varies: between crops, and between the tracklets that `groups` link.

    Like TMA's whitening, it starts from the total variance. Each of the `count` whitenings leaves
    one fold out.
    """
    width = len(crops.matrix)
    by_crops = _IDENTITY * width * np.eye(width, dtype=np.float32) + _CROP * crops.in_links()
    crop_whitening = _whitening(by_crops)
    if left := np.sum(crops.matrix @ crop_whitening * crop_whitening):
        crop_whitening *= np.sqrt(np.trace(crops.matrix) / left)
    people = _regulars(_centring(tracklets, groups, pretrained)[-1] @ crop_whitening, groups)
    centre, cameras, deliveries, rest = _centring(tracklets, people, pretrained)
    whitenings = []
    for seen in (folds != fold for fold in range(count)):
        covariance = by_crops.copy()
        if seen.any():
            covariance += Scatter.within(rest[seen], groups[seen]).in_links()
            covariance += _TRACKLET * Scatter(rest[seen].T @ rest[seen], seen.sum()).in_links()
        whitenings.append(_whitening(covariance))
    return Metric(centre, cameras, deliveries, np.stack(whitenings), crop_whitening)
