"""The SQL of a workspace: what one transaction can read and write."""

import dataclasses
import json
import sqlite3
import struct
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from tma_jax.linking.tracklets import Pairs
from tma_jax.storage.edit_history import EditHistory
from tma_jax.storage.recordings import RecordingTables
from tma_jax.storage.rows import (
    Answer,
    Bookkeeping,
    Image,
    StoredModel,
    StoredOutput,
    StoredTracklet,
    Tuning,
)

_CHANGES_KEPT = 100_000
_AMONG = "IN (SELECT value FROM json_each(?1))"
_PATH_COLUMNS = 5  # seconds, left, top, width and height, as little-endian float64
# In the order of StoredTracklet's fields.
_TRACKLETS = """
SELECT t.id, t.person, t.probability, t.kind,
    coalesce(t.start, min(i.time)), coalesce(t.end, max(i.time)), t.in_view_until,
    t.local_person, t.local_probability, t.window, t.dismissed,
    CAST(substr(t.path, 1, 8) || substr(t.path, -40, 8) AS BLOB),
    f.camera, f.delivery, f.track, f.name,
    max(i.identity), count(*), max(i.id), min(i.time), max(i.time), max(i.arrived)
FROM tracklets t JOIN images f ON f.id = t.id JOIN images i ON i.tracklet = t.id"""
_SECONDS = StoredTracklet._fields.index("seconds")


def _tracklet(row: tuple) -> StoredTracklet:
    seconds = row[_SECONDS] and struct.unpack("<2d", row[_SECONDS])
    return StoredTracklet._make((*row[:_SECONDS], seconds, *row[_SECONDS + 1 :]))


