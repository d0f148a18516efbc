"""One camera's live stream: frames and a tracker's boxes in, persistent IDs out."""

import math
import sqlite3
import threading
import time as clock
import uuid
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from tma_jax.data.arrays import as_numbers
from tma_jax.data.samples import checked_features
from tma_jax.data.times import read_time
from tma_jax.data.tracks import DAY, date_text
from tma_jax.errors import InputError
from tma_jax.numerics.sharding import pictures_at_once
from tma_jax.progress import Item, Progress, silent
from tma_jax.storage import database
from tma_jax.video.detections import read_detections, resolution_note
from tma_jax.workspace import linking
from tma_jax.workspace.forgetting import erasing
from tma_jax.workspace.holdings import Holdings, OpenStore, person_id
from tma_jax.workspace.intake.sources import rgb_pixels
from tma_jax.workspace.known_people import KnownPeople
from tma_jax.workspace.outputs.visits import visits_of
from tma_jax.workspace.streams.live_tracks import LEASE, UNDECIDED, LiveTrack
from tma_jax.workspace.streams.stream import (
    BRIEFLY,
    FOR_THE_LOG,
    LiveFrame,
    Stream,
    described,
    unless_busy,
)

RELINK_SECONDS, _TICK, _LONGEST_JUMP = 60.0, 1.0, 30 * DAY
_STILL_HERE = 5.0  # After a shorter absence, a person's time in view goes on.
_BOXES_JUDGED = 20


class InView(NamedTuple):
    """One box of the latest frame.

    Attributes:
        identity: `person_N`, or "" while the box has no ID.
        name: the person's, or "".
        probability: that the ID is right.
        seconds: how long they have been in view of this camera.
        returning: whether they have paid an earlier visit.
    """

    identity: str = ""
    name: str = ""
    probability: float = 0.0
    seconds: float = 0.0
    returning: bool = False


class _ClosedError(Exception):
    """Ends the work in the background."""


def delivery_name() -> str:
    return f"live {date_text(clock.time())} {uuid.uuid4().hex[:4]}"


