"""Between a workspace and the loop's state, which numbers the images by their places in order."""

from collections.abc import Iterable, Sequence

import numpy as np

from tma_jax.adaptation import State, init
from tma_jax.adaptation.state import with_samples
from tma_jax.data.pairs import SAME
from tma_jax.errors import InputError
from tma_jax.features.cache import is_cached
from tma_jax.identity import Log, Source
from tma_jax.identity.cutting import cut_tracks
from tma_jax.identity.sightings import Sightings, track_entries
from tma_jax.labelling.coordinates import workspace_memory
from tma_jax.labelling.options import stored_options
from tma_jax.progress import Progress
from tma_jax.storage.intake import track_key
from tma_jax.storage.workspace import Answer, Guess, Image, Workspace


def _places(images: Sequence[Image], entries: Sequence[Answer] | Sequence[Guess]) -> np.ndarray:
    pairs = [(entry.first, entry.second) for entry in entries]
    return np.searchsorted([image.id for image in images], np.reshape(pairs, (-1, 2)))


def answer_log(images: Sequence[Image], answers: Sequence[Answer]) -> Log:
    return Log.of_pairs(_places(images, answers), [a.vote for a in answers], Source.ANSWER)


def _sightings(images: Sequence[Image]) -> Sightings:
    def first_alike(keys: Iterable[tuple]) -> np.ndarray:
        firsts: dict[tuple, int] = {}
        return np.array([firsts.setdefault(key, place) for place, key in enumerate(keys)], int)

    return Sightings(
        tracks=first_alike(map(track_key, images)),
        parts=first_alike((*track_key(image), image.part) for image in images),
        clocks=first_alike((image.delivery, image.camera) for image in images),
        times=np.array([image.time for image in images], float),
        boxes=np.array([i.box.split() or ["nan"] * 4 for i in images], float).reshape(-1, 4),
    )


def with_images(workspace: Workspace, images: Sequence[Image]) -> State:
    """The settings, the cameras and the given identities."""
    options = stored_options(workspace)
    descriptor = None if workspace.vector_width() else options.features
    state = init(selection=options.selection(), descriptor=descriptor)
    return with_samples(
        state, len(images), [i.camera for i in images], [i.identity for i in images]
    )


def logged(workspace: Workspace, images: Sequence[Image]) -> State:
    """All that is known of who is who. It needs no picture."""
    state, guesses = with_images(workspace, images), workspace.guesses()
    state = state.appended(track_entries(_sightings(images)))
    if state.selection.self_link:
        sources = [Source.REPORTED if guess.reported else Source.GUESS for guess in guesses]
        weights = [guess.probability for guess in guesses]
        state = state.appended(Log.of_pairs(_places(images, guesses), SAME, sources, weights))
    return state.appended(answer_log(images, workspace.answers()))


def store_guesses(
    workspace: Workspace,
    images: Sequence[Image],
    state: State,
    revision: int,
    ids: Iterable[int] = (),
) -> None:
    """`revision` is the workspace's when they were made, and `ids` are places, as in `state`."""
    log = state.people.log.by(Source.GUESS, Source.REPORTED)
    image_ids = np.array([i.id for i in images])
    columns = image_ids[log.first], image_ids[log.second], log.weight, log.source == Source.REPORTED
    guesses = map(Guess, *(column.tolist() for column in columns))
    handed_out = (images[place].id for place in ids)
    workspace.store_guesses(
        guesses, handed_out, linked_revision=revision, linked_up_to=images[-1].id
    )


def _cut_new_tracks(workspace: Workspace, images: list[Image], state: State) -> list[Image]:
    """A track is examined once, before any answer can speak of it."""
    numbers, examined = state.memory.numbers, workspace.setting("examined_up_to", 0)
    present = [images[number] for number in numbers]
    since, (tracks, _, _, times, _) = sum(i.id <= examined for i in present), _sightings(present)
    looks = state.memory.reduced(state.learner.max_dimensions).coordinates
    parts = cut_tracks(looks, state.people.cameras[numbers], tracks, times, since)
    cut = [
        present[place]._replace(part=present[parts[place]].id)
        for place in np.flatnonzero(parts != tracks)
    ]
    workspace.store_images(cut)
    workspace.note(examined_up_to=images[-1].id)
    return workspace.images() if cut else images


def restore(workspace: Workspace, progress: Progress) -> tuple[list[Image], State]:
    """An image whose file is gone is not shown, but counts for as long as its features last."""
    images, features = workspace.images(), stored_options(workspace).features
    own_vectors = workspace.vector_width() > 0
    intact = np.array(
        [workspace.is_intact(image) for image in progress(images, "Finding images")], bool
    )
    known = np.flatnonzero(
        [
            ok or own_vectors or is_cached(i.digest, features)
            for i, ok in zip(images, intact, strict=True)
        ]
    )
    if len(known) < 2:
        raise InputError(f"Found {len(known)} of this workspace's images; pass --data with more.")
    memory = workspace_memory(workspace, images, known, features, progress)
    if workspace.setting("examined_up_to", 0) < images[-1].id:
        images = _cut_new_tracks(workspace, images, logged(workspace, images).replace(kept=memory))
    state, linked_at = logged(workspace, images), None
    if workspace.setting("linked_up_to", 0) >= images[-1].id:
        current = workspace.setting("linked_revision") == workspace.setting("revision", 0)
        linked_at = state.answers if current else -1
    hidden, merges = tuple(np.flatnonzero(~intact).tolist()), state.people.merges()
    return images, state.replace(
        kept=memory, hidden=hidden, linked_at=linked_at, merges_at_update=merges
    )
