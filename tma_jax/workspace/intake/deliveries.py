"""How a delivery of images or tracks enters a workspace: wholly, once, or not at all."""

import hashlib
import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from tma_jax.errors import FullError, InputError
from tma_jax.storage.own_crops import put_crop, sweep_crops
from tma_jax.storage.recordings import StoredRecording
from tma_jax.storage.records import Records
from tma_jax.storage.rows import Image, StoredTracklet
from tma_jax.storage.store import Store
from tma_jax.video.marks import marked_frames, same_footage
from tma_jax.workspace.holdings import OpenStore
from tma_jax.workspace.intake import replacing
from tma_jax.workspace.intake.arrivals import Arrival, Crop, described
from tma_jax.workspace.intake.descriptions import Descriptor, forget_unheld
from tma_jax.workspace.intake.recordings import Recording
from tma_jax.workspace.intake.repeats import Repeat, is_erased, repeats
from tma_jax.workspace.options import change_options, stored_options

MAX_TRACKS = 60_000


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


def _digest(recording: Recording, arrivals: Sequence[Arrival]) -> str:
    """Of all that a delivery says about its footage, wherever its files lie."""
    crops = [
        (x.image.digest, x.image.camera, x.image.time, x.own_vector)
        for one in arrivals
        for x in one.crops
    ]
    about = repr((crops, recording.clock, sorted(recording.extents.items())))
    return hashlib.sha256(about.encode() + recording.places.tobytes()).hexdigest()


def _by_recording(arrivals: Sequence[Arrival]) -> dict[Recording, list[int]]:
    places: dict[Recording, list[int]] = {}
    for place, arrival in enumerate(arrivals):
        if arrival.recording:
            places.setdefault(arrival.recording, []).append(place)
    return places


def _plan_footage(
    records: Records, recording: Recording, arrivals: Sequence[Arrival]
) -> list[Repeat]:
    """All crops but those of erased people; or, if nothing differs, the stored ones."""
    assert recording.footage
    earlier = recording.earlier = replacing.earlier_recording(records, recording.footage.marks)
    if earlier and earlier.digest == _digest(recording, arrivals):
        images = records.images(records.recordings.tracklets(earlier.id))
        stored = {(image.track, image.digest, image.time): image for image in images}
        found = (
            [(x, stored.get((x.image.track, x.image.digest, x.image.time))) for x in one.crops]
            for one in arrivals
        )
        return [
            Repeat([old for _, old in pairs if old], [x for x in pairs if x[1]]) for pairs in found
        ]
    if earlier:
        replacing.refuse_the_erased(records, recording, earlier)
    erased = records.erased()
    return [
        Repeat(
            [],
            [
                (x, None)
                for x in one.crops
                if not (is_erased(x.image, erased) or recording.refuses(x.image))
            ],
        )
        for one in arrivals
    ]


