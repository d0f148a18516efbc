"""How a delivery of images or tracks enters a workspace: wholly, once, or not at all.

A track is known by its pictures and never by its name, which a tracker uses again.
"""

import collections
import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path

from tma_jax.errors import FullError, InputError
from tma_jax.files import content_digest
from tma_jax.storage.own_crops import put_crop
from tma_jax.storage.records import Records
from tma_jax.storage.rows import Image
from tma_jax.storage.store import Store
from tma_jax.workspace.holdings import OpenStore, track_key
from tma_jax.workspace.intake.arrivals import Arrival, Frame, described
from tma_jax.workspace.intake.descriptions import Descriptor, forget_unheld
from tma_jax.workspace.options import change_options, stored_options

MAX_TRACKS = 60_000
Pair = tuple[Frame, Image | None]  # a frame, and its stored image if it has one


def require_room(store: Store, tracks: int) -> None:
    if tracks > MAX_TRACKS:
        raise FullError(
            f"{store.folder} would hold {tracks:,} tracks, over the limit of {MAX_TRACKS:,}. "
            "Start another workspace, or drop old ones with --forget_after."
        )


def require_width(records: Records, width: int) -> None:
    """The first delivery decides whether a workspace has the user's own vectors."""
    if records.last_image() and (widths := (records.vector_width(), width))[0] != width:
        held, given = (f"vectors of {n} values" if n else "no vectors" for n in widths)
        raise InputError(
            f"This workspace's pictures came with {held}, and these come with {given}."
        )


def _refuse_twins(tracks: list[list[Image]]) -> None:
    seen: dict[frozenset[str], Image] = {}
    for frames in tracks:
        digests, image = frozenset(frame.digest for frame in frames), frames[0]
        twin = seen.setdefault(digests, image) if image.track and len(digests) > 1 else image
        if twin.camera != image.camera:
            raise InputError(
                f"One track is in two cameras: {twin.camera}/{twin.track} and {image.camera}/"
                f"{image.track} hold the same pictures. Remove one; nothing was added."
            )


def _all_digests(arrival: Arrival) -> set[str]:
    """A track that has grown is sampled at other frames than before."""
    if len(arrival.files) == len(arrival.frames):
        return {frame.image.digest for frame in arrival.frames}
    return set(map(content_digest, arrival.files))


def _is_erased(image: Image, erased: Mapping[str, float | None]) -> bool:
    """A frame that expired under a wrong date is accepted again with another."""
    return image.digest in erased and erased[image.digest] in (None, image.time)


def _is_delivered_again(store: Store, new: Arrival, old: list[Image]) -> bool:
    """For tracks with a picture in common, which may be only a black frame."""
    images = [frame.image for frame in new.frames]
    first, before = images[0], old[0]
    same_name = bool(first.track) and (first.track, first.camera) == (before.track, before.camera)
    in_place = not {image.path for image in images}.isdisjoint(image.path for image in old)
    if not (same_name or in_place) and all(map(store.is_intact, old)):
        return False
    stored, digests = {image.digest for image in old}, {image.digest for image in images}
    digests = digests if stored <= digests else _all_digests(new)
    shared = len(stored & digests)
    if shared == 1 and not (same_name or in_place):
        return stored == digests and first.time == before.time
    return 2 * shared > len(stored) or shared == len(digests)


def _paired(frames: Sequence[Frame], old: list[Image]) -> list[Pair]:
    """The frames that are stored, and those by which the track has grown since."""
    unseen, last = list(old), max(image.time or 0 for image in old)
    pairs: list[Pair] = []
    for frame in frames:
        copies = [image for image in unseen if image.digest == frame.image.digest]
        if stored := min(copies, key=lambda image: image.path != frame.image.path, default=None):
            unseen.remove(stored)
        if stored or (old[0].track and (frame.image.time or 0) > last):
            pairs.append((frame, stored))
    return pairs


def _plan(
    store: Store, records: Records, arrivals: Sequence[Arrival]
) -> list[tuple[list[Image], list[Pair]]]:
    """For each arrival, the stored track that it repeats if any, and the frames to take."""
    erased = records.erased()
    tracks = collections.defaultdict(list)
    holders = collections.defaultdict(list)
    for image in records.images():
        tracks[track_key(image)].append(image)
        holders[image.digest].append(image)
    plan = []
    for arrival in arrivals:
        frames = [frame for frame in arrival.frames if not _is_erased(frame.image, erased)]
        copies = [
            (old.path != new.image.path, old) for new in frames for old in holders[new.image.digest]
        ]
        keys = dict.fromkeys(track_key(old) for _, old in sorted(copies, key=lambda x: x[0]))
        again = (
            key
            for key in keys
            if key in tracks and _is_delivered_again(store, arrival, tracks[key])
        )
        old, whole = tracks.pop(next(again, ()), []), len(frames) == len(arrival.frames)
        if old:
            plan.append((old, [pair for pair in _paired(frames, old) if whole or pair[1]]))
        else:
            # One erased picture among others may be a black frame. Two show the erased person.
            wanted = whole or len(_all_digests(arrival) & erased.keys()) < 2
            plan.append((old, [(frame, None) for frame in frames if wanted]))
    _refuse_twins([*tracks.values(), *([frame.image for frame in x.frames] for x in arrivals)])
    return plan


