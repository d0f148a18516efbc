"""A format that is not read is named, with what to export in its place."""

import json
import pickle
import zipfile

import numpy as np
import pytest

from tma_jax import InputError
from tma_jax.data import read_samples
from tma_jax.video.boxes import read_boxes
from tma_jax.video.yolo_labels import read_labels

COCO = {"info": {"year": 2026}, "images": [{"id": 1, "file_name": "1.jpg"}], "annotations": []}
DEEPSTREAM = b"person 7 0.0 0 0.0 10.5 20.0 50.5 140.0 0.0 0.0 0.0 0.0 0.0 0.0 0.0 0.87\n"
CVAT = b'<?xml version="1.0" encoding="utf-8"?>\r\n<annotations>\r\n<version>1.1</version>'


@pytest.mark.parametrize(
    ("suffix", "content", "name"),
    [
        (".json", json.dumps(COCO, indent=2).encode(), "COCO JSON"),
        (".json", b'[{"image_id": 1, "bbox": [1, 2, 3, 4]}]', "COCO JSON"),
        (".txt", b'{"frame": 1}\n{"frame": 2}', "is JSON"),
        (".xml", CVAT, "CVAT XML"),
        (".xml", b"<annotation>\n<folder>gate</folder>", "Pascal VOC XML"),
        (".parquet", b"PAR1\x15\x04\x15\xf0\xff", "Parquet file.*read_parquet"),
        (".csv", b"PAR1\x15\x04\x15\xf0\xff", "Parquet"),
        (".pkl", pickle.dumps([1]), "pickle"),
        (
            ".txt",
            b"0 2 Pedestrian 0 0 -2.5 1106.1 166.5 1204.4 323.8 1.7 0.7 0.9 6.3 1.6 8 -1",
            "KITTI",
        ),
    ],
)
@pytest.mark.parametrize(("read", "wanted"), [(read_boxes, "MOT text"), (read_samples, "a CSV")])
def test_a_file(tmp_path, suffix, content, name, read, wanted):
    (file := tmp_path / f"gate{suffix}").write_bytes(content)
    with pytest.raises(InputError, match=name) as error:
        read(file)
    assert f"Export {wanted}" in str(error.value)


def test_archives_are_told_apart(tmp_path):
    for inner, name in [("[Content_Types].xml", "Excel workbook"), ("gt/gt.txt", "ZIP.*unpack")]:
        with zipfile.ZipFile(tmp_path / "gate", "w") as archive:
            archive.writestr(inner, "1")
        with pytest.raises(InputError, match=name):
            read_boxes(tmp_path / "gate")
    np.savez(tmp_path / "gate.npz", boxes=np.ones((2, 6)))
    with pytest.raises(InputError, match="NumPy file"):
        read_boxes(tmp_path / "gate.npz")


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"00_000_000000.txt": b"", "00_000_000001.txt": DEEPSTREAM}, "KITTI.*DeepStream.*MOT"),
        ({"00_000_000000.txt": DEEPSTREAM, "00_001_000000.txt": DEEPSTREAM}, "KITTI"),
        ({"annotations.xml": CVAT}, "CVAT XML"),
        ({"a-02.txt": b"1,1,5,5,9,9", "a-04.txt": b"1,1,5,5,9,9"}, "recordings: a-02.txt, a-04"),
        ({"gt.txt": b"1,1,5,5,9,9", "labels.txt": b"person"}, "pass gt.txt itself"),
    ],
)
def test_a_folder(tmp_path, files, cause):
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_labels(tmp_path)
