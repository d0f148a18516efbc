"""The state of the loop, and how samples enter it."""

import dataclasses
from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np

from tma_jax.adaptation.memory import Memory, admit, retire
from tma_jax.data.pairs import SAME
from tma_jax.data.samples import identity_column, text_column, track_numbers
from tma_jax.data.tracks import box_rows, require_one_identity, time_column
from tma_jax.errors import InputError, require_positive
from tma_jax.features.cache import Rows
from tma_jax.features.extractors import resolved
from tma_jax.identity import Log, People, Source
from tma_jax.identity.cutting import cut_tracks
from tma_jax.identity.sightings import Sightings, track_entries
from tma_jax.learners import Model
from tma_jax.learners.matcher import checked_rows
from tma_jax.learners.methods import LearnerSettings
from tma_jax.progress import Progress, silent
from tma_jax.selection import SelectorSettings, Shortlist
from tma_jax.selection.best_first import Experience


@dataclasses.dataclass(frozen=True)
class StreamSettings:
    """The stream of batches."""

    max_replay: Annotated[int, "The most samples of earlier batches that are kept."] = 4096
    replay: Annotated[bool, "Train on earlier batches' labels too. Off in the paper."] = True
    presume_different: Annotated[
        bool,
        "Train on unasked pairs of labelled samples as non-matches, as nearly all are. Questions "
        "find only look-alike non-matches, which alone give a warped metric.",
    ] = True
    within_batch: Annotated[bool, "Ask only about the latest batch, as the paper does."] = False

    def __post_init__(self) -> None:
        require_positive(max_replay=self.max_replay)


@dataclasses.dataclass(frozen=True)
class State:
    """All that the loop knows. Steps return a new one, so any state is a snapshot to go back to."""

    learner: LearnerSettings
    selection: SelectorSettings
    stream: StreamSettings
    descriptor: str | None
    seed: int
    people: People  # with the label log
    fitted: tuple[Model | None, ...]  # each learner's last fit, carried into today's span
    models: tuple[Model, ...] = ()  # those in use; a new batch empties it until they are needed
    kept: Memory | None = None
    camera_names: tuple[str, ...] = ()
    first_with_identity: Mapping[str, int] = dataclasses.field(default_factory=dict)
    shortlist: Shortlist | None = None
    experience: Experience = dataclasses.field(default_factory=Experience)
    hidden: tuple[int, ...] = ()  # samples whose pictures cannot be shown
    linked_at: int | None = None  # the `answers` when it last linked; None after a new batch
    updates: int = 0
    merges_at_update: int = 0
    answers_at_shortlist: int = 0
    retired_answers: int = 0
    batch_limit: int | None = None  # on `answers`, while this batch is the latest

    def replace(self, **changes: Any) -> "State":
        return dataclasses.replace(self, **changes)

    def appended(self, entries: Log) -> "State":
        return self.replace(people=self.people.with_log(self.people.log.plus(entries)))

    def with_guesses(self, guesses: Log) -> "State":
        """In place of those that were not reported."""
        log = self.people.log
        lasting = log.take(log.source != Source.GUESS)
        return self.replace(people=self.people.with_log(lasting.plus(guesses)))

    def self_linking(self) -> "State":
        selection = dataclasses.replace(self.selection, self_link=True)
        return self.replace(selection=selection, learner=self.learner.for_self_linking())

    @property
    def memory(self) -> Memory:
        if self.kept is None:
            raise InputError("There are no samples yet: call add_batch first.")
        return self.kept

    @property
    def answers(self) -> int:
        """How many a person has given, repeated questions included. Guesses never count."""
        return self.retired_answers + self.people.answers.size


def init(
    learner: LearnerSettings | None = None,
    selection: SelectorSettings | None = None,
    stream: StreamSettings | None = None,
    *,
    descriptor: str | None = None,
    seed: int = 0,
) -> State:
    """The state before any sample.

    Args:
        learner: which method, and how. Like the other settings, the defaults if unset.
        selection: which pairs to ask about.
        stream: what is kept of earlier batches.
        descriptor: names the features, as in `FEATURES`, so that the matcher can take images.
        seed: of everything random in later steps.

    >>> init().answers
    0
    """
    learner, selection = learner or LearnerSettings(), selection or SelectorSettings()
    learner = learner.for_self_linking() if selection.self_link else learner
    people = People(np.zeros(0, int), rules=selection.rules)
    descriptor = descriptor and resolved(descriptor)
    unfitted = (None,) * len(learner.learners())
    return State(learner, selection, stream or StreamSettings(), descriptor, seed, people, unfitted)


