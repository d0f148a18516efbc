"""Linking works on a snapshot. Its result is committed on top of whatever has happened since."""

import time

import numpy as np

from tma_jax.data.tracks import middles
from tma_jax.linking import link as linking
from tma_jax.linking.assignment import NO_ID, Assignment, inside, merge_order, with_ids
from tma_jax.linking.gallery import Site
from tma_jax.linking.metric import Scatter
from tma_jax.linking.tracklets import Pairs, Tracklets
from tma_jax.numerics.compiled import blocks, pad_to
from tma_jax.progress import Progress
from tma_jax.storage.records import Records
from tma_jax.storage.rows import FRAGMENT, StoredTracklet
from tma_jax.workspace.holdings import Holdings, OpenStore, store_assignment
from tma_jax.workspace.intake.descriptions import Descriptor, describe_all

_READ_AT_ONCE = 10_000


def is_due(records: Records) -> bool:
    """Whether there are tracks or answers that the last linking has not seen."""
    book = records.book
    unseen = book.options.get("self_link") and records.last_image() > book.linked_up_to
    return bool(unseen or records.last_unlinked() or book.evidence != book.linked_evidence)


def is_comparable(tracklet: StoredTracklet) -> bool:
    """A fragment's crops mostly show whoever hides it, so nobody is linked to it by them."""
    return not tracklet.dismissed and (tracklet.kind != FRAGMENT or bool(tracklet.name))


def _site(store: OpenStore, held: Holdings) -> Site | None:
    """The IDs that the user has dismissed get no vectors, so nobody is linked to them."""
    wanted = ~np.isin(held.ids, held.ids[held.column("dismissed", bool)])
    wanted &= np.array(list(map(is_comparable, held.tracklets)), bool)
    times = middles(held.column("first_time"), held.column("last_time"))
    columns = held.cameras, held.column("delivery", int), times
    parts, scatter = [], None
    with store.reading() as records:
        descriptor = Descriptor.of(store, records)
        for block in blocks(len(times), _READ_AT_ONCE):  # All crops at once could fill the memory.
            numbers = held.numbers[block]
            _, owned_by, vectors = records.descriptions(
                numbers[wanted[block]].tolist(), descriptor.key
            )
            owners = numbers.searchsorted(owned_by)
            parts.append(Tracklets.of(vectors, owners, *(column[block] for column in columns)))
            if len(vectors):
                own = Scatter.within(vectors, owners)
                scatter = own if scatter is None else scatter.plus(own)
    if scatter is None:
        return None
    width = len(scatter.matrix)
    parts = [part._replace(means=pad_to(part.means, part.size, width)) for part in parts]
    return Site(
        Tracklets._make(map(np.concatenate, zip(*parts, strict=True))),
        scatter,
        apart=Pairs(),
        traits=np.zeros((len(times), 0), bool),
        pretrained=descriptor.pretrained,
    )


def _proposal(store: OpenStore, held: Holdings, progress: Progress) -> Assignment:
    """Its IDs only label the groups."""
    book, options = held.book, held.options
    if not options.self_link:
        return held.assignment._replace(ids=np.full(len(held.ids), NO_ID))
    if not (site := _site(store, held)):
        return held.assignment
    descriptor = None if held.vector_width else options.features
    request = linking.Request(
        unseen=held.column("last_image", int) > book.linked_up_to,
        min_probability=options.min_probability,
        descriptor=descriptor,
        new_features=book.linked_features != descriptor,
        new_evidence=book.evidence != book.linked_evidence,
        new_threshold=book.linked_min_probability not in (None, options.min_probability),
    )
    constraints = linking.Constraints(
        held.people,
        pinned=held.vouched_for | held.in_view(time.time()) | options.keep_ids,
        local_people=held.column("local_person", int),
        local_probabilities=held.column("local_probability"),
        windows=held.column("window", int),
    )
    return linking.link(site, constraints, held.assignment, request, progress)


def _commit(records: Records, now: Holdings, proposal: Assignment, touched: np.ndarray) -> None:
    """Hands out the IDs. Those that have a `touched` tracklet stay whole, since an edit wins."""
    stored = now.assignment
    known = np.isin(now.numbers, proposal.numbers)
    place = proposal.numbers.searchsorted(now.numbers[known])
    proposed, chances = np.full(len(known), NO_ID), stored.probabilities.copy()
    proposed[known] = proposal.ids[place]
    chances[known & ~touched] = proposal.probabilities[place[~touched[known]]]
    place_now = np.full(len(proposal.numbers), -1)
    place_now[place] = np.flatnonzero(known)
    links = proposal.links.among(place_now)

    pinned = np.where(np.isin(now.ids, now.ids[touched]), now.ids, NO_ID)
    groups = now.people.joined(merge_order(pinned, stored.links), merge_order(proposed, links))
    new = with_ids(
        stored._replace(probabilities=chances),
        now.people,
        groups.person,
        by_size=not now.options.keep_ids,
        times=now.column("first_time"),
        next_id=records.next_id(),
    )
    store_assignment(records, now, new)
    pairs, values = stored.links.take(inside(stored.links, pinned)).plus(links)
    records.replace_links(
        Pairs(now.numbers[stored.links.pairs], stored.links.values),
        Pairs(now.numbers[pairs], values),
    )


def link(store: OpenStore, progress: Progress) -> None:
    """Gives new tracks their IDs, and takes in the answers. It may move any track."""
    describe_all(store, progress)
    with store.reading() as records:
        if not is_due(records):
            return
        unlinked = records.last_unlinked()
        before = store.holdings_in(records, unlinked)
    proposal = _proposal(store, before, progress)
    in_view = before.numbers[before.in_view(time.time())].tolist()
    with store.writing() as records:
        now = before
        if records.last_change != before.last_change:
            now = Holdings(store, records, unlinked_up_to=unlinked, earlier=before)
        records.begin_linking()
        if now.tracklets:
            touched = np.isin(now.numbers, [*records.changed_since(before.last_change), *in_view])
            _commit(records, now, proposal, touched)
        last_image = int(before.column("last_image", int).max(initial=0))
        records.note(
            linked_evidence=before.book.evidence,
            # A track in view has more to show, so the next linking takes it as new.
            linked_up_to=min(in_view) - 1 if in_view else last_image,
            linked_answers=len(before.answers),
            linked_min_probability=before.options.min_probability,
            linked_features=None if before.vector_width else str(before.options.features),
            linked_at=time.time(),
        )
