"""Which of a tracker's boxes show something to identify: not other classes, and not just legs."""

import collections
import re
from pathlib import Path

import numpy as np

from tma_jax.data.boxes import Boxes, plain_label, read_lines
from tma_jax.data.tracks import frames_in_order
from tma_jax.errors import InputError

_MOT16_CLASSES = {str(number) for number in range(1, 14)}
_MOT16_PEOPLE = ["1", "2", "7"]  # walking, on a vehicle, and still
_PEOPLE = re.compile("person|people|pedestrian|human", re.IGNORECASE)
_BRIEF, _NEARBY = 10, 30  # in frames
_LEG_HEIGHT, _SAME_GROUND = 0.62, 0.15  # shares of a height


def _column(boxes: Boxes, place: int) -> np.ndarray:
    cells = [rest[place] if place < len(rest) else "" for rest in boxes.rest]
    labels = {cell: plain_label(cell) for cell in set(cells)}
    return np.array([labels[cell] for cell in cells])


def _class_names(boxes: Boxes, source: Path) -> dict[str, str]:
    """CVAT's MOT export lists its classes, counting from 1, in a file beside the boxes."""
    file = source.with_name("labels.txt")
    if file == source or not file.is_file() or {len(rest) for rest in boxes.rest} != {3}:
        return {}
    names = filter(None, map(plain_label, read_lines(file)))
    return {str(number): name for number, name in enumerate(names, 1)}


def _ignored(boxes: Boxes, classes: np.ndarray, names: dict[str, str]) -> np.ndarray:
    """MOTChallenge's annotations have a flag of 0 or 1 where a tracker has its confidence."""
    flags = _column(boxes, 0)
    if not {"1"} <= set(flags) <= {"0", "1"}:
        return np.zeros(len(flags), bool)
    if names:
        people = [name for name in set(classes) if _PEOPLE.search(name)]
        return (flags == "0") | ~np.isin(classes, people or classes)
    if {len(rest) for rest in boxes.rest} == {3} and {"1"} <= set(classes) <= _MOT16_CLASSES:
        return (flags == "0") | ~np.isin(classes, _MOT16_PEOPLE)
    # A tracker that rounds its confidence down writes mostly zeros.
    return (flags == "0") & (np.mean(flags == "0") < 0.5)


def of_wanted_classes(boxes: Boxes, wanted: str | None, source: Path) -> tuple[Boxes, list[str]]:
    """The boxes with all others taken out of their tracks, and notes for the user."""
    names, tracked = _class_names(boxes, source), boxes.tracks >= 0
    classes = np.array([names.get(label, label) for label in _column(boxes, 1).tolist()])
    if wanted:
        labels = [plain_label(label.strip()) for label in wanted.split(",")]
        unwanted = ~np.isin(classes, [names.get(label, label) for label in labels])
        cause = "of other classes"
    else:
        unwanted = _ignored(boxes, classes, names)
        cause = "that the file marks as ignored, or as not people; --classes chooses others"
    counts = collections.Counter(classes[tracked & ~unwanted].tolist())
    if not counts:
        found = ", ".join(sorted(set(classes[tracked]))[:20])
        raise InputError(f"No tracked box has the class {wanted}. The file has: {found or 'none'}.")
    notes = []
    if count := np.sum(tracked & unwanted):
        notes.append(f"Left out {count} boxes {cause}.")
    # MOT15 has a position on the ground in this column.
    if not wanted and len(counts) > 1 and not any("." in name for name in counts):
        found = ", ".join(f"{name} ({count} boxes)" for name, count in counts.most_common(5))
        notes.append(f"The boxes have several classes: {found}. --classes keeps only some.")
    return boxes._replace(tracks=np.where(unwanted, -1, boxes.tracks)), notes


def partial_tracks(boxes: Boxes) -> list[int]:
    """Tracks that seem to show only legs.

    Such a box is about half as tall as whoever stands on the same spot at about that time. So is a
    child, but a detector loses a leg within a few frames.
    """
    order = np.flatnonzero(boxes.tracks >= 0)
    order = order[boxes.frames[order].argsort()]
    frames, tracks = boxes.frames[order], boxes.tracks[order]
    left, top, width, height = boxes.places[order].T
    feet, middle, found = top + height, left + width / 2, []
    for rows in frames_in_order(tracks, frames):
        if len(rows) > _BRIEF:
            continue
        own = rows[height[rows].argmax()]
        near = slice(*np.searchsorted(frames, [frames[own] - _NEARBY, frames[own] + _NEARBY + 1]))
        level = np.abs(feet[near] - feet[own]) < _SAME_GROUND * height[own]
        above = np.abs(middle[near] - middle[own]) < width[near] / 2
        others = height[near][level & above & (tracks[near] != tracks[own])]
        if len(others) and height[own] < _LEG_HEIGHT * np.median(others):
            found.append(int(tracks[own]))
    return found
