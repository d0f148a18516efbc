"""What the cues need to know of each group of tracklets, and of the site as a whole."""

from typing import NamedTuple

import numpy as np

from tma_jax.data.pairs import group_sums, membership
from tma_jax.linking.tracklets import Tracklets
from tma_jax.numerics.proximal import unit_length

# The cameras' noise is estimated from this many tracklets, and is at most this large.
_SAMPLED, _MOST_NOISE = 256, 8
# An `excess` among fewer rows than this counts for little.
_PRIOR_ROWS = 10
_ROUNDING = 1e-6  # Crops that differ by less than this share are copies of each other.


class Embedded(NamedTuple):
    """One entry for each tracklet, under a site's metric."""

    vectors: np.ndarray  # (tracklets, folds, width): a unit vector under each fold's whitening
    levelled: np.ndarray  # (tracklets, width): under the whitening that has seen no link
    folds: np.ndarray  # (tracklets,): that fold's whitening and transit times have not seen it


class Groups(NamedTuple):
    """One entry for each group of tracklets."""

    sizes: np.ndarray  # (groups,)
    crops: np.ndarray  # (groups,): per tracklet
    folds: np.ndarray  # (groups,)
    vectors: np.ndarray  # (groups, folds, width): the direction of the mean of its unit vectors
    cohesion: np.ndarray  # (groups,): the length of that mean, under its own fold
    cameras: np.ndarray  # (groups, cameras): the share of its tracklets in each
    photos: np.ndarray  # (groups,): the share in cameras that give only single pictures
    means: np.ndarray  # (groups, width): of the levelled vectors
    squares: np.ndarray  # (groups,): the mean of their squared lengths

    @classmethod
    def of(
        cls, tracklets: Tracklets, embedded: Embedded, groups: np.ndarray, stills: np.ndarray
    ) -> "Groups":
        """`groups` numbers each tracklet's from 0. `stills` (cameras,) marks those of photos."""
        sizes = np.bincount(groups)
        mean = membership(groups, (1 / sizes[groups]).astype(np.float32))
        vectors = mean @ embedded.vectors.reshape(len(groups), -1)
        vectors = vectors.reshape(len(sizes), *embedded.vectors.shape[1:])
        lengths = np.sqrt(np.vecdot(vectors, vectors)) + 1e-12
        vectors /= lengths[..., None]
        folds = embedded.folds[np.unique(groups, return_index=True)[1]]
        cameras = mean @ np.eye(len(stills), dtype="f4")[tracklets.cameras]
        return cls(
            sizes=sizes,
            crops=mean @ tracklets.crops,
            folds=folds,
            vectors=vectors,
            cohesion=lengths[np.arange(len(sizes)), folds],
            cameras=cameras,
            photos=cameras @ stills,
            means=mean @ embedded.levelled,
            squares=mean @ np.vecdot(embedded.levelled, embedded.levelled),
        )


def still_cameras(tracklets: Tracklets) -> np.ndarray:
    """(cameras,): whether each gives only single pictures, as enrolment does."""
    return np.bincount(tracklets.cameras, tracklets.crops > 1) == 0


def camera_noise(vectors: np.ndarray, cameras: np.ndarray) -> float:
    """By what share the variance of impostors' cosines is larger within a camera than across two.

    Strangers in one view often share a pose or a piece of background.
    """
    some = slice(None, None, len(cameras) // _SAMPLED + 1)
    first, second = np.triu_indices(len(cameras[some]), 1)
    cosines = (vectors[some] @ vectors[some].T)[first, second]
    together = cameras[some][first] == cameras[some][second]
    if not (count := min(together.sum(), (~together).sum())):
        return 0.0
    # The lower half of each kind holds impostors.
    within, across = (np.ptp(np.quantile(cosines[x], [0.05, 0.5])) for x in (together, ~together))
    excess = np.clip((within / (across + 1e-6)) ** 2 - 1, 0, _MOST_NOISE)
    return float(excess * count / (count + _SAMPLED))


def excess(rows: np.ndarray) -> float:
    """How much further a row's nearest neighbour stands out than its farthest one, on average.

    Chance makes both alike. So it is near 0 where nobody is seen twice.
    """
    vectors = unit_length(rows - rows.mean(axis=0))
    some = np.arange(0, len(rows), len(rows) // _SAMPLED + 1)
    cosines = vectors[some] @ vectors.T
    middle = np.median(cosines[:, some], axis=1)
    cosines[np.arange(len(some)), some] = middle
    above, below = np.mean(cosines.max(axis=1) - middle), np.mean(middle - cosines.min(axis=1))
    return float(np.log((above + 0.01) / (below + 0.01)) * len(rows) / (len(rows) + _PRIOR_ROWS))


def link_levels(
    vectors: np.ndarray, groups: np.ndarray, cameras: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The mean cosine of linked unit vectors, and how many have such a link.

    Both are (2,): for the links across cameras, and for those within one.
    """
    rows = np.c_[vectors, np.ones(len(vectors), "f4")]  # The last column counts.
    cells = np.unique(groups * (cameras.max() + 1) + cameras, return_inverse=True)[1]
    in_group = group_sums(rows, groups)[groups]
    in_cell = group_sums(rows, cells)[cells]
    sums = np.stack([in_group - in_cell, in_cell - rows])  # (2, tracklets, width + 1)
    partners = sums[..., -1]
    cosines = np.vecdot(sums[..., :-1], vectors) / partners.clip(1)
    counts = np.count_nonzero(partners, axis=1)
    return cosines.sum(axis=1) / counts.clip(1), counts


class SiteLevels(NamedTuple):
    """The yardsticks of a site. Distances are squared, and between levelled vectors."""

    tracklets: int
    pretrained: bool  # whether the vectors come from a projection that was fitted on people
    site_distance: float  # between any two tracklets
    crop_distance: float  # between two crops of one tracklet; 0 if there are no such
    excess: float
    camera_noise: float
    worth_of_times: float  # the mean log-likelihood ratio of the transit times of held-out links
    link_cosines: np.ndarray  # (2,) of `link_levels`
    link_counts: np.ndarray  # (2,)

    @classmethod
    def of(
        cls,
        tracklets: Tracklets,
        embedded: Embedded,
        groups: np.ndarray,
        pretrained: bool,
        worth_of_times: float,
    ) -> "SiteLevels":
        vectors, levelled, folds = embedded
        crop_distance = 2 * float(tracklets.scatter.sum() / max(np.sum(tracklets.crops - 1), 1))
        if crop_distance <= _ROUNDING * np.vecdot(levelled, levelled).mean():
            crop_distance = 0.0
        held_out = vectors[np.arange(len(folds)), folds]
        link_cosines, link_counts = link_levels(held_out, groups, tracklets.cameras)
        return cls(
            tracklets=tracklets.size,
            pretrained=pretrained,
            site_distance=2 * float(levelled.var(axis=0).sum()) + 1e-20,
            crop_distance=crop_distance,
            excess=excess(levelled),
            camera_noise=camera_noise(vectors[:, 0], tracklets.cameras),
            worth_of_times=worth_of_times,
            link_cosines=link_cosines,
            link_counts=link_counts,
        )
