"""Completes a workspace's migration, where SQL alone is not enough."""

import collections
import itertools
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from tma_jax.data.pairs import SAME
from tma_jax.data.samples import normal_name
from tma_jax.errors import InputError
from tma_jax.identity import Log, People, Source
from tma_jax.identity.ids import MIN_PROBABILITY, SURELY_NEW
from tma_jax.linking.assignment import Assignment, with_ids
from tma_jax.storage.archive import read_archive
from tma_jax.storage.earlier.ids import RULES_BEFORE_VERSION_3, probabilities_of_links
from tma_jax.storage.own_crops import put_crop
from tma_jax.storage.records import Records
from tma_jax.storage.rows import FRAGMENT, OBJECT, Image, StoredTracklet, box_text
from tma_jax.storage.store import Store

_FRAGMENT_SECONDS, _FRAGMENT_SHARE, _IF_NEW = 2.0, 0.25, 0.25
# Reads all tracklets, also those without an ID.
Reader = Callable[[Records], tuple[People, Assignment]]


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


def _people(records: Records, people: People, stored: Assignment) -> None:
    """Earlier versions worked the IDs out from the links and the answers at each load."""
    options, guesses = records.book.options, records.earlier_guesses()
    if guesses and options.get("self_link"):
        owners = records.owners(image for guess in guesses for image in guess[:2])
        pairs = stored.numbers.searchsorted([[owners[a], owners[b]] for a, b, _, _ in guesses])
        sources = [Source.REPORTED if guess[3] else Source.GUESS for guess in guesses]
        links = Log.of_pairs(pairs, SAME, sources, [guess[2] for guess in guesses])
        people = people.with_log(people.log.plus(links))
    least = options.get("min_probability", MIN_PROBABILITY)
    times = np.array([one.first_time for one in records.tracklets()], float)
    new = with_ids(stored.reanchored(times), people, people.believing(least).person, by_size=False)
    columns = new.numbers, new.ids, probabilities_of_links(people, least)
    anchors = {old: int(new.numbers[place]) for old, place in new.anchors.items()}
    records.assign(list(zip(*(column.tolist() for column in columns), strict=True)), anchors)
    records.note(reported={"": records.latest_change()})


def _live_track(store: Store, records: Records, file: Path, track: dict[str, Any]) -> None:
    """With the ID that it was shown with, unless that person has been erased since."""
    names = [f"live/{file.stem[:5]}/{file.stem}/{n}.jpg" for n in range(len(track["crops"]))]
    person, anchors = track["person"], records.anchors()
    if records.images_with("name", names) or (records.was_issued(person) and person not in anchors):
        return
    delivery, number = records.live_delivery(track["delivery"]), 0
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


def _fragments(records: Records) -> None:
    """Version 4 worked out at each load which IDs were seen too briefly to count."""
    members = collections.defaultdict(list)
    for one in records.tracklets():
        members[one.person].append(one)
    seconds, objects = (
        collections.defaultdict[Any, float](float),
        collections.defaultdict[Any, float](float),
    )
    for person, own in members.items():
        for one in own:
            length = one.seconds[1] - one.seconds[0] if one.seconds else 0
            seconds[person] += length
            objects[person] += length if one.kind == OBJECT else 0
    people = {person: time for person, time in seconds.items() if 2 * objects[person] <= time}
    times = np.array(list(people.values()))
    least = min(_FRAGMENT_SECONDS, _FRAGMENT_SHARE * (times @ times) / (times.sum() or 1))
    for person, time in people.items():
        own = members[person]
        is_new = len(own) == 1 and own[0].probability >= SURELY_NEW
        if time < least * (_IF_NEW if is_new else 1) and all(one.seconds for one in own):
            records.put_kind([one.id for one in own], FRAGMENT)


def complete(store: Store, read: Reader, note: Callable[[str], None]) -> None:
    """Also gives a new workspace its token."""
    waiting, book = sorted(store.folder.glob("live/waiting/[!.]*.npz")), store.book()
    if book.token and not (book.migrating or book.fragments_unmarked or waiting):
        return
    taken = []
    with store.writing() as records:
        if records.book.migrating:
            _settings(records)
            _people(records, *read(records))
        if records.book.fragments_unmarked:
            _fragments(records)
        was_linked = records.book.linked_up_to >= records.last_image()
        for file in filter(Path.exists, waiting):
            try:
                _live_track(
                    store, records, file, read_archive(file, "tma_jax live track", {1: dict})
                )
                taken.append(file)
            except InputError as error:
                note(f"A live track was left out: {error}")
        if was_linked and not records.last_unlinked():  # The IDs that were shown stay.
            records.note(linked_up_to=records.last_image())
        records.note(
            migrating=False, fragments_unmarked=False, token=records.book.token or uuid.uuid4().hex
        )
    for file in itertools.chain(taken, [store.folder / "lock"]):
        file.unlink(missing_ok=True)
