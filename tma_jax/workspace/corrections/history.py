"""Records the rows that an edit changes, and puts them back when it is undone."""

import collections
import contextlib
import dataclasses
import uuid
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from tma_jax.data.tracks import date_text
from tma_jax.errors import InputError, StaleError
from tma_jax.storage.edit_history import StoredEdit
from tma_jax.storage.records import Records
from tma_jax.storage.rows import Answer

# The kind of edit that only adds answers. The history lists those answers in its place.
QUESTION = "question"
# These are stored. The first three are keyed by tracklet, an anchor by ID, and an answer by token.
_ID, _NAME, _DISMISSED, _ANCHOR, _ANSWER = "id", "name", "dismissed", "anchor", "answer"
_Rows = dict[tuple[str, Any], Any]


class Edit(NamedTuple):
    """A correction in a workspace's history.

    Attributes:
        number: by which it can be undone.
        date: when it was made, in UTC.
        description: what it did, as a sentence.
        undone: whether it has been taken back.
    """

    number: int
    date: str
    description: str
    undone: bool


@dataclasses.dataclass
class Draft:
    """What an edit says of itself while it runs."""

    kind: str
    shown: Sequence[int]  # the images that stand for it
    action: str = dataclasses.field(default_factory=lambda: uuid.uuid4().hex)
    description: str = ""  # it may hold no name that the edit leaves as it is, or erasing misses it


def _rows(records: Records, tracklets: Sequence[int]) -> _Rows:
    """All that an edit can change about these tracklets, in the form that JSON gives back."""
    rows: _Rows = {(_ANCHOR, n): anchor for n, anchor in records.anchors(tracklets).items()}
    rows |= {(_ANSWER, one.token): list(one) for one in records.answers(tracklets)}
    for one in records.tracklets(tracklets):
        rows[_ID, one.id] = [one.person, one.probability]
        rows[_NAME, one.id] = one.name
        rows[_DISMISSED, one.id] = one.dismissed
    return rows


def _people(rows: _Rows) -> dict[int, int]:
    return {key: row[0] for (table, key), row in rows.items() if table == _ID}


def _by_table(changes: Sequence[list]) -> dict[str, dict[Any, tuple[Any, Any]]]:
    tables = collections.defaultdict[str, dict](dict)
    for table, key, before, after in changes:
        tables[table][key] = before, after
    return tables


@contextlib.contextmanager
def recording(records: Records, tracklets: Sequence[int], draft: Draft) -> Iterator[None]:
    """Goes around an edit that changes only these tracklets."""
    before = _rows(records, tracklets)
    yield
    after = _rows(records, tracklets)
    both = ([*key, before.get(key), after.get(key)] for key in before | after)
    if not (changes := [change for change in both if change[-2] != change[-1]]):
        return
    tables, old, new = _by_table(changes), _people(before), _people(after)
    answers = [Answer(*row) for rows in tables[_ANSWER].values() for row in rows if row]
    images = {*draft.shown, *tables[_ID], *tables[_NAME], *tables[_DISMISSED]}
    images |= {image for one in answers for image in (one.first, one.second)}
    images |= {anchor for anchors in tables[_ANCHOR].values() for anchor in anchors if anchor}
    content = {
        "description": draft.description,
        "shown": list(draft.shown),
        "images": sorted(images),
        "merged_away": sorted(set(old.values()) - set(new.values())),
        "changes": changes,
    }
    records.history.add(
        draft.action,
        draft.kind,
        moved=sum(old[number] != new[number] for number in old),
        new_ids=len(set(new.values())) - len(set(old.values())),
        content=content,
        tracklets=set(records.owners(images).values()),
        names={name for names in tables[_NAME].values() for name in names if name},
    )


def described(records: Records, stored: StoredEdit) -> Edit:
    description = content_of(records, stored.number)["description"]
    return Edit(stored.number, date_text(stored.created), description, bool(stored.undone))


def listed(records: Records) -> list[StoredEdit]:
    """The edits that the history shows, the oldest first."""
    return [edit for edit in records.history.edits() if edit.kind != QUESTION]


def content_of(records: Records, number: int) -> dict[str, Any]:
    if not (content := records.history.content(number)):
        raise InputError(f"There is no edit {number}. Erasing a track deletes the edits about it.")
    return content


def _restore_answers(records: Records, changes: dict[str, tuple], now: _Rows) -> None:
    """An answer that has been changed again stays as it is."""
    due = {
        token: before
        for token, (before, after) in changes.items()
        if now.get((_ANSWER, token)) == after
    }
    records.amend_answers(dict.fromkeys(due))
    records.add_answers([Answer(*row) for row in due.values() if row])


def _restore_ids(records: Records, tables: dict, merged_away: Sequence[int], now: _Rows) -> dict:
    """Returns each tracklet's new ID. One that has left the ID that the edit gave it stays."""
    people, anchors = _people(now), records.anchors()

    def today(person: int) -> int:
        """The ID that an earlier one leads to."""
        return people.get(anchors.get(person, 0), person)

    rows = [
        (number, before[0] if before[0] in merged_away else today(before[0]), before[1])
        for number, (before, after) in tables[_ID].items()
        if people[number] == today(after[0])
    ]
    people |= {number: person for number, person, _ in rows}
    restored = {
        person: before
        for person, (before, _) in tables[_ANCHOR].items()
        if before and people[before] == person
    }
    # An ID that returns needs an anchor among its own tracklets.
    for number, person, _ in rows:
        if person in merged_away and people.get(restored.get(person, anchors[person])) != person:
            restored[person] = number
    records.assign(rows, restored)
    return people


def _restore_names(records: Records, changes: dict[int, tuple], people: dict[int, int]) -> None:
    current = {one.id: one.name for one in records.tracklets(people)}
    for number, (before, _) in changes.items():
        records.put_name([number], before)
    wanted = {before for before, _ in changes.values()} - {""}
    holders = {image.tracklet for image in records.images_with("identity", wanted)}
    named = {(one.person, one.name) for one in records.tracklets({*people, *holders}) if one.name}
    is_one_to_one = len(named) == len(dict(named)) == len({name for _, name in named})
    if not is_one_to_one or any(current[n] != after for n, (_, after) in changes.items()):
        raise StaleError("A later edit has changed one of these names. Undo that one first.")


def restore(records: Records, number: int) -> set[int]:
    """Puts back what an edit changed, and returns the IDs that are concerned."""
    content = content_of(records, number)
    if not records.history.mark_undone(number):
        raise StaleError(f"Edit {number} has been undone already.")
    tables = _by_table(content["changes"])
    now = _rows(records, records.tracklets_of(records.people_of(content["images"])))
    _restore_answers(records, tables[_ANSWER], now)
    people = _restore_ids(records, tables, content["merged_away"], now)
    _restore_names(records, tables[_NAME], people)
    for tracklet, (before, _) in tables[_DISMISSED].items():
        records.dismiss([tracklet], before)
    return set(people.values())
