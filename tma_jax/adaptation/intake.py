"""How samples enter the state. An adapter and a workspace both take this one path."""

from typing import Any

import numpy as np

from tma_jax.adaptation.linking import current_ids, has_new_samples
from tma_jax.adaptation.memory import admit, retire
from tma_jax.adaptation.state import State
from tma_jax.adaptation.strategies import strategy_of
from tma_jax.data.pairs import SAME
from tma_jax.data.samples import identity_column, text_column, track_numbers
from tma_jax.data.times import time_column
from tma_jax.data.tracks import box_rows, require_one_identity
from tma_jax.errors import InputError
from tma_jax.features.cache import Rows
from tma_jax.identity import Log, People, Source
from tma_jax.identity.cutting import cut_tracks
from tma_jax.identity.sightings import Sightings, track_entries
from tma_jax.learners.matcher import checked_rows
from tma_jax.progress import Progress, silent
from tma_jax.selection.best_first import Experience

_CUTTING_DIMENSIONS = 256
_FROM_SIGHTINGS = (Source.TRACK, Source.TOGETHER, Source.NEARBY)


def _with_track_entries(state: State, deliveries: np.ndarray) -> State:
    """Rewrites what the tracks and times of these deliveries say in the log."""
    log, seen = state.people.log, state.sightings
    affected = np.isin(seen.deliveries, deliveries)
    samples = np.flatnonzero(affected)
    entries = track_entries(seen.take(samples), state.people.cameras[samples])
    entries = Log.of(samples[entries.first], samples[entries.second], *entries[2:])
    outdated = np.isin(log.source, _FROM_SIGHTINGS) & affected[log.first]
    return state.replace(people=state.people.with_log(log.take(~outdated).plus(entries)))


def with_samples(
    state: State, cameras: Any, identities: Any, seen: Sightings, numbers: np.ndarray
) -> State:
    """Enters new samples in the log, without their features. `numbers` are their possible IDs."""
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
    people = People(
        np.r_[state.people.cameras, np.array([codes.get(name, -1) for name in seen_by], int)],
        state.people.log.plus(Log.of_pairs(given, SAME, Source.GIVEN)),
        state.people.rules,
    )
    state = state.replace(
        people=people,
        camera_names=names,
        first_with_identity=firsts,
        sightings=state.sightings.plus(seen),
        ledger=state.ledger.plus(numbers),
    )
    return _with_track_entries(state, seen.deliveries)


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


def with_cuts(state: State, since: int) -> State:
    """Cuts the tracks that begin at sample `since` or later, where they switch person."""
    kept, seen = state.memory.numbers, state.sightings
    if (seen.tracks[since:] == np.arange(since, len(seen.tracks))).all():
        return state
    track = np.unique(seen.tracks[kept], return_index=True, return_inverse=True)
    whole = track[1][track[2]]
    looks, cameras = state.memory.leading(_CUTTING_DIMENSIONS), state.people.cameras[kept]
    first_new = int(np.searchsorted(kept, since))
    cut = cut_tracks(looks.coordinates, cameras, whole, seen.times[kept], first_new)
    parts = seen.parts.copy()
    parts[kept[cut != whole]] = kept[cut[cut != whole]]
    state = state.replace(sightings=seen._replace(parts=parts))
    return _with_track_entries(state, seen.deliveries[parts != seen.parts])


def _with_room(state: State, progress: Progress) -> State:
    """Retires the samples beyond `max_replay`. They are linked first, and keep their IDs."""
    if state.kept is None or len(state.kept.numbers) <= state.stream.max_replay:
        return state
    strategy, answers = strategy_of(state), state.answers
    if not strategy.labels_everyone:
        groups = strategy.training_people(state).person
    else:
        state = strategy.relinked(state, progress) if has_new_samples(state) else state
        found, people, _ = current_ids(state)
        state, groups = state.replace(people=people), found.identity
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
    whole = track_numbers(text_column(cameras, size, "camera"), text_column(tracks, size, "track"))
    require_one_identity(whole, identity_column(identities, size))
    delivery = np.full(size, state.sightings.deliveries.max(initial=0) + 1)
    moments, places = time_column(times, size), box_rows(boxes, size)
    seen = Sightings(first + whole, first + whole, delivery, moments, places)

    experience = Experience(earlier=state.experience.examples(state.people))
    state = with_samples(_with_room(state, progress), cameras, identities, seen, numbers)
    state = with_cuts(with_coordinates(state, rows, numbers, progress), first)
    if tracks is not None and state.selection.adaptive:
        state = state.self_linking()
    return state.replace(
        experience=experience,
        merges_at_update=state.people.merges(),
        batch_limit=None if budget is None else state.answers + budget,
    )
