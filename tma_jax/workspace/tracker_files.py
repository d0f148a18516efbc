"""A tracker's own MOT text, written again with persistent IDs in place of its track numbers."""

import collections
import itertools
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tma_jax.data.boxes import (
    BOXES_FILE,
    PARTIAL_FILE,
    Boxes,
    first_frame,
    read_boxes,
    read_lines,
    write_boxes,
)
from tma_jax.data.names import frame_time
from tma_jax.data.tables import is_number
from tma_jax.data.times import time_column
from tma_jax.identity import Identities
from tma_jax.storage.store import Image
from tma_jax.workspace.session import Session

_NO_PERSON = 1_000_000  # Tracks that show only legs are numbered above this.


def _nearest_frames(frames: np.ndarray, stored: Sequence[Image]) -> np.ndarray:
    """For each box of a track, the place in `stored` that is nearest in time.

    It is -1 where the box may show a part of the track that was erased.
    """
    times = time_column([frame_time(Path(image.path).stem) for image in stored], len(stored))
    gaps = np.abs(frames[:, None] - times)
    if not any(image.part for image in stored):
        return gaps.argmin(axis=1)
    unbroken = [a.part == b.part or a.id + 1 == b.id for a, b in itertools.pairwise(stored)]
    covered = np.r_[False, unbroken, False].astype(bool)[np.searchsorted(times, frames)]
    return np.where(covered | (gaps.min(axis=1) == 0), gaps.argmin(axis=1), -1)


def _partial_numbers(tracks: np.ndarray, folder: Path, highest_id: int) -> np.ndarray:
    """For each box of a track that `tma crops` left out, a number that is no person's. Else -1."""
    numbers, file = np.full(len(tracks), -1), folder / PARTIAL_FILE
    listed = read_lines(file) if file.is_file() else []
    names = tracks.astype(str)
    for number, track in enumerate(listed, _NO_PERSON * (1 + highest_id // _NO_PERSON) + 1):
        numbers[names == track] = number
    return numbers


def _mot_columns(rest: list[list[str]]) -> list[list[str]]:
    """TrackEval needs rows of one length, all numbers, with a confidence and no class above 1."""
    numeric = all(row and len(row) == len(rest[0]) and all(map(is_number, row)) for row in rest)
    if numeric and all(float(kind) < 2 for row in rest for kind in row[1:2]):
        return rest
    return [[row[0] if row and is_number(row[0]) else "1", "-1", "-1", "-1"] for row in rest]


def write_tracker_files(session: Session, found: Identities, data: Path, out: Path) -> list[Path]:
    """One file beside `out` for each camera that `tma crops` made in `data`."""
    images, by_folder, written = session.images, collections.defaultdict(list), []
    for place, image in enumerate(images):
        by_folder[image.delivery, session.store.file(image).parent].append(place)
    for file in sorted(data.glob(f"*/{BOXES_FILE}")):
        boxes, camera = read_boxes(file), file.parent.resolve()
        nearest = np.full(len(boxes.frames), -1)
        latest = max(
            (number for number, folder in by_folder if folder.parent == camera), default=-1
        )
        for track in np.unique(boxes.tracks).tolist():
            if places := by_folder.get((latest, camera / str(track))):
                own = boxes.tracks == track
                closest = _nearest_frames(boxes.frames[own], [images[place] for place in places])
                nearest[own] = np.r_[places, -1][closest]
        rows = np.flatnonzero(nearest >= 0)
        numbers = found.identity[nearest[rows]]
        # Near a cut, two boxes of one frame can get one ID. Each then keeps its own track's.
        _, cell, counts = np.unique(
            np.c_[boxes.frames[rows], numbers], axis=0, return_inverse=True, return_counts=True
        )
        own_numbers = session.state.ledger.numbers[found.track[nearest[rows]]]
        ids = _partial_numbers(boxes.tracks, camera, int(found.identity.max(initial=0)))
        ids[rows] = np.where(counts[cell] > 1, own_numbers, numbers)
        rows = np.flatnonzero(ids >= 0)
        frames = boxes.frames[rows] + 1 - first_frame(boxes)  # MOT counts from 1.
        rest = _mot_columns([boxes.rest[row] for row in rows])
        written.append(out.with_name(f"{out.stem}.{file.parent.name}.txt"))
        write_boxes(written[-1], Boxes(frames, ids[rows], boxes.places[rows], rest, rows))
    return written
