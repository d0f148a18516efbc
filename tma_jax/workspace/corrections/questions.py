"""Chooses questions. Asking changes nothing in the workspace."""

import threading
from collections.abc import Collection
from typing import TYPE_CHECKING

import numpy as np

from tma_jax.errors import InputError, require_positive
from tma_jax.linking import questions
from tma_jax.progress import Progress, silent
from tma_jax.storage.rows import Answer, Image
from tma_jax.workspace.holdings import Holdings, OpenStore

if TYPE_CHECKING:
    from tma_jax.workspace.learning import SelectorQuestions


class Questions:
    """About the model's links, or else by one of the papers' selectors. Threads can share it."""

    def __init__(self, store: OpenStore):
        self._store, self._lock = store, threading.Lock()
        self._by_selector: SelectorQuestions | None = None

    def _selector(self) -> "SelectorQuestions":
        from tma_jax.workspace.learning import SelectorQuestions

        with self._lock:
            self._by_selector = self._by_selector or SelectorQuestions(self._store)
            return self._by_selector

    def _about_links(
        self, held: Holdings, hidden: np.ndarray, count: int, one_probe: bool
    ) -> list[tuple[Image, Image]]:
        pairs = questions.ranked(held.people, held.ids, held.assignment.links, held.options.give_up)
        pairs = pairs[~hidden[pairs].any(axis=1)]
        pairs = pairs[questions.chosen(pairs, held.ids, one_probe, count)]
        numbers = held.numbers[questions.probe_first(pairs) if one_probe else pairs]
        with self._store.reading() as records:
            images = {x.id: x for x in records.images_with("id", numbers.ravel().tolist())}
        return [(images[a], images[b]) for a, b in numbers.tolist() if images.keys() >= {a, b}]

    def propose(
        self,
        count: int,
        *,
        one_probe: bool = False,
        without: Collection[int] = (),
        even_if_missing: bool = False,
    ) -> list[tuple[Image, Image]]:
        """The most useful pairs, `without` some tracklets. Missing pictures are passed over."""
        require_positive(count=count)
        store, held = self._store, self._store.holdings()
        if (images := int(held.column("images", int).sum())) < 2:
            raise InputError(f"Found {images} of this workspace's images; pass --data with more.")
        hidden = np.isin(held.numbers, list(without)) | ~held.counted
        while True:
            if held.options.asks_about_links:
                pairs = self._about_links(held, hidden, count, one_probe)
            else:
                pairs = self._selector().propose(held, hidden, count, one_probe, bool(without))
            lost = [
                image.tracklet for pair in pairs for image in pair if not store.is_intact(image)
            ]
            if even_if_missing or not lost:
                return pairs
            lost += [x.id for x in held.images if not store.file(x).exists()]
            hidden |= np.isin(held.numbers, lost)

    def update_due(self) -> bool:
        """Whether enough answers have come for `Workspace.link` and `steer` to change questions."""
        held = self._store.holdings()
        if not held.options.self_link:
            return self._selector().update_due(held)
        answers = abs(len(held.answers) - held.book.linked_answers)
        return questions.linking_due(answers, len(held.tracklets))

    def steer(self, progress: Progress = silent) -> None:
        """Lets the answers so far choose the next questions."""
        held = self._store.holdings()
        if not held.options.asks_about_links and len(held.tracklets) > 1:
            self._selector().steer(held, progress)

    def suspect_answers(self) -> list[Answer]:
        """The "same" answers that are probably wrong, the most doubtful first."""
        if not (held := self._store.holdings()).answers:
            return []
        from tma_jax.workspace import learning

        return learning.suspect_answers(self._store, held)
