"""Active learning: the steps that choose questions for a person, and take the answers."""

from typing import Any

import jax
import numpy as np

from tma_jax.adaptation.learning import (
    CALIBRATION_FOLDS,
    training_people,
    training_set,
    with_models,
)
from tma_jax.adaptation.linking import has_new_samples, relinked, tracklet_view
from tma_jax.adaptation.state import State
from tma_jax.data.pairs import DIFFERENT, SAME, UNKNOWN, pair_keys
from tma_jax.errors import InputError, require_positive
from tma_jax.identity.log import Log, Source
from tma_jax.learners import Model, TrainingSet
from tma_jax.learners.calibration import PLATT_PEOPLE, calibrate
from tma_jax.linking import questions
from tma_jax.numerics.compiled import bucket, inner_products, pad_to
from tma_jax.numerics.platt import Platt
from tma_jax.progress import silent
from tma_jax.selection import Pool, Shortlist, best_first
from tma_jax.selection.questions import Ranked, next_questions

_MERGES_PER_UPDATE = 8


def _allowance(state: State) -> int | None:
    limits = [limit for limit in (state.selection.budget, state.batch_limit) if limit is not None]
    return max(min(limits) - state.answers, 0) if limits else None


def _with_pool(state: State) -> tuple[State, Pool]:
    """The samples under the first learner's model, before any cut."""
    state = with_models(state)
    memory, learner = state.memory, state.learner.learners()[0]
    members = slice(-memory.batch_size if state.stream.within_batch else 0, None)
    queries, gallery = state.models[0].vectors(memory.coordinates[members])
    # The rank may change from round to round; the compiled shape must not.
    width = max(bucket(2 * memory.coordinates.shape[1] + 2), queries.shape[1])
    queries, gallery = (pad_to(side, len(side), width) for side in (queries, gallery))

    def refit(part: TrainingSet) -> list[Model]:
        if state.fitted[0] is None:
            return [learner.refresh(part, None)]
        return [learner.fit(part, jax.random.key(state.seed), None, silent)]

    def platt() -> Platt | None:
        training = training_set(state)
        found = calibrate(
            training, refit, CALIBRATION_FOLDS, new_subspace=False, enough=PLATT_PEOPLE
        )
        return found.platt if found else None

    return state, Pool(
        memory.numbers[members],
        lambda rows: inner_products(queries[rows], gallery),
        state.people,
        state.selection,
        np.random.default_rng([state.seed, len(state.people)]),
        _allowance(state),
        platt,
    )


def with_shortlist(state: State) -> State:
    """Runs the selector, which may be slow, and logs those of its pseudo-labels that are new."""
    if has_new_samples(state):
        state = relinked(state)
    if state.asks_about_links:  # They are in the log, so the list stays empty.
        first = second = scores = np.zeros(0, int)
    else:
        state, pool = _with_pool(state)
        pool = pool.one_per_track() if state.selection.self_link else pool
        first, second, scores, guesses = state.selection.function(pool)
        logged = state.people.log.by(Source.GUESS)
        known = np.isin(pair_keys(*guesses[:2]), pair_keys(*logged[:2]))
        state = state.appended(guesses.take(~known)) if not known.all() else state
    return state.replace(
        shortlist=Shortlist(first, second, scores), answers_at_shortlist=state.answers
    )


def _ranked(state: State) -> Ranked:
    """The quick part of choosing questions, which runs between two answers."""
    shortlist, people, settings = state.shortlist, state.people, state.selection
    assert shortlist is not None
    if state.asks_about_links:
        view, groups = tracklet_view(people), training_people(state).person
        pairs = questions.ranked(view.people, groups[view.firsts], view.links, settings.give_up)
        return Ranked(view.firsts[pairs], groups)
    if settings.adaptive:
        pairs, cues = best_first.ranked(shortlist, people, state.experience, settings.give_up)
        return Ranked(pairs, people.person, cues)
    known = people.evidence(*shortlist[:2]).closed | people.answered(*shortlist[:2])
    return Ranked(np.column_stack(shortlist[:2])[~known], people.person)


def update_due(state: State, *, out_of_questions: bool = False) -> bool:
    """Whether enough answers have come for an update to change the questions."""
    if state.selection.self_link:
        answers = abs(state.answers - state.linked.answers)
        return not out_of_questions and questions.linking_due(answers, state.people.tracks)
    # Updates thin out as matches add up, since each further match changes less.
    known = state.merges_at_update
    enough = 1 + known // 50 if out_of_questions else max(_MERGES_PER_UPDATE, known // 4)
    return abs(state.people.merges() - known) >= enough


def propose(state: State, count: int = 1, *, one_probe: bool = False) -> tuple[State, np.ndarray]:
    """The next questions.

    Args:
        state: with at least one batch.
        count: the most pairs to return.
        one_probe: give all pairs the same first sample, to show them side by side.

    Returns:
        The next state, and pairs of sample numbers (m, 2): none when none is worth asking.

    >>> from tma_jax.adaptation import add_batch, init
    >>> state = add_batch(init(), np.eye(5)[[0, 1, 2, 3, 1, 4]], cameras=list("aaabbb"))
    >>> propose(state)[1].tolist()
    [[1, 4]]
    """
    require_positive(count=count)
    if (allowance := _allowance(state)) == 0:
        return state, np.zeros((0, 2), int)
    state = state if state.shortlist else with_shortlist(state)
    count = min(count, allowance or count)
    askable = np.setdiff1d(state.memory.numbers, state.hidden)
    adaptive = state.selection.adaptive
    pairs, experience = next_questions(
        _ranked(state), askable, state.experience, count, one_probe, adaptive
    )
    if not len(pairs) and adaptive and state.answers_at_shortlist != state.answers:
        state = relinked(state)
        return propose(state.replace(shortlist=None), count, one_probe=one_probe)
    return state.replace(experience=experience), pairs


def record(state: State, first: Any, second: Any, same: Any) -> State:
    """Appends a person's answers to the log.

    Args:
        state: which still keeps these samples.
        first: a sample number, or an array of them.
        second: likewise.
        same: True, False, or None for unsure; one for each pair.

    Returns:
        The next state. Its model is unchanged until `update`.

    >>> from tma_jax.adaptation import add_batch, init
    >>> record(add_batch(init(), np.eye(3)), 0, 2, same=True).people.person.tolist()
    [0, 1, 0]
    """
    first, second, same = (np.atleast_1d(column) for column in (first, second, same))
    if not first.shape == second.shape == same.shape or (first == second).any():
        raise InputError("Each answer needs two different samples and one judgement.")
    votes = [{True: SAME, False: DIFFERENT, None: UNKNOWN}.get(value) for value in same.tolist()]
    if None in votes:
        raise InputError("An answer is True (same), False (different) or None (unsure).")
    state.memory.places(np.r_[first, second])
    return state.appended(Log.of(first, second, votes, Source.ANSWER))
