"""How a delivery of images or tracks enters a workspace: wholly, once, or not at all."""

import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from tma_jax.errors import FullError, InputError
from tma_jax.storage.own_crops import put_crop
from tma_jax.storage.records import Records
from tma_jax.storage.rows import Image, StoredTracklet
from tma_jax.storage.store import Store
from tma_jax.workspace.holdings import OpenStore
from tma_jax.workspace.intake import footage
from tma_jax.workspace.intake.arrivals import Arrival, Crop, described
from tma_jax.workspace.intake.descriptions import Descriptor, forget_unheld
from tma_jax.workspace.intake.repeats import Repeat, repeats
from tma_jax.workspace.options import change_options, stored_options

MAX_TRACKS = 200_000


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


def _corrected(stored: Image, new: Image, *, moved: bool) -> Image:
    return stored._replace(
        path=new.path if moved else stored.path,
        camera=new.camera or stored.camera,
        identity=new.identity or stored.identity,
        time=stored.time if new.time is None else new.time,
    )


def _plan(store: Store, records: Records, arrivals: Sequence[Arrival]) -> list[Repeat]:
    """A recording is known by its footage, and any other track by its pictures."""
    plan: dict[int, Repeat] = {}
    filmed = {one: places for one, places in footage.by_recording(arrivals).items() if one.marks}
    footage.refuse_copies(filmed)
    for recording, places in filmed.items():
        own = footage.plan(records, recording, [arrivals[n] for n in places])
        plan.update(zip(places, own, strict=True))
    others = [n for n in range(len(arrivals)) if n not in plan]
    plan.update(zip(others, repeats(store, records, [arrivals[n] for n in others]), strict=True))
    return [plan[n] for n in range(len(arrivals))]


class _Intake:
    """Writes one delivery, in one transaction. With `copy`, the workspace keeps the pictures."""

    def __init__(self, store: OpenStore, records: Records, descriptor: Descriptor, copy: bool):
        self._store, self._records, self._descriptor, self._copy = store, records, descriptor, copy
        self._labels: dict[tuple, int] = {}
        self.added = 0

    def _add(self, crop: Crop, image: Image) -> Image:
        records = self._records
        copies = (f"{image.name} ({copy})" for copy in itertools.count(2))
        names = itertools.chain([image.name], copies)
        name = next(name for name in names if not records.images_with("name", [name]))
        if self._copy:
            path, _ = put_crop(self._store, self._store.file(image).read_bytes())
            image = image._replace(path=path)
        image = records.add_image(image._replace(name=name), crop.own_vector)
        if crop.description:
            records.put_descriptions({image.id: crop.description}, self._descriptor.key)
        self.added += 1
        return image

    def _put_tracklet(self, arrival: Arrival, part: int, number: int) -> None:
        """A local person and a window each get the number of their first tracklet."""
        row = arrival.tracklets.get(part, StoredTracklet())._replace(id=number)
        source = arrival.recording if arrival.is_cut else None
        if stored := self._records.tracklets([number]):
            row = stored[0]._replace(start=row.start, end=row.end)
        else:
            person, window = (
                self._labels.setdefault((source, kind, label), number) if label >= 0 else label
                for kind, label in enumerate([row.local_person, row.window])
            )
            row = row._replace(local_person=person, window=window)
        self._records.put_tracklet(row, source.path(arrival.first.track, part) if source else None)

    def take(self, arrival: Arrival, repeat: Repeat, delivery: int) -> None:
        records, (old, pairs), track = self._records, repeat, arrival.first.track
        numbers: dict[int, int] = {}  # of each part's tracklet
        if old:
            track, delivery = old[0].track, old[0].delivery
        if old and not arrival.is_cut:  # Frames that it has grown by continue its end.
            numbers[0] = max(old, key=lambda image: (image.time or 0, image.id)).tracklet
        changed, owners = {}, dict.fromkeys((crop.image.path for crop in arrival.crops), 0)
        for crop, stored in pairs:
            if not stored:
                image = crop.image._replace(delivery=delivery, track=track)
                image = self._add(crop, image._replace(tracklet=numbers.get(crop.part, 0)))
            elif (image := _corrected(stored, crop.image, moved=not self._copy)) != stored:
                records.put_images([image])
                if image._replace(path=stored.path) != stored:
                    records.note("evidence")
            numbers[crop.part] = owners[crop.image.path] = image.tracklet
            if image != stored:
                changed[image.tracklet] = crop.part
        for number, part in changed.items():
            records.note("revision")
            if arrival.is_cut or not old:
                self._put_tracklet(arrival, part, number)
        if arrival.recording:
            by_frame = {int(Path(path).stem): number for path, number in owners.items()}
            arrival.recording.stored[arrival.first.track] = by_frame


def _delivery(
    records: Records, arrivals: Sequence[Arrival], plan: Sequence[Repeat], name: str
) -> int:
    """New tracks beside known ones share their clock, unless a name has been used again."""
    known, new = [0], set()
    for arrival, (old, pairs) in zip(arrivals, plan, strict=True):
        if earlier := old[0].delivery if old else _earlier_delivery(arrival):
            known.append(earlier)
        elif pairs and not old:
            new.add((arrival.first.camera, arrival.first.track))
    if not new:
        return max(known)
    beside = records.images_with("delivery", [max(known)]) if max(known) else []
    if not beside or new & {(image.camera, image.track) for image in beside if image.track}:
        return records.add_delivery(name)
    return max(known)


def _earlier_delivery(arrival: Arrival) -> int | None:
    earlier = arrival.recording.earlier if arrival.recording else None
    return earlier.delivery if earlier else None


def add_arrivals(
    store: OpenStore,
    arrivals: list[Arrival],
    name: str,
    *,
    copy: bool = False,
    inputs: Sequence[Path] = (),
    vectors: Mapping[str, np.ndarray] = {},
) -> int:
    """Adds new images, follows moved ones by their content, and returns how many are new.

    `inputs` are the files that no output may replace. `vectors` are those known by digest.
    """
    width = len(arrivals[0].crops[0].own_vector or b"") // 4
    with store.reading() as records:
        require_width(records, width)
        options, plan = stored_options(store, records.book), _plan(store, records, arrivals)
        fresh = [n for n, (old, pairs) in enumerate(plan) if pairs and not old]
        require_room(store, records.tracklet_count() * bool(fresh) + len(fresh))
    if options.one_to_one and not all(arrival.first.camera for arrival in arrivals):
        raise InputError("--one_to_one needs a camera for every image; nothing was added.")
    descriptor, arrivals = Descriptor(options.features, width), list(arrivals)
    if fresh:
        ready = described(store, descriptor, [arrivals[n] for n in fresh], vectors)
        for n, done in zip(fresh, ready, strict=True):
            arrivals[n] = done
    with store.writing() as records:
        require_width(records, width)
        plan, intake = _plan(store, records, arrivals), _Intake(store, records, descriptor, copy)
        delivery = _delivery(records, arrivals, plan, name)
        for arrival, repeat in zip(arrivals, plan, strict=True):
            intake.take(arrival, repeat, _earlier_delivery(arrival) or delivery)
        if delivery:
            records.add_inputs(delivery, map(store.relative, inputs))
        for recording, places in footage.by_recording(arrivals).items():
            own = [arrivals[n] for n in places]
            number = _earlier_delivery(own[0]) or delivery
            footage.store_recording(store, records, recording, own, number)
        if options.selector == "best_first" and any(arrival.first.track for arrival in arrivals):
            change_options(store, records, self_link=True)
    forget_unheld(store, (crop.image.digest for n in fresh for crop in arrivals[n].crops))
    return intake.added
