"""What a person says about who is who. Each edit is part of one short transaction.

An edit reads only the IDs that it names, so it cannot move any other track.
"""

import itertools
import re
import uuid
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from tma_jax.data.pairs import DIFFERENT, SAME
from tma_jax.data.samples import normal_name
from tma_jax.errors import InputError, StaleError
from tma_jax.identity import Log, Source
from tma_jax.identity.ids import LEAST_LINK
from tma_jax.identity.log import OUTRIGHT
from tma_jax.linking.assignment import (
    NO_ID,
    Assignment,
    inside,
    merge_order,
    surest_first,
    with_ids,
)
from tma_jax.storage.records import Records
from tma_jax.storage.rows import Answer
from tma_jax.storage.store import Store
from tma_jax.workspace.holdings import Holdings, store_assignment

AN_ID = re.compile(r"person_(\d+)")


def find_person(records: Records, text: str) -> int:
    """The ID that a name, an ID, an earlier ID or the name of one image stands for."""
    named = [image.id for image in records.images_with("identity", [normal_name(text) or None])]
    if not named and (number := AN_ID.fullmatch(text.strip())):
        named = [records.anchors().get(int(number[1]), 0)]
    named = named or [image.id for image in records.images_with("name", [text, normal_name(text)])]
    if not (people := records.people_of(named)):
        raise InputError(f"No person or image is named {text!r}; see `tma workspace export`.")
    return min(people)


def holdings_around(store: Store, records: Records, images: Sequence[int]) -> Holdings:
    """The whole IDs of these images."""
    held, owners = Holdings(store, records, records.people_of(images)), records.owners(images)
    if not images or not all(owners.get(image) in held.places for image in images):
        raise StaleError(
            "One of these tracks is no longer in the workspace, so nothing was stored."
        )
    return held


def in_tracks(held: Holdings, images: Iterable[int]) -> np.ndarray:
    """A mask of these images' tracklets."""
    return np.isin(np.arange(len(held.ids)), list(map(held.place, images)))


def _groups(held: Holdings, withdrawn: Log) -> np.ndarray:
    """The IDs, joined and parted as the answers now say.

    Once a "different" is withdrawn, the model's links join again. Once a "same" is, its two sides
    part unless those links hold them together.
    """
    links, people, no_pairs = held.assignment.links, held.people, np.zeros((0, 2), int)
    if not held.options.self_link:
        return people.person
    across = surest_first(links, held.options.min_probability)
    across = across if (withdrawn.vote == DIFFERENT).any() else no_pairs
    linked = people.joined(surest_first(links.take(inside(links, held.ids)), LEAST_LINK), across)
    parted = withdrawn.take(withdrawn.vote == SAME)
    parted = Log.of(parted.first, parted.second, DIFFERENT, Source.TOGETHER, OUTRIGHT)
    return linked.with_log(linked.log.plus(parted)).joined(merge_order(held.ids, links)).person


def _regroup(
    records: Records,
    before: Holdings,
    assignment: Assignment | None = None,
    moving: np.ndarray | bool = True,
) -> None:
    """Gives the `moving` tracklets the IDs that follow from the answers as they are now."""
    held = Holdings(before.store, records, before.members)
    standing = {(one.token, one.vote) for one in held.answers}
    withdrawn = [one for one in before.answers if (one.token, one.vote) not in standing]
    groups = np.where(moving, _groups(held, before.answer_log(withdrawn)), -1 - held.ids)
    new = with_ids(
        assignment or held.assignment,
        held.people,
        groups,
        by_size=False,
        times=held.column("first_time"),
        next_id=records.next_id(),
    )
    # A track that is alone, before or after, owes its new place to the person and not to the model.
    was_alone, is_alone = (np.bincount(ids)[ids] == 1 for ids in (held.ids, new.ids))
    new = new._replace(probabilities=np.where(was_alone != is_alone, 1, new.probabilities))
    store_assignment(records, held, new)
    records.note("revision")


def answer(
    store: Store,
    records: Records,
    new: Sequence[Answer] = (),
    amended: Mapping[str, int | None] = {},
) -> None:
    """Adds answers, or changes them by their tokens. None withdraws one."""
    tokens = {*amended, *(one.token for one in new)}
    concerned = [*new, *(one for one in records.answers() if one.token in tokens)]
    if concerned:
        before = holdings_around(
            store, records, [n for x in concerned for n in (x.first, x.second)]
        )
        records.amend_answers(amended)
        records.add_answers(new)
        _regroup(records, before)
        records.note("evidence")


