"""The two ways in which the loop learns: from labelled pairs alone, or also from its clustering."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from tma_jax.adaptation import linking
from tma_jax.adaptation.state import State
from tma_jax.adaptation.wrong_answers import trusted_people
from tma_jax.identity import People
from tma_jax.identity.ids import identities
from tma_jax.learners import TrainingSet
from tma_jax.linking import questions as links
from tma_jax.progress import Progress, silent
from tma_jax.selection import Pool, Shortlist, best_first
from tma_jax.selection.questions import Ranked

WithPool = Callable[[State], tuple[State, Pool]]


class Strategy(Protocol):
    """Everything in which the two differ."""

    labels_everyone: bool  # whether a sample without a match counts as a person of its own

    def relinked(self, state: State, progress: Progress) -> State:
        """With pseudo-labels that are up to date."""

    def training_people(self, state: State) -> People:
        """Who is who, as far as the learners are told."""

    def training_set(self, state: State, replay: bool) -> TrainingSet: ...

    def shortlist(self, state: State, with_pool: WithPool) -> tuple[State, Shortlist]:
        """The slow part of choosing questions."""

    def ranked(self, state: State) -> Ranked:
        """The quick part, which runs between two answers."""

    def update_due(self, state: State, *, out_of_questions: bool = False) -> bool: ...

    def questions_per_round(self, state: State) -> int:
        """How many a simulated labeller answers at once."""

    def settled(self, state: State) -> np.ndarray:
        """A mask of the samples whose person needs no further question."""

    def remaining_errors(self, state: State) -> float | None:
        """The pairs of tracks that the open questions are expected to correct, as a share of the
        pairs that have one ID. None if there are no probabilities to tell by."""


class PairLabelling:
    """The paper's loop: a query strategy picks pairs, and the learner sees the answers."""

    labels_everyone = False
    _MERGES_PER_UPDATE, _ROUNDS_PER_BATCH = 8, 16

    def relinked(self, state: State, progress: Progress) -> State:
        return state

    def training_people(self, state: State) -> People:
        if state.selection.trust_answers:
            return state.people
        return trusted_people(state.memory, state.people)

    def training_set(self, state: State, replay: bool) -> TrainingSet:
        memory = state.memory
        since = 0 if replay else len(memory.numbers) - memory.batch_size
        return memory.training(self.training_people(state), state.stream.presume_different, since)

    def shortlist(self, state: State, with_pool: WithPool) -> tuple[State, Shortlist]:
        state, pool = with_pool(state)
        return state, state.selection.function(pool)

    def ranked(self, state: State) -> Ranked:
        shortlist, people, give_up = state.shortlist, state.people, state.selection.give_up
        assert shortlist is not None
        if state.selection.adaptive:
            pairs, cues = best_first.ranked(shortlist, people, state.experience, give_up)
            return Ranked(pairs, people.person, cues)
        known = people.evidence(*shortlist[:2]).closed | people.answered(*shortlist[:2])
        return Ranked(np.column_stack(shortlist[:2])[~known], people.person)

    def update_due(self, state: State, *, out_of_questions: bool = False) -> bool:
        """Updates thin out as matches add up, since each further match changes less."""
        known = state.merges_at_update
        enough = 1 + known // 50 if out_of_questions else max(self._MERGES_PER_UPDATE, known // 4)
        return abs(state.people.merges() - known) >= enough

    def questions_per_round(self, state: State) -> int:
        return max(1, state.memory.batch_size // self._ROUNDS_PER_BATCH)

    def settled(self, state: State) -> np.ndarray:
        return identities(state.people, linking.with_ids(state).ledger).status == "confirmed"

    def remaining_errors(self, state: State) -> float | None:
        return None


class Clustering:
    """Ours: the model links tracks by itself, learns from its links, and asks about them."""

    labels_everyone = True
    _ANSWERS_PER_LINKING, _ROUNDS, _REAL_DOUBT = 20, 50, 0.1

    def relinked(self, state: State, progress: Progress) -> State:
        return linking.relinked(state, progress)

    def training_people(self, state: State) -> People:
        return state.people.believing(state.selection.min_probability)

    def training_set(self, state: State, replay: bool) -> TrainingSet:
        trusted = PairLabelling().training_people(state)
        people = trusted.believing(state.selection.min_probability)
        return state.memory.for_learning(people).training(people, state.stream.presume_different)

    def shortlist(self, state: State, with_pool: WithPool) -> tuple[State, Shortlist]:
        """Under best_first the questions are the links in the log, so the list stays empty."""
        if linking.has_new_samples(state):
            state = self.relinked(state, silent)
        if not state.selection.adaptive:
            state, pool = with_pool(state)
            return state, state.selection.function(pool.one_per_track())
        nothing = np.zeros(0, int)
        return state, Shortlist(nothing, nothing, nothing)

    def ranked(self, state: State) -> Ranked:
        settings = state.selection
        if not settings.adaptive:
            return PairLabelling().ranked(state)
        return Ranked(*links.ranked(state.people, settings.give_up, settings.min_probability))

    def update_due(self, state: State, *, out_of_questions: bool = False) -> bool:
        """Here a "different" changes as much as a "same"."""
        enough = max(self._ANSWERS_PER_LINKING, state.people.tracks // 10)
        return not out_of_questions and abs(state.answers - state.linked.answers) >= enough

    def questions_per_round(self, state: State) -> int:
        return max(1, state.people.tracks // self._ROUNDS)

    def settled(self, state: State) -> np.ndarray:
        pairs, groups = links.ranked(
            state.people, self._REAL_DOUBT, state.selection.min_probability
        )
        return ~np.isin(groups, groups[pairs])

    def remaining_errors(self, state: State) -> float | None:
        settings, people = state.selection, self.training_people(state)
        expected = links.expected_errors(state.people, settings.give_up, settings.min_probability)
        sizes = np.bincount(people.person[np.unique(state.people.track)])
        # Among people who each came once, hardly any pair has one ID.
        return expected / max(float(sizes @ (sizes - 1)) / 2, state.people.tracks)


def strategy_of(state: State) -> Strategy:
    return Clustering() if state.selection.self_link else PairLabelling()
