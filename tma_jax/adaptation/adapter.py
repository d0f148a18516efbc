"""A matcher that keeps learning: the public face of the loop."""

from typing import Any

import numpy as np

from tma_jax.adaptation.loop import Loop, StreamSettings, update_together
from tma_jax.errors import InputError
from tma_jax.features.cache import Rows
from tma_jax.learners.matcher import Matcher, checked_rows
from tma_jax.learners.methods import LearnerSettings, learn_quickly
from tma_jax.progress import Progress, silent
from tma_jax.selection import SelectorSettings


class Adapter:
    """Takes batches of features, proposes pairs, records answers and updates its matcher.

    Samples are numbered from 0 in the order of their arrival. `descriptor` names the features,
    as in `FEATURES`, so that the matcher can be used on images.

    >>> adapter = Adapter()
    >>> ids = adapter.add_batch(features, cameras)  # doctest: +SKIP
    >>> for first, second in adapter.propose(10):  # doctest: +SKIP
    ...     adapter.record(first, second, same=ask(first, second))
    >>> adapter.update()  # doctest: +SKIP
    """

    def __init__(
        self,
        learner: LearnerSettings | None = None,
        selection: SelectorSettings | None = None,
        stream: StreamSettings | None = None,
        *,
        descriptor: str | None = None,
        seed: int = 0,
        progress: Progress = silent,
    ):
        self._loop = Loop(
            learner or LearnerSettings(),
            selection or SelectorSettings(),
            stream or StreamSettings(),
            descriptor,
            seed,
            progress,
        )

    @property
    def answers(self) -> int:
        """How many answers have been recorded, repeated questions included."""
        return self._loop.counts.answers

    @property
    def matcher(self) -> Matcher:
        """The current model. Before any match is known it rests on the unlabelled samples."""
        return self._loop.matcher(self._loop.current())

    def clusters(self) -> dict[int, int]:
        """For each sample still kept, a number that it shares with the same person's others."""
        ids = self._loop.memory.ids
        return dict(zip(ids.tolist(), ids[self._loop.knowledge.cluster].tolist(), strict=True))

    def add_batch(
        self,
        features: Rows,
        cameras: Any = None,
        identities: Any = None,
        *,
        budget: int | None = None,
    ) -> np.ndarray:
        """Grows the basis by these samples and carries the model over. Returns their numbers.

        `identities` labels samples outright. `budget` limits the answers until the next batch.
        """
        rows = checked_rows(features)
        labels = self._loop.numbered(cameras, identities, len(rows))
        return self._loop.add_batch(rows, labels, budget)

    def propose(self, count: int = 1, *, one_probe: bool = False) -> np.ndarray:
        """Up to `count` pairs of sample numbers (m, 2). None are left when none is worth asking.

        With `one_probe`, all pairs have the same first sample.
        """
        return self._loop.memory.ids[self._loop.propose(count, one_probe=one_probe)]

    def record(self, first: Any, second: Any, same: Any) -> None:
        """Takes one answer, or arrays of them. `same` is True, False, or None for unsure."""
        first, second, same = (np.atleast_1d(column) for column in (first, second, same))
        if not first.shape == second.shape == same.shape or (first == second).any():
            raise InputError("Each answer needs two different samples and one judgement.")
        votes = [{True: 1, False: -1, None: 0}.get(value) for value in same.tolist()]
        if None in votes:
            raise InputError("An answer is True (same), False (different) or None (unsure).")
        places = [self._loop.memory.places(column) for column in (first, second)]
        self._loop.add_answers(np.column_stack([*places, np.array(votes)]))

    def update(self, *, quick: bool = False) -> bool:
        """Learns from the answers. False means that the model stays, for want of both classes.

        `quick` refits only the whitening, which is enough to steer the next questions.
        """
        loop = self._loop
        if not quick:
            return update_together([loop])[0]
        loop.adopt(learn_quickly(loop.request(loop.knowledge)))
        return True


def loop_of(adapter: Adapter) -> Loop:
    """For this package's own code; the loop is no part of the public interface."""
    return adapter._loop
