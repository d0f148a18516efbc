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
from tma_jax.identity import Source
from tma_jax.identity.ids import Ledger, assign_ids
from tma_jax.storage.records import Records
from tma_jax.storage.rows import PHOTO, Answer, Image
from tma_jax.storage.store import Store
from tma_jax.workspace.holdings import Holdings

AN_ID = re.compile(r"person_(\d+)")


def store_ids(records: Records, held: Holdings, ledger: Ledger) -> None:
    """Writes all in which the ledger differs from that of the holdings."""
    old, firsts = held.ledger, held.firsts
    changed = firsts[
        ((ledger.ids != old.ids) | (ledger.probabilities != old.probabilities))[firsts]
    ]
    rows = zip(*(column[changed].tolist() for column in ledger[:3]), strict=True)
    moved = {n: place for n, place in ledger.anchors.items() if place != old.anchors.get(n)}
    records.assign(list(rows), {n: int(held.numbers[place]) for n, place in moved.items()})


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
    held = Holdings(store, records, records.people_of(images))
    if not images or not held.places.keys() >= set(images):
        raise StaleError(
            "One of these tracks is no longer in the workspace, so nothing was stored."
        )
    return held


def in_tracks(held: Holdings, images: Iterable[int]) -> np.ndarray:
    """A mask of all the images of these images' tracklets."""
    return np.isin(held.track, held.track[[held.places[number] for number in images]])


def _regroup(
    records: Records,
    before: Holdings,
    ledger: Ledger | None = None,
    moving: np.ndarray | bool = True,
) -> None:
    """Gives the `moving` images the IDs that follow from the answers as they are now."""
    records.add_guesses(before.as_guesses(before.implied_links))  # An undo then restores the ID.
    held = Holdings(before.store, records, before.members)
    people = held.stored_state.people
    groups = np.where(moving, people.believing(np.inf).person, -1 - held.ids)
    ledger = assign_ids(
        people,
        groups,
        ledger or held.ledger,
        by_size=False,
        times=held.times,
        next_id=records.next_id(),
    )
    # A track that is alone, before or after, owes its new place to the person and not to the model.
    alone = (np.bincount(ids[held.firsts])[ids] == 1 for ids in (held.ids, ledger.ids))
    certain = np.logical_xor(*alone)
    store_ids(
        records, held, ledger._replace(probabilities=np.where(certain, 1, ledger.probabilities))
    )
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
    """The tokens of those with that vote, between two masks of images."""
    first, second, votes, _, _ = held.answer_log(held.answers)
    between = (one[first] & other[second] | one[second] & other[first]) & (votes == vote)
    return [answer.token for answer in itertools.compress(held.answers, between)]


def _leaders(held: Holdings, mask: np.ndarray) -> list[int]:
    """One image for each group of tracks that answers have joined, since one answer covers it."""
    places = np.flatnonzero(mask)
    return places[np.unique(held.state.people.person[places], return_index=True)[1]].tolist()


def _new_answers(held: Holdings, pairs: Iterable[Sequence[int]], vote: int) -> list[Answer]:
    action, images = uuid.uuid4().hex, (held.numbers[list(pair)].tolist() for pair in pairs)
    return [Answer(f"{action}-{n}", action, a, b, vote) for n, (a, b) in enumerate(images)]


def join(store: Store, records: Records, images: Sequence[int]) -> None:
    """Their tracks are all one person. Earlier answers to the contrary are corrected."""
    held = holdings_around(store, records, images)
    own, people = in_tracks(held, images), held.state.people
    if len(names := sorted(held.names.values())) > 1:
        raise InputError(f"{' and '.join(names)} are different people; give them one name.")
    at_once = people.log.by(Source.TOGETHER)
    if (own[at_once.first] & own[at_once.second]).any():
        raise InputError("One camera saw two of these tracks at once, so they are two people.")
    cameras = people.cameras[np.unique(held.track[own])]
    if held.options.one_to_one and len(set(cameras)) < len(cameras):
        raise InputError("Two of these are from one camera, which --one_to_one rules out.")
    records.amend_answers(dict.fromkeys(_answers_between(held, own, own, DIFFERENT), SAME))
    records.add_answers(_new_answers(held, itertools.pairwise(_leaders(held, own)), SAME))
    _regroup(records, held)


def leave(records: Records, held: Holdings, leaving: np.ndarray) -> Ledger:
    """Returns a ledger in which the IDs stay with the other tracks, and moves the names there."""
    ids = np.where(leaving, -1, held.ids)
    ledger = held.ledger._replace(ids=ids).reanchored(held.times)
    for person in held.names.keys() & set(ids.tolist()):
        places = np.flatnonzero(leaving & (held.ids == person))
        if named := [held.images[n] for n in places if held.images[n].identity]:
            heir = held.images[ledger.anchors[person]]._replace(identity=held.names[person])
            records.put_images([*(image._replace(identity="") for image in named), heir])
    return ledger


def split(store: Store, records: Records, images: Sequence[int]) -> None:
    """Their tracks do not show the person of the rest of their ID, which keeps the ID and name.

    An enrolled photo is what its name stands for, so that name and ID go with the photo.
    """
    held = holdings_around(store, records, images)
    leaving, photos = in_tracks(held, images), [n for n in held.firsts if held.kind(n) == PHOTO]
    if len(held.members) > 1:
        raise StaleError("These tracks no longer have one ID. Check them, and try again.")
    if leaving.all():
        raise InputError("Choose some of a person's tracks, but not all.")
    pairs = np.array(list(itertools.product(_leaders(held, leaving), _leaders(held, ~leaving))))
    records.amend_answers(dict.fromkeys(_answers_between(held, leaving, ~leaving, SAME), DIFFERENT))
    records.add_answers(_new_answers(held, pairs, DIFFERENT))
    ledger = leave(records, held, ~leaving if photos and leaving[photos].all() else leaving)
    _regroup(records, held, ledger, leaving)


def checked_name(name: str) -> str:
    if not isinstance(name, str) or normal_name(name) in ("", "-1"):
        raise InputError(f"{name!r} means no identity; choose another name.")
    return normal_name(name)


def _contested(held: Holdings) -> list[Image]:
    """The images that keep two IDs apart, since they were seen at once or called different."""
    log = held.stored_state.people.log
    apart = log.take((log.vote == DIFFERENT) & (held.ids[log.first] != held.ids[log.second]))
    return [held.images[n] for n in np.union1d(apart.first, apart.second)]


def name(store: Store, records: Records, person: int, text: str) -> int:
    """Returns the ID that has the name. That of someone else makes the two one person.

    No text removes the name.
    """
    namesakes = records.people_of(
        image.id for image in records.images_with("identity", [text or None])
    )
    held = Holdings(store, records, {person, *namesakes})
    own: list[Image] = [held.images[n] for n in np.flatnonzero(held.ids == person)]
    named = [image for image in own if image.identity] or [held.images[held.ledger.anchors[person]]]
    if len(held.members) > 1:
        named += _contested(held)  # Linking would part them, unless they are named too.
    records.put_images([image._replace(identity=text) for image in named])
    survivor = min(held.members)
    store_ids(records, held, held.ledger._replace(ids=np.full(len(held.ids), survivor)))
    records.note("revision")
    return survivor
