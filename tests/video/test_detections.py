"""A live frame's boxes and track numbers are read as those of a file are."""

import numpy as np
import pytest

from tma_jax import InputError
from tma_jax.video.boxes import read_boxes
from tma_jax.video.detections import read_detections, resolution_note

SIZE = (320, 160)
CORNERS = np.array([[10, 20, 50, 140], [100, 20, 140, 140], [260, 30, 330, 150]])


class Tensor:
    """Like PyTorch's, it is an array only to `np.asarray`."""

    def __init__(self, values):
        self.values = values

    def __array__(self, dtype=None):
        return np.array(self.values, np.float32)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (None, [-1, -1, -1]),
        ([0, None, -7], [0, -1, -1]),
        (np.array([3, np.nan, 2.0**64]), [3, -1, -1]),
        (Tensor([1, 2, 3]), [1, 2, 3]),
        ([Tensor(1), np.int8(2), "3"], [1, 2, 3]),
        (np.array([2**64 - 1, 2**64 - 2, 2**64 - 3], np.uint64), [-1, 2**64 - 2, 2**64 - 3]),
        ([2**63 + 1, -1, 2**53 + 1], [2**63 + 1, -1, 2**53 + 1]),
        ([2**31 - 1, 2**32 - 1, 2**63 - 1], [-1, -1, -1]),
    ],
)
def test_track_numbers_are_exact(given, expected):
    corners, tracks, notes = read_detections(Tensor(CORNERS), given, SIZE)
    assert (corners.tolist(), tracks.tolist(), notes) == (CORNERS.tolist(), expected, [])


def test_a_file_gives_the_same_numbers(tmp_path):
    numbers = [2**64 - 1, 2**64 - 2, 2**64 - 3, 2**53 + 1, "7.000e+00"]
    (tmp_path / "b.txt").write_text("".join(f"1,{number},10,20,40,120\n" for number in numbers))
    assert read_boxes(tmp_path / "b.txt").tracks.tolist() == [-1, *numbers[1:4], 7]


@pytest.mark.parametrize("boxes", [None, [], np.zeros((0, 4))])
def test_a_frame_without_boxes(boxes):
    corners, tracks, notes = read_detections(boxes, None, SIZE)
    assert (corners.shape, tracks.shape, notes) == ((0, 4), (0,), [])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "box", [[np.nan, 20, 140, 140], [100, 20, np.inf, 140], [140, 140, 100, 20], [400, 0, 440, 99]]
)
def test_a_bad_box_costs_only_itself(box):
    numbers = np.array([1, 2, 3])
    _, tracks, notes = read_detections([CORNERS[0], box, CORNERS[2]], numbers, SIZE)
    assert (tracks.tolist(), len(notes), numbers.tolist()) == ([1, -1, 3], 1, [1, 2, 3])


def test_a_number_that_occurs_twice_costs_only_its_boxes():
    _, tracks, notes = read_detections(CORNERS, [4, 2**64 - 2, 4], SIZE)
    assert tracks.tolist() == [-1, 2**64 - 2, -1] and "same track number" in notes[0]


@pytest.mark.parametrize(
    ("boxes", "numbers", "message"),
    [
        (CORNERS[:, :3], [1, 2, 3], "left, top, right, bottom"),
        ("boxes", [1], "array of numbers"),
        (CORNERS, [1, 2], "3 boxes, but 2 tracker_ids"),
        (CORNERS, [0.9, 0.8, 0.7], "whole numbers"),
        (CORNERS, [1, 2, 2.0**60], "rounded"),
        (CORNERS / 320, [1, 2, 3], "fractions"),
        (np.tile(CORNERS[0], (1001, 1)), None, "limit of 1000"),
    ],
)
def test_arguments_of_the_wrong_kind_are_refused(boxes, numbers, message):
    with pytest.raises(InputError, match=message):
        read_detections(boxes, numbers, SIZE)


def test_boxes_from_larger_frames_get_a_note():
    assert "but the frames are 320x160" in resolution_note(3.0 * CORNERS, SIZE)
    for usual in (CORNERS, CORNERS[:1] / 2, CORNERS[:0], np.r_[CORNERS, [[np.inf] * 4]]):
        assert resolution_note(usual, SIZE) is None
