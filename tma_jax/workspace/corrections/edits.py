"""What a person says about who is who. Each edit is part of one short transaction.

An edit reads only the IDs that it names, so it cannot move any other track. Each is recorded, and
can be undone.
"""

import itertools
import re
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from tma_jax.data.pairs import DIFFERENT, SAME, UNKNOWN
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
from tma_jax.wording import counted
from tma_jax.workspace.corrections import history
from tma_jax.workspace.corrections.conflicts import (
    ASK,
    LEAVE_OUT,
    MERGE,
    ConflictError,
    conflicts,
    in_one_camera,
)
from tma_jax.workspace.corrections.history import QUESTION, Draft, recording
from tma_jax.workspace.holdings import DISMISSED, Holdings, person_id, store_assignment

AN_ID = re.compile(r"person_(\d+)")
_VERDICTS = {SAME: "same", DIFFERENT: "different", UNKNOWN: "unsure"}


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


def _store_groups(
    records: Records, held: Holdings, assignment: Assignment, groups: np.ndarray
) -> None:
    new = with_ids(
        assignment,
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
    _store_groups(records, held, assignment or held.assignment, groups)


def _ends(answers: Iterable[Answer]) -> list[int]:
    return list(dict.fromkeys(image for one in answers for image in (one.first, one.second)))


def _ids_text(records: Records, images: Iterable[int]) -> str:
    *others, last = map(person_id, sorted(records.people_of(images)))
    return f"{', '.join(others)} and {last}" if others else last


def _correction_text(known: Sequence[Answer], votes: Mapping[str, int | None]) -> str:
    if len(known) > 1:
        return f"Changed or withdrew {len(known)} answers."
    number, before, vote = known[0].number, _VERDICTS[known[0].vote], votes[known[0].token]
    if vote is None:
        return f"Withdrew answer {number}, which was “{before}”."
    return f"Changed answer {number} from “{before}” to “{_VERDICTS[vote]}”."


def answer(
    store: Store,
    records: Records,
    new: Sequence[Answer] = (),
    amended: Mapping[str, int | None] = {},
) -> None:
    """Adds answers, or changes them by their tokens. None withdraws one."""
    votes = {**amended, **{one.token: one.vote for one in new}}
    known = [one for one in records.answers() if one.token in votes]
    if not (images := _ends([*new, *known])):
        return
    before = holdings_around(store, records, images)
    if known:
        draft = Draft("correction", _ends(known[:1]), description=_correction_text(known, votes))
    else:
        draft = Draft(QUESTION, images[:2], new[0].action, f"Gave {counted(len(new), 'answer')}.")
    with recording(records, before.numbers.tolist(), draft):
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


def _firm_answers(
    held: Holdings, action: str, pairs: Iterable[Sequence[int]], vote: int
) -> list[Answer]:
    images = (held.numbers[list(pair)].tolist() for pair in pairs)
    return [Answer(f"{action}-{a}-{b}", action, a, b, vote, firm=True) for a, b in images]


def _merge(store: Store, records: Records, joins: Sequence[Answer], decided: str) -> str:
    """Stores the `joins` as firm answers, and gives their IDs one ID. Returns a sentence."""
    held = holdings_around(store, records, images := _ends(joins))
    joined, parts = list(map(held.place, images)), _ids_text(records, images)
    found = conflicts(held, joined, {one.token for one in joins})
    if found and decided == ASK:
        raise ConflictError(found)
    leaving = np.isin(held.numbers, [one.leaving for one in found if decided == LEAVE_OUT])
    anchors = leave(records, held, leaving).anchors

    outdated = _answers_between(held, ~leaving, ~leaving, DIFFERENT)
    outdated += _answers_between(held, leaving, ~leaving, SAME)
    records.amend_answers(dict.fromkeys(outdated))
    exempt = in_one_camera(held, np.flatnonzero(~leaving).tolist())
    records.add_answers([one._replace(firm=True) for one in joins])
    records.add_answers(_firm_answers(held, joins[0].action, exempt, SAME))
    names = [held.names[person] for person in held.ids[joined] if person in held.names]
    rows = records.tracklets(held.places)
    records.put_name([one.id for one in rows if one.name and one.name != names[0]], "")
    if not all(held.not_people.get(held.ids[place]) == DISMISSED for place in joined):
        records.dismiss(held.numbers[~leaving].tolist(), False)

    held = Holdings(store, records, held.members)
    groups = np.where(leaving, -1 - held.ids, 0)
    _store_groups(records, held, held.assignment._replace(anchors=anchors), groups)
    sentence = f"Merged {parts} into {_ids_text(records, images)}."
    if left_out := held.numbers[leaving].tolist():
        sentence += (
            f" Left out {counted(len(left_out), 'track')}, as {_ids_text(records, left_out)}."
        )
    return sentence


def merge(store: Store, records: Records, images: Sequence[int], decided: str = MERGE) -> None:
    """These images show one person, so their IDs become one. Nothing is said of other tracks."""
    held = holdings_around(store, records, images)
    first, *others = {held.ids[place]: place for place in map(held.place, images)}.values()
    if not others:
        raise StaleError(f"These have one ID already, {_ids_text(records, images)}.")
    draft = Draft("merge", images)
    with recording(records, held.numbers.tolist(), draft):
        joins = _firm_answers(held, draft.action, itertools.product([first], others), SAME)
        draft.description = _merge(store, records, joins, decided)


def judge(store: Store, records: Records, answers: Sequence[Answer], decided: str) -> None:
    """`answer` for one probe, where a "same" that meets a conflict becomes a merge."""
    held = holdings_around(store, records, _ends(answers))
    joins = [one for one in answers if one.vote == SAME]
    if not conflicts(held, list(map(held.place, _ends(joins))), {one.token for one in answers}):
        return answer(store, records, answers)
    draft = Draft("merge", _ends(joins), answers[0].action)
    with recording(records, held.numbers.tolist(), draft):
        draft.description = _merge(store, records, joins, decided)
        before = holdings_around(store, records, held.numbers.tolist())
        records.add_answers([one for one in answers if one.vote != SAME])
        _regroup(records, before)
        return records.note("evidence")


def part(store: Store, records: Records, images: Sequence[int]) -> None:
    """Two images, which have different IDs, show two people."""
    held = holdings_around(store, records, images)
    if len(images) != 2 or len(held.members) != 2:
        raise StaleError("These two have one ID by now. Split it instead.")
    draft = Draft("part", images, description=f"Called {_ids_text(records, images)} two people.")
    with recording(records, held.numbers.tolist(), draft):
        pair = list(map(held.place, images))
        records.add_answers(_firm_answers(held, draft.action, [pair], DIFFERENT))
        records.note("revision")


def _one_person(store: Store, records: Records, images: Sequence[int]) -> Holdings:
    if len((held := holdings_around(store, records, images)).members) > 1:
        raise StaleError("These tracks no longer have one ID. Check them, and try again.")
    return held


def confirm(store: Store, records: Records, images: Sequence[int]) -> None:
    """Their tracks, which have one ID, all show one person."""
    held = _one_person(store, records, images)
    own = in_tracks(held, images)
    text = f"Confirmed {counted(own.sum(), 'track')} of {_ids_text(records, images)}."
    draft = Draft("confirm", images, description=text)
    with recording(records, held.numbers.tolist(), draft):
        chain = itertools.pairwise(_leaders(held, own))
        records.amend_answers(dict.fromkeys(_answers_between(held, own, own, DIFFERENT)))
        records.add_answers(_firm_answers(held, draft.action, chain, SAME))
        records.note("revision")


def dismiss(
    store: Store, records: Records, images: Sequence[int], value: bool = True, action: str = ""
) -> None:
    """Their IDs show no person, and are not counted. False takes the mark away."""
    held, who = holdings_around(store, records, images), _ids_text(records, images)
    text = f"Marked {who} as not a person." if value else f"Counted {who} again."
    with recording(records, held.numbers.tolist(), Draft("dismiss", images, action, text)):
        records.dismiss(held.numbers.tolist(), value)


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
    held = _one_person(store, records, images)
    leaving, photos = in_tracks(held, images), held.column("is_photo", bool)
    if leaving.all():
        raise InputError("Choose some of a person's tracks, but not all.")
    others = held.numbers[~leaving].tolist()
    draft = Draft("split", [*images, others[0]])
    with recording(records, held.numbers.tolist(), draft):
        pairs = itertools.product(_leaders(held, leaving), _leaders(held, ~leaving))
        records.amend_answers(dict.fromkeys(_answers_between(held, leaving, ~leaving, SAME)))
        records.add_answers(_firm_answers(held, draft.action, pairs, DIFFERENT))
        photos_leave = photos.any() and leaving[photos].all()
        assignment = leave(records, held, ~leaving if photos_leave else leaving)
        _regroup(records, held, assignment, leaving)
        tracks, source = counted(leaving.sum(), "track"), _ids_text(records, others)
        draft.description = f"Split {tracks} off {source}, as {_ids_text(records, images)}."


def checked_name(name: str) -> str:
    if not isinstance(name, str) or normal_name(name) in ("", "-1"):
        raise InputError(f"{name!r} means no identity; choose another name.")
    return normal_name(name)


def name(store: Store, records: Records, person: int, text: str) -> int:
    """Returns the ID that has the name. That of someone else makes the two one person.

    No text removes the name.
    """
    namesake = [image.id for image in records.images_with("identity", [text or None])[:1]]
    held = Holdings(store, records, {person, *records.people_of(namesake)})
    named = [n for n in held.members[person] if held.tracklets[n].name]
    named = named or [held.assignment.anchors[person]]
    images, earlier = held.numbers[named].tolist(), held.names.get(person, "")
    who = f"{person_id(person)}, earlier {earlier}," if earlier else person_id(person)
    draft = Draft("name", [images[0], *namesake], description=f"Gave {who} the name {text}.")
    if not text:
        draft.description = f"Removed the name {earlier} from {person_id(person)}."
    with recording(records, held.numbers.tolist(), draft):
        records.put_name(images, text)
        if text and text != earlier:
            records.dismiss(held.numbers.tolist(), False)
        if len(held.members) > 1:
            joins = _firm_answers(held, draft.action, [(held.place(namesake[0]), named[0])], SAME)
            draft.description += f" {_merge(store, records, joins, MERGE)}"
        records.note("revision")
    return min(records.people_of(images))


def undo(store: Store, records: Records, number: int) -> str:
    """Restores the answers, IDs and names from before an edit, as far as later answers allow.

    Returns a sentence that says so.
    """
    held = Holdings(store, records, history.restore(records, number))
    _regroup(records, held)
    kind = next(edit.kind for edit in records.history.edits() if edit.number == number)
    if kind in (QUESTION, "correction"):
        records.note("evidence")
    if [one.person for one in records.tracklets(held.places)] != held.ids.tolist():
        return f"Undid edit {number}, but later answers or edits keep some tracks where they are."
    return f"Undid edit {number}."
