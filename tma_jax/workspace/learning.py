"""The one module that joins a workspace to the papers: it fits models, and tunes networks.

It also runs the papers' query strategies. Linking needs none of this, so it is imported on demand.
"""

import dataclasses
import threading
from collections.abc import Mapping, Sequence

import numpy as np

from tma_jax import adaptation
from tma_jax.adaptation import State, intake, learning, querying
from tma_jax.adaptation.linking import up_to_date
from tma_jax.adaptation.memory import Memory, compact_vectors
from tma_jax.data.pairs import SAME
from tma_jax.embedding.subspace import grow_subspace
from tma_jax.errors import InputError, StaleError
from tma_jax.features import cache
from tma_jax.features.tuned import is_tuned
from tma_jax.identity import Log, People, Source
from tma_jax.identity.ids import LEAST_LINK
from tma_jax.learners.matcher import Matcher, Part
from tma_jax.learners.methods import LearnerSettings
from tma_jax.linking.assignment import Assignment, inside
from tma_jax.linking.sightings import Sightings
from tma_jax.progress import Progress, silent
from tma_jax.selection import SelectorSettings
from tma_jax.storage.coordinates import load_coordinates, save_coordinates
from tma_jax.storage.history import current_model, hold_subspace, load_model, save_whole
from tma_jax.storage.model_files import sweep_models
from tma_jax.storage.records import Records
from tma_jax.storage.rows import Answer, Image, Tuning
from tma_jax.storage.store import Store
from tma_jax.tuning import Tuned, TuningSettings, tune
from tma_jax.workspace.holdings import Holdings, OpenStore
from tma_jax.workspace.intake.descriptions import (
    Descriptor,
    describable,
    forget_unheld,
    full_features,
)
from tma_jax.workspace.options import change_options, stored_options

KEEP_MODELS, _ATTEMPTS = 10, 3
_MOST_MISSING = 0.1  # of the images, for tuning
# What a query strategy has learned. It holds for as long as the images and the options do.
_LEARNED = (
    "kept",
    "fitted",
    "models",
    "shortlist",
    "experience",
    "updates",
    "merges_at_update",
    "answers_at_shortlist",
)


def learner_settings(method: str | None) -> LearnerSettings:
    return LearnerSettings() if method is None else LearnerSettings(method)


def _pseudo_labels(held: Holdings) -> Log:
    """Each tracklet with the surest one of its ID, and the likely pairs across IDs."""
    ids, chances, links = held.ids, held.assignment.probabilities, held.assignment.links
    order = np.argsort(-chances, kind="stable")
    everyone, firsts = np.unique(ids[order], return_index=True)
    surest = order[firsts][everyone.searchsorted(ids)]
    within = Log.of(surest, np.arange(len(ids)), SAME, Source.REPORTED, chances)
    pairs, values = links.take(~inside(links, ids))
    across = Log.of_pairs(pairs, SAME, Source.GUESS, values.clip(max=0.99 * LEAST_LINK))
    return within.take(within.first != within.second).plus(across)


def _state(held: Holdings) -> State:
    """The loop's state, without features. Its samples are `held.images`."""
    options, images = held.options, held.images
    chosen = {field.name for field in dataclasses.fields(SelectorSettings)} & vars(options).keys()
    selection = SelectorSettings(**{name: getattr(options, name) for name in chosen})
    descriptor = None if held.vector_width else options.features
    state = adaptation.init(learner_settings(options.method), selection, descriptor=descriptor)
    numbers = np.array([image.id for image in images], int)
    if not np.isin(held.numbers, numbers).all():
        raise StaleError("Someone was erased meanwhile. Try again.")
    owner = held.numbers.searchsorted([image.tracklet for image in images])
    firsts = numbers.searchsorted(held.numbers)
    said = held.people.log.plus(_pseudo_labels(held)) if options.self_link else held.people.log
    log = Log.of(firsts[owner], np.arange(len(owner)), SAME, Source.TRACK)
    log = log.take(log.first != log.second)
    log = log.plus(said._replace(first=firsts[said.first], second=firsts[said.second]))
    seen = Sightings.unweighed(
        held.column("delivery", int)[owner], np.array([image.time for image in images], float)
    )
    seen = seen._replace(
        local_people=held.column("local_person", int)[owner],
        local_probabilities=held.column("local_probability")[owner],
        windows=held.column("window", int)[owner],
    )
    state = state.replace(
        people=People(held.cameras[owner], log, options.rules),
        sightings=seen,
        ledger=Assignment().plus(numbers),
    )
    return state.replace(linked=up_to_date(state))


def _require_nobody_erased(records: Records, held: Holdings) -> None:
    if records.book.erasures != held.book.erasures:
        raise StaleError("Someone was erased meanwhile, so the result was dropped. Run it again.")


