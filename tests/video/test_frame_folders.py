"""A folder's files are put in order by the numbers or the times in their names."""

import pytest

from tma_jax import InputError
from tma_jax.video.frame_folders import read_frame_names


def read(folder, names):
    for name in names.split("|"):
        (folder / f"{name}.jpg").touch()
    return read_frame_names(folder, [".jpg"])


@pytest.mark.parametrize(
    ("names", "seconds"),
    [
        ("18-00-58|18-00-59|18-01-00|18-01-58", [0, 1, 2, 60]),
        ("gate_9.59.59|gate_10.00.01", [0, 2]),
        ("cam1_18_00_59|cam1_18_01_01", [0, 2]),
        ("23h59m58s|00h00m01s", [0, 3]),
        ("235958|235959|000001", [0, 1, 3]),
        ("cam1_180005|cam1_180010", [0, 5]),
        ("180059500|180100000", [0, 0.5]),
        ("18-00-05.900|18-00-06.100|18-00-07.100", [0, 0.2, 1.2]),
        ("2026-12-24_23-59-59|2026-12-25_00-00-00|2026-12-26_00-00-00", [0, 1, 86_401]),
        ("31.01.2026 23.59.59|01.02.2026 00.00.01", [0, 2]),
        ("01-02-2026_23-59-59|01-03-2026_00-00-01", [0, 2]),
        ("26-12-31_23-59-59|27-01-01_00-00-01", [0, 2]),
        ("Shot 2026-12-24 at 11.59.59 AM|Shot 2026-12-24 at 1.00.00 PM", [0, 3601]),
        ("09-20261224180005-00|09-20261224180005-01|10-20261224180006-00", [0, 0.5, 1]),
        ("20261224180005_9|20261224180005_10|20261224180006_1", [0, 0.5, 1]),
        ("1798135205900|1798135206100", [0, 0.2]),
        ("1798135205.25|1798135205.5|1798135206.0", [0, 0.25, 0.75]),
    ],
)
def test_snapshots_are_read_in_order_with_their_times(tmp_path, names, seconds):
    found = read(tmp_path, names)
    assert {n: file.stem for n, file in found.files.items()} == dict(enumerate(names.split("|"), 1))
    assert found.seconds == pytest.approx(seconds, abs=1e-6)


@pytest.mark.parametrize(
    "name",
    [
        "{}",
        "{:06d}",
        "cam2_{}",
        "{:04d}_cam2",
        "2026-12-24_18-00-05_{:06d}",
        "frame_{0}_jpg.rf.a{0}b7",
        "18-00-{0:02d}_{0:06d}",
    ],
)
def test_frames_are_known_by_their_numbers(tmp_path, name):
    numbers = [8, 9, 10, 12]
    found = read(tmp_path, "|".join(map(name.format, numbers)))
    assert [(n, x.stem) for n, x in found.files.items()] == [(n, name.format(n)) for n in numbers]


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        ("gate_1|gate_2|yard_1|yard_2", r"several recordings: gate_\*, yard_\*"),
        ("cam1_1|cam1_2|cam2_3|cam2_4", r"several recordings: cam1_\*, cam2_\*"),
        ("gate_18-00-05|yard_18-00-06", r"several recordings: gate_\*, yard_\*"),
        ("c1_18-00-05|c2_18-00-06|c1_18-00-07", r"several recordings: c1_\*, c2_\*"),
        (
            "|".join(f"20261224_{hour}0000_{n}" for hour in (18, 19) for n in range(99)),
            "several recordings: 20261224 18:00:00, 20261224 19:00:00",
        ),
        ("1|01", "are both frame 1"),
        ("1|2|cover", r"cover\.jpg has no frame number"),
    ],
    ids=range(7),
)
def test_what_is_not_one_recording_is_named(tmp_path, names, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, names)


def test_a_folder_of_videos_is_several_recordings(tmp_path):
    (tmp_path / "gate.mp4").touch()
    with pytest.raises(InputError, match=r"It holds gate\.mp4; pass that"):
        read_frame_names(tmp_path, [".jpg"])
    (tmp_path / "MOT17-02").mkdir()
    with pytest.raises(InputError, match=r"several recordings: MOT17-02, gate\.mp4"):
        read_frame_names(tmp_path, [".jpg"])
