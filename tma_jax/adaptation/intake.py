"""How samples enter the state."""

from typing import Any

import numpy as np

from tma_jax.adaptation.learning import training_people
from tma_jax.adaptation.linking import has_new_samples, relinked, reported
from tma_jax.adaptation.memory import admit, retire
from tma_jax.adaptation.state import State
from tma_jax.data.pairs import SAME
from tma_jax.data.samples import identity_column, text_column, track_numbers
from tma_jax.data.times import time_column
from tma_jax.data.tracks import box_rows, require_one_identity
from tma_jax.errors import InputError
from tma_jax.features.cache import Rows
from tma_jax.features.compact import compact
from tma_jax.identity import Log, People, Source
from tma_jax.learners.matcher import checked_rows
from tma_jax.linking.sightings import Sightings, track_entries
from tma_jax.progress import Progress, silent
from tma_jax.selection.best_first import Experience
from tma_jax.video.first_stage.folders import sort_out_tracks


def _with_samples(
    state: State, cameras: Any, identities: Any, tracklets: np.ndarray, seen: Sightings
) -> State:
    """Enters new samples in the log, without their features."""
    numbers = len(state.people) + np.arange(len(tracklets))
    seen_by = text_column(cameras, len(numbers), "camera").tolist()
    if state.selection.one_to_one and "" in seen_by:
        raise InputError("one_to_one speaks of cameras, so every sample needs a camera.")
    names = tuple(dict.fromkeys([*state.camera_names, *filter(None, seen_by)]))
    codes = {name: code for code, name in enumerate(names)}
    firsts, labels = dict(state.first_with_identity), identity_column(identities, len(numbers))
    given = [
        (firsts.setdefault(identity, sample), sample)
        for sample, identity in enumerate(labels.tolist(), len(state.people))
        if identity
    ]
    start, views = len(state.people), np.array([codes.get(name, -1) for name in seen_by], int)
    entries = track_entries(tracklets, views, seen)
    log = state.people.log.plus(Log.of_pairs(given, SAME, Source.GIVEN))
    log = log.plus(Log.of(start + entries.first, start + entries.second, *entries[2:]))
    return state.replace(
        people=People(np.r_[state.people.cameras, views], log, state.people.rules),
        camera_names=names,
        first_with_identity=firsts,
        sightings=state.sightings.plus(seen),
        ledger=state.ledger.plus(numbers),
    )


def with_coordinates(
    state: State, rows: Rows, samples: np.ndarray, progress: Progress = silent
) -> State:
    """Grows the PCA subspace by these samples' features, and carries the model into it."""
    settings = state.learner
    memory, rotation = admit(state.kept, rows, samples, settings.subspace_limit, progress)
    fitted = tuple(
        model if model is None or rotation is None else learner.carry_over(model, rotation)
        for learner, model in zip(settings.learners(), state.fitted, strict=True)
    )
    return state.replace(kept=memory, fitted=fitted, models=(), shortlist=None)


def with_features(state: State, rows: Rows, descriptor: str, progress: Progress = silent) -> State:
    """The same samples and log under another descriptor, with one row for each sample kept."""
    old = state.memory
    state = state.replace(kept=None, fitted=(None,) * len(state.fitted), descriptor=descriptor)
    state = with_coordinates(state, rows, old.numbers, progress)
    return state.replace(kept=state.memory._replace(batch_size=old.batch_size))


def _with_room(state: State, progress: Progress) -> State:
    """Retires the samples beyond `max_replay`. They are linked first, and keep their IDs."""
    if state.kept is None or len(state.kept.numbers) <= state.stream.max_replay:
        return state
    answers = state.answers
    if not state.selection.self_link:
        groups = training_people(state).person
    else:
        state = reported(relinked(state, progress) if has_new_samples(state) else state)
        groups = state.ledger.ids
    limit = state.stream.max_replay
    memory, people = retire(state.memory, state.people, groups, limit, state.learner)
    return state.replace(kept=memory, people=people, retired_answers=answers - people.answers.size)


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
    """Retires old samples, grows the PCA subspace by new ones, and carries the model into it.

    Args:
        state: from `init` or any other step.
        features: (samples, features). Samples are numbered from 0 in the order of their arrival.
        cameras: any labels, if they are known.
        identities: labels samples outright. "", None, NaN and -1 are unlabelled.
        budget: the most answers to ask for until the next batch.
        tracks: any labels, local to a camera and to this batch. They turn clustering on. A
            track that switches person is cut. A few varied frames of each are enough.
        times: frame numbers or times. Tracks that overlap in one camera are different people.
        boxes: (samples, 4) left, top, width and height, which show where a lost track goes on.

    Returns:
        The next state.

    >>> from tma_jax.adaptation import init
    >>> add_batch(init(), np.eye(3), identities=["Ann", "Bo", "Ann"]).people.person.tolist()
    [0, 1, 0]
    """
    rows, first = checked_rows(features), len(state.people)
    size, numbers = len(rows), first + np.arange(len(rows))
    seen_by = text_column(cameras, size, "camera")
    whole = track_numbers(seen_by, text_column(tracks, size, "track"))
    require_one_identity(whole, identity_column(identities, size))
    delivery = np.full(size, state.sightings.deliveries.max(initial=0) + 1)
    moments, places = time_column(times, size), box_rows(boxes, size)
    tracklets, seen = whole, Sightings.unweighed(delivery, moments, places)
    if tracks is not None:
        vectors = compact(rows, state.descriptor or "")
        tracklets, verdicts = sort_out_tracks(vectors, whole, seen_by, moments, places)
        people, chances, windows = np.array([one[:3] for one in verdicts])[tracklets].T
        # Numbers of earlier batches lie below `first`, or are negative.
        windows = np.where(windows < 0, -1, first + np.unique(windows, return_inverse=True)[1])
        seen = seen._replace(
            local_people=first + people.astype(int), local_probabilities=chances, windows=windows
        )

    experience = Experience(earlier=state.experience.examples(state.people))
    state = _with_samples(_with_room(state, progress), cameras, identities, tracklets, seen)
    state = with_coordinates(state, rows, numbers, progress)
    if tracks is not None and state.selection.adaptive:
        state = state.self_linking()
    return state.replace(
        experience=experience,
        merges_at_update=state.people.merges(),
        batch_limit=None if budget is None else state.answers + budget,
    )
