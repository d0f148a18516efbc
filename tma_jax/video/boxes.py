"""A tracker's output as MOT text (frame, track, left, top, width, height), or as a named table."""

import csv
import itertools
import re
from pathlib import Path, PurePath
from typing import NamedTuple

import numpy as np

from tma_jax.data.formats import VIDEO_SUFFIXES, refuse_other_formats
from tma_jax.data.samples import normal_name
from tma_jax.data.tables import MISSING, is_number
from tma_jax.errors import InputError, several_recordings
from tma_jax.files import atomic_write
from tma_jax.video.box_columns import Header, numbered_header, read_header
from tma_jax.video.detections import NO_TRACK, track_array, track_number
from tma_jax.wording import counted

MAX_BYTES = 500_000_000
WANTED = "MOT text, with a line of frame, track, left, top, width, height for each box"
# With a larger share of bad or of repeated boxes, it is the file that is wrong.
MOST_BAD, _MOST_REPEATED = 0.25, 0.01
_SHORTEST_RUN = 10  # boxes of a recording
Rows = list[tuple[int, list[str]]]  # each one's line in the file, and its cells


class Boxes(NamedTuple):
    frames: np.ndarray
    tracks: np.ndarray  # as `track_array` gives them; -1 is a detection in no track
    places: np.ndarray  # (n, 4): left, top, width, height
    rest: list[list[str]]  # further columns, of which the confidence and the class come first
    lines: np.ndarray  # in the file
    notes: tuple[str, ...] = ()  # what the reader left out

    @property
    def corners(self) -> np.ndarray:
        return np.c_[self.places[:, :2], self.places[:, :2] + self.places[:, 2:]]


def read_lines(path: Path) -> list[str]:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_BYTES // 10**6} MB; split it.")
    refuse_other_formats(path, WANTED)
    try:
        return path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as that ({error}).") from error


def where(path: Path, line: int) -> str:
    """In a folder with a file per frame, the frame stands for the line."""
    return f"{path}, {'frame' if path.is_dir() else 'line'} {line}"


def _cells(line: str) -> list[str]:
    line = line.rstrip().lstrip(" ").replace("−", "-")  # A tab at the start ends an empty cell.
    marks = [mark for mark in ";\t|," if mark in line] or [" "]
    # A row has six cells or more. A rarer mark is part of some text.
    separator = next((mark for mark in marks if line.count(mark) >= 5), marks[0])
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _as_xywh(places: np.ndarray, box_format: str) -> np.ndarray:
    first, second = places[:, :2], places[:, 2:]
    if box_format == "xyxy":
        return np.c_[first, second - first]
    return np.c_[first - second / 2, second] if box_format == "cxcywh" else places


def _fault(cells: list[str]) -> str | None:
    """The first of frame, track and box that is no number."""
    for place, cell in enumerate(cells[:6]):
        if not is_number(cell) and not (place == 1 and cell.lower() in MISSING):
            return repr(cell[:30])
    return "too few" if len(cells) < 6 else None


def _readable(path: Path, rows: Rows) -> tuple[Rows, list[str]]:
    faults = [_fault(cells) for _, cells in rows]
    bad = [(line, fault) for (line, _), fault in zip(rows, faults, strict=True) if fault]
    if not bad:
        return rows, []
    line, fault = bad[0]
    first = f"{where(path, line)}: expected frame, track and box as six numbers; found {fault}."
    if len(bad) > MOST_BAD * len(rows):
        raise InputError(first)
    kept = [row for row, fault in zip(rows, faults, strict=True) if not fault]
    return kept, [f"Left out {counted(len(bad), 'row')} that cannot be read. The first is {first}"]


def _frame_and_track(path: Path, line: int, cells: list[str]) -> tuple[int, int]:
    frame = float(cells[0])
    if not (frame.is_integer() and 0 <= frame < 2**53):
        raise InputError(f"{where(path, line)}: frames are whole numbers from 0, not {cells[0]}.")
    try:
        return int(frame), track_number(cells[1])
    except InputError as error:
        raise InputError(f"{where(path, line)}: {error}") from None


