"""The `labels` folder that Ultralytics writes with `save_txt`: one file per frame."""

from pathlib import Path

from tma_jax.data.formats import refuse_other_formats
from tma_jax.data.tables import is_number
from tma_jax.errors import InputError, several_recordings
from tma_jax.video.boxes import WANTED, Boxes, checked_boxes, read_lines
from tma_jax.video.frame_folders import FrameFiles, read_frame_names, visible_files


def _is_table(file: Path) -> bool:
    return any(line.count(",") >= 5 for line in read_lines(file)[:1])


def _refuse_other_folders(folder: Path) -> None:
    files = [file for file in visible_files(folder) if file.is_file() and file.stat().st_size]
    texts = [file for file in files if file.suffix.lower() == ".txt"]
    if texts and _is_table(texts[0]):
        if len(tables := [file.name for file in texts if _is_table(file)]) > 1:
            raise several_recordings(folder, tables)
        raise InputError(f"{folder} holds no file for each frame; pass {tables[0]} itself.")
    if files and not texts:
        refuse_other_formats(files[0], WANTED)


def label_files(folder: Path) -> FrameFiles:
    folder = folder / "labels" if (folder / "labels").is_dir() else folder
    _refuse_other_folders(folder)
    return read_frame_names(folder, [".txt"])


def read_labels(folder: Path, box_format: str | None = None, untracked: int | None = None) -> Boxes:
    """A line is: class, centre and size as fractions of the frame, [confidence], [track]."""
    found = []
    for frame, file in label_files(folder).files.items():
        for line, cells in enumerate(map(str.split, read_lines(file)), 1):
            if len(cells) > 7:
                raise InputError(
                    f"{file}, line {line}: expected class, centre x, centre y, width, height and "
                    "track. Masks, poses and rotated boxes are not read."
                )
            if cells:
                found.append((frame, cells))
    # An untracked box has no last number, so only the whole folder shows what a sixth one is.
    with_confidence = any(
        len(c) == 7 or (len(c) == 6 and is_number(c[5]) and float(c[5]) % 1) for _, c in found
    )
    rows = []
    for frame, cells in found:
        further = cells[5:]
        confidence = further.pop(0) if with_confidence and further else "1"
        track = further[0] if further else "-1"
        box = [*cells[1:5], *[""] * 4][:4]
        rows.append((frame, [str(frame), track, *box, confidence, cells[0]]))
    return checked_boxes(folder, rows, box_format or "cxcywh", untracked)
