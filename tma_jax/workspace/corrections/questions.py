"""Chooses questions. What it learns on the way stays in memory, so asking changes nothing."""

import threading
from collections.abc import Collection

import numpy as np

from tma_jax.adaptation import State, learning, querying, suspect_answers
from tma_jax.adaptation.memory import Memory
from tma_jax.adaptation.strategies import strategy_of
from tma_jax.embedding.subspace import Subspace, grow_subspace
from tma_jax.errors import InputError
from tma_jax.progress import Progress, silent
from tma_jax.storage.rows import Answer, Image
from tma_jax.workspace.holdings import Holdings, OpenStore
from tma_jax.workspace.intake.descriptions import Descriptor, as_rows
from tma_jax.workspace.models import learning_state, with_links_as_stored

_LEARNED = (
    "kept",
    "fitted",
    "models",
    "shortlist",
    "experience",
    "updates",
    "merges_at_update",
    "answers_at_shortlist",
)


def _asks_about_links(held: Holdings) -> bool:
    return held.options.self_link and held.options.selection().adaptive


class Questions:
    """Threads can share it."""

    def __init__(self, store: OpenStore):
        self._store, self._lock = store, threading.RLock()
        self._basis: tuple[Holdings, State] | None = None

    def _state(self, held: Holdings) -> State:
        """With the latest answers, and with what has been learned while the images stayed."""
        state = with_links_as_stored(held.state)
        if _asks_about_links(held):  # That needs no features.
            no_axes = Subspace(np.zeros(0), None, np.zeros(0), 0)
            size = len(held.images)
            return state.replace(kept=Memory(no_axes, np.arange(size), np.zeros((size, 0)), size))
        earlier, learned = self._basis or (None, state)
        if (
            earlier
            and earlier.options == held.options
            and np.array_equal(earlier.numbers, held.numbers)
        ):
            return state.replace(**{name: getattr(learned, name) for name in _LEARNED})
        state = learning_state(self._store, held, self._store.progress)
        self._basis = held, state.replace(merges_at_update=state.people.merges())
        return self._basis[1]

    def propose(
        self,
        count: int,
        *,
        one_probe: bool = False,
        without: Collection[int] = (),
        even_if_missing: bool = False,
    ) -> list[tuple[Image, Image]]:
        """The most useful pairs, `without` some images. Missing pictures are passed over."""
        held = self._store.holdings()
        if len(held.images) < 2:
            raise InputError(
                f"Found {len(held.images)} of this workspace's images; pass --data with more."
            )
        hidden = {held.places[number] for number in without if number in held.places}
        hidden |= set(np.flatnonzero(np.isin(held.ids, list(held.not_people))).tolist())
        with self._lock:
            state = self._state(held)
            if without:  # Running out of questions is then no reason to search anew.
                state = state.replace(answers_at_shortlist=state.answers)
            while True:
                state, pairs = querying.propose(
                    state.replace(hidden=tuple(hidden)), count, one_probe=one_probe
                )
                lost = {
                    n for n in pairs.ravel().tolist() if not self._store.is_intact(held.images[n])
                }
                if even_if_missing or not lost:
                    break
                hidden |= lost | {
                    n for n, image in enumerate(held.images) if not self._store.file(image).exists()
                }
            if self._basis and not _asks_about_links(held):
                searched = (
                    self._basis[1].answers_at_shortlist if without else state.answers_at_shortlist
                )
                self._basis = held, state.replace(answers_at_shortlist=searched)
        return [(held.images[first], held.images[second]) for first, second in pairs]

    def update_due(self) -> bool:
        """Whether enough answers have come for `Workspace.link` and `steer` to change questions."""
        held = self._store.holdings()
        if held.options.self_link:
            return strategy_of(held.state).update_due(held.state)
        with self._lock:
            return strategy_of(state := self._state(held)).update_due(state)

    def steer(self, progress: Progress = silent) -> None:
        """Lets the answers so far choose the next questions."""
        held = self._store.holdings()
        if _asks_about_links(held) or len(held.images) < 2:
            return
        with self._lock:
            state = self._state(held)
        state = querying.with_shortlist(learning.update(state, quick=True, progress=progress))
        with self._lock:
            if self._basis:
                self._basis = held, state.replace(experience=self._basis[1].experience)

    def suspect_answers(self) -> list[Answer]:
        """The "same" answers that are probably wrong, the most doubtful first."""
        if not (held := self._store.holdings()).answers:
            return []
        answered = np.isin(held.track, held.track[np.array(held.state.people.answers[:2])])
        with self._store.reading() as records:
            key = Descriptor.of(self._store, records).key
            vectors = records.descriptions(held.numbers[answered].tolist(), key)
        if len(vectors) < 2:
            return []
        rows = as_rows(vectors[number] for number in sorted(vectors))
        subspace = grow_subspace(None, rows, rows.shape[1], silent)[0]
        memory = Memory(
            subspace, held.numbers.searchsorted(sorted(vectors)), subspace(rows), len(rows)
        )
        return [held.answers[n] for n in suspect_answers(held.state.replace(kept=memory))]
