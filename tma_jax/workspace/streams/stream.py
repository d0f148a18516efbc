"""Takes one camera's frames through the first stage, in step with the workspace."""

import contextlib
import math
import sqlite3
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from PIL import Image

from tma_jax.errors import FullError
from tma_jax.features.compact import compact
from tma_jax.features.extractors import describe_crops, describe_images
from tma_jax.numerics.sharding import pictures_at_once
from tma_jax.storage import database
from tma_jax.storage.records import Records
from tma_jax.video.background import Background
from tma_jax.video.detections import pixel_corners
from tma_jax.video.first_stage.local_people import WINDOW
from tma_jax.video.first_stage.seen import LOST, Seen, Watch
from tma_jax.workspace.holdings import OpenStore
from tma_jax.workspace.intake.deliveries import require_room, require_width
from tma_jax.workspace.intake.descriptions import as_bytes
from tma_jax.workspace.known_people import KnownPeople
from tma_jax.workspace.streams import identities
from tma_jax.workspace.streams.following import Following
from tma_jax.workspace.streams.live_tracks import (
    UNDECIDED,
    Camera,
    LiveTrack,
    Look,
    store_crops,
    store_row,
)

_LONGEST_CROP = 384
# In seconds: how long a frame waits to write, and how often tracks in view are stored.
BRIEFLY, _HEARTBEAT = 0.005, 5.0
# A frame that skipped the log might show an erased ID, so it waits out another program's commit.
FOR_THE_LOG = 1.0


class LiveFrame(NamedTuple):
    """With only those boxes that are in a track."""

    time: float
    pixels: np.ndarray  # RGB
    corners: np.ndarray
    tracks: np.ndarray
    features: np.ndarray | None


@contextlib.contextmanager
def unless_busy() -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        if not database.is_busy(error):
            raise


def described(crops: list[Image.Image], features: str) -> np.ndarray:
    """In batches as far as those are full, and the rest one by one."""
    full = len(crops) - len(crops) % pictures_at_once()
    parts = [describe_images(list(map(np.asarray, crops[:full])), features)] if full else []
    if crops[full:]:
        parts.append(describe_crops(crops[full:], features))
    return np.concatenate(parts)