def _answers_between(held: Holdings, one: np.ndarray, other: np.ndarray, vote: int) -> list[str]:
    """The tokens of those with that vote, between two masks of tracklets."""
    first, second, votes, _, _ = held.answer_log(held.answers)
    between = (one[first] & other[second] | one[second] & other[first]) & (votes == vote)
    return [answer.token for answer in itertools.compress(held.answers, between)]


def _leaders(held: Holdings, mask: np.ndarray) -> list[int]:
    """One place for each group of tracks that answers have joined, since one answer covers it."""
    places = np.flatnonzero(mask)
    return places[np.unique(held.people.person[places], return_index=True)[1]].tolist()


def _new_answers(held: Holdings, pairs: Iterable[Sequence[int]], vote: int) -> list[Answer]:
    action, images = uuid.uuid4().hex, (held.numbers[list(pair)].tolist() for pair in pairs)
    return [Answer(f"{action}-{n}", action, a, b, vote) for n, (a, b) in enumerate(images)]


def join(store: Store, records: Records, images: Sequence[int]) -> None:
    """Their tracks are all one person. Earlier answers to the contrary are corrected."""
    held = holdings_around(store, records, images)
    own, people = in_tracks(held, images), held.people
    if len(names := sorted(held.names.values())) > 1:
        raise InputError(f"{' and '.join(names)} are different people; give them one name.")
    at_once = people.log.by(Source.TOGETHER)
    if (own[at_once.first] & own[at_once.second]).any():
        raise InputError("One camera saw two of these tracks at once, so they are two people.")
    cameras = people.cameras[own]
    if held.options.one_to_one and len(set(cameras)) < len(cameras):
        raise InputError("Two of these are from one camera, which --one_to_one rules out.")
    records.amend_answers(dict.fromkeys(_answers_between(held, own, own, DIFFERENT), SAME))
    records.add_answers(_new_answers(held, itertools.pairwise(_leaders(held, own)), SAME))
    _regroup(records, held)


def leave(records: Records, held: Holdings, leaving: np.ndarray) -> Assignment:
    """Returns an assignment whose IDs stay with the other tracks, and moves the names there."""
    ids = np.where(leaving, NO_ID, held.ids)
    assignment = held.assignment._replace(ids=ids).reanchored(held.column("first_time"))
    for person in held.names.keys() & set(ids.tolist()):
        own = [held.tracklets[n] for n in np.flatnonzero(leaving & (held.ids == person))]
        if named := [one.id for one in own if one.name]:
            records.put_name(named, "")
            records.put_name([held.tracklets[assignment.anchors[person]].id], held.names[person])
    return assignment


def split(store: Store, records: Records, images: Sequence[int]) -> None:
    """Their tracks do not show the person of the rest of their ID, which keeps the ID and name.

    An enrolled photo is what its name stands for, so that name and ID go with the photo.
    """
    held = holdings_around(store, records, images)
    leaving, photos = in_tracks(held, images), held.column("is_photo", bool)
    if len(held.members) > 1:
        raise StaleError("These tracks no longer have one ID. Check them, and try again.")
    if leaving.all():
        raise InputError("Choose some of a person's tracks, but not all.")
    pairs = np.array(list(itertools.product(_leaders(held, leaving), _leaders(held, ~leaving))))
    records.amend_answers(dict.fromkeys(_answers_between(held, leaving, ~leaving, SAME), DIFFERENT))
    records.add_answers(_new_answers(held, pairs, DIFFERENT))
    assignment = leave(
        records, held, ~leaving if photos.any() and leaving[photos].all() else leaving
    )
    _regroup(records, held, assignment, leaving)


def checked_name(name: str) -> str:
    if not isinstance(name, str) or normal_name(name) in ("", "-1"):
        raise InputError(f"{name!r} means no identity; choose another name.")
    return normal_name(name)


def _contested(held: Holdings) -> list[int]:
    """The places of the tracklets that keep two IDs apart, as they were called different."""
    log = held.people.answers
    apart = log.take((log.vote == DIFFERENT) & (held.ids[log.first] != held.ids[log.second]))
    return np.union1d(apart.first, apart.second).tolist()


def name(store: Store, records: Records, person: int, text: str) -> int:
    """Returns the ID that has the name. That of someone else makes the two one person.

    No text removes the name.
    """
    namesakes = records.people_of(
        image.id for image in records.images_with("identity", [text or None])
    )
    held = Holdings(store, records, {person, *namesakes})
    named = [n for n in held.members[person] if held.tracklets[n].name]
    named = named or [held.assignment.anchors[person]]
    if len(held.members) > 1:
        named += _contested(held)  # Linking would part them, unless they are named too.
    records.put_name(held.numbers[named].tolist(), text)
    survivor = min(held.members)
    store_assignment(records, held, held.assignment._replace(ids=np.full(len(held.ids), survivor)))
    records.note("revision")
    return survivor
