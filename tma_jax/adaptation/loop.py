"""The state of the adaptation loop and its steps, for `Adapter`, storage and labelling to share."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from tma_jax.adaptation.memory import Memory, admit, retire
from tma_jax.data.samples import text_column
from tma_jax.errors import InputError, require_choice, require_positive
from tma_jax.features.cache import Rows
from tma_jax.learners.calibration import Calibration, calibrate
from tma_jax.learners.matcher import Matcher, Part
from tma_jax.learners.methods import Learned, LearnerSettings, Request, learn, learn_quickly
from tma_jax.learners.tma.matrices import carry_over
from tma_jax.numerics.compiled import bucket, inner_products, pad_to
from tma_jax.progress import Progress, silent
from tma_jax.selection import SELECTORS, SelectorSettings
from tma_jax.selection.base import Pool, Shortlist
from tma_jax.selection.knowledge import Knowledge

CALIBRATION_FOLDS = 3
_MERGES_PER_UPDATE = 8


@dataclasses.dataclass(frozen=True)
class StreamSettings:
    """Attributes:
    max_replay: the most samples of earlier batches that are kept.
    replay: train on earlier batches' labels too; the paper uses the new ones only.
    presume_different: train on unasked pairs of labelled samples as non-matches, as nearly all
        are. Questions find only look-alike non-matches, which alone give a warped metric.
    within_batch: ask only about pairs inside the latest batch, as the paper does.
    """

    max_replay: int = 4096
    replay: bool = True
    presume_different: bool = True
    within_batch: bool = False

    def __post_init__(self) -> None:
        require_positive(max_replay=self.max_replay)


class Counts(NamedTuple):
    samples: int = 0
    answers: int = 0
    updates: int = 0
    batch_limit: int | None = None  # on `answers`, while this batch is the latest


class Loop:
    """Speaks of samples by their places in `memory`, which shift as old samples retire."""

    def __init__(
        self,
        learner: LearnerSettings,
        selection: SelectorSettings,
        stream: StreamSettings,
        descriptor: str | None = None,
        seed: int = 0,
        progress: Progress = silent,
    ):
        self.learner, self.selection, self.stream = learner, selection, stream
        self.descriptor, self.seed, self.progress = descriptor, seed, progress
        require_choice("selector", selection.selector, SELECTORS)
        self.selector = SELECTORS[selection.selector](selection)
        asks_again = self.selector.follows_updates
        self.knowledge = Knowledge(
            one_to_one=selection.one_to_one,
            label_noise=selection.label_noise if asks_again else 0,
            # Only a selector that asks again can afford to build on answers that may be wrong.
            infer=self.selector.infers and (asks_again or not selection.label_noise),
        )
        self.numbers: dict[str, dict[str, int]] = {"camera": {}, "identity": {}}
        self.learned = Learned((), None)
        self.counts = Counts()
        self.merges_at_update = 0
        self._memory: Memory | None = None
        self._shortlist: Shortlist | None = None
        self._answers_at_shortlist = 0

    @property
    def memory(self) -> Memory:
        if self._memory is None:
            raise InputError("There are no samples yet: call add_batch first.")
        return self._memory

    def current(self) -> Learned:
        if not self.learned.heads:
            self.learned = learn_quickly(self.request(self.knowledge))
        return self.learned

    def matcher(self, learned: Learned, calibration: Calibration | None = None) -> Matcher:
        part = Part(self.memory.span, learned.heads)
        return Matcher((part,), self.learner.method, self.descriptor, calibration)

    def numbered(self, cameras: Any, identities: Any, size: int) -> list[np.ndarray]:
        """Cameras and identities as numbers that hold across batches; -1 is unknown."""
        columns = []
        for labels, kind in ((cameras, "camera"), (identities, "identity")):
            numbers, texts = self.numbers[kind], text_column(labels, size, kind).tolist()
            columns.append(
                np.array([numbers.setdefault(x, len(numbers)) if x else -1 for x in texts])
            )
        if self.selection.one_to_one and (columns[0] < 0).any():
            raise InputError("one_to_one speaks of cameras, so every sample needs a camera.")
        return columns

    def add_batch(self, rows: Rows, labels: Sequence[np.ndarray], budget: int | None) -> np.ndarray:
        memory, kept = self._memory, np.zeros(0, int)
        if memory:
            learns = self.learner.method != "euclidean"
            memory, kept = retire(memory, self.knowledge, self.stream.max_replay, remember=learns)
        ids = self.counts.samples + np.arange(len(rows))
        memory, rotation = admit(memory, rows, ids, self.learner.span_limit, self.progress)
        warm = self.learned.warm
        if warm and rotation is not None:
            warm = carry_over(warm, rotation, self.learner.tma)
        experience = self.selector.experience(self.knowledge)
        self.selector = type(self.selector)(self.selection, experience)
        self.knowledge.keep_samples(kept)
        self._enter(memory, labels, Learned((), warm))
        limit = None if budget is None else self.counts.answers + budget
        self.counts = self.counts._replace(batch_limit=limit)
        return ids

    def resume(
        self, memory: Memory, labels: Sequence[np.ndarray], answers: np.ndarray, learned: Learned
    ) -> None:
        """Fills a new loop with stored samples, their `numbered` labels, answers and model."""
        self._enter(memory, labels, learned)
        self.replace_answers(answers)
        self.merges_at_update = self.knowledge.merges()

    def _enter(self, memory: Memory, labels: Sequence[np.ndarray], learned: Learned) -> None:
        self.knowledge.add_samples(*labels)
        self._memory, self.learned, self._shortlist = memory, learned, None
        self.merges_at_update = self.knowledge.merges()
        self.counts = self.counts._replace(samples=int(memory.ids[-1]) + 1)

    def _allowance(self) -> int | None:
        limits = [x for x in (self.selection.budget, self.counts.batch_limit) if x is not None]
        return max(min(limits) - self.counts.answers, 0) if limits else None

    def propose(self, count: int, *, one_probe: bool = False) -> np.ndarray:
        require_positive(count=count)
        allowance = self._allowance()
        count = count if allowance is None else min(count, allowance)
        if count == 0:
            return np.zeros((0, 2), int)
        if self._shortlist is None:
            self._use(self.shortlist(self.current(), self.knowledge), self.counts.answers)
        assert self._shortlist is not None
        choose = self.selector.candidates if one_probe else self.selector.choose
        pairs = choose(self._shortlist, self.knowledge, count)
        outdated = self._answers_at_shortlist != self.counts.answers
        if not len(pairs) and self.selector.follows_updates and outdated:
            self._shortlist = None
            return self.propose(count, one_probe=one_probe)
        return pairs

    def shortlist(self, learned: Learned, knowledge: Knowledge) -> Shortlist:
        """Changes nothing, so on a copy of the knowledge it may run beside `add_answers`."""
        first = len(knowledge) - self.memory.batch_size if self.stream.within_batch else 0
        members = np.arange(first, len(knowledge))
        calibration = None
        if self.selector.needs_platt:
            # A new batch is scored by the quick model, so that is the one to calibrate, always.
            request = self.request(knowledge)
            learned = learn_quickly(request)
            calibration = calibrate(request, CALIBRATION_FOLDS, new_span=False, quick=True)
        queries, gallery = learned.vectors(self.memory.coordinates[members])
        # The rank may change from round to round; the compiled shape must not.
        width = max(bucket(2 * self.memory.coordinates.shape[1] + 2), queries.shape[1])
        queries, gallery = (pad_to(x, len(x), width) for x in (queries, gallery))
        pool = Pool(
            members,
            lambda rows: inner_products(queries[rows], gallery),
            knowledge,
            calibration.platt if calibration else None,
            self._allowance(),
            np.random.default_rng([self.seed, self.counts.samples]),
        )
        return self.selector.shortlist(pool)

    def _use(self, shortlist: Shortlist, answers: int) -> None:
        self._shortlist, self._answers_at_shortlist = shortlist, answers
        if shortlist.guesses is not None:
            self.knowledge.add_answers(shortlist.guesses)

    def add_answers(self, answers: np.ndarray) -> None:
        self.knowledge.add_answers(answers)
        self.counts = self.counts._replace(answers=self.counts.answers + len(answers))

    def replace_answers(self, answers: np.ndarray) -> None:
        self.knowledge.replace_answers(answers)
        self.counts = self.counts._replace(answers=len(answers))

    def request(self, knowledge: Knowledge, *, replay: bool = True) -> Request:
        since = 0 if replay else len(knowledge) - self.memory.batch_size
        key = jax.random.fold_in(jax.random.key(self.seed), self.counts.updates)
        training = self.memory.training(knowledge, since)
        if self.stream.presume_different:
            training = training._replace(labels=training.labels.completed())
        return Request(training, self.learner, key, self.learned.warm)

    def update_due(self, *, out_of_questions: bool = False) -> bool:
        """Updates thin out as matches add up, since each further match changes less."""
        known = self.merges_at_update
        enough = 1 + known // 50 if out_of_questions else max(_MERGES_PER_UPDATE, known // 4)
        return abs(self.knowledge.merges() - known) >= enough

    def adopt(self, learned: Learned) -> None:
        self.learned, self.merges_at_update = learned, self.knowledge.merges()
        self.counts = self.counts._replace(updates=self.counts.updates + 1)
        if self.selector.follows_updates:
            self._shortlist = None

    def steer(self, learned: Learned, shortlist: Shortlist, snapshot: Knowledge) -> None:
        """`adopt`, for a model and a shortlist made from an earlier copy of the knowledge."""
        self.adopt(learned)
        self._use(shortlist, len(snapshot.answers))
        self.merges_at_update = snapshot.merges()


def update_together(loops: Sequence[Loop]) -> list[bool]:
    """Fits the loops that have both classes, under one `vmap`, and says which those are."""
    requests = [loop.request(loop.knowledge, replay=loop.stream.replay) for loop in loops]
    ready = [index for index, request in enumerate(requests) if not request.training.lacks()]
    results = learn([requests[index] for index in ready], loops[0].progress)
    for index, learned in zip(ready, results, strict=True):
        loops[index].adopt(learned)
    return [index in ready for index in range(len(loops))]