def _plan(store: Store, records: Records, arrivals: Sequence[Arrival]) -> list[Repeat]:
    plan: dict[int, Repeat] = {}
    filmed = {x: places for x, places in _by_recording(arrivals).items() if x.footage}
    for one, other in itertools.combinations(filmed, 2):
        if one.footage and other.footage and same_footage(one.footage.marks, other.footage.marks):
            raise InputError(
                f"{one.folder} and {other.folder} are of one video. Remove one of them."
            )
    for recording, places in filmed.items():
        plan.update(
            zip(
                places,
                _plan_footage(records, recording, [arrivals[n] for n in places]),
                strict=True,
            )
        )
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

    def _numbered(self, arrival: Arrival, row: StoredTracklet) -> StoredTracklet:
        """A local person and a window each get the number of their first tracklet."""
        source = arrival.recording if arrival.is_cut else None
        labels = {"local_person": row.local_person, "window": row.window}
        unique: dict = {
            field: self._labels.setdefault((source, field, label), row.id)
            for field, label in labels.items()
            if label >= 0
        }
        return row._replace(**unique)

    def take(self, arrival: Arrival, repeat: Repeat, delivery: int) -> None:
        records, recording, (old, pairs) = self._records, arrival.recording, repeat
        numbers: dict[int, int] = {}  # of each part's tracklet
        if old and not arrival.is_cut:  # Frames that it has grown by continue its end.
            numbers[0] = max(old, key=lambda image: (image.time or 0, image.id)).tracklet
        track, delivery = (
            (old[0].track, old[0].delivery) if old else (arrival.first.track, delivery)
        )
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
        if changed:
            records.note("revision")
        known = {one.id: one for one in records.tracklets(changed)} if old else {}
        for number, part in changed.items():
            if arrival.is_cut or not old:
                row = arrival.tracklets.get(part, StoredTracklet())._replace(id=number)
                row = (
                    known[number]._replace(start=row.start, end=row.end)
                    if number in known
                    else self._numbered(arrival, row)
                )
                path = (
                    recording.path(arrival.first.track, part)
                    if recording and arrival.is_cut
                    else None
                )
                records.put_tracklet(row, path)
        if recording:
            recording.stored[arrival.first.track] = {
                int(Path(x).stem): n for x, n in owners.items()
            }

    def finish(self, recording: Recording, arrivals: Sequence[Arrival], delivery: int) -> None:
        """Stores a recording with its boxes, in place of an earlier delivery of its footage."""
        store, tables, footage = self._store, self._records.recordings, recording.footage
        earlier, camera, boxes = (
            recording.earlier,
            arrivals[0].first.camera,
            recording.boxes_by_tracklet(),
        )
        if not footage:
            earlier = next(iter(tables.without_footage(delivery, camera)), None)
        old_boxes = tables.boxes(earlier.id) if earlier else {}
        marks = [footage.marks if footage else [], earlier.marks.split() if earlier else []]
        row = StoredRecording(
            id=earlier.id if earlier else None,
            delivery=delivery,
            camera=camera,
            marks=" ".join(max(marks, key=marked_frames)),
            digest=_digest(recording, arrivals),
            start=recording.clock.start if recording.clock else None,
            fps=footage.fps if footage else None,
            video=store.relative(Path(footage.video)) if footage else "",
            mot_offset=recording.mot_offset,
        )
        if footage:
            self._records.add_inputs(delivery, [row.video, store.relative(Path(footage.boxes))])
        if earlier and earlier.digest == row.digest:
            if old_boxes:
                tables.put(row)  # Its video may have moved.
            return
        number = tables.put(row)
        for tracklet, own in boxes.items():
            tables.put_boxes(number, tracklet, own)
        for places in recording.refused_paths():
            tables.refuse(number, places)
        # A shorter file of the footage leaves the tracks after its end alone.
        end = (
            marked_frames(marks[0]) if marked_frames(marks[0]) < marked_frames(marks[1]) else np.inf
        )
        if footage and (old := {n: x for n, x in old_boxes.items() if x.places[0, 0] < end}):
            replacing.replace(store, self._records, old, boxes)
            sweep_crops(store, self._records)
        tables.clear_empty()


def _delivery(
    records: Records, arrivals: Sequence[Arrival], plan: Sequence[Repeat], name: str
) -> int:
    """New tracks beside known ones share their clock, unless a name has been used again."""
    known = [old[0].delivery for old, _ in plan if old]
    known += [
        x.earlier.delivery for x in _by_recording(arrivals) if x.earlier and x.earlier.delivery
    ]
    new = {
        (arrival.first.camera, arrival.first.track)
        for arrival, (old, pairs) in zip(arrivals, plan, strict=True)
        if pairs and not old and not _earlier_delivery(arrival)
    }
    if not (delivery := max(known, default=0)):
        return records.add_delivery(name) if new else 0
    beside = {(x.camera, x.track) for x in records.images_with("delivery", [delivery]) if x.track}
    return records.add_delivery(name) if new & beside else delivery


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
        for recording, places in _by_recording(arrivals).items():
            own = [arrivals[n] for n in places]
            intake.finish(recording, own, _earlier_delivery(own[0]) or delivery)
        if options.selector == "best_first" and any(arrival.first.track for arrival in arrivals):
            change_options(store, records, self_link=True)
    forget_unheld(store, (crop.image.digest for n in fresh for crop in arrivals[n].crops))
    return intake.added