def with_samples(state: State, size: int, cameras: Any, identities: Any) -> State:
    """Numbers `size` new samples, and enters their given identities in the log."""
    seen_by = text_column(cameras, size, "camera").tolist()
    if state.selection.one_to_one and "" in seen_by:
        raise InputError("one_to_one speaks of cameras, so every sample needs a camera.")
    names = tuple(dict.fromkeys([*state.camera_names, *filter(None, seen_by)]))
    numbers = {name: number for number, name in enumerate(names)}
    firsts = dict(state.first_with_identity)
    given = [
        (firsts.setdefault(identity, sample), sample)
        for sample, identity in enumerate(
            identity_column(identities, size).tolist(), len(state.people)
        )
        if identity
    ]
    people = People(
        np.r_[state.people.cameras, np.array([numbers.get(name, -1) for name in seen_by], int)],
        state.people.log.plus(Log.of_pairs(given, SAME, Source.GIVEN)),
        state.people.rules,
    )
    return state.replace(people=people, camera_names=names, first_with_identity=firsts)


def with_features(state: State, rows: Rows, progress: Progress = silent) -> State:
    """The same samples and log under other features, with one row for each sample kept."""
    memory, _ = admit(None, rows, state.memory.numbers, state.learner.span_limit, progress)
    return state.replace(
        kept=memory._replace(batch_size=state.memory.batch_size),
        fitted=(None,) * len(state.fitted),
        models=(),
        shortlist=None,
        linked_at=-1,
    )


def add_batch(
    state: State,
    features: Rows,
    cameras: Any = None,
    identities: Any = None,
    *,
    budget: int | None = None,
    tracks: Any = None,
    times: Any = None,
    boxes: Any = None,
    progress: Progress = silent,
) -> State:
    """Retires old samples, grows the span by new ones, and carries the model into it.

    Args:
        state: from `init` or any other step.
        features: (samples, features). Samples are numbered from 0 in the order of their arrival.
        cameras: any labels, if they are known.
        identities: labels samples outright. "", None, NaN and -1 are unlabelled.
        budget: the most answers to ask for until the next batch.
        tracks: any labels, local to a camera and to this batch. They turn self-linking on. A
            track that switches person is cut. A few varied frames of each are enough.
        times: frame numbers or times. Tracks that overlap in one camera are different people.
        boxes: (samples, 4) left, top, width and height, which show where a lost track goes on.

    Returns:
        The next state.

    >>> add_batch(init(), np.eye(3), identities=["Ann", "Bo", "Ann"]).people.person.tolist()
    [0, 1, 0]
    """
    rows, answers, settings = checked_rows(features), state.answers, state.learner
    experience, memory = Experience(earlier=state.experience.examples(state.people)), state.kept
    if memory:
        memory, people = retire(memory, state.people, state.stream.max_replay, settings)
        state = state.replace(people=people, retired_answers=answers - people.answers.size)
    numbers = len(state.people) + np.arange(len(rows))
    state = with_samples(state, len(rows), cameras, identities)
    memory, rotation = admit(memory, rows, numbers, settings.span_limit, progress)
    if tracks is not None or times is not None:
        size, seen_by = len(rows), state.people.cameras[numbers]
        whole = track_numbers(
            text_column(cameras, size, "camera"), text_column(tracks, size, "track")
        )
        require_one_identity(whole, identity_column(identities, size))
        moments = time_column(times, size)
        looks = memory.reduced(settings.max_dimensions).coordinates[-size:]
        parts = cut_tracks(looks, seen_by, whole, moments)
        log = track_entries(Sightings(whole, parts, seen_by, moments, box_rows(boxes, size)))
        state = state.appended(Log.of(numbers[log.first], numbers[log.second], *log[2:]))
    if tracks is not None and state.selection.adaptive:
        state = state.self_linking()
    fitted = tuple(
        model if model is None or rotation is None else learner.carry_over(model, rotation)
        for learner, model in zip(settings.learners(), state.fitted, strict=True)
    )
    return state.replace(
        kept=memory,
        fitted=fitted,
        models=(),
        shortlist=None,
        linked_at=None,
        experience=experience,
        merges_at_update=state.people.merges(),
        batch_limit=None if budget is None else answers + budget,
    )
