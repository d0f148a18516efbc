"""Follows one camera's tracks from frame to frame, in step with the workspace."""

import contextlib
import math
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from tma_jax.errors import FullError
from tma_jax.features.compact import compact
from tma_jax.features.extractors import describe_crops
from tma_jax.linking.motion import is_beside
from tma_jax.storage import database
from tma_jax.storage.records import Records
from tma_jax.video.background import Background
from tma_jax.video.detections import pixel_corners
from tma_jax.video.tracklets import (
    LOOKS_PER_SECOND,
    Centre,
    Look,
    Tracklet,
    hidden_shares,
    with_look,
)
from tma_jax.workspace.holdings import OpenStore
from tma_jax.workspace.intake.deliveries import require_width
from tma_jax.workspace.intake.descriptions import as_bytes
from tma_jax.workspace.known_people import KnownPeople, Query
from tma_jax.workspace.streams.live_tracks import (
    LAST_UNDECIDED_FRAME,
    Camera,
    LiveTrack,
    decide_track,
    store_track,
)

_LONGEST_CROP, _FEWEST_LOOKS, _DECISIONS_PER_SECOND, _RECENT_PATHS = 384, 2, 25, 16
# In seconds: how long a frame waits to write, and how often tracks in view are stored.
_BRIEFLY, _HEARTBEAT = 0.005, 5.0
# A frame that skipped the log might show an erased ID, so it waits out another program's commit.
_FOR_THE_LOG = 1.0
_SWAP = 2.0  # The two tracks of a swap are cut within this many seconds.


class LiveFrame(NamedTuple):
    """With only those boxes that are in a track."""

    time: float
    pixels: np.ndarray  # RGB
    corners: np.ndarray
    tracks: list[str]
    features: np.ndarray | None


def _due_for_a_look(tracks: Sequence[LiveTrack], now: float, step: float) -> list[int]:
    """Tracks without an ID come first. The others are spread over the frames, which keeps each
    frame quick. `step` is the time since the last frame."""
    urgent, others = [], []
    for n, track in enumerate(tracks):
        looks = track.tracklet.looks
        if track.dropped:
            continue
        if not looks or (not track.number and track.frames == LAST_UNDECIDED_FRAME):
            urgent.append(n)
        elif track.tracklet.needs_a_look(now):
            others.append((looks[-1].time, n))
    share = max(_FEWEST_LOOKS, math.ceil(len(tracks) * step * LOOKS_PER_SECOND))
    return urgent + [n for _, n in sorted(others)[: max(share - len(urgent), 0)]]


