"""The history of a workspace's edits: what each changed, so that it can be undone."""

import json
import sqlite3
import time
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

_AMONG = "IN (SELECT value FROM json_each(?))"


class StoredEdit(NamedTuple):
    number: int
    action: str  # that of the answers that it added
    kind: str
    created: float  # seconds since 1970
    last_answer: int  # the highest number that an answer had by then
    moved: int  # how many tracklets changed their ID
    new_ids: int  # how many more IDs there were afterwards; negative for a merge
    undone: bool


class EditHistory:
    """The tables `edits` and `edit_subjects`, within one transaction."""

    def __init__(self, connection: sqlite3.Connection):
        self._connection = connection

    def add(
        self,
        action: str,
        kind: str,
        moved: int,
        new_ids: int,
        content: dict[str, Any],
        tracklets: Iterable[int],
        names: Iterable[str],
    ) -> int:
        """Returns the edit's number. `content` may mention only these tracklets and names."""
        statement = (
            "INSERT INTO edits (action, kind, created, moved, new_ids, content, last_answer) "
            "SELECT ?, ?, ?, ?, ?, ?, coalesce(max(id), 0) FROM answers"
        )
        values = action, kind, time.time(), moved, new_ids, json.dumps(content)
        number = self._connection.execute(statement, values).lastrowid or 0
        subjects: list[tuple] = [(number, tracklet, None) for tracklet in tracklets]
        subjects += [(number, None, name) for name in names]
        self._connection.executemany("INSERT INTO edit_subjects VALUES (?, ?, ?)", subjects)
        return number

    def edits(self) -> list[StoredEdit]:
        """The oldest first."""
        query = f"SELECT {', '.join(StoredEdit._fields)} FROM edits ORDER BY number"
        return list(map(StoredEdit._make, self._connection.execute(query)))

    def latest(self) -> int:
        """The number of the latest edit, or 0."""
        return self._connection.execute("SELECT max(number) FROM edits").fetchone()[0] or 0

    def content(self, number: int) -> dict[str, Any] | None:
        row = self._connection.execute("SELECT content FROM edits WHERE number = ?", [number])
        return next((json.loads(content) for (content,) in row), None)

    def mark_undone(self, number: int) -> bool:
        """Returns whether there was such an edit to undo."""
        statement = "UPDATE edits SET undone = 1 WHERE number = ? AND NOT undone"
        return self._connection.execute(statement, [number]).rowcount > 0

    def forget(self, tracklets: Collection[int], names: Collection[str]) -> None:
        """Deletes the edits that mention these tracklets, or a name that they have or had."""
        about_them = f"SELECT edit FROM edit_subjects WHERE tracklet {_AMONG}"
        query = f"SELECT name FROM edit_subjects WHERE name NOT NULL AND edit IN ({about_them})"
        listed = json.dumps(list(tracklets))
        earlier_names = [name for (name,) in self._connection.execute(query, [listed])]
        self._connection.execute(
            f"DELETE FROM edits WHERE number IN ({about_them} OR name {_AMONG})",
            [listed, json.dumps([*names, *earlier_names])],
        )
