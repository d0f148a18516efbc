"""The SQL of a workspace: what one transaction can read and write."""

import dataclasses
import json
import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tma_jax.storage.rows import Answer, Bookkeeping, Guess, Image, StoredModel, StoredTracklet

_CHANGES_KEPT = 100_000
_AMONG = "IN (SELECT value FROM json_each(?))"


class Records:
    """One transaction. Vectors pass through it as bytes.

    Attributes:
        book: the bookkeeping.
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
        self.last_change = self.latest_change()

    def _value(self, query: str, *values: Any) -> int:
        return (self._run(query, values).fetchone() or [0])[0] or 0

    def _rows(self, kind: Any, table: str, key: str, among: Iterable | None = None) -> list:
        where = "" if among is None else f"WHERE {key} {_AMONG}"
        query = f"SELECT {', '.join(kind._fields)} FROM {table} {where} ORDER BY rowid"
        values = [] if among is None else [json.dumps(list(among))]
        return list(map(kind._make, self._run(query, values)))

    def _each(self, statement: str, rows: Iterable[Any]) -> None:
        self._connection.executemany(statement, rows)

    def _log(self, tracklets: Iterable[int]) -> None:
        self._each("INSERT INTO changes (tracklet) VALUES (?)", ([n] for n in set(tracklets)))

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

    def ids_as_of(self, change: int) -> dict[int, int]:
        """Of the tracklets that had an ID then, and have changed it since."""
        query = "SELECT tracklet, before FROM changes WHERE number > ? AND before NOT NULL"
        earlier = dict(self._run(f"{query} ORDER BY number DESC", [change]).fetchall())
        return {tracklet: person for tracklet, person in earlier.items() if person >= 0}

    def images(self, tracklets: Iterable[int] | None = None) -> list[Image]:
        return self._rows(Image, "images", "tracklet", tracklets)

    def tracklets(self, numbers: Iterable[int] | None = None) -> list[StoredTracklet]:
        return self._rows(StoredTracklet, "tracklets", "id", numbers)

    def answers(self, images: Iterable[int] | None = None) -> list[Answer]:
        return self._rows(Answer, "answers", "first", images)

    def guesses(self, images: Iterable[int] | None = None) -> list[Guess]:
        return self._rows(Guess, "guesses", "first", images)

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
        return [one.id for one in self._rows(StoredTracklet, "tracklets", "person", people)]

    def people_of(self, images: Iterable[int]) -> set[int]:
        tracklets = self.tracklets({image.tracklet for image in self.images_with("id", images)})
        return {one.person for one in tracklets if one.person is not None}

    def is_answered(self, tracklet: int) -> bool:
        own = "(SELECT id FROM images WHERE tracklet = ?1)"
        return bool(
            self._value(f"SELECT 1 FROM answers WHERE first IN {own} OR second IN {own}", tracklet)
        )

    def anchors(self) -> dict[int, int]:
        """For each ID whose person has not been erased, the image that it stays with."""
        return dict(self._run("SELECT id, image FROM issued WHERE image NOT NULL").fetchall())

    def anchored_at(self, tracklet: int) -> list[int]:
        query = "SELECT issued.id FROM issued JOIN images ON image = images.id WHERE tracklet = ?"
        return sorted(number for (number,) in self._run(query, [tracklet]))

    def was_issued(self, person: int) -> bool:
        return bool(self._value("SELECT 1 FROM issued WHERE id = ?", person))

    def next_id(self) -> int:
        return self._value("SELECT max(id) FROM issued") + 1

    def erased(self) -> dict[str, float | None]:
        """Digests, each with the date for which it expired, if that is why it was erased."""
        return dict(self._run("SELECT digest, expired_time FROM erased").fetchall())

    def deliveries(self) -> dict[int, str]:
        return dict(self._run("SELECT id, name FROM deliveries").fetchall())

    def add_delivery(self, name: str) -> int:
        return self._run("INSERT INTO deliveries (name) VALUES (?)", [name]).lastrowid or 0

    def delivery_named(self, name: str) -> int:
        found = self._value("SELECT id FROM deliveries WHERE name = ?", name)
        return found or self.add_delivery(name)

    def vector_width(self) -> int:
        """Of the user's own vectors; 0 where the pictures are described instead."""
        return self._value("SELECT length(vector) / 4 FROM vectors LIMIT 1")

    def own_vectors(self, images: Iterable[int]) -> dict[int, bytes]:
        query = f"SELECT image, vector FROM vectors WHERE image {_AMONG}"
        return dict(self._run(query, [json.dumps(list(images))]).fetchall())

    def descriptions(self, images: Iterable[int], features: str) -> dict[int, bytes]:
        query = f"SELECT image, vector FROM descriptions WHERE features = ? AND image {_AMONG}"
        return dict(self._run(query, [features, json.dumps(list(images))]).fetchall())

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
        self._log([tracklet := image.tracklet or number])
        return image._replace(id=number, tracklet=tracklet)

    def put_images(self, images: Sequence[Image]) -> None:
        columns = ", ".join(f"{name} = ?{n}" for n, name in enumerate(Image._fields[1:], 2))
        self._each(f"UPDATE images SET {columns} WHERE id = ?1", images)
        self._log(image.tracklet for image in images)

    def put_tracklet(self, tracklet: StoredTracklet) -> None:
        """Its ID and probability stay as they are."""
        self._run("INSERT OR IGNORE INTO tracklets (id) VALUES (?)", [tracklet.id])
        self._run(
            "UPDATE tracklets SET kind = :kind, start = :start, end = :end, path = :path, "
            "in_view_until = :in_view_until WHERE id = :id",
            tracklet._asdict(),
        )
        self._log([tracklet.id])

    def assign(self, rows: Sequence[tuple[int, int, float]], anchors: Mapping[int, int]) -> None:
        """Takes rows of a tracklet, its ID and its probability."""
        self._each(
            "INSERT INTO changes (tracklet, before) SELECT id, coalesce(person, -1) FROM tracklets "
            "WHERE id = ? AND person IS NOT ?",
            (row[:2] for row in rows),
        )
        self._each("UPDATE tracklets SET person = ?2, probability = ?3 WHERE id = ?1", rows)
        self._each("REPLACE INTO issued VALUES (?, ?)", anchors.items())

    def add_guesses(self, guesses: Iterable[Guess], *, instead: bool = False) -> None:
        if instead:
            self._run("DELETE FROM guesses")
        self._each("INSERT INTO guesses VALUES (?, ?, ?, ?)", guesses)

    def drop_guesses(self, image: int) -> None:
        self._run("DELETE FROM guesses WHERE ? IN (first, second)", [image])

    def _log_answers(self, tokens: Iterable[str]) -> None:
        self._each(
            "INSERT INTO changes (tracklet) SELECT tracklet FROM answers JOIN images "
            "ON images.id IN (first, second) WHERE token = ?",
            ([token] for token in tokens),
        )

    def add_answers(self, answers: Sequence[Answer]) -> None:
        """An answer with a known token replaces that one."""
        self._each(
            f"REPLACE INTO answers ({', '.join(Answer._fields)}) VALUES (?, ?, ?, ?, ?)", answers
        )
        self._log_answers(answer.token for answer in answers)

    def amend_answers(self, votes: Mapping[str, int | None]) -> None:
        """Gives the answers with these tokens another vote. None removes one."""
        self._log_answers(votes)
        self._each("DELETE FROM answers WHERE token = ? AND ? IS NULL", votes.items())
        self._each("UPDATE answers SET vote = ?2 WHERE token = ?1", votes.items())

    def delete_tracklets(self, numbers: Sequence[int], refused: Mapping[str, float | None]) -> None:
        """Also lists the `refused` digests as erased."""
        for table, key in (("images", "tracklet"), ("tracklets", "id"), ("changes", "tracklet")):
            self._run(f"DELETE FROM {table} WHERE {key} {_AMONG}", [json.dumps(numbers)])
        # A delivery may be named after a person.
        self._run("DELETE FROM deliveries WHERE id AND id NOT IN (SELECT delivery FROM images)")
        self._each("REPLACE INTO erased VALUES (?, ?)", refused.items())
        self._log(numbers)

    def add_model(self, answers: int, last_image: int, subspace_of: str | None) -> None:
        """It gets the next number, and becomes the current one."""
        self.note("models_made", model=self.book.models_made + 1)
        self._run(
            "INSERT INTO models (number, answers, last_image, subspace_of) VALUES (?, ?, ?, ?)",
            (self.book.model, answers, last_image, subspace_of),
        )

    def drop_models(self, numbers: Iterable[int]) -> None:
        self._each("DELETE FROM models WHERE number = ?", ([number] for number in numbers))
