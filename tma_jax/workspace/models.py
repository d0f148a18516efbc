"""A workspace's numbered models: fitting one, going back to one, and clearing up."""

import dataclasses
from pathlib import Path

import numpy as np

from tma_jax.adaptation import State, intake, learning
from tma_jax.adaptation.state import Linked
from tma_jax.errors import InputError, StaleError
from tma_jax.features.tuned import is_tuned
from tma_jax.files import PARTIAL_SUFFIX
from tma_jax.learners.matcher import Matcher, Part
from tma_jax.progress import Progress
from tma_jax.storage.coordinates import load_coordinates, save_coordinates
from tma_jax.storage.history import load_model, move_to_history, save_whole
from tma_jax.storage.records import Records
from tma_jax.storage.store import NUMBERED_MODELS, Store, history_file
from tma_jax.workspace.holdings import Holdings, OpenStore
from tma_jax.workspace.intake.descriptions import (
    Descriptor,
    describable,
    forget_unheld,
    full_features,
)
from tma_jax.workspace.options import change_options, network_file, stored_options

KEEP_MODELS, _ATTEMPTS = 10, 3


def with_links_as_stored(state: State) -> State:
    """The loop's steps would link again by themselves, and in a workspace only `link` may."""
    size, least = len(state.people), state.selection.min_probability
    return state.replace(linked=Linked(size, size, state.descriptor, state.answers, least))


def require_nobody_erased(records: Records, held: Holdings) -> None:
    if records.book.erasures != held.book.erasures:
        raise StaleError("Someone was erased meanwhile, so the result was dropped. Run it again.")


def learning_state(store: OpenStore, held: Holdings, progress: Progress) -> State:
    """The loop's state, with coordinates for every image that can have them."""
    state = with_links_as_stored(held.state)
    descriptor = Descriptor(held.options.features, held.vector_width)
    # A learner that keeps every dimension cannot use the coordinates of one that does not.
    kind = descriptor.name + " whole" * (
        state.learner.subspace_limit > state.learner.max_dimensions
    )
    memory = load_coordinates(store.coordinates_file, kind)
    if memory and np.isin(memory.numbers, held.numbers).all():
        state = state.replace(
            kept=memory._replace(numbers=held.numbers.searchsorted(memory.numbers))
        )
    lacking = np.setdiff1d(np.arange(len(held.images)), state.kept.numbers if state.kept else [])
    waiting = describable(
        store, descriptor, progress([held.images[n] for n in lacking], "Finding images")
    )
    if len(waiting) >= (1 if state.kept else 2):
        places = held.numbers.searchsorted([image.id for image in waiting])
        try:
            rows = full_features(store, descriptor, waiting, progress)
            state = intake.with_coordinates(state, rows, places, progress)
        finally:
            forget_unheld(store, (image.digest for image in waiting))
            with store.reading() as records:  # An erasure may also be why a file was gone.
                require_nobody_erased(records, held)
        with store.writing() as records:
            require_nobody_erased(records, held)
            memory = state.memory._replace(numbers=held.numbers[state.memory.numbers])
            save_coordinates(store.coordinates_file, memory, kind)
    if not state.kept:
        raise InputError(f"Found {len(waiting)} of this workspace's images; pass --data with more.")
    if lost := len(held.images) - len(state.kept.numbers):
        store.note(
            f"The model goes without {lost} missing images and their answers. It is fitted again "
            "once they are back, or found by --data."
        )
    return state


def _hold_subspace(store: Store, records: Records, number: int, matcher: Matcher) -> None:
    """Leaves the whole model of that number as the only one with its descriptor's subspace."""
    sharing = [
        store.model_file(model.number)
        for model in records.models()
        if model.subspace_of == (matcher.features or "vectors") and model.number != number
    ]
    move_to_history(sharing, matcher.parts[0].span)
    history_file(store.model_file(number)).unlink(missing_ok=True)


def _add_model(store: Store, held: Holdings, matcher: Matcher, usable: int) -> None:
    """The database names the new model before any earlier one loses its subspace."""
    subspace, fitted = matcher.parts[0]
    matcher = dataclasses.replace(matcher, parts=(Part(subspace.rounded(), fitted),))
    shared = None if subspace.components is None else str(matcher.features or "vectors")
    with store.writing() as records:
        require_nobody_erased(records, held)
        save_whole(matcher, store.model_file(number := records.book.models_made + 1))
        records.add_model(len(held.answers), held.images[-1].id, shared)
        records.note(fitted_revision=held.book.revision, fitted_images=usable)
    with store.writing() as records:
        if records.book.model == number:
            _hold_subspace(store, records, number, matcher)
            records.drop_models(x.number for x in records.models()[:-KEEP_MODELS])
            sweep_models(store, records)


def _fit(store: OpenStore, held: Holdings, progress: Progress) -> None:
    state = learning_state(store, held, progress)
    fitted, usable = learning.update(state, progress=progress), len(state.memory.numbers)
    if fitted.updates > state.updates:
        _add_model(store, held, learning.calibrated_matcher(fitted, progress), usable)
    # Answers about lost images still stand, and so does the model that they gave.
    elif usable == len(held.images):
        with store.writing() as records:
            records.note(model=None, fitted_revision=held.book.revision)


def fit(store: OpenStore, progress: Progress) -> None:
    """Starts afresh, so that an answer that was taken back leaves no trace in the model."""
    for attempts_left in reversed(range(_ATTEMPTS)):
        try:
            return _fit(store, store.holdings(), progress)
        except StaleError:
            if not attempts_left:
                raise


def is_outdated(store: OpenStore) -> bool:
    """Also if pictures that the model went without are back."""
    held = store.holdings()
    used = held.book.fitted_images
    if held.book.model_is_stale or not used or used >= len(held.images):
        return held.book.model_is_stale
    return len(learning_state(store, held, store.progress).memory.numbers) > used


def current_model(store: Store) -> Matcher | None:
    """None if there is none, or if its file is damaged."""
    try:
        return load_model(file) if (file := store.current_model()) else None
    except InputError:
        return None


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
        _hold_subspace(store, records, number, matcher)
    features = matcher.features
    if features and (is_tuned(features) or is_tuned(stored_options(store, records.book).features)):
        change_options(store, records, features=features)
    records.note(model=number, fitted_revision=records.book.revision, fitted_images=None)


def sweep_models(store: Store, records: Records) -> None:
    """Deletes what an interruption left, and what the database no longer names."""
    folder = store.folder
    named = {store.model_file(model.number) for model in records.models()}
    named |= set(map(history_file, named))
    named |= {network_file(store, name) for name in records.book.tunings}
    ours = {file for file in folder.glob(NUMBERED_MODELS) if file.stem.isdigit()}
    ours |= {*folder.glob("history/[0-9]*.npz"), *folder.glob("networks/*.safetensors")}
    for place in ("", "models/", "history/", "networks/"):
        ours |= set(filter(Path.is_file, folder.glob(f"{place}.*{PARTIAL_SUFFIX}")))
    for file in ours - named:
        file.unlink(missing_ok=True)
