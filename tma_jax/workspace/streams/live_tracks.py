"""The tracks that one camera has in view: who they are, and how they are stored.

A track is stored as soon as it has an ID, so that it can be named and erased like any other.
"""

import dataclasses
import time
import uuid
from typing import NamedTuple

import numpy as np
from PIL import Image as Picture

from tma_jax.data.images import jpeg
from tma_jax.data.tracks import FRAMES_PER_TRACK
from tma_jax.identity.ids import LEAST_LINK
from tma_jax.linking.known import Ranking
from tma_jax.linking.tracklets import Pairs
from tma_jax.storage.own_crops import put_crop
from tma_jax.storage.records import Records
from tma_jax.storage.rows import OBJECT, Image, StoredTracklet, box_text
from tma_jax.storage.store import Store
from tma_jax.video.background import Background, is_object, is_still
from tma_jax.video.tracklets import Tracklet, clearest
from tma_jax.workspace.intake.deliveries import require_room
from tma_jax.workspace.intake.descriptions import as_bytes
from tma_jax.workspace.intake.recordings import stored_path

UNDECIDED = -1
# A first look decides only a clear case. On this frame of a track, the likelier side wins.
_CLEAR_MATCH, _CLEAR_STRANGER, LAST_UNDECIDED_FRAME = 0.8, 0.05, 3
_TO_SWITCH = 3  # Another ID must be this many times as likely as the one on the screen.
LEASE = 30.0  # For this many seconds after its last storing, a track counts as in view.
_EARLY_CROPS = 4


@dataclasses.dataclass
class LiveTrack:
    """The latest tracklet of one of the tracker's tracks."""

    name: str
    tracklet: Tracklet = dataclasses.field(default_factory=Tracklet)
    frames: int = 0
    looks: int = 0
    next_decision: int = 1  # at this many looks
    number: int = 0  # in the workspace
    person: int = UNDECIDED
    probability: float = 0.0
    stored_at: float = 0.0  # on the monotonic clock
    stored_looks: set[float] = dataclasses.field(default_factory=set)  # their times
    own_vectors: dict[float, bytes] = dataclasses.field(default_factory=dict)
    dropped: bool = False  # Its person was erased, so nothing more is kept of it.

    def drop(self) -> None:
        self.tracklet, self.own_vectors = Tracklet(self.tracklet.path[-1:]), {}
        self.number, self.person, self.probability, self.dropped = 0, UNDECIDED, 0.0, True

    @property
    def is_due(self) -> bool:
        return bool(self.tracklet.looks) and self.looks >= self.next_decision


class Camera(NamedTuple):
    """What a stream's tracks have in common."""

    store: Store
    name: str
    delivery: int
    features: str  # the key of the descriptor
    background: Background


def store_track(camera: Camera, records: Records, track: LiveTrack, *, ended: bool) -> None:
    """Adds crops too: the first at once, a few more as they settle, and the rest at the end."""
    looks, stored = track.tracklet.looks, track.stored_looks
    # An ID switch may yet hand the last looks to another tracklet.
    unstored = [look for look in (looks if ended else looks[:-2]) if look.time not in stored]
    room = FRAMES_PER_TRACK - len(stored) if ended else int(len(stored) < _EARLY_CROPS)
    chosen = clearest(unstored, room) if room and (stored or ended) else looks[: not stored]
    for look in chosen:
        crop: Picture.Image = look.crop
        image = Image(
            0, f"live/{uuid.uuid4().hex[:16]}", *put_crop(camera.store, jpeg(crop, 95)), camera.name
        )
        image = image._replace(delivery=camera.delivery, track=track.name, tracklet=track.number)
        image = image._replace(time=look.time, box=box_text(look.box), arrived=time.time())
        image = records.add_image(image, track.own_vectors.get(look.time))
        records.put_descriptions({image.id: as_bytes(look.vector)}, camera.features)
        records.note("revision")
        track.number = image.tracklet
        stored.add(look.time)
    track.stored_at = time.monotonic()
    path, lease = track.tracklet.path, 0 if ended else time.time() + LEASE
    kind = ""
    if looks and is_still(path[:, 1:]):
        best = min(looks, key=lambda look: look.hidden)
        kind = OBJECT if is_object(best.box, best.crop, camera.background) else ""
    row = StoredTracklet(track.number, None, 1, kind, path[0, 0], path[-1, 0], lease)
    records.put_tracklet(row, stored_path(path))


def _is_settled(records: Records, track: LiveTrack) -> bool:
    """A person has said who it is, or other tracks have their ID from it."""
    leads = (
        track.person in records.anchors([track.number])
        and len(records.tracklets_of([track.person])) > 1
    )
    named = any(image.identity for image in records.images([track.number]))
    return leads or named or records.is_answered(track.number)


def _choice(
    track: LiveTrack, ranking: Ranking, least: float, alone: bool, last: bool
) -> int | None:
    """An ID, None for someone new, or UNDECIDED.

    As in linking, an ID competes with someone new. Two IDs of one person would otherwise share
    the probability, and make way for a third.
    """
    best, chance = next(iter(ranking.items()), (None, 0.0))
    new = max(1 - sum(ranking.values()), 1e-9)
    own = new if alone else ranking.get(track.person, 0.0)
    if not last and min(_CLEAR_STRANGER, least) <= chance < _CLEAR_MATCH:
        return UNDECIDED
    if own / (own + new) >= LEAST_LINK and chance < _TO_SWITCH * own:
        return track.person
    if chance / (chance + new) >= least:
        return best
    return track.person if alone else None


def decide_track(
    camera: Camera,
    records: Records,
    track: LiveTrack,
    ranking: Ranking,
    least: float,
    *,
    ended: bool,
) -> None:
    """The decision is made again each time that the track's looks have grown by half."""
    alone = bool(track.number) and len(records.tracklets_of([track.person])) == 1
    last = ended or bool(track.number) or track.frames >= LAST_UNDECIDED_FRAME
    person = _choice(track, ranking, least, alone, last)
    track.next_decision = track.looks + 1 + track.looks // 2
    if person == UNDECIDED:
        return
    if not track.number:
        require_room(camera.store, records.tracklet_count() + 1)
    elif person != track.person and _is_settled(records, track):
        person = track.person
    store_track(camera, records, track, ended=ended)
    anchors = {}
    if person is None:  # It may have had an ID of its own before.
        person = min(records.anchors([track.number]), default=records.next_id())
        anchors, alone = {person: track.number}, True
    chance = ranking.get(person, (1 - sum(ranking.values())) * alone)
    if person != track.person:
        others = [n for n in records.tracklets_of([person]) if n != track.number][-1:]
        pairs = np.array([(other, track.number) for other in others], int).reshape(-1, 2)
        records.replace_links(
            records.links([track.number]), Pairs(pairs, np.full(len(pairs), chance))
        )
    records.assign([(track.number, person, chance)], anchors)
    track.person, track.probability = person, chance
