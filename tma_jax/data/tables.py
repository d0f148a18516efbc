"""CSV files as people save them, in and out."""

import collections
import csv
import io
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tma_jax.data.formats import refuse_other_formats
from tma_jax.errors import InputError
from tma_jax.files import atomic_write

_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 50
NUMBER = re.compile(r"[-+]?[\d.,]+(e[-+]?\d+)?", re.IGNORECASE)
_ONE_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)
MISSING = {"", "-", "none", "null", "nan", "nat", "na", "n/a", "#n/a", "<na>"}  # in lower case
_FORMULA = re.compile(r"'*[=+\-@\s]")
_TOTAL = re.compile(r"(grand )?totals?:?", re.IGNORECASE)
_ALIASES = {
    "path": ("paths", "file", "filename", "file_name", "filepath", "file_path", "image_path"),
    "identity": ("identities", "person", "person_id", "pid", "label", "labels"),
    "camera": ("cameras", "cam", "cam_id", "camid", "camera_id"),
    "name": ("names",),
    "features": ("embedding", "embeddings", "vectors"),
    "split": ("part",),
    "track": ("tracks", "track_id", "trackid", "tracker_id", "tracklet", "tracklet_id"),
    "frame": ("frames", "frame_id", "frame_idx", "frame_index", "frame_no", "frame_number"),
    "time": ("times", "timestamp", "seconds"),
}
RECORDING_COLUMNS = (
    "video video_id video_name sequence sequence_name seq seq_name clip clip_id recording"
)
_CANONICAL = {alias: name for name, aliases in _ALIASES.items() for alias in aliases}


class Table(NamedTuple):
    header: list[str]  # as `column_name` spells them
    rows: list[list[str]]
    lines: list[int]

    def column(self, name: str) -> list[str] | None:
        if name not in self.header:
            return None
        index = self.header.index(name)
        return [_unguard(row[index]) for row in self.rows]


def is_number(cell: str) -> bool:
    """With a decimal point or comma. `float` would also take nan and 20240304_185945."""
    return bool(_ONE_NUMBER.fullmatch(cell))


def column_name(text: str) -> str:
    name = re.sub(r"[\s_-]+", "_", text.strip().lower())
    return _CANONICAL.get(name, name)


def _records(text: str, separator: str) -> Iterable[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    for row in reader:
        cells = [cell.strip() for cell in row]
        if any(cells):
            yield reader.line_num, cells


def _refuse_swallowed_rows(
    path: Path, last_line: int, cells: list[str], separator: str, columns: int
) -> None:
    """After a quote that is never closed, the following rows are read as part of that cell."""
    for cell in cells:
        later = cell.splitlines()[1:]
        if any(text.count(separator) >= max(columns - 2, 1) for text in later):
            raise InputError(
                f"{path}, line {last_line - len(later)}: a quotation mark is not closed, so the "
                "rows below would be lost. Close it or remove it."
            )


def read_table(path: Path, is_header: Callable[[list[str]], bool], expected: str) -> Table:
    """Reads from the first row that `is_header` accepts; titles above it are passed over."""
    refuse_other_formats(path, f"a CSV file with {expected}")
    try:
        text = path.read_text(encoding="utf-8-sig")
        top = "\n".join(text.split("\n", _HEADER_WITHIN)[:_HEADER_WITHIN])
        headers = [
            (line, -len(cells), separator)
            for separator in _SEPARATORS
            for line, cells in _records(top, separator)
            if is_header([column_name(cell) for cell in cells])
        ]
        if not headers:
            raise InputError(f"{path} has no header row with {expected}.")
        header_line, _, separator = min(headers)
        above = [record for record in _records(top, separator) if record[0] < header_line]
        records = [record for record in _records(text, separator) if record[0] >= header_line]
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"{path} is not a UTF-8 CSV file; save it as one ({error}).") from error
    header = [column_name(cell) for cell in records[0][1]]
    for name, count in collections.Counter(header).items():
        if name and count > 1:
            raise InputError(f"{path} has {count} columns that mean {name!r}; keep one.")
    rows, lines = [], []
    for line, cells in records[1:]:
        if cells == records[0][1]:  # Joined files repeat their header.
            continue
        _refuse_swallowed_rows(path, line, cells, separator, len(header))
        if any(cells[len(header) :]):
            raise InputError(
                f"{path}, line {line}: {len(cells)} cells under {len(header)} column names. "
                f"Quote values that contain {separator!r}."
            )
        rows.append((cells + [""] * len(header))[: len(header)])
        lines.append(line)
    if rows and _TOTAL.fullmatch(next(filter(None, rows[-1]), "")):
        del rows[-1], lines[-1]
    # A title fills fewer cells than a row does.
    filled = [sum(map(bool, row)) for row in rows] or [len(header) - 1]
    fewest = max(min(filled), 3 if len(header) > 2 else 2)
    for line, cells in above:
        if len(cells) <= len(header) and sum(map(bool, cells)) >= fewest:
            raise InputError(
                f"{path}, line {line}: a row lies above the header, as after sorting. Move the "
                f"header from line {header_line} to the top."
            )
    return Table(header, rows, lines)


def _guard(cell: Any) -> Any:
    """A leading apostrophe keeps a spreadsheet from running text as a formula, and keeps a
    leading space."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def _unguard(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    text = io.StringIO()
    csv.writer(text).writerows([header, *([_guard(cell) for cell in row] for row in rows)])
    with atomic_write(path) as stream:
        stream.write(text.getvalue().encode())