def _learning_state(store: OpenStore, held: Holdings, progress: Progress) -> State:
    """The loop's state, with coordinates for every image that can have them."""
    state = _state(held)
    numbers = state.ledger.numbers
    descriptor = Descriptor(held.options.features, held.vector_width)
    # A learner that keeps every dimension cannot use the coordinates of one that does not.
    kind = descriptor.name + " whole" * (
        state.learner.subspace_limit > state.learner.max_dimensions
    )
    memory = load_coordinates(store.coordinates_file, kind)
    if memory and np.isin(memory.numbers, numbers).all():
        state = state.replace(kept=memory._replace(numbers=numbers.searchsorted(memory.numbers)))
    lacking = np.setdiff1d(np.arange(len(held.images)), state.kept.numbers if state.kept else [])
    waiting = describable(
        store, descriptor, progress([held.images[n] for n in lacking], "Finding images")
    )
    if len(waiting) >= (1 if state.kept else 2):
        places = numbers.searchsorted([image.id for image in waiting])
        try:
            rows = full_features(store, descriptor, waiting, progress)
            state = intake.with_coordinates(state, rows, places, progress)
        finally:
            forget_unheld(store, (image.digest for image in waiting))
            with store.reading() as records:  # An erasure may also be why a file was gone.
                _require_nobody_erased(records, held)
        with store.writing() as records:
            _require_nobody_erased(records, held)
            memory = state.memory._replace(numbers=numbers[state.memory.numbers])
            save_coordinates(store.coordinates_file, memory, kind)
    if not state.kept:
        raise InputError(f"Found {len(waiting)} of this workspace's images; pass --data with more.")
    if lost := len(held.images) - len(state.kept.numbers):
        store.note(
            f"The model goes without {lost} missing images and their answers. It is fitted again "
            "once they are back, or found by --data."
        )
    return state


def _add_model(store: Store, held: Holdings, matcher: Matcher, usable: int) -> None:
    """The database names the new model before any earlier one loses its subspace."""
    subspace, fitted = matcher.parts[0]
    matcher = dataclasses.replace(matcher, parts=(Part(subspace.rounded(), fitted),))
    shared = None if subspace.components is None else str(matcher.features or "vectors")
    with store.writing() as records:
        _require_nobody_erased(records, held)
        save_whole(matcher, store.model_file(number := records.book.models_made + 1))
        records.add_model(len(held.answers), held.images[-1].id, shared)
        records.note(fitted_revision=held.book.revision, fitted_images=usable)
    with store.writing() as records:
        if records.book.model == number:
            hold_subspace(store, records, number, matcher)
            records.drop_models(x.number for x in records.models()[:-KEEP_MODELS])
            sweep_models(store, records)


def _fit(store: OpenStore, held: Holdings, progress: Progress) -> None:
    state = _learning_state(store, held, progress)
    fitted, usable = learning.update(state, progress=progress), len(state.memory.numbers)
    if fitted.updates > state.updates:
        _add_model(store, held, learning.calibrated_matcher(fitted, progress), usable)
    # Answers about lost images still stand, and so does the model that they gave.
    elif usable == len(held.images):
        with store.writing() as records:
            records.note(model=None, fitted_revision=held.book.revision)


def _fit_afresh(store: OpenStore, progress: Progress) -> None:
    """Starts afresh, so that an answer that was taken back leaves no trace in the model."""
    for attempts_left in reversed(range(_ATTEMPTS)):
        try:
            return _fit(store, store.holdings(), progress)
        except StaleError:
            if not attempts_left:
                raise


def _is_outdated(store: OpenStore) -> bool:
    """Also if pictures that the model went without are back."""
    held = store.holdings()
    used = held.book.fitted_images
    if held.book.model_is_stale or not used or used >= len(held.images):
        return held.book.model_is_stale
    return len(_learning_state(store, held, store.progress).memory.numbers) > used


def model(store: OpenStore, progress: Progress) -> Matcher | None:
    if not (outdated := _is_outdated(store)) and (matcher := current_model(store)):
        return matcher
    if outdated or store.book().model:  # Its file may be damaged.
        _fit_afresh(store, progress)
    return current_model(store)


def roll_back(store: Store, records: Records, number: int) -> None:
    """Makes an earlier model current until the answers change again.

    To before or after a tuning, the workspace also goes back to that model's features.
    """
    numbers = [model.number for model in records.models()]
    if number not in numbers:
        raise InputError(f"There is no model {number}; the workspace has {numbers or 'none'}.")
    matcher = load_model(file := store.model_file(number))
    if not file.exists():
        save_whole(matcher, file)
        hold_subspace(store, records, number, matcher)
    features = matcher.features
    if features and (is_tuned(features) or is_tuned(stored_options(store, records.book).features)):
        change_options(store, records, features=features)
    records.note(model=number, fitted_revision=records.book.revision, fitted_images=None)


