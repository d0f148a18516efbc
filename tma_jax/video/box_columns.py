"""Which columns of a tracker's table hold the frame, the track and the box."""

import re
from pathlib import Path
from typing import NamedTuple

from tma_jax.data.tables import RECORDING_COLUMNS, column_name
from tma_jax.errors import InputError

BOX_FORMATS = ("xywh", "xyxy", "cxcywh")
_FRAME = "frame frame_num frame_nr frameid frame_count"
_TRACK = "track id object_id obj_id target_id"
_CONFIDENCE, _CLASS = "confidence conf score", "class_name class class_id cls"
_CAMERA = f"camera cameraid camera_name {RECORDING_COLUMNS} source_id stream_id channel"
_START = ("left x1 x_min xmin xtl", "top y1 y_min ymin ytl")
_END = ("right x2 x_max xmax xbr", "bottom y2 y_max ymax ybr")
_CENTRE = ("x_center center_x xcenter cx xc", "y_center center_y ycenter cy yc")
_SIZE = ("width w", "height h")
# The least ambiguous come first: a size may be the frame's, and x and y may be any point.
_BOX_COLUMNS = (
    ("xyxy", (*_START, *_END)),
    ("xyxy", ("x0", "y0", "x1", "y1")),
    ("xywh", (*_START, *_SIZE)),
    ("cxcywh", (*_CENTRE, *_SIZE)),
    ("xyxy", ("x", "y", *_END)),
    ("xywh", ("x", "y", *_SIZE)),
    ("cxcywh", ("x", "y", *_SIZE)),
)


class Header(NamedTuple):
    cells: list[str]
    box_format: str
    order: list[int | str]  # for each of MOT's columns its place, or the value that stands in
    camera: int  # the place of the column that names the camera, or -1

    def ordered(self, row: list[str]) -> list[str]:
        row = row + [""] * len(self.cells)
        return [place if isinstance(place, str) else row[place] for place in self.order]


def numbered_header(cells: list[str]) -> Header | None:
    """For columns without names, pandas writes 0, 1, 2, ... and R writes V1, V2, V3, ....

    They are in MOT's order, after any index.
    """
    matches = [re.fullmatch(r"([a-z_ ]*)(\d+)", cell.lower()) for cell in cells]
    columns = {place: found for place, found in enumerate(matches) if found}
    numbers = [int(found[2]) for found in columns.values()]
    counted = list(range(len(numbers) + 1))
    if len(numbers) < 6 or numbers not in (counted[:-1], counted[1:]):
        return None
    return Header(cells, "xywh", [*columns], -1)


def read_header(cells: list[str], path: Path, box_format: str | None) -> Header | None:
    """None for a title. Of several complete sets of box columns, `box_format` chooses."""
    names = [re.sub("^(bb|bbox|box)_", "", column_name(cell.strip("# <>"))) for cell in cells]

    def place(known: str) -> int:
        return next((names.index(name) for name in known.split() if name in names), -1)

    found_format, box = min(
        _BOX_COLUMNS, key=lambda one: ([*map(place, one[1])].count(-1), one[0] != box_format)
    )
    wanted = (_FRAME, _TRACK, *box)
    order = [place(known) for known in wanted]
    first_is_taken = 0 in (order[1], place(_CAMERA), place("time"))
    if order[2:] == [2, 3, 4, 5] and order[0] == -1 and not first_is_taken:
        order[:2] = 0, 1  # MOT's own order, under names that we do not know.
    if "frame" not in names and -1 in order[2:]:
        return None
    if -1 in order:
        missing = wanted[order.index(-1)].split()[0]
        raise InputError(f"{path} has a header, but no column {missing!r} in it.")
    for known in box:
        alike = [cell for cell, name in zip(cells, names, strict=True) if name in known.split()]
        if len(alike) > 1:
            raise InputError(
                f"{path}: the columns {alike[0]!r} and {alike[1]!r} could both belong to the box. "
                "Remove or rename the set that does not."
            )
    confidence, kind = place(_CONFIDENCE), place(_CLASS)
    if [*order, confidence] == list(range(7)) and kind in (-1, 7):  # It is MOT text already.
        rest: list[int | str] = [i for i, name in enumerate(names) if name and i >= 6]
    else:
        rest = [confidence if confidence >= 0 else "1", kind if kind >= 0 else "-1"]
        rest += [i for i, name in enumerate(names) if name and i not in (*order, confidence, kind)]
    return Header(cells, found_format, [*order, *rest], place(_CAMERA))
