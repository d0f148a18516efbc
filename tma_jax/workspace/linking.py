"""Linking works on a snapshot. Its result is committed on top of whatever has happened since."""

import time
from collections.abc import Sequence

import numpy as np

from tma_jax.adaptation import State
from tma_jax.adaptation.linking import Described, links_are_stale, relinked
from tma_jax.identity import Source, ids
from tma_jax.progress import Progress
from tma_jax.storage.records import Records
from tma_jax.storage.rows import PHOTO, Guess
from tma_jax.storage.store import Store
from tma_jax.workspace.corrections.edits import store_ids
from tma_jax.workspace.holdings import Holdings
from tma_jax.workspace.intake.descriptions import Descriptor, as_rows, describe_all

_LINKS = (Source.GUESS, Source.REPORTED)


def is_due(records: Records) -> bool:
    """Whether there are tracks or answers that the last linking has not seen."""
    book = records.book
    unseen = book.options.get("self_link") and records.last_image() > book.linked_up_to
    return bool(unseen or records.last_unlinked() or book.evidence != book.linked_evidence)


def _proposal(store: Store, held: Holdings, progress: Progress) -> State:
    if not held.options.self_link or not links_are_stale(held.state):
        return held.state
    with store.reading() as records:
        descriptor = Descriptor.of(store, records)
        vectors = records.descriptions(held.places, descriptor.key)
    if not vectors:
        return held.state
    samples, in_view = (
        np.searchsorted(held.numbers, numbers)
        for numbers in (sorted(vectors), held.in_view(time.time()))
    )
    rows = as_rows(vectors[number] for number in sorted(vectors))
    photos = np.array([place for place in held.firsts if held.kind(place) == PHOTO], int)
    continuity = held.box_evidence[1]
    described = Described(samples, rows, descriptor.pretrained, continuity, in_view, photos)
    return relinked(held.state, progress, described)


def commit(
    records: Records, now: Holdings, links: Sequence[Guess], pinned: np.ndarray, chances: np.ndarray
) -> None:
    """Hands out the IDs that follow from the links. The `pinned` images' IDs stay whole."""
    state = now.state
    log, settings = state.people.log, state.selection
    kept = (
        (log.source == Source.REPORTED)
        & pinned[log.first]
        & (now.ids[log.first] == now.ids[log.second])
    )
    log = log.take(kept | ~np.isin(log.source, _LINKS)).plus(now.link_log(links))
    people, groups = ids.held(state.people.with_log(log), settings.min_probability)
    ledger = now.ledger._replace(probabilities=chances)
    by_size, next_id = not settings.keep_ids, records.next_id()
    ledger = ids.assign_ids(
        people, groups, ledger, by_size=by_size, times=now.times, next_id=next_id
    )
    store_ids(records, now, ledger)
    records.add_guesses(dict.fromkeys(now.as_guesses(people.log.by(*_LINKS))), instead=True)


def link(store: Store, progress: Progress) -> None:
    """Gives new tracks their IDs, and takes in the answers. It may move any track."""
    describe_all(store, progress)
    with store.reading() as records:
        if not is_due(records):
            return
        unlinked = records.last_unlinked()
        before = Holdings(store, records, unlinked_up_to=unlinked)
    proposal = _proposal(store, before, progress) if before.images else before.state
    links = before.as_guesses(proposal.people.log.by(*_LINKS))
    in_view = before.in_view(time.time())
    with store.writing() as records:
        now = before
        if records.last_change != before.last_change:
            now = Holdings(store, records, unlinked_up_to=unlinked)
        touched = np.isin(now.numbers, [*records.changed_since(before.last_change), *in_view])
        pinned = np.isin(now.ids, now.ids[touched]) & (now.ids >= 0)
        proposed = np.isin(now.numbers, before.numbers) & ~touched[now.track]
        chances = now.ledger.probabilities.copy()
        chances[proposed] = proposal.ledger.probabilities[
            before.numbers.searchsorted(now.numbers[proposed])
        ]
        if now.images:
            commit(records, now, links, pinned, chances[now.track])
        records.note(
            linked_evidence=before.book.evidence,
            # A track in view has more to show, so the next linking takes it as new.
            linked_up_to=min(in_view) - 1 if in_view else int(before.numbers.max(initial=0)),
            linked_answers=len(before.answers),
            linked_min_probability=before.options.min_probability,
            linked_at=time.time(),
            wholly_linked=(proposal.descriptor, proposal.linked.in_full),
        )
