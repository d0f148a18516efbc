"""The steps that turn the log into a model."""

import dataclasses
import functools

import jax

from tma_jax.adaptation.linking import relinked
from tma_jax.adaptation.state import State
from tma_jax.adaptation.wrong_answers import trusted_people
from tma_jax.identity import People
from tma_jax.learners import Model, TrainingSet
from tma_jax.learners.calibration import calibrate
from tma_jax.learners.matcher import Matcher, Part, fit_afresh
from tma_jax.learners.methods import for_use
from tma_jax.progress import Progress, silent

CALIBRATION_FOLDS = 3


def _answered_people(state: State) -> People:
    if state.selection.trust_answers:
        return state.people
    return trusted_people(state.memory, state.people)


def training_people(state: State) -> People:
    """Who is who, by the answers and, where the state clusters, by its links."""
    if state.selection.self_link:
        return state.people.believing(state.selection.min_probability)
    return _answered_people(state)


def training_set(state: State, *, replay: bool = True) -> TrainingSet:
    memory, people, since = state.memory, _answered_people(state), 0
    if state.selection.self_link:
        people = people.believing(state.selection.min_probability)
        memory = memory.for_learning(people)
    elif not replay:
        since = len(memory.numbers) - memory.batch_size
    training = memory.training(people, state.stream.presume_different, since)
    return training.evened() if state.learner.weigh_people else training


def _refreshed(state: State) -> tuple[Model, ...]:
    training = training_set(state)
    learners = zip(state.learner.learners(), state.fitted, strict=True)
    return tuple(learner.refresh(training, previous) for learner, previous in learners)


def with_models(state: State) -> State:
    return state if state.models else state.replace(models=_refreshed(state))


def update(state: State, *, quick: bool = False, progress: Progress = silent) -> State:
    """Fits each learner on the log, restarting from its last fit (section 3.3).

    With clustering, it first links again, and learns from those pseudo-labels too.

    Args:
        state: with at least one batch.
        quick: take the learner's cheap stand-in, which is enough to steer the next questions.
            For TMA, that refits the whitening alone.

    Returns:
        The next state. Without a match and a non-match to fit on, it keeps its model.

    >>> import numpy as np
    >>> from tma_jax.adaptation import add_batch, init
    >>> update(add_batch(init(), np.eye(3), identities=[7, 7, 8])).updates
    1
    """
    state = relinked(state, progress)
    if quick:
        state = state.replace(models=())  # They are refreshed when they are next needed.
    else:
        training = training_set(state, replay=state.stream.replay)
        if training.lacks():
            return state
        key = jax.random.fold_in(jax.random.key(state.seed), state.updates)
        learners = zip(state.learner.learners(), state.fitted, strict=True)
        models = tuple(learner.fit(training, key, last, progress) for learner, last in learners)
        state = state.replace(models=models, fitted=models)
    return state.replace(
        updates=state.updates + 1,
        merges_at_update=state.people.merges(),
        shortlist=None if state.selection.adaptive else state.shortlist,
    )


def matcher(state: State) -> Matcher:
    """The state's model, for any features. Before a match, it rests on the unlabelled samples.

    >>> import numpy as np
    >>> from tma_jax.adaptation import add_batch, init
    >>> matcher(add_batch(init(), np.eye(3))).scores(np.eye(3), np.eye(3)).argmax(axis=1).tolist()
    [0, 1, 2]
    """
    models = for_use(with_models(state).models, state.learner, state.memory.coordinates)
    return Matcher((Part(state.memory.subspace, models),), state.learner.name, state.descriptor)


def calibrated_matcher(state: State, progress: Progress = silent) -> Matcher:
    refit = functools.partial(fit_afresh, state.learner, jax.random.key(state.seed))
    new_subspace = state.memory.subspace.components is not None
    found = calibrate(
        training_set(state), refit, CALIBRATION_FOLDS, new_subspace=new_subspace, progress=progress
    )
    return dataclasses.replace(matcher(state), calibration=found)