def _corrected(stored: Image, new: Image, *, moved: bool) -> Image:
    return stored._replace(
        path=new.path if moved else stored.path,
        camera=new.camera or stored.camera,
        identity=new.identity or stored.identity,
        time=stored.time if new.time is None else new.time,
    )


class _Intake:
    """Writes one delivery, in one transaction. With `copy`, the workspace keeps the pictures."""

    def __init__(self, store: Store, records: Records, descriptor: Descriptor, copy: bool):
        self._store, self._records, self._descriptor, self._copy = store, records, descriptor, copy
        self._names = {image.name for image in records.images()}
        self.added = 0

    def _add(self, frame: Frame, image: Image) -> Image:
        copies = (f"{image.name} ({copy})" for copy in itertools.count(2))
        name = next(x for x in itertools.chain([image.name], copies) if x not in self._names)
        self._names.add(name)
        if self._copy:
            path, _ = put_crop(self._store, self._store.file(image).read_bytes())
            image = image._replace(path=path)
        image = self._records.add_image(image._replace(name=name), frame.own_vector)
        if frame.description:
            self._records.put_descriptions({image.id: frame.description}, self._descriptor.key)
        self._records.note("revision")
        self.added += 1
        return image

    def take(self, arrival: Arrival, old: list[Image], pairs: list[Pair], delivery: int) -> None:
        records, numbers = self._records, dict[int, int]()
        if old and arrival.tracklet(0)[1] is None:  # Frames that it has grown by continue its end.
            numbers[0] = max(old, key=lambda image: (image.time or 0, image.id)).tracklet
        track = old[0].track if old else arrival.frames[0].image.track
        delivery = old[0].delivery if old else delivery
        changed, tracklets = {}, dict.fromkeys((frame.image.path for frame in arrival.frames), 0)
        for frame, stored in pairs:
            if not stored:
                image = frame.image._replace(delivery=delivery, track=track)
                image = self._add(frame, image._replace(tracklet=numbers.get(frame.part, 0)))
            elif (image := _corrected(stored, frame.image, moved=not self._copy)) != stored:
                records.put_images([image])
                records.note("revision")
                if image._replace(path=stored.path) != stored:
                    records.note("evidence")
            numbers[frame.part] = tracklets[frame.image.path] = image.tracklet
            if image != stored:
                changed[image.tracklet] = frame.part
        for number, part in changed.items():
            tracklet, path = arrival.tracklet(part)
            if path is not None or not old:
                records.put_tracklet(tracklet._replace(id=number), path)
        if arrival.recording:
            by_frame = {int(Path(path).stem): number for path, number in tracklets.items()}
            arrival.recording.tracklets[arrival.frames[0].image.track] = by_frame


def add_arrivals(
    store: OpenStore, arrivals: list[Arrival], name: str, *, copy: bool = False
) -> int:
    """Adds new images, follows moved ones by their content, and returns how many are new."""
    first = arrivals[0].frames[0]
    width = len(first.own_vector or b"") // 4
    tracked = any(x.frames[0].image.track for x in arrivals)
    with store.reading() as records:
        require_width(records, width)
        options, plan = stored_options(store, records.book), _plan(store, records, arrivals)
        fresh = [n for n, (old, pairs) in enumerate(plan) if pairs and not old]
        require_room(store, records.tracklet_count() * bool(fresh) + len(fresh))
    if options.one_to_one and not all(arrival.frames[0].image.camera for arrival in arrivals):
        raise InputError("--one_to_one needs a camera for every image; nothing was added.")
    descriptor, arrivals = Descriptor(options.features, width), list(arrivals)
    if fresh:
        ready = described(store, descriptor, [arrivals[n] for n in fresh])
        for n, done in zip(fresh, ready, strict=True):
            arrivals[n] = done
    with store.writing() as records:
        require_width(records, width)
        plan, intake = _plan(store, records, arrivals), _Intake(store, records, descriptor, copy)
        new = {(x[0][0].image.camera, x[0][0].image.track) for old, x in plan if x and not old}
        # New tracks beside known ones share their clock, unless a name has been used again.
        delivery = max((old[0].delivery for old, _ in plan if old), default=0)
        beside = {
            (x.camera, x.track) for x in records.images_with("delivery", [delivery]) if x.track
        }
        if new and (not delivery or new & beside):
            delivery = records.add_delivery(name)
        for arrival, (old, pairs) in zip(arrivals, plan, strict=True):
            intake.take(arrival, old, pairs, delivery)
        if tracked and options.selector == "best_first":
            change_options(store, records, self_link=True)
    forget_unheld(store, (frame.image.digest for n in fresh for frame in arrivals[n].frames))
    return intake.added