def _checked_features(
    features: Any, boxes: int, usable: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A row that is not finite costs only its box."""
    rows = as_numbers(features, "features", np.float32)
    if rows.ndim != 2 or len(rows) != boxes:
        raise InputError(f"features needs a row for each of the {boxes} boxes, not {rows.shape}.")
    usable = usable[np.isfinite(rows[usable]).all(axis=1)]
    return checked_features(rows[usable], "features") if len(usable) else rows[:0], usable


class Live:
    """One camera's stream, from `Workspace.live`. Closing it ends the tracks still in view."""

    def __init__(
        self,
        store: OpenStore,
        camera: str,
        delivery: str,
        patience: float | None,
        visit_gap: float,
        bgr: bool,
        on_close: Callable[[], object],
    ):
        self.camera, self._store, self._on_close = camera, store, on_close
        self._patience, self._visit_gap, self._bgr = patience, visit_gap, bgr
        self._stream = Stream(store, camera, delivery, self._note_once)
        self._lock, self._closed, self._noted = threading.RLock(), threading.Event(), set[str]()
        self._time, self._refused_time, self._fed_at = -math.inf, math.nan, clock.monotonic()
        self._boxes: list[LiveTrack | None] = []
        self._unjudged = np.zeros((0, 4))
        self._stays: dict[int, tuple[float, float]] = {}
        self._held: Holdings | None = None  # of the people in view
        known = self._stream.known
        if not known.descriptor.own_width:  # So that the first frames do not wait for the compiler.
            blank = [Image.new("RGB", (8, 16))] * (pictures_at_once() + 1)
            described(blank, known.descriptor.name)
        known.fit()
        self._upkeep = threading.Thread(target=self._keep_up, daemon=True)
        self._upkeep.start()

    def __enter__(self) -> "Live":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _note_once(self, text: str) -> None:
        if text not in self._noted:
            self._noted.add(text)
            self._store.note(f"Camera {self.camera}: {text}")

    def _checked_time(self, time: Any) -> float:
        """A time that runs backwards or leaps ahead is refused. The next frame may bear it out."""
        now = max(clock.time(), self._time) if time is None else read_time(time)
        refused, self._refused_time = self._refused_time, math.nan
        if 0 <= now - self._time < _LONGEST_JUMP or math.isinf(self._time):
            return now
        if not 0 < now - refused < LEASE:
            self._refused_time = now
            fault = "runs backwards" if now < self._time else "leaps ahead"
            raise InputError(
                f"Time {fault} in camera {self.camera}: {time} comes after {self._time}."
            )
        self._end_all()
        # The new clock's times cannot be compared with the old one's.
        self._stream.set_clock(delivery_name())
        return now

    def _judge_resolution(self, corners: np.ndarray, size: tuple[int, int]) -> None:
        self._unjudged = np.vstack([self._unjudged, corners])
        if len(self._unjudged) >= _BOXES_JUDGED:
            note, self._unjudged = resolution_note(self._unjudged, size), corners[:0]
            if note and "resolution" not in self._noted:
                self._noted.add("resolution")
                self._note_once(f"{note} Give them in the pixels of these frames.")

    def _shown(self) -> np.ndarray:
        """Of two boxes on one person, the older track shows the ID."""
        people, taken = np.full(len(self._boxes), UNDECIDED), set()
        for _, n, track in sorted((x.start, n, x) for n, x in enumerate(self._boxes) if x):
            if track.person not in taken:
                people[n] = track.person
                taken.add(track.person)
        return people

    def update(
        self,
        frame: Any,
        boxes: Any,
        tracker_ids: Any,
        time: Any = None,
        *,
        features: Any = None,
        bgr: bool | None = None,
    ) -> np.ndarray:
        """Takes one frame. After an `InputError`, the stream carries on as if it had not come.

        Args:
            frame: (height, width, 3) pixels of uint8.
            boxes: (n, 4) left, top, right and bottom, in pixels.
            tracker_ids: (n,) the tracker's numbers, or None. A negative one is a box in no track.
            time: a date, or seconds, best since 1970. Unset, it is the present.
            features: (n, width) your tracker's embeddings, to use in place of the descriptor.
            bgr: the frame has blue first, as OpenCV gives it. Unset, as the stream was opened.

        Returns:
            For each box the N of person_N, or -1 while it has no ID. No two are the same person.
        """
        pixels = rgb_pixels(frame, "A frame is", bgr=self._bgr if bgr is None else bgr)
        corners, numbers, notes = read_detections(boxes, tracker_ids, size := pixels.shape[1::-1])
        usable = np.flatnonzero(numbers >= 0)
        if features is not None and len(usable):
            features, usable = _checked_features(features, len(corners), usable)
        names = numbers[usable]
        with self._lock:
            if self._closed.is_set():
                raise InputError(f"The stream of camera {self.camera} is closed.")
            now = self._checked_time(time)
            self._stream.take(LiveFrame(now, pixels, corners[usable], names, features))
            self._time, self._fed_at = now, clock.monotonic()
            for note in notes:
                self._note_once(note)
            self._judge_resolution(corners, size)
            tracks = dict(
                zip(usable.tolist(), map(self._stream.tracks.get, names.tolist()), strict=True)
            )
            self._boxes = [tracks.get(n) for n in range(len(corners))]
            stays = {n: stay for n, stay in self._stays.items() if 0 <= now - stay[1] < _STILL_HERE}
            for track in filter(None, self._boxes):
                if track.number:
                    since, _ = stays.get(track.person, (now, now))
                    stays[track.person] = min(since, track.start), now
            self._stays = stays
            return self._shown()

    def _in_view(self, track: LiveTrack | None, person: int) -> InView:
        if not track:
            return InView()
        seconds = self._time - self._stays.get(person, [track.start])[0]
        if person == UNDECIDED:
            return InView(seconds=seconds)
        name, returning = "", False
        if self._held and person in self._held.members:
            name = self._held.names.get(person, "")
            returning = len(visits_of(self._held, person, self._visit_gap)) > 1
        return InView(person_id(person), name, track.probability, seconds, returning)

    @property
    def people(self) -> list[InView]:
        """Who is in each box of the last frame, with what any program has changed since.

        If the database stays locked for a second, those changes are left out.
        """
        deadline = clock.monotonic() + FOR_THE_LOG
        with self._lock:
            with (
                unless_busy(),
                self._stream.in_step(max(deadline - clock.monotonic(), 0)) as records,
            ):
                people, held = set(self._shown().tolist()) - {UNDECIDED}, self._held
                is_current = held and held.last_change == records.last_change
                if not held or not is_current or people - held.members.keys():
                    self._held = Holdings(self._store, records, people)
            shown = zip(self._boxes, self._shown().tolist(), strict=True)
            return [self._in_view(track, person) for track, person in shown]

    def _until_closed(self, items: Iterable[Item], description: str) -> Iterator[Item]:
        for item in items:
            if self._closed.is_set():
                raise _ClosedError
            yield item

    def _forget(self, patience: float, progress: Progress) -> None:
        linking.link(self._store, progress)  # It says who has just been seen again.
        erasing.forget(self._store, patience)

    def _keep_up(self) -> None:
        """In the background: follows the log while no frames come, links, and forgets."""
        linked_at, forgot_at, forgot_time = clock.time(), -math.inf, -math.inf
        while not self._closed.wait(_TICK):
            try:
                with self._lock:
                    if clock.monotonic() - self._fed_at > LEASE:
                        self._stream.end_all()
                    self._stream.keep_up(log_wait=BRIEFLY)
                elapsed = max(clock.monotonic() - forgot_at, self._time - forgot_time)
                if self._patience and elapsed >= min(self._patience / 10, 3600):
                    forgot_at, forgot_time = clock.monotonic(), self._time
                    self._forget(self._patience, self._until_closed)
                if clock.time() - max(linked_at, self._store.book().linked_at) >= RELINK_SECONDS:
                    linked_at = clock.time()
                    linking.link(self._store, self._until_closed)
                self._refit()
            except _ClosedError:
                return
            except (InputError, OSError, sqlite3.Error) as error:
                self._note_once(
                    f"Its work in the background failed, and will be tried again: {error}"
                )

    def _refit(self) -> None:
        stream = self._stream
        with self._store.reading() as records:
            if not stream.known.is_outdated(records.book):
                return
            known = KnownPeople(self._store, records)
        known.fit()
        with self._lock, unless_busy(), stream.in_step(BRIEFLY) as records:
            known.follow(records)
            stream.known = known

    def _end_all(self) -> None:
        self._stream.end_all()
        self._stream.keep_up(wait=database.WAIT)

    def close(self) -> None:
        """Closing twice does no harm."""
        with self._lock:
            if self._closed.is_set():
                return
            self._closed.set()
        try:
            self._upkeep.join()
            self._end_all()
            if self._patience:
                self._forget(self._patience, silent)
        finally:
            self._on_close()
