"""Erasing tracks with all that was made of them, and naming the outputs that show them."""

import contextlib
import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tma_jax.data.crop_folders import BOXES_FILE, PREVIEW_FILE
from tma_jax.features import cache
from tma_jax.features.networks import Network
from tma_jax.storage.model_files import sweep_models
from tma_jax.storage.own_crops import is_own, sweep_crops
from tma_jax.storage.records import Records
from tma_jax.storage.rows import Image
from tma_jax.storage.store import Store
from tma_jax.workspace.corrections import edits
from tma_jax.workspace.forgetting.ages import expired_people
from tma_jax.workspace.holdings import OpenStore, store_assignment
from tma_jax.workspace.outputs.listing import all_outputs

_COPIES = "Any copy of an earlier table, report or export may still show them."


class Erased(NamedTuple):
    """What erasing did.

    Attributes:
        people: how many were erased.
        files: their pictures. These are yours, so they are not deleted. The workspace's own are.
        outputs: tables, reports and videos that were written earlier, and may still show them.
        tuning: whether the tuned network had learned from them, and so is gone too.
    """

    people: int = 0
    files: Sequence[Path] = ()
    outputs: Sequence[Path] = ()
    tuning: bool = False

    @property
    def advice(self) -> list[str]:
        """What is left for the user to do, in sentences."""
        lines = []
        if self.tuning:
            lines.append("The tuned weights learned from these pictures, so they are gone too.")
        if self.outputs:
            shown = ", ".join(map(str, self.outputs))
            lines.append(f"These earlier outputs may still show names or pictures: {shown}")
            lines.append("Delete them, or write them again.")
        return lines

    @property
    def report(self) -> list[str]:
        """The advice, after a list of the user's own files."""
        files = [
            "All that came from these files is gone. The files are yours to delete:",
            *(f"  {file}" for file in self.files),
            "Other frames of their tracks were never taken in, and may lie beside these.",
        ]
        return [*files * bool(self.files), *self.advice, *[_COPIES] * (not self.outputs)]


def with_outputs(store: Store, erased: Erased) -> Erased:
    return erased._replace(outputs=all_outputs(store) if erased.people else [])


def _with_twins(records: Records, tracklets: Sequence[int]) -> list[Image]:
    """Also copies of their pictures, unless the rest of that track shows someone else."""
    digests = {image.digest for image in records.images(tracklets)}
    images = records.images({image.tracklet for image in records.images_with("digest", digests)})
    others = {image.tracklet for image in images if image.digest not in digests}
    return [image for image in images if image.tracklet not in others]


def _drop_what_learned_from(store: Store, records: Records, oldest: int) -> bool:
    """Returns whether the features in use are among it."""
    book, models = records.book, records.models()
    shared = {model.subspace_of for model in models if model.last_image >= oldest} - {None}
    gone = {x.number for x in models if x.last_image >= oldest or x.subspace_of in shared}
    whole = {model.number for model in models if store.model_file(model.number).exists()}
    tunings = {
        name: tuning for name, tuning in book.tunings.items() if tuning["last_image"] < oldest
    }
    options, dropped = dict(book.options), book.tunings.keys() - tunings.keys()
    while options.get("features") in dropped:
        options["features"] = book.tunings[options["features"]]["before"]
        records.note("evidence")
    for name in dropped:
        cache.forget_descriptor(Network(name))
    records.drop_models(gone)
    records.note(model=max(whole - gone, default=None), options=options, tunings=tunings)
    store.coordinates_file.unlink(missing_ok=True)
    store.tuning_file.unlink(missing_ok=True)
    store.progress_file.unlink(missing_ok=True)
    return options != book.options


@contextlib.contextmanager
def transaction(store: OpenStore) -> Iterator[Records]:
    """For `erase`. It also vacuums if nobody is found, as when a cut-off run is repeated."""
    try:
        with store.writing() as records:
            yield records
    finally:
        try:
            store.vacuum()
        except sqlite3.OperationalError as error:  # A full disk must not keep anyone from erasing.
            store.note(f"Traces of erased rows may stay until the next erasure ({error}).")


def erase(
    store: Store, records: Records, tracklets: Sequence[int], *, expired: bool = False
) -> Erased:
    """The files go before the commit, so a run that is cut off can be repeated.

    `expired` pictures may return with another date.
    """
    images = _with_twins(records, tracklets)
    numbers = sorted({image.tracklet for image in images})
    held = edits.holdings_around(store, records, list(tracklets))
    leaving = np.isin(held.numbers, numbers)
    anchors = edits.leave(records, held, leaving).anchors
    store_assignment(records, held, held.assignment._replace(anchors=anchors))
    refused = {image.digest: image.time if expired else None for image in images}
    for copy in records.images_with("digest", refused):
        if copy.tracklet not in numbers:
            refused.pop(copy.digest, None)
    records.recordings.refuse_tracklets(numbers, expired=expired)
    records.delete_tracklets(numbers, refused)
    records.note("revision", "erasures")
    tuning = _drop_what_learned_from(store, records, images[0].id)
    for digest in refused:
        cache.forget(digest)
    files = [store.file(image) for image in images if not is_own(image.path)]
    for folder in {file.parent.parent for file in files}:
        if (folder / BOXES_FILE).exists():
            (folder / PREVIEW_FILE).unlink(missing_ok=True)
    sweep_crops(store, records)
    sweep_models(store, records)
    return Erased(len(held.members), files, (), tuning)


def forget(store: OpenStore, patience: float) -> Erased:
    """Erases everyone whose last track is over `patience` seconds old."""
    held = store.holdings()
    if not (expired := expired_people(held, patience)):
        return Erased()
    with transaction(store) as records:
        just_seen = {
            one.person for one in records.tracklets(records.changed_since(held.last_change))
        }
        tracklets = records.tracklets_of(expired - just_seen)
        return erase(store, records, tracklets, expired=True) if tracklets else Erased()
