"""The SQL of a workspace's recordings: their footage, their boxes and their erased places."""

import json
import sqlite3
import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_AMONG = "IN (SELECT value FROM json_each(?))"
_EVERY = 3  # An erased place keeps one of this many boxes.


class StoredRecording(NamedTuple):
    id: int | None
    delivery: int | None  # None once all of it has been erased
    camera: str
    marks: str  # those of its footage, with spaces between them; blank if it is unknown
    digest: str  # of all that was delivered with it
    start: float | None  # the date of its first frame
    fps: float | None  # if it was given
    video: str  # relative to the workspace; blank if it is unknown
    mot_offset: int  # MOT's number of its first frame


class TrackletBoxes(NamedTuple):
    """All of one tracklet's boxes, in the order of their frames."""

    places: np.ndarray  # (boxes, 5): the frame from 0, left, top, width and height
    lines: np.ndarray  # (boxes,) their order in the tracker's file
    rest: list[list[str]]  # that file's further columns


class RecordingTables:
    """The tables `recordings`, `boxes` and `erased_places`, within one transaction."""

    def __init__(self, connection: sqlite3.Connection):
        self._run = connection.execute

    def _select(self, condition: str, *values: object) -> list[StoredRecording]:
        query = f"SELECT {', '.join(StoredRecording._fields)} FROM recordings WHERE {condition}"
        return list(map(StoredRecording._make, self._run(f"{query} ORDER BY stored", values)))

    def beginning_with(self, mark: str) -> list[StoredRecording]:
        return self._select("first_mark = ?", mark)

    def without_footage(self, delivery: int, camera: str) -> StoredRecording | None:
        found = self._select("first_mark = '' AND delivery = ? AND camera = ?", delivery, camera)
        return found[0] if found else None

    def latest(self) -> list[StoredRecording]:
        """For each camera the one that was delivered last, and the last of all at the end."""
        return self._select(
            "stored IN (SELECT max(stored) FROM recordings WHERE delivery NOT NULL GROUP BY camera)"
        )

    def put(self, recording: StoredRecording) -> int:
        columns = ", ".join(StoredRecording._fields)
        statement = (
            f"REPLACE INTO recordings ({columns}, first_mark, stored) SELECT "
            f"{'?, ' * (len(recording) + 1)} coalesce(max(stored), 0) + 1 FROM recordings"
        )
        return self._run(statement, (*recording, recording.marks.partition(" ")[0])).lastrowid or 0

    def put_boxes(self, recording: int, tracklet: int, boxes: TrackletBoxes) -> None:
        text = json.dumps([boxes.places.tolist(), boxes.lines.tolist(), boxes.rest])
        values = tracklet, recording, zlib.compress(text.encode())
        self._run("REPLACE INTO boxes VALUES (?, ?, ?)", values)

    def tracklets(self, recording: int | None) -> list[int]:
        rows = self._run("SELECT tracklet FROM boxes WHERE recording = ? ORDER BY 1", [recording])
        return [number for (number,) in rows]

    def boxes(self, recording: int | None) -> dict[int, TrackletBoxes]:
        rows = self._run("SELECT tracklet, content FROM boxes WHERE recording = ?", [recording])
        return {tracklet: _boxes(content) for tracklet, content in rows}

    def refuse(
        self, recording: int, places: np.ndarray, expired_start: float | None = None
    ) -> None:
        """Keeps a few of these `TrackletBoxes.places`, so that they are never stored again."""
        content = np.vstack([places[:-1:_EVERY], places[-1:]]).astype("<f4").tobytes()
        self._run("INSERT INTO erased_places VALUES (?, ?, ?)", (recording, expired_start, content))

    def refuse_tracklets(self, tracklets: Sequence[int], *, expired: bool) -> None:
        query = (
            "SELECT recording, start, content FROM boxes JOIN recordings ON recording = id "
            f"WHERE first_mark != '' AND tracklet {_AMONG}"
        )
        for recording, start, content in self._run(query, [json.dumps(tracklets)]).fetchall():
            self.refuse(recording, _boxes(content).places, start if expired else None)

    def erased_places(self, recording: int | None, start: float | None) -> list[np.ndarray]:
        """Without those that were forgotten under another `start`, which was then wrong."""
        query = (
            "SELECT places FROM erased_places "
            "WHERE recording = ? AND (expired_start IS NULL OR expired_start IS ?)"
        )
        rows = self._run(query, (recording, start))
        return [np.frombuffer(places, "<f4").reshape(-1, 5) for (places,) in rows]

    def clear_empty(self) -> None:
        """A video may be named after a person."""
        self._run(
            "UPDATE recordings SET video = '', delivery = NULL "
            "WHERE delivery NOT NULL AND id NOT IN (SELECT recording FROM boxes)"
        )


def _boxes(content: bytes) -> TrackletBoxes:
    places, lines, rest = json.loads(zlib.decompress(content))
    return TrackletBoxes(np.array(places, float), np.array(lines, int), rest)
