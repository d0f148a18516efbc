"""What the linker knows of each tracklet: a stretch of one track that shows one person."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tma_jax.data.pairs import group_sums, pair_keys
from tma_jax.data.tracks import is_date

DATES = -1  # The clock that all dated tracklets share.


class Tracklets(NamedTuple):
    """Each array but the first is (tracklets,)."""

    means: np.ndarray  # (tracklets, width): of the vectors of its crops
    crops: np.ndarray  # how many those are; 0 if its vectors are gone
    scatter: np.ndarray  # the sum of their squared distances from the mean
    cameras: np.ndarray  # integers from 0
    deliveries: np.ndarray
    times: np.ndarray  # of its middle; NaN is unknown

    @classmethod
    def of(
        cls,
        vectors: np.ndarray,
        tracklet: np.ndarray,
        cameras: Sequence[int] | np.ndarray,
        deliveries: Sequence[int] | np.ndarray,
        times: Sequence[float] | np.ndarray,
    ) -> "Tracklets":
        """`tracklet` numbers each vector's tracklet from 0. The rest is given by tracklet."""
        crops = np.bincount(tracklet, minlength=len(cameras))
        sums = group_sums(vectors, tracklet)
        sums = np.pad(sums, ((0, len(crops) - len(sums)), (0, 0)))
        means = sums / crops[:, None].clip(1).astype(np.float32)
        squares = np.bincount(tracklet, np.vecdot(vectors, vectors), len(crops))
        scatter = (squares - crops * np.vecdot(means, means)).clip(0) * (crops > 1)
        return cls(means, crops, scatter, *map(np.asarray, (cameras, deliveries, times)))

    @property
    def size(self) -> int:
        return len(self.crops)

    @property
    def clocks(self) -> np.ndarray:
        """Two times compare only on one clock. Frame numbers start again in each delivery."""
        return np.where(is_date(self.times), DATES, self.deliveries)

    def renumbered(self) -> "Tracklets":
        """With cameras and deliveries numbered from 0, without gaps."""
        return self._replace(
            cameras=np.unique(self.cameras, return_inverse=True)[1],
            deliveries=np.unique(self.deliveries, return_inverse=True)[1],
        )

    def plus(self, later: "Tracklets") -> "Tracklets":
        return Tracklets._make(map(np.concatenate, zip(self, later, strict=True)))

    def take(self, index: np.ndarray | slice) -> "Tracklets":
        return Tracklets._make(column[index] for column in self)


class Pairs(NamedTuple):
    """Unordered pairs of tracklets, each with a value."""

    pairs: np.ndarray = np.zeros((0, 2), int)  # (pairs, 2)
    values: np.ndarray = np.zeros(0)  # (pairs,)

    def plus(self, later: "Pairs") -> "Pairs":
        return Pairs._make(map(np.concatenate, zip(self, later, strict=True)))

    def take(self, index: np.ndarray) -> "Pairs":
        return Pairs(self.pairs[index], self.values[index])

    def distinct(self) -> "Pairs":
        """Each pair once, with its last value."""
        lasts = np.unique(pair_keys(*self.pairs[::-1].T), return_index=True)[1]
        return self.take(np.sort(len(self.pairs) - 1 - lasts))

    def among(self, place: np.ndarray) -> "Pairs":
        """Numbered by each tracklet's `place`, and without those whose place is -1."""
        return Pairs(place[self.pairs], self.values).take((place[self.pairs] >= 0).all(axis=1))

    def between(self, groups: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """For pairs of groups, the sum of the values between their tracklets."""
        if not len(self.pairs):
            return np.zeros(first.shape)
        keys, index = np.unique(pair_keys(*groups[self.pairs.T]), return_inverse=True)
        place = np.searchsorted(keys, wanted := pair_keys(first, second))
        sums = np.bincount(index, self.values, len(keys) + 1)
        return np.where(np.r_[keys, -1][place] == wanted, sums[place], 0)
