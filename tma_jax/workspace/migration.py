"""Completes the step to format version 4, for which SQL alone is not enough."""

import itertools
import uuid
from pathlib import Path
from typing import Any

from tma_jax.data.samples import normal_name
from tma_jax.errors import InputError
from tma_jax.identity import Source, ids
from tma_jax.storage.archive import read_archive
from tma_jax.storage.earlier.ids import RULES_BEFORE_VERSION_3, probabilities_of_links
from tma_jax.storage.records import Records
from tma_jax.storage.rows import Image, StoredTracklet
from tma_jax.workspace.corrections.edits import store_ids
from tma_jax.workspace.holdings import Holdings, OpenStore
from tma_jax.workspace.intake.arrivals import box_text
from tma_jax.workspace.intake.own_crops import put_crop


def _settings(records: Records) -> None:
    old, book = records.settings, records.book
    rules = RULES_BEFORE_VERSION_3 if old.get("made_before_repair") else {}
    options = {name: value for name, value in (rules | book.options).items() if name != "link_fits"}
    linked = old.get("linked_revision") == book.revision or (
        old.get("linked_checksum") is not None and book.linked_answers == len(records.answers())
    )
    records.note(options=options, evidence=int(not linked))
    records.put_images(
        [
            image._replace(camera=normal_name(image.camera), identity=normal_name(image.identity))
            for image in records.images()
            if not (image.camera + image.identity).isascii()
        ]
    )


def _people(store: OpenStore, records: Records) -> None:
    """Earlier versions worked the IDs out from the links and the answers at each load."""
    held = Holdings(store, records, unlinked_up_to=records.last_unlinked())
    least, ledger = held.options.min_probability, held.ledger.reanchored(held.times)
    people, groups = ids.held(held.stored_state.people, least)
    ledger = ledger._replace(probabilities=probabilities_of_links(people, least))
    store_ids(records, held, ids.assign_ids(people, groups, ledger, by_size=False))
    if held.options.self_link:
        links = people.log.by(Source.GUESS, Source.REPORTED)
        records.add_guesses(held.as_guesses(links), instead=True)
    records.note(reported={"": records.latest_change()})


def _live_track(store: OpenStore, records: Records, file: Path, track: dict[str, Any]) -> None:
    """With the ID that it was shown with, unless that person has been erased since."""
    names = [f"live/{file.stem[:5]}/{file.stem}/{n}.jpg" for n in range(len(track["crops"]))]
    person, anchors = track["person"], records.anchors()
    if records.images_with("name", names) or (records.was_issued(person) and person not in anchors):
        return
    delivery, number = records.delivery_named(track["delivery"]), 0
    camera, arrived = normal_name(track["camera"]), file.stat().st_mtime
    for name, crop, time, box in zip(
        names, track["crops"], track["times"], track["boxes"], strict=True
    ):
        image = Image(0, name, *put_crop(store, crop.tobytes()), camera, "", delivery)
        image = image._replace(track=str(track["number"]), tracklet=number, arrived=arrived)
        number = records.add_image(image._replace(time=float(time), box=box_text(box))).tracklet
    records.put_tracklet(StoredTracklet(number))
    records.note("revision")
    if person >= 0:
        now = min(records.people_of([anchors.get(person, 0)]), default=person)
        records.assign(
            [(number, now, track["probability"])], {} if person in anchors else {person: number}
        )


def complete(store: OpenStore) -> None:
    """Also gives a new workspace its token."""
    waiting, book = sorted(store.folder.glob("live/waiting/[!.]*.npz")), store.book()
    if book.token and not book.migrating and not waiting:
        return
    taken = []
    with store.writing() as records:
        if records.book.migrating:
            _settings(records)
            _people(store, records)
        was_linked = records.book.linked_up_to >= records.last_image()
        for file in filter(Path.exists, waiting):
            try:
                _live_track(
                    store, records, file, read_archive(file, "tma_jax live track", {1: dict})
                )
                taken.append(file)
            except InputError as error:
                store.note(f"A live track was left out: {error}")
        if was_linked and not records.last_unlinked():  # The IDs that were shown stay.
            records.note(linked_up_to=records.last_image())
        records.note(migrating=False, token=records.book.token or uuid.uuid4().hex)
    for file in itertools.chain(taken, [store.folder / "lock"]):
        file.unlink(missing_ok=True)
