"""A workspace's people by id and by name: listing, naming and forgetting them."""

import collections
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tma_jax.data.boxes import BOXES_FILE, Boxes, read_boxes, write_boxes
from tma_jax.data.tables import write_table
from tma_jax.data.tracks import EARLIEST_DATE, frames_in_order
from tma_jax.errors import InputError
from tma_jax.evaluation.sheet import write_sheet
from tma_jax.identity import Identities
from tma_jax.identity.lasting import identities
from tma_jax.labelling.restore import logged
from tma_jax.storage.workspace import Image, Workspace

_COLUMNS = "camera track identity status probability name aliases delivery start end"


def person_id(first: Image) -> str:
    return f"person_{first.id}"


def grouped(images: list[Image], labels: np.ndarray) -> dict[int, list[Image]]:
    groups = collections.defaultdict(list)
    for image, label in zip(images, labels.tolist(), strict=True):
        groups[label].append(image)
    return dict(groups)


def people(workspace: Workspace, *, guessed: bool = False) -> dict[str, list[Image]]:
    """Images by given identity, or else by id. `guessed` follows the reported links too."""
    images = workspace.images()
    known = logged(workspace, images).people
    groups = grouped(images, identities(known).identity if guessed else known.person)
    named: dict[str, list[Image]] = {}
    for members in sorted(groups.values(), key=lambda m: not any(i.identity for i in m)):
        name = max(image.identity for image in members) or person_id(members[0])
        while name in named:
            name += "_"
        named[name] = members
    return named


def find_person(workspace: Workspace, text: str) -> list[Image]:
    """By name, id, earlier id or the name of one image."""
    everyone, ids = people(workspace, guessed=True), workspace.ids_handed_out()
    ids |= {members[0].id for members in people(workspace).values()}
    found = (
        m
        for m in everyone.values()
        for i in m
        if text == i.name or (i.id in ids and text == person_id(i))
    )
    if not (members := everyone.get(text) or next(found, None)):
        raise InputError(f"No person or image is named {text!r}; see `tma workspace export`.")
    return members


def name_person(workspace: Workspace, members: list[Image], name: str) -> None:
    """The name stays with the id. A name that someone else has makes the two one person."""
    if name.strip() in ("", "-1"):
        raise InputError(f"{name!r} means no identity; choose another name.")
    named = [image for image in members if image.identity] or members[:1]
    workspace.store_images([image._replace(identity=name.strip()) for image in named])


def forget(workspace: Workspace, seconds: float) -> int:
    """Erases everyone unseen for so long, and returns how many. A track with a date ages against
    the newest date, and any other from its delivery."""
    everyone, deliveries = list(people(workspace, guessed=True).values()), workspace.deliveries()
    newest = max((image.time or 0 for members in everyone for image in members), default=0)

    def age(image: Image) -> float:
        dated = image.time is not None and image.time > EARLIEST_DATE
        return (
            newest - (image.time or 0)
            if dated
            else time.time() - deliveries[image.delivery].created
        )

    if gone := [members for members in everyone if min(map(age, members)) > seconds]:
        workspace.erase([image for members in gone for image in members])
    return len(gone)


def write_ids(workspace: Workspace, images: list[Image], found: Identities, path: Path) -> None:
    """A row for each track, and for each part of one that was cut."""
    deliveries, handed_out = workspace.deliveries(), workspace.ids_handed_out()
    about = {
        person: [
            max(i.identity for i in members),
            " ".join(person_id(i) for i in members[1:] if i.id in handed_out),
        ]
        for person, members in grouped(images, found.identity).items()
    }
    rows = []
    for place, (first, *rest) in grouped(images, found.track).items():
        person, chance = found.identity[place], round(float(found.probability[place]), 3)
        times = [None if i.time is None else f"{i.time:.15g}" for i in (first, [first, *rest][-1])]
        labels = [first.camera, first.track or first.name, person_id(images[person])]
        rows.append(
            [
                *labels,
                found.status[place],
                chance,
                *about[person],
                deliveries[first.delivery].name,
                *times,
            ]
        )
    write_table(path, _COLUMNS.split(), rows)


def write_picture(
    workspace: Workspace, images: list[Image], found: Identities, hidden: Sequence[int], path: Path
) -> None:
    middles = [frames[len(frames) // 2] for frames in frames_in_order(found.track, found.track)]
    shown = np.setdiff1d(middles, hidden).astype(int)
    rows = grouped([images[place] for place in shown], found.identity[shown])
    write_sheet(
        path, {person_id(images[p]): list(map(workspace.file, row)) for p, row in rows.items()}
    )


def write_tracker_files(
    workspace: Workspace, images: list[Image], found: Identities, data: Path, out: Path
) -> list[Path]:
    """For each camera that `tma crops` made in `data`: its MOT text, with our ids as tracks."""
    by_folder, written = collections.defaultdict(list), []
    for place, image in enumerate(images):
        by_folder[image.delivery, workspace.file(image).parent].append(place)
    ids = np.array([image.id for image in images])
    for file in sorted(data.glob(f"*/{BOXES_FILE}")):
        boxes, camera = read_boxes(file), file.parent.resolve()
        nearest = np.full(len(boxes.frames), -1)  # of the track's stored frames, in time
        latest = max(
            (delivery for delivery, folder in by_folder if folder.parent == camera), default=-1
        )
        for track in np.unique(boxes.tracks).tolist():
            if places := by_folder.get((latest, camera / str(track))):
                rows = boxes.tracks == track
                times = np.array([images[p].time for p in places], float)
                nearest[rows] = np.array(places)[
                    np.abs(boxes.frames[rows, None] - times).argmin(axis=1)
                ]
        rows = np.flatnonzero(nearest >= 0)
        numbers = ids[found.identity[nearest[rows]]]
        # Near a cut, two boxes of one frame can get one id. Each then keeps its own track's.
        _, cell, counts = np.unique(
            np.c_[boxes.frames[rows], numbers], axis=0, return_inverse=True, return_counts=True
        )
        numbers = np.where(counts[cell] > 1, ids[found.track[nearest[rows]]], numbers)
        written.append(out.with_name(f"{out.stem}.{file.parent.name}.txt"))
        rest = [boxes.rest[row] for row in rows]
        write_boxes(written[-1], Boxes(boxes.frames[rows], numbers, boxes.places[rows], rest, rows))
    return written
