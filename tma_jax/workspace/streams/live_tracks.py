"""A stream's tracklets, and how they are stored.

A tracklet is stored as soon as it has an ID, so that it can be named and erased like any other.
"""

import dataclasses
import time
import uuid
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image as Picture

from tma_jax.data.images import jpeg
from tma_jax.data.tracks import FRAMES_PER_TRACK
from tma_jax.storage.own_crops import put_crop
from tma_jax.storage.records import Records
from tma_jax.storage.rows import FRAGMENT, OBJECT, Image, StoredTracklet, box_text
from tma_jax.storage.store import Store
from tma_jax.video.background import Background, is_object, is_still
from tma_jax.video.first_stage.present import NOBODY
from tma_jax.video.first_stage.seen import clearest
from tma_jax.video.first_stage.windows import NOT_WEIGHED
from tma_jax.video.motion import thinned_path
from tma_jax.workspace.intake.descriptions import as_bytes

UNDECIDED = -1
LEASE = 30.0  # For this many seconds after its last storing, a tracklet counts as in view.
# While it is in view, a few crops are stored. They must be so many seconds old, since an ID switch
# may yet hand the latest to another tracklet.
_EARLY_CROPS, _AGED = 4, 1.0
_MOST_LOOKS, _LONGEST_PATH, _STORED_PATH = 32, 512, 64


class Look(NamedTuple):
    time: float
    box: np.ndarray  # left, top, width and height
    hidden: float
    vector: np.ndarray
    crop: Picture.Image
    own_vector: bytes | None


def few_of(looks: Sequence[Look], most: int) -> list[Look]:
    times, hidden = np.array([(look.time, look.hidden) for look in looks]).reshape(-1, 2).T
    return [looks[place] for place in clearest(times, hidden, most)] if most > 0 else []


@dataclasses.dataclass(eq=False)
class LocalPerson:
    """Someone whom the first stage has found, and who they are in the workspace."""

    tracklets: list["LiveTrack"] = dataclasses.field(default_factory=list)  # the oldest first
    is_fragment: bool = False
    is_weighed: bool = False  # against enough others to be told from them
    person: int = UNDECIDED
    is_new: bool = False  # Their ID was made for them.
    looks: int = 0  # while they have been in view
    next_question: int = 0  # The second stage is asked again at this many.


@dataclasses.dataclass(eq=False)
class LiveTrack:
    """A tracklet. It keeps a bounded number of boxes and looks, however long it is."""

    name: int  # the tracker's number
    path: list[list[float]] = dataclasses.field(default_factory=list)  # a time and a box each
    looks: list[Look] = dataclasses.field(default_factory=list)  # none once it is stored whole
    kept_vectors: list[np.ndarray] = dataclasses.field(
        default_factory=list
    )  # then take their place
    has_ended: bool = False
    is_object: bool = False

    # What the first stage says:
    box: int = NOBODY  # the number of the box that stands for it
    local: LocalPerson = dataclasses.field(default_factory=LocalPerson)
    local_probability: float = 1.0

    # What the workspace holds:
    number: int = 0
    person: int = UNDECIDED
    offered: int = UNDECIDED  # the ID that it was last to take
    probability: float = 0.0
    row: StoredTracklet = dataclasses.field(default_factory=StoredTracklet)
    stored_at: float = 0.0  # on the monotonic clock
    stored_looks: set[float] = dataclasses.field(default_factory=set)  # their times

    @property
    def start(self) -> float:
        return self.path[0][0]

    @property
    def end(self) -> float:
        return self.path[-1][0]

    @property
    def vectors(self) -> list[np.ndarray]:
        looks = few_of(self.looks, FRAMES_PER_TRACK)
        return [look.vector for look in looks] or self.kept_vectors

    def add_box(self, row: list[float]) -> None:
        if len(self.path) == _LONGEST_PATH:
            half = _LONGEST_PATH // 2
            self.path[:half] = thinned_path(np.array(self.path[:half]), half // 4).tolist()
        self.path.append(row)

    def add_look(self, look: Look) -> None:
        if len(self.looks) == _MOST_LOOKS:
            half = _MOST_LOOKS // 2
            self.looks[:half] = few_of(self.looks[:half], FRAMES_PER_TRACK)
        self.looks.append(look)

    def cut_off(self, since: float) -> "LiveTrack":
        """Takes away its boxes and looks from this time on, and returns them as a new tracklet."""
        later = LiveTrack(self.name, [row for row in self.path if row[0] >= since])
        later.looks = [look for look in self.looks if look.time >= since]
        del self.path[len(self.path) - len(later.path) :]
        del self.looks[len(self.looks) - len(later.looks) :]
        return later

    @property
    def kind(self) -> str:
        if self.is_object:
            return OBJECT
        return FRAGMENT if self.local.is_fragment else ""

    @property
    def local_person(self) -> int:
        """In the workspace, that is the number of their first tracklet."""
        return next((one.number for one in self.local.tracklets if one.number), self.number)

    @property
    def is_outdated(self) -> bool:
        """The first stage may change its mind even after a tracklet has ended."""
        stored = self.row.kind, self.row.local_person
        return bool(self.number) and stored != (self.kind, self.local_person)


class Camera(NamedTuple):
    """What a stream's tracklets have in common."""

    store: Store
    name: str
    delivery: int
    features: str  # the key of the descriptor
    background: Background


def _looks_to_store(track: LiveTrack) -> list[Look]:
    """The first at once, a few more as they age, and the rest at the end."""
    stored = track.stored_looks
    unstored = [look for look in track.looks if look.time not in stored]
    if track.has_ended:
        return few_of(unstored, FRAMES_PER_TRACK - len(stored))
    if not stored:
        return unstored[-1:]
    aged = [look for look in unstored if max(stored) < look.time <= track.end - _AGED]
    return few_of(aged, min(_EARLY_CROPS - len(stored), 1))


def store_crops(camera: Camera, records: Records, track: LiveTrack) -> None:
    for look in _looks_to_store(track):
        path, digest = put_crop(camera.store, jpeg(look.crop, 95))
        image = Image(0, f"live/{uuid.uuid4().hex[:16]}", path, digest, camera.name)
        image = image._replace(delivery=camera.delivery, track=str(track.name))
        image = image._replace(tracklet=track.number, time=look.time, box=box_text(look.box))
        image = records.add_image(image._replace(arrived=time.time()), look.own_vector)
        records.put_descriptions({image.id: as_bytes(look.vector)}, camera.features)
        records.note("revision")
        track.number = image.tracklet
        track.stored_looks.add(look.time)


def store_row(camera: Camera, records: Records, track: LiveTrack, window: int) -> None:
    """`window` is for a tracklet that has none yet."""
    if track.row.window != NOT_WEIGHED or not track.local.is_weighed:
        window = track.row.window
    path = thinned_path(np.array(track.path), _STORED_PATH)
    if track.looks:
        best = min(track.looks, key=lambda look: look.hidden)
        track.is_object = is_still(path[:, 1:]) and is_object(
            best.box, best.crop, camera.background
        )
    track.row = StoredTracklet(
        id=track.number,
        kind=track.kind,
        start=track.start,
        end=track.end,
        in_view_until=0 if track.has_ended else time.time() + LEASE,
        local_person=track.local_person,
        local_probability=track.local_probability,
        window=window,
    )
    records.put_tracklet(track.row, path)
    track.stored_at = time.monotonic()
    if track.has_ended:
        track.kept_vectors = [vector.copy() for vector in track.vectors]
        track.looks, track.path = [], path.tolist()
