"""The state of the loop."""

import dataclasses
from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple

import numpy as np

from tma_jax.adaptation.memory import Memory
from tma_jax.errors import InputError, require_positive
from tma_jax.features.extractors import resolved
from tma_jax.identity import Log, People, Source
from tma_jax.learners import Model
from tma_jax.learners.methods import LearnerSettings
from tma_jax.linking.assignment import Assignment
from tma_jax.linking.sightings import Sightings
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


class Linked(NamedTuple):
    """What the model's links were made from."""

    samples: int = 0  # they cover this many of the first samples
    descriptor: str | None = None
    answers: int = 0
    min_probability: float | None = None
    outdated: bool = False  # by a change that the counts do not show, such as a corrected answer


@dataclasses.dataclass(frozen=True)
class State:
    """All that the loop knows. Steps return a new one, so any state is a snapshot to go back to."""

    learner: LearnerSettings
    selection: SelectorSettings
    stream: StreamSettings
    descriptor: str | None
    seed: int
    people: People  # with the label log
    fitted: tuple[Model | None, ...]  # each learner's last fit, carried into today's subspace
    models: tuple[Model, ...] = ()  # those in use; a new batch empties it until they are needed
    kept: Memory | None = None
    camera_names: tuple[str, ...] = ()
    first_with_identity: Mapping[str, int] = dataclasses.field(default_factory=dict)
    shortlist: Shortlist | None = None
    experience: Experience = dataclasses.field(default_factory=Experience)
    hidden: tuple[int, ...] = ()  # samples whose pictures cannot be shown
    linked: Linked = dataclasses.field(default_factory=Linked)
    updates: int = 0
    merges_at_update: int = 0
    answers_at_shortlist: int = 0
    retired_answers: int = 0
    batch_limit: int | None = None  # on `answers`, while this batch is the latest
    sightings: Sightings = dataclasses.field(
        default_factory=lambda: Sightings.unweighed(np.zeros(0, int), np.zeros(0))
    )
    # The IDs that have been handed out, by sample. Its links are the log's pseudo-labels.
    ledger: Assignment = dataclasses.field(default_factory=Assignment)

    def replace(self, **changes: Any) -> "State":
        return dataclasses.replace(self, **changes)

    def appended(self, entries: Log) -> "State":
        return self.replace(people=self.people.with_log(self.people.log.plus(entries)))

    def with_guesses(self, guesses: Log) -> "State":
        """In place of those that were not reported."""
        log = self.people.log
        others = log.take(log.source != Source.GUESS)
        return self.replace(people=self.people.with_log(others.plus(guesses)))

    def self_linking(self) -> "State":
        selection = dataclasses.replace(self.selection, self_link=True)
        return self.replace(selection=selection, learner=self.learner.for_self_linking())

    @property
    def asks_about_links(self) -> bool:
        return self.selection.self_link and self.selection.adaptive

    @property
    def memory(self) -> Memory:
        if self.kept is None:
            raise InputError("There are no samples yet: call add_batch first.")
        return self.kept

    @property
    def answers(self) -> int:
        """How many a person has given, repeats included. Pseudo-labels never count."""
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
