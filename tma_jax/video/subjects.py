"""Which of a tracker's boxes are of the classes to identify."""

import collections
import re
from pathlib import Path

import numpy as np

from tma_jax.errors import InputError
from tma_jax.video.boxes import Boxes, plain_label, read_lines
from tma_jax.wording import counted

_MOT16_CLASSES = {str(number) for number in range(1, 14)}
_MOT16_PEOPLE = ["1", "2", "7"]  # walking, on a vehicle, and still
_PEOPLE = re.compile("person|people|pedestrian|human", re.IGNORECASE)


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
    if count := int(np.sum(tracked & unwanted)):
        notes.append(f"Left out {counted(count, 'box')} {cause}.")
    # MOT15 has a position on the ground in this column.
    if not wanted and len(counts) > 1 and not any("." in name for name in counts):
        found = ", ".join(
            f"{name} ({counted(count, 'box')})" for name, count in counts.most_common(5)
        )
        notes.append(f"The boxes have several classes: {found}. --classes keeps only some.")
    return boxes._replace(tracks=np.where(unwanted, -1, boxes.tracks)), notes