class Records:
    """One transaction. Vectors pass through it as bytes.

    Attributes:
        book: the bookkeeping.
        history: the user's edits.
        recordings: the videos, with their boxes.
        last_change: the number of the log's last entry when the transaction began.
    """

    def __init__(self, connection: sqlite3.Connection):
        self._connection, self._run = connection, connection.execute
        in_use = {field.name for field in dataclasses.fields(Bookkeeping)}
        self.settings = {
            key: json.loads(value) for key, value in self._run("SELECT * FROM settings")
        }
        self.book = Bookkeeping(
            **{key: self.settings[key] for key in in_use & self.settings.keys()}
        )
        self.last_change, self.history = self.latest_change(), EditHistory(connection)
        self.recordings = RecordingTables(connection)

    def _value(self, query: str, *values: Any) -> int:
        return (self._run(query, values).fetchone() or [0])[0] or 0

    def _where(self, query: str, key: str, among: Iterable | None, ending: str = "") -> Any:
        """The rows whose `key` is among those values, or all rows."""
        if among is None:
            return self._run(f"{query} {ending}")
        return self._run(f"{query} WHERE {key} {_AMONG} {ending}", [json.dumps(list(among))])

    def _rows(self, kind: Any, table: str, key: str, among: Iterable | None = None) -> list:
        query = f"SELECT {', '.join(kind._fields)} FROM {table}"
        return list(map(kind._make, self._where(query, key, among, "ORDER BY rowid")))

    def _each(self, statement: str, rows: Iterable[Any]) -> None:
        self._connection.executemany(statement, rows)

    def touch(self, tracklets: Iterable[int]) -> None:
        """Logs that they have changed."""
        if self.book.linked_change <= self.last_change:
            self._each("INSERT INTO changes (tracklet) VALUES (?)", ([n] for n in set(tracklets)))

    def begin_linking(self) -> None:
        """This transaction may change any row, so the log names only the IDs that change."""
        self.note(linked_change=self.last_change + 1)

    @property
    def has_written(self) -> bool:
        return self._connection.total_changes > 0

    def finish(self) -> None:
        """Logs the transaction. Only changes of IDs are kept for good."""
        if self.has_written:
            number = self._run("INSERT INTO changes DEFAULT VALUES").lastrowid or 0
            old = self.last_change - _CHANGES_KEPT, number - _CHANGES_KEPT
            self._run("DELETE FROM changes WHERE number BETWEEN ? AND ? AND before IS NULL", old)

    def note(self, *counters: str, **changes: Any) -> None:
        """Changes the bookkeeping, and adds one to each of the `counters`."""
        changes |= {name: getattr(self.book, name) + 1 for name in counters}
        rows = [
            (k, json.dumps(value)) for k, value in changes.items() if value != getattr(self.book, k)
        ]
        self._each("REPLACE INTO settings VALUES (?, ?)", rows)
        self.book = dataclasses.replace(self.book, **changes)

    def latest_change(self) -> int:
        return self._value("SELECT max(number) FROM changes")

    def changed_since(self, change: int) -> set[int]:
        """The tracklets that were added, changed, answered about or erased."""
        query = "SELECT tracklet FROM changes WHERE number > ? AND tracklet NOT NULL"
        return {number for (number,) in self._run(query, [change])}

    def changed_since_linking(self, change: int) -> set[int] | None:
        """As `changed_since`, or None if any row may have changed, as it does in a linking."""
        if change < self.book.linked_change or change < self.last_change - _CHANGES_KEPT:
            return None
        return self.changed_since(change)

    def ids_as_of(self, change: int) -> dict[int, int]:
        """Of the tracklets that had an ID then, and have changed it since."""
        query = "SELECT tracklet, before FROM changes WHERE number > ? AND before NOT NULL"
        earlier = dict(self._run(f"{query} ORDER BY number DESC", [change]).fetchall())
        return {tracklet: person for tracklet, person in earlier.items() if person >= 0}

    def images(self, tracklets: Iterable[int] | None = None) -> list[Image]:
        return self._rows(Image, "images", "tracklet", tracklets)

    def tracklets(self, numbers: Iterable[int] | None = None) -> list[StoredTracklet]:
        rows = self._where(_TRACKLETS, "t.id", numbers, "GROUP BY t.id ORDER BY t.id")
        return list(map(_tracklet, rows))

    def paths(self, tracklets: Iterable[int]) -> dict[int, np.ndarray]:
        """Of those from a video or a stream: rows of seconds, left, top, width and height."""
        rows = self._where("SELECT id, path FROM tracklets", "id", tracklets, "AND path NOT NULL")
        return {n: np.frombuffer(path, "<f8").reshape(-1, _PATH_COLUMNS) for n, path in rows}

    def owners(self, images: Iterable[int]) -> dict[int, int]:
        """Each image's tracklet."""
        return dict(self._where("SELECT id, tracklet FROM images", "id", images))

    def answers(self, tracklets: Iterable[int] | None = None) -> list[Answer]:
        """All, or those whose first image is in these tracklets. The oldest comes first."""
        query = (
            "SELECT token, action, first, second, vote, firm, answers.id FROM answers "
            "JOIN images ON images.id = first"
        )
        rows = self._where(query, "tracklet", tracklets, "ORDER BY answers.id")
        return list(map(Answer._make, rows))

    def links(self, tracklets: Iterable[int] | None = None) -> Pairs:
        """Between tracklets' numbers: all, or those with an end among these."""
        ending = "ORDER BY rowid" if tracklets is None else f"OR second {_AMONG} ORDER BY rowid"
        rows = self._where("SELECT * FROM links", "first", tracklets, ending).fetchall()
        table = np.array(rows, float).reshape(-1, 3)
        return Pairs(table[:, :2].astype(int), table[:, 2])

    def images_with(self, column: str, values: Iterable[Any]) -> list[Image]:
        return self._rows(Image, "images", column, values)

    def models(self) -> list[StoredModel]:
        return self._rows(StoredModel, "models", "number")

    def tracklet_count(self) -> int:
        return self._value("SELECT count(*) FROM tracklets")

    def paths_in(self, folder: str) -> set[str]:
        query = "SELECT path FROM images WHERE path GLOB ?"
        return {path for (path,) in self._run(query, [f"{folder}/*"])}

    def counts(self) -> tuple[int, ...]:
        """Of images, cameras, answers, and people with more than one tracklet."""
        return (
            self._value("SELECT count(*) FROM images"),
            self._value("SELECT count(DISTINCT camera) FROM images WHERE camera != ''"),
            self._value("SELECT count(*) FROM answers"),
            self._value(
                "SELECT count(*) FROM (SELECT 1 FROM tracklets WHERE person NOT NULL "
                "GROUP BY person HAVING count(*) > 1)"
            ),
        )

    def last_image(self) -> int:
        return self._value("SELECT max(id) FROM images")

    def last_unlinked(self) -> int:
        """The last tracklet that has no ID yet, or 0."""
        return self._value("SELECT max(id) FROM tracklets WHERE person IS NULL")

    def names(self, people: Iterable[int]) -> dict[int, str]:
        query = (
            "SELECT t.person, identity FROM tracklets t JOIN images ON tracklet = t.id "
            f"WHERE t.person {_AMONG} AND identity != ''"
        )
        return dict(self._run(query, [json.dumps(list(people))]).fetchall())

    def tracklets_of(self, people: Iterable[int]) -> list[int]:
        rows = self._where("SELECT id FROM tracklets", "person", people, "ORDER BY id")
        return [number for (number,) in rows]

    def people_of(self, images: Iterable[int]) -> set[int]:
        query = "SELECT t.person FROM images i JOIN tracklets t ON t.id = tracklet"
        return {person for (person,) in self._where(query, "i.id", images)} - {None}

    def is_answered(self, tracklet: int) -> bool:
        own = "(SELECT id FROM images WHERE tracklet = ?1)"
        return bool(
            self._value(f"SELECT 1 FROM answers WHERE first IN {own} OR second IN {own}", tracklet)
        )

    def anchors(self, tracklets: Iterable[int] | None = None) -> dict[int, int]:
        """For each ID whose person has not been erased, the tracklet that it stays with."""
        query = "SELECT issued.id, tracklet FROM issued JOIN images ON image = images.id"
        return dict(self._where(query, "tracklet", tracklets))

    def was_issued(self, person: int) -> bool:
        return bool(self._value("SELECT 1 FROM issued WHERE id = ?", person))

    def next_id(self) -> int:
        return self._value("SELECT max(id) FROM issued") + 1

    def erased(self) -> dict[str, float | None]:
        """Digests, each with the date for which it expired, if that is why it was erased."""
        return dict(self._run("SELECT digest, expired_time FROM erased").fetchall())

    def inputs(self) -> list[str]:
        return [path for (path,) in self._run("SELECT DISTINCT path FROM inputs")]

    def add_inputs(self, delivery: int, paths: Iterable[str]) -> None:
        self._each("INSERT OR IGNORE INTO inputs VALUES (?, ?)", ((delivery, x) for x in paths))

    def outputs(self) -> list[StoredOutput]:
        """The one that was written last comes last."""
        return self._rows(StoredOutput, "outputs", "path")

    def list_outputs(self, paths: Sequence[str]) -> None:
        self._each("INSERT OR IGNORE INTO outputs (path) VALUES (?)", ([path] for path in paths))

    def put_output(self, output: StoredOutput) -> None:
        if [output] != self._rows(StoredOutput, "outputs", "path", [output.path]):
            self._run("REPLACE INTO outputs VALUES (?, ?, ?, ?)", output)

    def deliveries(self) -> dict[int, str]:
        return dict(self._run("SELECT id, name FROM deliveries").fetchall())

    def add_delivery(self, name: str) -> int:
        return self._run("INSERT INTO deliveries (name) VALUES (?)", [name]).lastrowid or 0

    def live_delivery(self, name: str) -> int:
        found = self._value("SELECT id FROM deliveries WHERE name = ?", name)
        statement = "INSERT INTO deliveries (name, live) VALUES (?, 1)"
        return found or self._run(statement, [name]).lastrowid or 0

    def erased_tracks(self, camera: str) -> set[str]:
        """The numbers under which a camera's live tracker last followed people who are erased."""
        rows = self._run("SELECT track FROM erased_tracks WHERE camera = ?", [camera])
        return {track for (track,) in rows}

    def end_erased_tracks(self, camera: str, tracks: Iterable[str]) -> None:
        """The tracker has lost them, and may use their numbers for others."""
        statement = "DELETE FROM erased_tracks WHERE camera = ? AND track = ?"
        self._each(statement, ((camera, track) for track in tracks))

    def vector_width(self) -> int:
        """Of the user's own vectors; 0 where the pictures are described instead."""
        return self._value("SELECT length(vector) / 4 FROM vectors LIMIT 1")

    def own_vectors(self, images: Iterable[int]) -> dict[int, bytes]:
        query = f"SELECT image, vector FROM vectors WHERE image {_AMONG}"
        return dict(self._run(query, [json.dumps(list(images))]).fetchall())

    def descriptions(
        self, tracklets: Iterable[int], features: str
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The described images of these tracklets, their tracklets, and their vectors."""
        query = (
            "SELECT image, tracklet, vector FROM images CROSS JOIN descriptions ON image = id "
            f"WHERE tracklet {_AMONG} AND features = ?2 ORDER BY image"
        )
        rows = self._run(query, [json.dumps(list(tracklets)), features]).fetchall()
        images, owners = np.array([row[:2] for row in rows], int).reshape(-1, 2).T
        vectors = np.frombuffer(b"".join(row[2] for row in rows), "<f4")
        return images, owners, vectors.reshape(len(rows), -1 if rows else 0)

    def undescribed(self, features: str) -> list[int]:
        query = "SELECT id FROM images EXCEPT SELECT image FROM descriptions WHERE features = ?"
        return [number for (number,) in self._run(query, [features])]

    def put_descriptions(self, vectors: Mapping[int, bytes], features: str) -> None:
        """Images that have been erased meanwhile are passed over."""
        statement = "REPLACE INTO descriptions SELECT id, ?, ? FROM images WHERE id = ?"
        self._each(statement, ((features, vector, image) for image, vector in vectors.items()))

    def add_image(self, image: Image, own_vector: bytes | None = None) -> Image:
        """With the tracklet 0, it begins a new one, for which `put_tracklet` must follow."""
        columns = Image._fields[1:]
        statement = (
            f"INSERT INTO images ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})"
        )
        number = self._run(statement, image[1:]).lastrowid or 0
        self._run("UPDATE images SET tracklet = id WHERE id = ? AND NOT tracklet", [number])
        if own_vector:
            self._run("INSERT INTO vectors VALUES (?, ?)", (number, own_vector))
        self.touch([tracklet := image.tracklet or number])
        return image._replace(id=number, tracklet=tracklet)

    def put_images(self, images: Sequence[Image]) -> None:
        columns = ", ".join(f"{name} = ?{n}" for n, name in enumerate(Image._fields[1:], 2))
        self._each(f"UPDATE images SET {columns} WHERE id = ?1", images)
        self.touch(image.tracklet for image in images)

    def put_tracklet(self, tracklet: StoredTracklet, path: np.ndarray | None = None) -> None:
        """Its ID, its probability and whether it is dismissed stay as they are."""
        self._run("INSERT OR IGNORE INTO tracklets (id) VALUES (?)", [tracklet.id])
        content = None if path is None else path.astype("<f8").tobytes()
        self._run(
            "UPDATE tracklets SET kind = :kind, start = :start, end = :end, path = :path, "
            "in_view_until = :in_view_until, local_person = :local_person, window = :window, "
            "local_probability = :local_probability WHERE id = :id",
            tracklet._asdict() | {"path": content},
        )
        self.touch([tracklet.id])

    def put_name(self, tracklets: Sequence[int], name: str) -> None:
        """A blank name removes theirs."""
        statement = f"UPDATE images SET identity = ?2 WHERE tracklet {_AMONG}"
        self._run(statement, [json.dumps(tracklets), name])
        self.touch(tracklets)

    def put_kind(self, tracklets: Sequence[int], kind: str) -> None:
        self._run(
            f"UPDATE tracklets SET kind = ?2 WHERE id {_AMONG}", [json.dumps(tracklets), kind]
        )
        self.touch(tracklets)

    def dismiss(self, tracklets: Sequence[int], value: bool) -> None:
        statement = f"UPDATE tracklets SET dismissed = ?2 WHERE id {_AMONG}"
        self._run(statement, [json.dumps(tracklets), value])
        self.touch(tracklets)

    def assign(self, rows: Sequence[tuple[int, int, float]], anchors: Mapping[int, int]) -> None:
        """Takes rows of a tracklet, its ID and its probability."""
        self._each(
            "INSERT INTO changes (tracklet, before) SELECT id, coalesce(person, -1) FROM tracklets "
            "WHERE id = ? AND person IS NOT ?",
            (row[:2] for row in rows),
        )
        self._each("UPDATE tracklets SET person = ?2, probability = ?3 WHERE id = ?1", rows)
        self._each("REPLACE INTO issued VALUES (?, ?)", anchors.items())
        self.touch([*(row[0] for row in rows), *anchors.values()])

    def succeed(self, tracklet: int, person: int) -> None:
        """Logs that a new tracklet's boxes had that ID, so that a change of it is listed."""
        self._run("INSERT INTO changes (tracklet, before) VALUES (?, ?)", (tracklet, person))

    def replace_links(self, old: Pairs, new: Pairs) -> None:
        """Between tracklets' numbers. Only the difference is written."""
        before, after = (
            dict(zip(map(tuple, links.pairs.tolist()), links.values.tolist(), strict=True))
            for links in (old, new)
        )
        self._each("DELETE FROM links WHERE first = ? AND second = ?", before.keys() - after.keys())
        changed = [(*pair, value) for pair, value in after.items() if before.get(pair) != value]
        self._each("REPLACE INTO links VALUES (?, ?, ?)", changed)
        self.touch(row[0] for row in [*changed, *(before.keys() - after.keys())])

    def earlier_guesses(self) -> list[tuple[int, int, float, bool]]:
        """Takes out the links of a version before 4, with whether IDs rested on them."""
        rows = self._run("SELECT * FROM guesses").fetchall()
        self._run("DELETE FROM guesses")
        return rows

    def _log_answers(self, tokens: Iterable[str]) -> None:
        self._each(
            "INSERT INTO changes (tracklet) SELECT tracklet FROM answers JOIN images "
            "ON images.id IN (first, second) WHERE token = ?",
            ([token] for token in tokens),
        )

    def add_answers(self, answers: Sequence[Answer]) -> None:
        """An answer with a known token replaces that one, and keeps its number."""
        self._each(
            "REPLACE INTO answers (token, action, first, second, vote, firm, id) "
            "VALUES (?1, ?2, ?3, ?4, ?5, ?6, "
            "coalesce(nullif(?7, 0), (SELECT id FROM answers WHERE token = ?1)))",
            answers,
        )
        self._log_answers(answer.token for answer in answers)

    def amend_answers(self, votes: Mapping[str, int | None]) -> None:
        """Gives the answers with these tokens another vote. None removes one."""
        self._log_answers(votes)
        self._each("DELETE FROM answers WHERE token = ? AND ? IS NULL", votes.items())
        self._each("UPDATE answers SET vote = ?2 WHERE token = ?1", votes.items())

    def delete_tracklets(self, numbers: Sequence[int], refused: Mapping[str, float | None]) -> None:
        """Also lists the `refused` digests as erased, and the tracks that may be in view."""
        self.history.forget(numbers, {one.name for one in self.tracklets(numbers)} - {""})
        self._run(
            "INSERT OR IGNORE INTO erased_tracks SELECT camera, track FROM images "
            "WHERE delivery IN (SELECT id FROM deliveries WHERE live) GROUP BY camera, track "
            f"HAVING max(tracklet) {_AMONG}",
            [json.dumps(numbers)],
        )
        for table, key in (("images", "tracklet"), ("tracklets", "id"), ("changes", "tracklet")):
            self._run(f"DELETE FROM {table} WHERE {key} {_AMONG}", [json.dumps(numbers)])
        # A delivery may be named after a person.
        self._run("DELETE FROM deliveries WHERE id AND id NOT IN (SELECT delivery FROM images)")
        self.recordings.clear_empty()
        self._each("REPLACE INTO erased VALUES (?, ?)", refused.items())
        self.touch(numbers)

    def add_model(self, answers: int, last_image: int, subspace_of: str | None) -> None:
        """It gets the next number, and becomes the current one."""
        self.note("models_made", model=self.book.models_made + 1)
        self._run(
            "INSERT INTO models (number, answers, last_image, subspace_of) VALUES (?, ?, ?, ?)",
            (self.book.model, answers, last_image, subspace_of),
        )

    def extend_models(self, since: int) -> None:
        """What has learned from that image or a later one now counts as having seen them all."""
        last, tunings = self.last_image(), dict(self.book.tunings)
        self._run("UPDATE models SET last_image = ? WHERE last_image >= ?", (last, since))
        for name, tuning in tunings.items():
            if tuning["last_image"] >= since:
                tunings[name] = Tuning(before=tuning["before"], last_image=last)
        self.note(tunings=tunings)

    def drop_models(self, numbers: Iterable[int]) -> None:
        self._each("DELETE FROM models WHERE number = ?", ([number] for number in numbers))
