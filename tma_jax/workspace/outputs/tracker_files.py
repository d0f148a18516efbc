"""A tracker's own MOT text, written again with persistent IDs in place of its track numbers."""

from pathlib import Path

import numpy as np

from tma_jax.data.tables import is_number
from tma_jax.video.boxes import Boxes, first_frame, write_boxes
from tma_jax.workspace.holdings import Holdings
from tma_jax.workspace.intake.recordings import Recording

_NO_PERSON = 1_000_000  # A second box on one person is numbered above this.


def identified_boxes(
    held: Holdings, recording: Recording
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows of the boxes that have an ID, and the places of their tracklets.

    The last mask marks duplicates: of the boxes with one ID in a frame, all but the largest.
    """
    numbers, boxes = recording.box_tracklets(), recording.boxes
    rows = np.flatnonzero(np.isin(numbers, held.numbers))
    rows = rows[np.lexsort((-boxes.places[rows, 2:].prod(axis=1), boxes.frames[rows]))]
    places, duplicate = held.numbers.searchsorted(numbers[rows]), np.ones(len(rows), bool)
    duplicate[
        np.unique(np.c_[boxes.frames[rows], held.ids[places]], axis=0, return_index=True)[1]
    ] = False
    order = np.argsort(rows)
    return rows[order], places[order], duplicate[order]


def _mot_columns(rest: list[list[str]]) -> list[list[str]]:
    """TrackEval needs rows of one length, all numbers, with a confidence and no class above 1."""
    numeric = all(row and len(row) == len(rest[0]) and all(map(is_number, row)) for row in rest)
    if numeric and all(float(kind) < 2 for row in rest for kind in row[1:2]):
        return rest
    return [[row[0] if row and is_number(row[0]) else "1", "-1", "-1", "-1"] for row in rest]


def write_tracker_file(held: Holdings, recording: Recording, path: Path) -> None:
    (rows, places, duplicate), boxes = identified_boxes(held, recording), recording.boxes
    spare = _NO_PERSON * (1 + held.ids.max(initial=0) // _NO_PERSON) + 1
    ids = np.where(duplicate, spare + np.unique(places, return_inverse=True)[1], held.ids[places])
    frames = boxes.frames[rows] + 1 - first_frame(boxes)  # MOT counts from 1.
    rest = _mot_columns([boxes.rest[row] for row in rows])
    write_boxes(path, Boxes(frames, ids, boxes.places[rows], rest, rows))
