"""A simulated labeller: the only place where true identities meet the loop."""

import itertools

import numpy as np

from tma_jax.adaptation.adapter import Adapter, loop_of
from tma_jax.errors import require_share

_ROUNDS_PER_BATCH = 16
_WHOLE_LIST = 1 << 30


class Oracle:
    """Answers from `identities`, by sample number, and flips a share `label_noise` at random."""

    def __init__(self, identities: np.ndarray, label_noise: float = 0.0, seed: int = 0):
        require_share(label_noise=label_noise)
        self._identities, self._label_noise = np.asarray(identities), label_noise
        self._rng = np.random.default_rng(seed)

    def __call__(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        same = self._identities[first] == self._identities[second]
        return same ^ (self._rng.random(np.shape(same)) < self._label_noise)


def answer_batch(adapter: Adapter, oracle: Oracle) -> None:
    """Answers until the adapter has no question left. The caller then runs the full update."""
    loop = loop_of(adapter)
    size = max(1, loop.memory.batch_size // _ROUNDS_PER_BATCH)
    follows = loop.selector.follows_updates
    for _ in loop.progress(itertools.count(), "Rounds of questions"):
        pairs = adapter.propose(size if follows else _WHOLE_LIST)
        if len(pairs):
            first, second = pairs.T
            adapter.record(first, second, oracle(first, second))
        if follows and loop.update_due(out_of_questions=not len(pairs)):
            adapter.update(quick=True)
        elif not len(pairs):
            return
