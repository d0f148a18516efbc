"""A tracker's output as MOT text: frame, track, left, top, width, height, then anything."""

import csv
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tma_jax.data.tables import column_name
from tma_jax.errors import InputError
from tma_jax.files import atomic_write

BOXES_FILE = "boxes.txt"  # `tma crops` leaves one in each camera's folder
MAX_BYTES = 500_000_000
_COLUMNS = (
    "frame",
    "track id",
    "left bb_left bbox_left x x1 x_min xmin",
    "top bb_top bbox_top y y1 y_min ymin",
    "width bb_width bbox_width w",
    "height bb_height bbox_height h",
)
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)


class Boxes(NamedTuple):
    frames: np.ndarray
    tracks: np.ndarray  # -1 is a detection in no track
    places: np.ndarray  # (n, 4): left, top, width, height
    rest: list[list[str]]  # further columns, as they were written
    lines: np.ndarray  # in the file


def _cells(line: str) -> list[str]:
    separator = next((mark for mark in ";\t|," if mark in line.strip()), " ")
    cells = next(csv.reader([line.strip()], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _column_order(header: list[str], path: Path) -> list[int]:
    names = [column_name(cell.lstrip("# ").strip("<>")) for cell in header]
    order = [next((names.index(n) for n in known.split() if n in names), -1) for known in _COLUMNS]
    if -1 in order:
        missing = _COLUMNS[order.index(-1)].split()[0]
        raise InputError(f"{path} has a header, but no column {missing!r} in it.")
    return order + [index for index in range(len(names)) if index not in order and names[index]]


def read_boxes(path: Path) -> Boxes:
    """A header may name the columns, in any order. Titles above it are passed over."""
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_BYTES // 10**6} MB; split it.")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as that ({error}).") from error
    header, order, lines = None, None, []
    rows: list[list[str]] = []
    for line, cells in enumerate(map(_cells, text.splitlines()), 1):
        if not any(cells) or cells == header:
            continue
        if not rows and not any(map(_NUMBER.fullmatch, cells[:2])):
            if "frame" in (column_name(cell.lstrip("# ").strip("<>")) for cell in cells):
                header, order = cells, _column_order(cells, path)
            continue
        cells = [cells[i] if i < len(cells) else "" for i in order] if order else cells
        if len(cells) < 6 or not all(map(_NUMBER.fullmatch, cells[:6])):
            raise InputError(
                f"{path}, line {line}: expected frame, track, left, top, width, height."
            )
        rows.append([cell.replace(",", ".") for cell in cells])
        lines.append(line)
    if not rows:
        raise InputError(f"{path} holds no boxes: lines of frame, track, left, top, width, height.")
    values = np.array([row[:6] for row in rows], float)
    numbers = values[:, :2].clip(-1e15, 1e15).astype(int)
    tracked = np.flatnonzero(numbers[:, 1] >= 0)
    repeated = np.delete(tracked, np.unique(numbers[tracked], axis=0, return_index=True)[1])
    for wrong, cause in (
        (
            np.flatnonzero((numbers != values[:, :2]).any(axis=1)),
            "frame and track must be whole numbers.",
        ),
        (np.flatnonzero(numbers[:, 0] < 0), "the frame number is negative."),
        (repeated, "this track has a box in this frame already; does the file hold two cameras?"),
    ):
        if len(wrong):
            raise InputError(f"{path}, line {lines[wrong[0]]}: {cause}")
    if not len(tracked):
        raise InputError(f"{path} holds detections with no track numbers; run a tracker on them.")
    return Boxes(
        numbers[:, 0], numbers[:, 1], values[:, 2:], [row[6:] for row in rows], np.array(lines)
    )


def write_boxes(path: Path, boxes: Boxes) -> None:
    places = ([f"{value:.10g}" for value in place] for place in boxes.places.tolist())
    rows = zip(boxes.frames.tolist(), boxes.tracks.tolist(), places, boxes.rest, strict=True)
    with atomic_write(path) as stream:
        for frame, track, place, rest in rows:
            stream.write(f"{frame},{track},{','.join([*place, *rest])}\n".encode())
