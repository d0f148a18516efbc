"""A simulated labeller: the only place where true identities meet the loop."""

import itertools

import numpy as np

from tma_jax.adaptation.adapter import Adapter
from tma_jax.adaptation.querying import update_due
from tma_jax.data.samples import codes, identity_column
from tma_jax.errors import require_share

_QUICK_TO_FIT = 1024
_WHOLE_LIST = 1 << 30
_ROUNDS_PER_BATCH, _ROUNDS_ABOUT_LINKS = 16, 50


class Oracle:
    """Answers from `identities`, by sample number, and flips a share `label_noise` at random."""

    def __init__(self, identities: np.ndarray, label_noise: float = 0.0, seed: int = 0):
        require_share(label_noise=label_noise)
        self._people = codes(identity_column(identities, np.size(identities)))
        self._label_noise = label_noise
        self._rng = np.random.default_rng(seed)

    def __call__(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        same = (self._people[first] == self._people[second]) & (self._people[first] >= 0)
        return same ^ (self._rng.random(np.shape(same)) < self._label_noise)


def answer_batch(adapter: Adapter, oracle: Oracle) -> None:
    """Answers until the adapter has no question left. The caller then runs the full update."""
    adaptive = adapter.state.selection.adaptive
    if adapter.state.selection.self_link:
        size = max(1, adapter.state.people.tracks // _ROUNDS_ABOUT_LINKS)
    else:
        size = max(1, adapter.state.memory.batch_size // _ROUNDS_PER_BATCH)
    # A full fit finds more matches for each answer, which repays its time where answers are few.
    fits = adapter.state.selection.budget and len(adapter.state.memory.numbers) <= _QUICK_TO_FIT
    for _ in adapter.progress(itertools.count(), "Rounds of questions"):
        pairs = adapter.propose(size if adaptive else _WHOLE_LIST)
        if len(pairs):
            first, second = pairs.T
            adapter.record(first, second, oracle(first, second))
        if adaptive and update_due(adapter.state, out_of_questions=not len(pairs)):
            if not (fits and adapter.update()):
                adapter.update(quick=True)
        elif not len(pairs):
            return