class Stream:
    """One thread at a time may use it."""

    def __init__(self, store: OpenStore, camera: str, delivery: str, note: Callable[[str], None]):
        self._store, self._camera, self._note = store, camera, note
        self.set_clock(delivery)
        with store.writing() as records:  # A new tracker gives its numbers out anew.
            records.end_erased_tracks(camera, records.erased_tracks(camera))
        with store.reading() as records:
            self.known, self._change = KnownPeople(store, records), records.last_change
            self._erasures = records.book.erasures
        self._descriptor, self._rolled_back = self.known.descriptor, False
        # The tracks of erased people, as the workspace lists them, and those of them that are lost.
        self._erased, self._lost_erased = set[str](), set[str]()

    def set_clock(self, delivery: str) -> None:
        """Begins anew, with times that cannot be compared with any earlier ones."""
        self._delivery, self._following = delivery, Following()
        self._watch, self._background = Watch(), Background()
        self._window, self._window_start = 0, -math.inf
        self._missing_since: dict[str, float] = {}  # of erased tracks
        self._has_news = False

    @property
    def tracks(self) -> dict[int, LiveTrack]:
        """The open tracklets, by the tracker's numbers."""
        return self._following.tracks

    def end_all(self) -> None:
        self._following.end(list(self.tracks))

    def _restart(self) -> None:
        self._following.restart()
        self._window_start = -math.inf

    def _follow_erasure(self, records: Records, gone: set[int]) -> None:
        """What is not stored yet may show the erased person, and so may the stage's sums."""
        self._erased, self._lost_erased = records.erased_tracks(self._camera), set()
        self._missing_since.clear()
        for track in [*self.tracks.values(), *self._following.ended]:
            is_erased = str(track.name) in self._erased and not track.has_ended
            if is_erased or track.number in gone or not track.number:
                self._following.drop(track)
                track.number, track.person, track.looks = 0, UNDECIDED, []
        self._restart()

    def _follow(self, records: Records) -> None:
        if self._rolled_back:
            self.known, self._change = KnownPeople(self._store, records), records.latest_change()
            self._erasures, self._rolled_back = records.book.erasures, False
            self._follow_erasure(records, set())
        if records.latest_change() == self._change:
            return
        changed = records.changed_since(self._change)
        following = self._following
        ours = {x.number: x for x in [*following.recent, *following.ended] if x.number in changed}
        is_news = len(ours) < len(changed) or records.book.options != self.known.book.options
        for row in records.tracklets(ours):
            track = ours.pop(row.id)
            # A local person goes with their latest tracklet, if someone else has moved that.
            if row.person != track.person and track in track.local.tracklets[-1:]:
                track.local.person, track.local.is_new = row.person or UNDECIDED, False
            if row.person != track.person:
                track.person, track.offered = row.person or 0, track.local.person
            track.probability = row.probability
        if ours or records.book.erasures != self._erasures:
            self._follow_erasure(records, set(ours))
            is_news = True
        if is_news:  # The stream's own changes can wait until it has a question.
            self.known.follow(records)
        self._change, self._erasures = records.latest_change(), records.book.erasures

    @contextlib.contextmanager
    def in_step(self, wait: float = database.WAIT) -> Iterator[Records]:
        with self._store.reading(wait) as records:
            self._follow(records)
            yield records

    def _due(self) -> list[LiveTrack]:
        """The tracklets that have something to store."""
        beat = time.monotonic() - _HEARTBEAT
        due = [track for track in self._following.ended if track.number or track.looks]
        due += [x for x in self.tracks.values() if x.number and x.stored_at < beat]
        if self._has_news:
            due += [track for track in self.tracks.values() if identities.is_due(track)]
            due += [track for track in self._following.recent if track.is_outdated]
        return list(dict.fromkeys(due))

    def _store_track(self, records: Records, camera: Camera, track: LiveTrack) -> None:
        choice = None
        if identities.is_due(track) or not track.number:
            choice = identities.choose(camera, self.known, track, self._following.recent)
        if not track.number:
            require_room(self._store, records.tracklet_count() + 1)
        store_crops(camera, records, track)
        if not track.row.id and track.start - self._window_start > WINDOW:
            self._window, self._window_start = track.number, track.start
        store_row(camera, records, track, self._window)
        if choice:
            identities.assign(records, track, *choice)

    def _write(self, records: Records) -> None:
        self._follow(records)
        self._use_descriptor(self._descriptor.own_width)
        records.end_erased_tracks(self._camera, self._lost_erased)
        if not (due := self._due()):
            return
        require_width(records, self._descriptor.own_width)
        delivery = records.live_delivery(self._delivery)
        camera = Camera(self._store, self._camera, delivery, self._descriptor.key, self._background)
        if any(track.local.looks >= track.local.next_question for track in due):
            self.known.follow(records)
        for track in due:
            try:
                self._store_track(records, camera, track)
            except FullError as error:
                self._note(f"New tracks get no ID. {error}")

    def keep_up(self, wait: float = BRIEFLY, log_wait: float = FOR_THE_LOG) -> None:
        """Stores what is due, and follows the log. If the database is busy, storing can wait."""
        if self._due() or self._lost_erased:
            try:
                with self._store.writing(wait) as records:
                    self._write(records)
            except BaseException as error:
                if wait != BRIEFLY or not database.is_busy(error):
                    # The tracklets and the gallery may speak of rows that were never committed.
                    self._following, self._rolled_back = Following(), True
                    raise
            else:
                self._following.ended, self._lost_erased, self._has_news = [], set(), False
                return
        else:
            self._following.ended, self._has_news = [], False
        with unless_busy(), self.in_step(log_wait):
            pass

    def _use_descriptor(self, width: int) -> None:
        """Looks under different descriptors cannot be compared."""
        if (descriptor := self.known.descriptor._replace(own_width=width)) != self._descriptor:
            self._descriptor = descriptor
            for track in [*self.tracks.values(), *self._following.ended]:
                track.looks, track.kept_vectors = [], []
            self._restart()

    def _without_erased(self, now: float, seen: Seen) -> np.ndarray:
        """A mask. An erased track ends only when frames have come without it for some time."""
        names = list(map(str, seen.tracks.tolist())) if self._erased else []
        for name in list(self._erased):
            if now - self._missing_since.get(name, now) > LOST:
                self._erased.remove(name)
                self._lost_erased.add(name)
            elif name in names:
                self._missing_since.pop(name, None)
            else:
                self._missing_since.setdefault(name, now)
        return np.array([name not in self._erased for name in names] or [True] * seen.size, bool)

    def _looks(self, frame: LiveFrame, rows: np.ndarray, seen: Seen) -> tuple[Seen, list[Look]]:
        """`rows` are the places in the frame of the boxes that are due."""
        # These are copies, since the caller may draw on the frame or read the next one into it.
        crops = [
            Image.fromarray(frame.pixels[top:bottom, left:right].copy())
            for left, top, right, bottom in pixel_corners(
                frame.corners[rows], frame.pixels.shape[1::-1]
            )
        ]
        crops = [crop.reduce(max(crop.size) // _LONGEST_CROP + 1) for crop in crops]
        own: list[bytes | None]
        if frame.features is None:
            name = self._descriptor.name
            vectors, own = compact(described(crops, name), name), [None] * len(rows)
        else:
            vectors = compact(frame.features[rows], "")
            own = list(map(as_bytes, frame.features[rows]))
        columns = seen.paths[seen.is_look, 1:], seen.hidden[seen.is_look], vectors, crops, own
        looks = [Look(frame.time, *fields) for fields in zip(*columns, strict=True)]
        return seen._replace(vectors=vectors), looks

    def take(self, frame: LiveFrame) -> None:
        width = 0 if frame.features is None else frame.features.shape[1]
        is_another_width = len(frame.tracks) and width != self._descriptor.own_width
        if is_another_width or self._rolled_back:
            with self.in_step() as records:
                if is_another_width:
                    require_width(records, width)
        self._use_descriptor(width if len(frame.tracks) else self._descriptor.own_width)
        boxes = np.hstack([frame.corners[:, :2], frame.corners[:, 2:] - frame.corners[:, :2]])
        size = frame.pixels.shape[1], frame.pixels.shape[0]
        seen = self._watch.frame(frame.time, frame.tracks, boxes, size)
        kept = self._without_erased(frame.time, seen)
        seen = self._following.with_due_looks(frame.time, seen.take(kept))
        looks: list[Look] = []
        if seen.is_look.any():
            seen, looks = self._looks(frame, np.flatnonzero(kept)[seen.is_look], seen)
            self._has_news = True
        self._following.take(seen, looks)
        if self._background.is_due(frame.time):
            self._background = self._background.plus(frame.time, Image.fromarray(frame.pixels))
        self.keep_up()