def tune_network(store: OpenStore, settings: TuningSettings | None) -> Tuned:
    """If the tuned network is better, the workspace takes it."""
    held = store.holdings()
    paths = [store.file(image) if store.is_intact(image) else None for image in held.images]
    if paths.count(None) > _MOST_MISSING * len(paths):
        raise InputError(
            f"{paths.count(None)} of {len(paths)} images are missing, and a tuned network would "
            "not recognise their people. Put them back, or pass their new place to "
            "`tma identify --data`."
        )
    state, tuned = _learning_state(store, held, store.progress), None
    try:
        tuned = tune(
            state,
            paths,
            (settings or TuningSettings()).for_ids(),
            checkpoint=store.tuning_file,
            progress=store.progress,
        )
        with store.writing() as records:
            _require_nobody_erased(records, held)
            if tuned.verdict.better:
                record = Tuning(before=held.options.features, last_image=held.images[-1].id)
                records.note(tunings=records.book.tunings | {tuned.descriptor: record})
                change_options(store, records, features=tuned.descriptor)
        return tuned
    finally:
        if (book := store.book()).erasures != held.book.erasures:
            store.tuning_file.unlink(missing_ok=True)
            forget_unheld(store, (image.digest for image in held.images))
            if tuned and tuned.verdict.better and tuned.descriptor not in book.tunings:
                cache.forget_descriptor(tuned.descriptor)


def vectors_from_coordinates(
    store: Store, descriptor: Descriptor, wanted: Sequence[int]
) -> Mapping[int, np.ndarray]:
    """The model's coordinates may be all that is left of deleted pictures."""
    if not (memory := load_coordinates(store.coordinates_file, descriptor.name)):
        return {}
    memory = memory.take(np.flatnonzero(np.isin(memory.numbers, wanted)))
    vectors = compact_vectors(memory, descriptor.features)
    return dict(zip(memory.numbers.tolist(), vectors, strict=True))


def suspect_answers(store: Store, held: Holdings) -> list[Answer]:
    answered = held.numbers[np.array(held.people.answers[:2])].ravel().tolist()
    with store.reading() as records:
        images, _, rows = records.descriptions(answered, Descriptor.of(store, records).key)
    state = _state(held)
    known = np.isin(images, state.ledger.numbers)
    if len(rows := rows[known]) < 2:
        return []
    subspace = grow_subspace(None, rows, rows.shape[1], silent)[0]
    samples = state.ledger.numbers.searchsorted(images[known])
    memory = Memory(subspace, samples, subspace(rows), len(rows))
    return [held.answers[n] for n in adaptation.suspect_answers(state.replace(kept=memory))]


class SelectorQuestions:
    """Questions by a query strategy. What it learns stays in memory. Threads can share it."""

    def __init__(self, store: OpenStore):
        self._store, self._lock = store, threading.RLock()
        self._basis: tuple[Holdings, State] | None = None

    def _current(self, held: Holdings) -> State:
        """With the latest answers, and with what has been learned while the images stayed."""
        if self._basis:
            earlier, learned = self._basis
            state = _state(held)
            same_images = np.array_equal(learned.ledger.numbers, state.ledger.numbers)
            if same_images and earlier.options == held.options:
                return state.replace(**{name: getattr(learned, name) for name in _LEARNED})
        state = _learning_state(self._store, held, self._store.progress)
        self._basis = held, state.replace(merges_at_update=state.people.merges())
        return self._basis[1]

    def propose(
        self, held: Holdings, hidden: np.ndarray, count: int, one_probe: bool, ahead: bool
    ) -> list[tuple[Image, Image]]:
        """For a question `ahead` of the one on show, running out is no reason to search anew."""
        samples = np.flatnonzero([hidden[held.places[image.tracklet]] for image in held.images])
        with self._lock:
            state = self._current(held).replace(hidden=tuple(samples.tolist()))
            searched_at = state.answers_at_shortlist
            if ahead:
                state = state.replace(answers_at_shortlist=state.answers)
            state, pairs = querying.propose(state, count, one_probe=one_probe)
            self._basis = held, state.replace(answers_at_shortlist=searched_at) if ahead else state
        return [(held.images[first], held.images[second]) for first, second in pairs]

    def update_due(self, held: Holdings) -> bool:
        with self._lock:
            return querying.update_due(self._current(held))

    def steer(self, held: Holdings, progress: Progress) -> None:
        with self._lock:
            state = self._current(held)
        state = querying.with_shortlist(learning.update(state, quick=True, progress=progress))
        with self._lock:
            if self._basis:
                self._basis = held, state.replace(experience=self._basis[1].experience)
