"""A recording's boxes with their persistent IDs, and the tracker's MOT text written again."""

import itertools
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tma_jax.data.tables import is_number
from tma_jax.storage.recordings import StoredRecording
from tma_jax.video.boxes import Boxes, write_boxes
from tma_jax.workspace.holdings import Holdings

_NO_PERSON = 1_000_000  # A second box on one person is numbered above this.


class IdentifiedBoxes(NamedTuple):
    """In the order of the tracker's file."""

    boxes: Boxes  # Frames count from 0, and each box's track is the place of its tracklet.
    duplicate: np.ndarray  # Of the boxes with one ID in a frame, this marks all but the largest.


def identified_boxes(held: Holdings, recording: StoredRecording) -> IdentifiedBoxes:
    with held.store.reading() as records:
        stored = records.recordings.boxes(recording.id)
    own = {held.places[number]: one for number, one in stored.items() if number in held.places}
    table = np.vstack([np.zeros((0, 5)), *(one.places for one in own.values())])
    places = np.repeat(np.array(list(own), int), [len(one.lines) for one in own.values()])
    lines = np.concatenate([np.zeros(0, int), *(one.lines for one in own.values())])
    rest = list(itertools.chain.from_iterable(one.rest for one in own.values()))
    order = np.argsort(lines, kind="stable")
    frames, sizes = table[order, 0].astype(int), table[order, 1:]
    boxes = Boxes(frames, places[order], sizes, [rest[row] for row in order], lines[order])

    largest_first = np.argsort(-sizes[:, 2:].prod(axis=1), kind="stable")
    keys = np.c_[frames, held.ids[boxes.tracks]][largest_first]
    duplicate = np.ones(len(order), bool)
    duplicate[largest_first[np.unique(keys, axis=0, return_index=True)[1]]] = False
    return IdentifiedBoxes(boxes, duplicate)


def _mot_columns(rest: list[list[str]]) -> list[list[str]]:
    """TrackEval needs rows of one length, all numbers, with a confidence and no class above 1."""
    numeric = all(row and len(row) == len(rest[0]) and all(map(is_number, row)) for row in rest)
    if numeric and all(float(kind) < 2 for row in rest for kind in row[1:2]):
        return rest
    return [[row[0] if row and is_number(row[0]) else "1", "-1", "-1", "-1"] for row in rest]


def write_tracker_file(held: Holdings, recording: StoredRecording, path: Path) -> None:
    boxes, duplicate = identified_boxes(held, recording)
    spare = _NO_PERSON * (1 + held.ids.max(initial=0) // _NO_PERSON) + 1
    spare_ids = spare + np.unique(boxes.tracks, return_inverse=True)[1]
    ids = np.where(duplicate, spare_ids, held.ids[boxes.tracks])
    frames = boxes.frames + recording.mot_offset
    write_boxes(path, boxes._replace(frames=frames, tracks=ids, rest=_mot_columns(boxes.rest)))