def _repeated(frames: np.ndarray, tracks: np.ndarray) -> np.ndarray:
    """The rows whose track has another box in the same frame."""
    keys = np.c_[frames, np.unique(tracks, return_inverse=True)[1]]
    _, key, counts = np.unique(keys, axis=0, return_inverse=True, return_counts=True)
    return np.flatnonzero((counts[key.ravel()] > 1) & (tracks >= 0))


def checked_boxes(path: Path, rows: Rows, box_format: str, untracked: int | None) -> Boxes:
    """From rows in MOT's order. A few bad ones are left out, with a note."""
    if not rows:
        raise InputError(f"{path} holds no boxes: lines of frame, track, left, top, width, height.")
    rows, notes = _readable(path, rows)
    numbers = [_frame_and_track(path, *row) for row in rows]
    frames, lines = np.array([frame for frame, _ in numbers]), np.array([line for line, _ in rows])
    tracks = track_array(NO_TRACK if track == untracked else track for _, track in numbers)
    repeated = _repeated(frames, tracks)
    # Where 0 alone has several boxes in a frame, real tracks count from 1.
    if untracked is None and set(tracks[repeated]) == {0}:
        tracks[tracks == 0] = NO_TRACK
    elif len(repeated):
        first = f"{where(path, lines[repeated[0]])}: this track has another box in this frame"
        if len(repeated) > max(2, _MOST_REPEATED * np.sum(tracks >= 0)):
            raise InputError(
                f"{first}. If the file holds two cameras or two runs, or does not begin with frame "
                "and track, give it a header that names its columns. If the number means 'in no "
                "track', pass it as --untracked_id."
            )
        tracks[repeated] = NO_TRACK
        notes.append(f"{first}. Took {len(repeated)} such boxes out of their tracks.")
    if (tracks < 0).all():
        raise InputError(f"{path} holds detections with no track numbers; run a tracker on them.")
    places = _as_xywh(np.array([cells[2:6] for _, cells in rows], float), box_format)
    return Boxes(frames, tracks, places, [cells[6:] for _, cells in rows], lines, tuple(notes))


def _refuse_row_numbers(path: Path, rows: Rows) -> None:
    """Without a header, an index would be read as the frame, and the frame as the track."""
    table = [cells for _, cells in rows if len(cells) > 6 and is_number(cells[0])]
    if len(table) < max(3, len(rows) - 1):
        return
    counts_rows = (np.diff([float(cells[0].replace(",", ".")) for cells in table]) == 1).all()
    # One person at a time also gives a frame per row, but has more left edges than tracks.
    second, third = ({cells[column] for cells in table} for column in (1, 2))
    if counts_rows and len(second) > len(third):
        raise InputError(
            f"{path}: the first column seems to number the rows. Save the table without its "
            "index, or with a header that names its columns."
        )


def _refuse_thousands_separators(path: Path, rows: Rows) -> None:
    """A mark that only ever stands as in 1,280 is no decimal mark."""
    for mark in ".,":
        cells = ((line, cell) for line, row in rows for cell in row[2:6] if mark in cell)
        thousands = re.compile(rf"-?[1-9][{mark}]\d{{3}}([.,]\d+)?")
        first = next(cells, None)
        if first and all(thousands.fullmatch(cell) for _, cell in itertools.chain([first], cells)):
            raise InputError(
                f"{where(path, first[0])}: {first[1]!r} seems to have a thousands separator. Save "
                "the file without them."
            )


