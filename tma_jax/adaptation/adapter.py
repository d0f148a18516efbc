"""A matcher that keeps learning."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from tma_jax.adaptation.memory import Memory, admit, retire
from tma_jax.data.samples import text_column
from tma_jax.errors import InputError, require_choice, require_positive
from tma_jax.features.cache import Rows
from tma_jax.learners.calibration import calibrate
from tma_jax.learners.matcher import Matcher, Part, checked_rows
from tma_jax.learners.methods import Learned, LearnerSettings, Request, learn, learn_quickly
from tma_jax.learners.tma.fit import carry_over
from tma_jax.numerics.compiled import bucket, inner_products, pad_to
from tma_jax.progress import Progress, silent
from tma_jax.selection import SELECTORS, SelectorSettings
from tma_jax.selection.base import Pool, Shortlist
from tma_jax.selection.knowledge import Knowledge

_CALIBRATION_FOLDS = 3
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
        self._learner = learner or LearnerSettings()
        self._selection = selection or SelectorSettings()
        self._stream = stream or StreamSettings()
        self._descriptor, self._seed, self._progress = descriptor, seed, progress
        require_choice("selector", self._selection.selector, SELECTORS)
        self._selector = SELECTORS[self._selection.selector](self._selection)
        noise = self._selection.label_noise
        self._knowledge = Knowledge(
            one_to_one=self._selection.one_to_one,
            label_noise=noise if self._selector.follows_updates else 0,
            # Only a selector that asks again can afford to build on answers that may be wrong.
            infer=self._selector.infers and (self._selector.follows_updates or not noise),
        )
        self._numbers: dict[str, dict[str, int]] = {"camera": {}, "identity": {}}
        self._memory: Memory | None = None
        self._learned = Learned((), None)
        self._counts = Counts()
        self._shortlist: Shortlist | None = None
        self._answers_at_shortlist = self._merges_at_update = 0

    @property
    def answers(self) -> int:
        """How many answers have been recorded, repeated questions included."""
        return self._counts.answers

    @property
    def matcher(self) -> Matcher:
        """The current model. Before any match is known it rests on the unlabelled samples."""
        part = Part(self._kept.span, self._current().heads)
        return Matcher((part,), self._learner.method, self._descriptor)

    def clusters(self) -> dict[int, int]:
        """For each sample still kept, a number that it shares with the same person's others."""
        ids = self._kept.ids
        return dict(zip(ids.tolist(), ids[self._knowledge.cluster].tolist(), strict=True))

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
        labels = self._numbered(cameras, identities, len(rows))
        memory, kept = self._memory, np.zeros(0, int)
        if memory:
            learns = self._learner.method != "euclidean"
            memory, kept = retire(memory, self._knowledge, self._stream.max_replay, remember=learns)
        ids = self._counts.samples + np.arange(len(rows))
        memory, rotation = admit(memory, rows, ids, self._learner.span_limit, self._progress)
        warm = self._learned.warm
        if warm and rotation is not None:
            warm = carry_over(warm, rotation, self._learner.tma)
        self._enter(memory, kept, labels, Learned((), warm))
        limit = None if budget is None else self.answers + budget
        self._counts = self._counts._replace(batch_limit=limit)
        return ids

    def propose(self, count: int = 1, *, one_probe: bool = False) -> np.ndarray:
        """Up to `count` pairs of sample numbers (m, 2). None are left when none is worth asking.

        With `one_probe`, all pairs have the same first sample.
        """
        require_positive(count=count)
        allowance = self._allowance()
        count = count if allowance is None else min(count, allowance)
        if count == 0:
            return np.zeros((0, 2), int)
        if self._shortlist is None:
            self._use_shortlist(self._list(self._current(), self._knowledge))
        assert self._shortlist is not None
        choose = self._selector.candidates if one_probe else self._selector.choose
        pairs = choose(self._shortlist, self._knowledge, count)
        outdated = self._selector.follows_updates and self._answers_at_shortlist != self.answers
        if not len(pairs) and outdated:
            self._shortlist = None
            return self.propose(count, one_probe=one_probe)
        return self._kept.ids[pairs]

    def record(self, first: Any, second: Any, same: Any) -> None:
        """Takes one answer, or arrays of them. `same` is True, False, or None for unsure."""
        first, second, same = (np.atleast_1d(column) for column in (first, second, same))
        if not first.shape == second.shape == same.shape or (first == second).any():
            raise InputError("Each answer needs two different samples and one judgement.")
        votes = [{True: 1, False: -1, None: 0}.get(value) for value in same.tolist()]
        if None in votes:
            raise InputError("An answer is True (same), False (different) or None (unsure).")
        places = [self._kept.places(column) for column in (first, second)]
        self._knowledge.add_answers(np.column_stack([*places, np.array(votes)]))
        self._counts = self._counts._replace(answers=self.answers + len(votes))

    def update(self, *, quick: bool = False) -> bool:
        """Learns from the answers. False means that the model stays, for want of both classes.

        `quick` refits only the whitening, which is enough to steer the next questions.
        """
        if not quick:
            return update_together([self])[0]
        self._adopt(learn_quickly(self._request(self._knowledge)))
        return True

    # What follows is shared with the simulation, storage and labelling code of this package.

    @property
    def _kept(self) -> Memory:
        if self._memory is None:
            raise InputError("There are no samples yet: call add_batch first.")
        return self._memory

    def _numbered(self, cameras: Any, identities: Any, size: int) -> list[np.ndarray]:
        """Cameras and identities as numbers that hold across batches; -1 is unknown."""
        columns = []
        for labels, kind in ((cameras, "camera"), (identities, "identity")):
            numbers, texts = self._numbers[kind], text_column(labels, size, kind).tolist()
            columns.append(
                np.array([numbers.setdefault(x, len(numbers)) if x else -1 for x in texts])
            )
        if self._selection.one_to_one and (columns[0] < 0).any():
            raise InputError("one_to_one speaks of cameras, so every sample needs a camera.")
        return columns

    def _enter(
        self, memory: Memory, kept: np.ndarray, labels: list[np.ndarray], learned: Learned
    ) -> None:
        """Moves on to a memory of the `kept` samples followed by new ones with these labels."""
        experience = self._selector.experience(self._knowledge)
        self._selector = type(self._selector)(self._selection, experience)
        self._knowledge.keep_samples(kept)
        self._knowledge.add_samples(*labels)
        self._memory, self._learned, self._shortlist = memory, learned, None
        self._merges_at_update = self._knowledge.merges()
        self._counts = self._counts._replace(samples=int(memory.ids[-1]) + 1)

    def _current(self) -> Learned:
        if not self._learned.heads:
            self._learned = learn_quickly(self._request(self._knowledge))
        return self._learned

    def _allowance(self) -> int | None:
        limits = [x for x in (self._selection.budget, self._counts.batch_limit) if x is not None]
        return max(min(limits) - self.answers, 0) if limits else None

    def _request(self, knowledge: Knowledge, *, replay: bool = True) -> Request:
        since = 0 if replay else len(knowledge) - self._kept.batch_size
        key = jax.random.fold_in(jax.random.key(self._seed), self._counts.updates)
        training = self._kept.training(knowledge, since)
        if self._stream.presume_different:
            training = training._replace(labels=training.labels.completed())
        return Request(training, self._learner, key, self._learned.warm)

    def _list(self, learned: Learned, knowledge: Knowledge) -> Shortlist:
        """Reads the adapter and changes nothing, so it may run beside `record`."""
        first = len(knowledge) - self._kept.batch_size if self._stream.within_batch else 0
        members = np.arange(first, len(knowledge))
        queries, gallery = learned.vectors(self._kept.coordinates[members])
        # The rank may change from round to round; the compiled shape must not.
        width = max(bucket(2 * self._kept.coordinates.shape[1] + 2), queries.shape[1])
        queries, gallery = (pad_to(x, len(x), width) for x in (queries, gallery))
        calibration = None
        if self._selector.needs_platt:
            calibration = calibrate(self._request(knowledge), _CALIBRATION_FOLDS, new_span=False)
        pool = Pool(
            members,
            lambda rows: inner_products(queries[rows], gallery),
            knowledge,
            calibration.platt if calibration else None,
            self._allowance(),
            np.random.default_rng([self._seed, self._counts.samples]),
        )
        return self._selector.shortlist(pool)

    def _use_shortlist(self, shortlist: Shortlist) -> None:
        self._shortlist, self._answers_at_shortlist = shortlist, self.answers
        if shortlist.guesses is not None:
            self._knowledge.add_answers(shortlist.guesses)

    def _adopt(self, learned: Learned) -> None:
        self._learned, self._merges_at_update = learned, self._knowledge.merges()
        self._counts = self._counts._replace(updates=self._counts.updates + 1)
        if self._selector.follows_updates:
            self._shortlist = None

    def _replace_answers(self, answers: np.ndarray) -> None:
        self._knowledge.replace_answers(answers)
        self._counts = self._counts._replace(answers=len(answers))

    def _update_due(self, *, out_of_questions: bool) -> bool:
        """Updates thin out as matches add up, since each further match changes less."""
        known = self._merges_at_update
        enough = 1 + known // 50 if out_of_questions else max(_MERGES_PER_UPDATE, known // 4)
        return abs(self._knowledge.merges() - known) >= enough


def update_together(adapters: Sequence[Adapter]) -> list[bool]:
    """`update` for several adapters, whose solvers then run under one `vmap`."""
    requests = [a._request(a._knowledge, replay=a._stream.replay) for a in adapters]
    ready = [index for index, request in enumerate(requests) if not request.training.lacks()]
    results = learn([requests[index] for index in ready], adapters[0]._progress)
    for index, learned in zip(ready, results, strict=True):
        adapters[index]._adopt(learned)
    return [index in ready for index in range(len(adapters))]