class Stream:
    """One thread at a time may use it.

    Attributes:
        tracks: those that are open, by the tracker's numbers.
        change: the last entry of the log that it has followed.
    """

    def __init__(self, store: OpenStore, camera: str, delivery: str, note: Callable[[str], None]):
        self._store, self._camera, self.delivery, self._note = store, camera, delivery, note
        self.tracks: dict[str, LiveTrack] = {}
        self._ended: list[LiveTrack] = []
        self._paths: dict[int, np.ndarray] = {}
        self._centre, self._background = Centre(), Background()
        self._time = -math.inf
        with store.reading() as records:
            self.known, self.change = KnownPeople(store, records), records.last_change
            self._erasures = records.book.erasures
        self._descriptor, self._rolled_back = self.known.descriptor, False

    def _follow(self, records: Records) -> None:
        if self._rolled_back:
            self.known, self.change = KnownPeople(self._store, records), records.latest_change()
            self._rolled_back = False
        if records.latest_change() == self.change:
            return
        changed = records.changed_since(self.change)
        everyone = [*self.tracks.values(), *self._ended]
        rows = {one.id: one for one in records.tracklets(changed & {x.number for x in everyone})}
        for track in everyone:
            if row := rows.get(track.number):
                track.person, track.probability = row.person or 0, row.probability
            elif track.number in changed:
                track.drop()
            elif not track.number and records.book.erasures != self._erasures:
                last_box = track.tracklet.path[-1:]  # Its looks may show the erased person.
                track.tracklet = Tracklet(last_box)
        self.known.follow(records)
        self.change, self._erasures = records.latest_change(), records.book.erasures

    @contextlib.contextmanager
    def in_step(self) -> Iterator[Records]:
        with self._store.reading() as records:
            self._follow(records)
            yield records

    def _decide(self, records: Records, camera: Camera, track: LiveTrack, *, ended: bool) -> None:
        self._follow(records)
        vectors = np.array([x.vector for x in track.tracklet.looks])
        query = Query(vectors, camera.name, camera.delivery, track.tracklet.path, track.number)
        in_view = [x for x in self.tracks.values() if x.number]
        paths = self._paths | {x.number: x.tracklet.path for x in in_view}
        others = [x.number for x in in_view if x.person != track.person]
        beside = [n for n in others if is_beside(track.tracklet.path, paths[n])]
        ranking = self.known.ranking(query, paths, beside)
        try:
            decide_track(camera, records, track, ranking, self.known.min_probability, ended=ended)
        except FullError as error:
            self._note(f"New tracks get no ID. {error}")

    def _due(self, room: int) -> list[LiveTrack]:
        """Tracks without an ID. Those that have one can wait until a frame has `room` for them."""
        tracks, beat = self.tracks.values(), time.monotonic() - _HEARTBEAT
        new = [track for track in tracks if track.is_due and not track.number]
        known = [
            track for track in tracks if track.number and (track.is_due or track.stored_at < beat)
        ]
        known.sort(key=lambda track: track.stored_at)
        room = max(room - len(new) - len(self._ended), 0)
        return new + known[:room]

    def _write(self, records: Records, room: int) -> None:
        self._follow(records)
        self._use_descriptor(self._descriptor.own_width)
        ended = [track for track in self._ended if track.number or track.tracklet.looks]
        if not (due := self._due(room)) and not ended:
            return
        require_width(records, self._descriptor.own_width)
        delivery = records.live_delivery(self.delivery)
        camera = Camera(self._store, self._camera, delivery, self._descriptor.key, self._background)
        for track in ended:
            if track.number:
                store_track(camera, records, track, ended=True)
            else:
                self._decide(records, camera, track, ended=True)
            self._paths[track.number] = track.tracklet.path
        self._paths = dict(list(self._paths.items())[-_RECENT_PATHS:])
        for track in due:
            if track.is_due:
                self._decide(records, camera, track, ended=False)
            else:
                store_track(camera, records, track, ended=False)

    def keep_up(self, room: int = 1, wait: float = _BRIEFLY) -> None:
        """Stores what is due, and follows the log. If the database is busy, storing can wait."""
        if self._due(room) or self._ended:
            try:
                with self._store.writing(wait) as records:
                    self._write(records, room)
                self._ended = []
                return
            except BaseException as error:
                if wait != _BRIEFLY or not database.is_busy(error):
                    # The tracks and the gallery may speak of rows that were never committed.
                    self.tracks, self._ended, self._paths, self._rolled_back = {}, [], {}, True
                    raise
        try:
            with self._store.reading(max(wait, _FOR_THE_LOG)) as records:
                self._follow(records)
        except sqlite3.Error as error:
            if not database.is_busy(error):
                raise

    def end(self, names: Sequence[str]) -> None:
        self._ended += [self.tracks.pop(name) for name in names]

    def _use_descriptor(self, width: int) -> None:
        """Looks under different descriptors cannot be compared."""
        if (descriptor := self.known.descriptor._replace(own_width=width)) != self._descriptor:
            self._descriptor, self._centre = descriptor, Centre()
            for track in [*self.tracks.values(), *self._ended]:
                track.tracklet = track.tracklet._replace(looks=())

    def _look(self, frame: LiveFrame, boxes: np.ndarray, due: list[int]) -> None:
        size = frame.pixels.shape[1], frame.pixels.shape[0]
        # These are copies, since the caller may draw on the frame or read the next one into it.
        crops = [
            Image.fromarray(frame.pixels[t:b, x:r].copy())
            for x, t, r, b in pixel_corners(frame.corners[due], size)
        ]
        crops = [crop.reduce(max(crop.size) // _LONGEST_CROP + 1) for crop in crops]
        if frame.features is None:
            rows = describe_crops(crops, self._descriptor.name)
        else:
            rows = frame.features[due]
        hidden = hidden_shares(boxes, size)
        for n, crop, row, vector in zip(due, crops, rows, compact(rows), strict=True):
            track = self.tracks[frame.tracks[n]]
            look = Look(frame.time, boxes[n], hidden[n], vector, crop)
            self._centre = self._centre.plus(vector, new_track=not track.looks)
            ended, tracklet = with_look(track.tracklet, look, self._centre.mean)
            own = track.own_vectors
            if frame.features is not None:
                own[frame.time] = as_bytes(row)
            track.looks, track.tracklet = track.looks + 1, ended or tracklet
            if ended:
                self.end([track.name])
                # In a swap, the track that was cut first had to pass over the ID that is now free.
                for other in self.tracks.values():
                    if other.tracklet.start > frame.time - _SWAP:
                        other.next_decision = 1
                track = LiveTrack(track.name, tracklet, LAST_UNDECIDED_FRAME, len(tracklet.looks))
                self.tracks[track.name] = track
            track.own_vectors = {x.time: own[x.time] for x in tracklet.looks if x.time in own}

    def take(self, frame: LiveFrame) -> None:
        width = 0 if frame.features is None else frame.features.shape[1]
        if frame.tracks and width != self._descriptor.own_width:
            with self.in_step() as records:
                require_width(records, width)
        self._use_descriptor(width if frame.tracks else self._descriptor.own_width)
        now, step, self._time = frame.time, min(frame.time - self._time, 1), frame.time
        # A frame with a new track has enough to do, so it leaves the latest losses to the next.
        delay = 0 if self.tracks.keys() >= set(frame.tracks) else step
        for name, track in list(self.tracks.items()):
            if track.tracklet.is_lost(now - delay, in_frame=name in frame.tracks):
                self.end([name])
        boxes = np.c_[frame.corners[:, :2], frame.corners[:, 2:] - frame.corners[:, :2]]
        tracks = [self.tracks.setdefault(name, LiveTrack(name)) for name in frame.tracks]
        for track, box in zip(tracks, boxes, strict=True):
            track.tracklet, track.frames = track.tracklet.with_box(now, box), track.frames + 1
        if due := _due_for_a_look(tracks, now, step):
            self._look(frame, boxes, due)
        if self._background.is_due(now):
            self._background = self._background.plus(now, Image.fromarray(frame.pixels))
        self.keep_up(room=max(round(step * _DECISIONS_PER_SECOND), 1))
