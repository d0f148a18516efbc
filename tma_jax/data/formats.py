"""Formats that are recognised but not read, so that a message can say what to export instead."""

import re
from pathlib import Path

from tma_jax.errors import InputError

VIDEO_SUFFIXES = {".avi", ".dav", ".h264", ".h265", ".m4v", ".mkv", ".mov", ".mp4", ".ts", ".webm"}
_BYTES_READ = 4096
_FROM_PANDAS = "In pandas, `pd.{}(...).to_csv(FILE, index=False)` converts it."
_TEXT = rb"(\xef\xbb\xbf)?\s*"
_JSON = _TEXT + rb"(?=\{\s*\"|\[\s*[\[{])"
# A pattern for a file's beginning, the format's name, and any advice. The first that fits is taken.
_FORMATS = (
    (rb"PAR1", "a Parquet file", _FROM_PANDAS.format("read_parquet")),
    (rb"ARROW1", "an Arrow or Feather file", _FROM_PANDAS.format("read_feather")),
    (rb"PK\x03\x04.*(\[Content_Types\]|xl/|docProps/)", "an Excel workbook", ""),
    (rb"\xd0\xcf\x11\xe0", "an Excel workbook", ""),
    (rb"PK\x03\x04.*opendocument", "an OpenDocument spreadsheet", ""),
    (rb"PK\x03\x04.*data\.pkl", "a PyTorch file", ""),
    (rb"\x93NUMPY|PK\x03\x04.{26}[^/]{1,80}\.npy", "a NumPy file", ""),
    (rb"PK\x03\x04", "a ZIP archive", "If it holds such a file, unpack it."),
    (rb"\x1f\x8b", "a gzip archive", "If it holds such a file, unpack it."),
    (rb"MATLAB \d\.\d MAT", "a MATLAB file", ""),
    (rb"\x89HDF", "an HDF5 file", ""),
    (rb"SQLite format 3", "an SQLite database", ""),
    (rb"\x80[\x02-\x05]", "a Python pickle", ""),
    (rb".{4}\0{4}\{\"", "a safetensors file", ""),
    (rb".{4}ftyp|\x1a\x45\xdf\xa3|RIFF.{4}AVI ", "a video", "A video goes to --video."),
    (_JSON + rb".*\"(annotations|categories|licenses|image_id|file_name)\"", "COCO JSON", ""),
    (_JSON, "JSON", ""),
    (_TEXT + rb"(<\?xml[^>]*>\s*)?<annotations>", "CVAT XML", "In CVAT, choose MOT 1.1."),
    (_TEXT + rb"(<\?xml[^>]*>\s*)?<annotation[ >]", "Pascal VOC XML", ""),
    (_TEXT + rb"<\?xml", "XML", ""),
    # A class and 14 or more numbers. KITTI's tracks have the frame and the track before them.
    (_TEXT + rb"(\d+ -?\d+ )?([A-Za-z_]+ )+(-?[\d.]+ ){13,}", "KITTI text, as from DeepStream", ""),
)


def refuse_other_formats(path: Path, wanted: str) -> None:
    """Raises if the file is in a format that we know. `wanted` is what to export in its place."""
    with path.open("rb") as stream:
        beginning = stream.read(_BYTES_READ)
    for pattern, name, advice in _FORMATS:
        if re.match(pattern, beginning, re.DOTALL):
            message = f"{path} is {name}, which is not read here. Export {wanted}. {advice}"
            raise InputError(message.strip())