def _refuse_joined_runs(path: Path, boxes: Boxes) -> None:
    """Those of several videos in one file: the frames start again, with other tracks."""
    runs = np.split(np.arange(len(boxes.frames)), np.flatnonzero(np.diff(boxes.frames) < 0) + 1)
    if len(runs) == 1 or min(map(len, runs)) < _SHORTEST_RUN:
        return
    # A file that is sorted by track or by class starts again too.
    in_frame_order = all((np.diff(boxes.frames[run]) == 0).any() for run in runs)
    classes = [{tuple(boxes.rest[row][1:2]) for row in run} for run in runs]
    tracks = [set(boxes.tracks[run].tolist()) - {NO_TRACK} for run in runs]
    if in_frame_order and classes[0] & classes[1] and all(tracks) and not tracks[0] & tracks[1]:
        names = (f"lines {boxes.lines[run[0]]} to {boxes.lines[run[-1]]}" for run in runs)
        advice = "Each starts its frames again. Split the file, or sort it by frame if it is one."
        raise several_recordings(path, names, advice)


def _camera_column(header: Header | None, rows: Rows) -> int:
    """The one that the header names so, or else one that holds a video's name; or -1."""
    if header and header.camera >= 0:
        return header.camera
    cells = rows[0][1] if rows else []
    return next(
        (n for n, x in enumerate(cells) if PurePath(x).suffix.lower() in VIDEO_SUFFIXES), -1
    )


def _of_one_camera(path: Path, header: Header | None, rows: Rows, camera: str | None) -> Rows:
    if (column := _camera_column(header, rows)) < 0:
        if camera:
            raise InputError(f"--box_camera needs a header with a camera column; {path} has none.")
        return rows
    names = [plain_label("".join(cells[column:][:1])) for _, cells in rows]
    found, wanted = sorted(set(names) - {""}), camera and plain_label(camera)
    if wanted in found:
        return [row for row, name in zip(rows, names, strict=True) if name == wanted]
    if camera or len(found) > 1:
        title = header.cells[column] if header and column < len(header.cells) else column + 1
        raise InputError(
            f"{path}: the column {title!r} holds the cameras {', '.join(found[:20])}. Pass the "
            "one that this video shows as --box_camera."
        )
    return rows


def plain_label(cell: str) -> str:
    """A class or a camera in one spelling: 0.000e+00 is 0."""
    return f"{float(cell.replace(',', '.')):.15g}" if is_number(cell) else normal_name(cell)


def read_boxes(
    path: Path,
    box_format: str | None = None,
    untracked: int | None = None,
    camera: str | None = None,
) -> Boxes:
    """A header may name the columns, in any order. Titles above it are passed over."""
    header = None
    rows: Rows = []
    for line, cells in enumerate(map(_cells, read_lines(path)), 1):
        if not any(cells) or (header and cells == header.cells):
            continue
        if not rows and (found := numbered_header(list(map(plain_label, cells)))):
            header = found._replace(cells=cells)
            continue
        if not any(map(is_number, cells[:2])) and sum(map(is_number, cells)) < 5:
            found = read_header(cells, path, box_format)
            if found and rows:
                raise InputError(f"{path}, line {line}: a header lies below other rows.")
            header = found or header
            if not rows:
                continue
        rows.append((line, cells))
    if not header:
        _refuse_row_numbers(path, rows)
    rows = _of_one_camera(path, header, rows, camera)
    if header:
        rows = [(line, header.ordered(cells)) for line, cells in rows]
    _refuse_thousands_separators(path, rows)
    rows = [(line, [cell.replace(",", ".") for cell in cells]) for line, cells in rows]
    box_format = box_format or (header.box_format if header else "xywh")
    boxes = checked_boxes(path, rows, box_format, untracked)
    _refuse_joined_runs(path, boxes)
    return boxes


def first_frame(boxes: Boxes) -> int:
    """Frames count from 1, unless a box is in frame 0."""
    return min(int(boxes.frames.min()), 1)


def write_boxes(path: Path, boxes: Boxes) -> None:
    places = ([f"{value:.10g}" for value in place] for place in boxes.places.tolist())
    rows = zip(boxes.frames.tolist(), boxes.tracks.tolist(), places, boxes.rest, strict=True)
    with atomic_write(path) as stream:
        for frame, track, place, rest in rows:
            stream.write(f"{frame},{track},{','.join([*place, *rest])}\n".encode())
