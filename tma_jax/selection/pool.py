"""What a selector is given, and what it returns."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np

from tma_jax.data.tracks import frames_in_order
from tma_jax.errors import InputError
from tma_jax.identity import Log, People
from tma_jax.identity.log import EMPTY_LOG
from tma_jax.numerics.compiled import blocks, namespace
from tma_jax.numerics.platt import Platt

MAX_PAIRS = 20_000_000
_BLOCK_ENTRIES = 1 << 22
_UNCALIBRATED_ODDS = math.log(0.05 / 0.95)  # of a match, for a pair with the mean score


class Shortlist(NamedTuple):
    """Pairs of sample numbers, in the order to ask them. Those already settled are skipped."""

    first: np.ndarray
    second: np.ndarray
    scores: np.ndarray
    guesses: Log = EMPTY_LOG  # labels that the selector gives itself

    def take(self, index: np.ndarray) -> "Shortlist":
        return Shortlist(self.first[index], self.second[index], self.scores[index])


def sides_of(cameras: Any) -> Any:
    """Each sample's camera, or a number of its own if that is unknown or all samples share it."""
    xp = namespace(cameras)
    alone = cameras.max() + 1 + xp.arange(len(cameras))
    return xp.where((cameras < 0) | (cameras == cameras[0]).all(), alone, cameras)


def uncalibrated(mean: Any, spread: Any) -> Platt:
    """A fixed sigmoid for scores of that mean and spread, until both classes have been seen."""
    slope = 2 / (spread + 1e-12)
    return Platt(slope, _UNCALIBRATED_ODDS - slope * mean)


class Settings(Protocol):
    """What the built-in selectors read of the `SelectorSettings`."""

    @property
    def per_probe(self) -> int: ...

    @property
    def epsilon(self) -> float | None: ...


@dataclasses.dataclass(frozen=True)
class Pool:
    """What a selector is given: the samples that may be asked about, scored by the current model.

    `members`, `people` and a `Shortlist` use sample numbers, which count all samples in the order
    of their arrival. `scores` and `sides` use places in `members`.

    Attributes:
        members: the sample numbers of the pool, in rising order.
        scores: `scores(places)` gives those rows of the (members, members) score matrix.
        people: what the labels so far say about who is who.
        settings: the `SelectorSettings`.
        rng: for any random choice, so that a run can be repeated.
        allowance: the answers that the budget leaves, or None without a budget.
        calibrate: fits the Platt scaling. Call `probabilities`, which does so only once.
    """

    members: np.ndarray
    scores: Callable[[np.ndarray], np.ndarray]
    people: People
    settings: Settings
    rng: np.random.Generator
    allowance: int | None = None
    calibrate: Callable[[], Platt | None] = lambda: None

    def sides(self) -> np.ndarray:
        """A pair is asked about only if its sides differ: cameras, or with one camera, samples."""
        return sides_of(self.people.cameras[self.members])

    def one_per_track(self) -> "Pool":
        """With only the middle frame of each track, as an answer holds for whole tracks."""
        tracks = frames_in_order(self.people.track[self.members], self.members)
        places = np.sort([frames[len(frames) // 2] for frames in tracks])
        return dataclasses.replace(
            self,
            members=self.members[places],
            scores=lambda rows: self.scores(places[rows])[:, places],
        )

    def row_blocks(self) -> Iterator[np.ndarray]:
        """Places in `members`, in blocks whose rows of scores are small enough to hold."""
        size = len(self.members)
        return (np.arange(size)[rows] for rows in blocks(size, max(1, _BLOCK_ENTRIES // size)))

    def every_pair(self) -> Shortlist:
        """All pairs across cameras, with their scores: the paper's supervised criterion."""
        sides, found = self.sides(), []
        if len(sides) ** 2 - np.sum(np.unique(sides, return_counts=True)[1] ** 2) > 2 * MAX_PAIRS:
            raise InputError(f"This selector lists all pairs, up to {MAX_PAIRS:,}; use best_first.")
        for rows in self.row_blocks():
            row, column = np.nonzero(sides[rows, None] < sides)
            scores = self.scores(rows)[row, column]
            found.append((self.members[rows[row]], self.members[column], scores))
        first, second, scores = map(np.concatenate, zip(*found, strict=True))
        return Shortlist(first, second, scores)

    @functools.cached_property
    def _platt(self) -> Platt | None:
        return self.calibrate()

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        """By Platt scaling. Until both classes have been seen, a fixed sigmoid keeps the order."""
        return (self._platt or uncalibrated(scores.mean(), scores.std())).probability(scores)
