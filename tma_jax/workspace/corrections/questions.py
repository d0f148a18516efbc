"""Chooses questions. Asking changes nothing in the workspace."""

import threading
from collections.abc import Collection
from typing import TYPE_CHECKING

import numpy as np

from tma_jax.errors import InputError, require_positive
from tma_jax.identity import People
from tma_jax.linking import questions
from tma_jax.progress import Progress, silent
from tma_jax.storage.rows import Answer, Image
from tma_jax.workspace.holdings import Holdings, OpenStore
from tma_jax.workspace.outputs.portraits import Portraits

if TYPE_CHECKING:
    from tma_jax.workspace.learning import SelectorQuestions

_SPARE = 2  # This many times the wanted pairs are chosen, since some have no clear pictures.


def _lenient(held: Holdings) -> People:
    spans = np.c_[held.column("start"), held.column("end")]
    return questions.without_brief_meetings(held.people, held.ids, spans)


def duplicates(held: Holdings) -> list[tuple[int, int, float]]:
    """Two counted IDs that may be one person, and the model's probability. Best first."""
    links = questions.duplicates(_lenient(held), held.ids, held.assignment.links)
    pairs, chances = links.take(held.counted[links.pairs].all(axis=1))
    return list(zip(*held.ids[pairs].T.tolist(), chances.tolist(), strict=True))


def _as_shown(
    held: Holdings, portraits: Portraits, hidden: np.ndarray, pairs: np.ndarray
) -> np.ndarray:
    """Two IDs are compared by their clearest tracks. A pair with an unclear track is left out."""
    across = held.ids[pairs[:, 0]] != held.ids[pairs[:, 1]]
    pairs = pairs.copy()
    pairs[across] = np.reshape(portraits.of_people(held.ids[pairs[across]].ravel()), (-1, 2))
    pairs = pairs[~hidden[pairs].any(axis=1)]
    portraits.read(pairs.ravel().tolist())
    return pairs[[all(map(portraits.is_clear, pair)) for pair in pairs.tolist()]]


def _about_links(
    held: Holdings, hidden: np.ndarray, count: int, one_probe: bool
) -> list[tuple[Image, Image]]:
    ids, links, give_up = held.ids, held.assignment.links, held.options.give_up
    portraits = Portraits(held)
    if one_probe:
        asked = questions.about_people(_lenient(held), ids, links, ~hidden, give_up, count)
        shown = (_as_shown(held, portraits, hidden, pairs) for pairs in asked)
        pairs = next(filter(len, shown), np.zeros((0, 2), int))
    else:
        pairs = questions.ranked(held.people, ids, links, give_up)
        pairs = pairs[~hidden[pairs].any(axis=1)]
        pairs = pairs[questions.chosen(pairs, held.ids, False, _SPARE * count)]
        pairs = _as_shown(held, portraits, hidden, pairs)[:count]
    images = (list(map(portraits.clearest, pair)) for pair in pairs.tolist())
    return [(first, second) for first, second in images if first and second]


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
                pairs = _about_links(held, hidden, count, one_probe)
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
