"""Which crops of a recording are to be taken, and storing the recording with its boxes."""

import hashlib
import itertools
from collections.abc import Collection, Sequence
from pathlib import Path

from tma_jax.errors import InputError
from tma_jax.storage.own_crops import sweep_crops
from tma_jax.storage.recordings import StoredRecording
from tma_jax.storage.records import Records
from tma_jax.storage.rows import Image
from tma_jax.video.marks import marked_frames, same_footage
from tma_jax.wording import counted
from tma_jax.workspace.holdings import OpenStore
from tma_jax.workspace.intake import replacing
from tma_jax.workspace.intake.arrivals import Arrival
from tma_jax.workspace.intake.recordings import Recording
from tma_jax.workspace.intake.repeats import Pair, Repeat, is_erased


def by_recording(arrivals: Sequence[Arrival]) -> dict[Recording, list[int]]:
    places: dict[Recording, list[int]] = {}
    for place, arrival in enumerate(arrivals):
        if arrival.recording:
            places.setdefault(arrival.recording, []).append(place)
    return places


def refuse_copies(recordings: Collection[Recording]) -> None:
    for one, other in itertools.combinations(recordings, 2):
        if same_footage(one.marks, other.marks):
            raise InputError(f"{one.folder} and {other.folder} are of one video; remove one.")


def _crop_key(image: Image) -> tuple:
    return image.camera, image.track, image.digest, image.time


def _digest(recording: Recording, arrivals: Sequence[Arrival]) -> str:
    """Of all that a delivery says about its footage, wherever its files lie."""
    crops = [(_crop_key(x.image), x.own_vector) for arrival in arrivals for x in arrival.crops]
    about = repr((crops, recording.clock, sorted(recording.extents.items())))
    return hashlib.sha256(about.encode() + recording.places.tobytes()).hexdigest()


def _stored_crops(
    records: Records, earlier: StoredRecording, arrivals: Sequence[Arrival]
) -> list[Repeat]:
    images = records.images(records.recordings.tracklets(earlier.id))
    stored, plan = {_crop_key(image): image for image in images}, []
    for arrival in arrivals:
        crops = [crop for crop in arrival.crops if _crop_key(crop.image) in stored]
        old = [stored[_crop_key(crop.image)] for crop in crops]
        plan.append(Repeat(old, list(zip(crops, old, strict=True))))
    return plan


def plan(records: Records, recording: Recording, arrivals: Sequence[Arrival]) -> list[Repeat]:
    """All crops but those of erased people; or, if nothing differs from last time, the stored."""
    earlier = recording.earlier = replacing.earlier_recording(records, recording.marks)
    if earlier and earlier.digest == _digest(recording, arrivals):
        return _stored_crops(records, earlier, arrivals)
    if earlier:
        replacing.refuse_the_erased(records, recording, earlier)
    erased = records.erased()

    def wanted(arrival: Arrival) -> list[Pair]:
        crops = (crop for crop in arrival.crops if not is_erased(crop.image, erased))
        return [(crop, None) for crop in crops if not recording.refuses(crop.image)]

    return [Repeat([], wanted(arrival)) for arrival in arrivals]


def store_recording(
    store: OpenStore,
    records: Records,
    recording: Recording,
    arrivals: Sequence[Arrival],
    delivery: int,
) -> None:
    """Comes after its crops, and takes the place of an earlier delivery of its footage."""
    tables, footage, camera = records.recordings, recording.footage, arrivals[0].first.camera
    earlier = recording.earlier if footage else tables.without_footage(delivery, camera)
    earlier_marks = earlier.marks.split() if earlier else []
    is_shorter = marked_frames(recording.marks) < marked_frames(earlier_marks)
    row = StoredRecording(
        id=earlier.id if earlier else None,
        delivery=delivery,
        camera=camera,
        marks=" ".join(earlier_marks if is_shorter else recording.marks),
        digest=_digest(recording, arrivals),
        start=recording.clock.start if recording.clock else None,
        fps=footage.fps if footage else None,
        video=store.relative(Path(footage.video)) if footage else "",
        mot_offset=recording.mot_offset,
    )
    if footage and delivery:
        records.add_inputs(delivery, [row.video, store.relative(Path(footage.boxes))])
    number = tables.put(row)
    if not earlier or earlier.digest != row.digest:
        old = tables.boxes(number) if footage else {}
        if is_shorter:  # The tracks after its end stay.
            end = marked_frames(recording.marks)
            old = {tracklet: own for tracklet, own in old.items() if own.places[0, 0] < end}
        for tracklet, own in (new := recording.boxes_by_tracklet()).items():
            tables.put_boxes(number, tracklet, own)
        for places in recording.refused_paths():
            tables.refuse(number, places)
        if earlier and old:
            replaced = f"{counted(len(old), 'track')} of the camera {earlier.camera}"
            store.note(f"This footage was delivered before, so its tracks replace {replaced}.")
            replacing.replace(store, records, old, new)
            sweep_crops(store, records)
    tables.clear_empty()
