"""Each frame keeps its place and its time, whatever the container."""

import itertools

import av
import numpy as np
import pytest
from PIL import Image

from tma_jax import InputError
from tma_jax.data.crop_folders import read_clock
from tma_jax.video.clocks import fit_clock, write_clock
from tma_jax.video.frames import frame_rate, read_frames
from tma_jax.video.timestamps import with_seconds

STEADY = list(range(12))
PAUSED = [*range(6), *range(6006, 6012)]


def write_video(file, codec, stamps=STEADY, damaged=None):
    """Ten stamps are a second, and each frame's brightness tells its place."""
    with av.open(file, "w") as video:
        pixels = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        stream = video.add_stream(codec, 10, width=64, height=32, pix_fmt=pixels)
        stream.codec_context.max_b_frames = 0 if codec == "mjpeg" else 2
        frames = []
        for place, stamp in enumerate(stamps):
            frames.append(av.VideoFrame.from_image(Image.new("RGB", (64, 32), (20 * place,) * 3)))
            frames[-1].pts = stamp
        for packet in itertools.chain.from_iterable(map(stream.encode, [*frames, None])):
            if packet.pts == damaged:
                packet.update(bytes(packet.size))
            video.mux(packet)
    return file


def places(frames):
    return [frame.picture and round(np.mean(frame.picture()) / 20) for frame in frames]


@pytest.mark.parametrize(
    ("name", "codec"),
    [(f"a.{kind}", "libx264") for kind in ("mp4", "mkv", "ts", "avi")] + [("a.avi", "mjpeg")],
)
def test_a_frames_time_is_its_timestamp(tmp_path, name, codec):
    file = write_video(tmp_path / name, codec, PAUSED)
    frames = list(read_frames(file))
    assert places(frames) == [frame.number for frame in frames] == STEADY
    np.testing.assert_allclose([frame.seconds for frame in frames], np.divide(PAUSED, 10))
    np.testing.assert_allclose([f.seconds for f in read_frames(file, 4)], np.divide(STEADY, 4))


def test_time_goes_on_where_joined_files_start_again(tmp_path):
    file = write_video(tmp_path / "a.ts", "mpeg2video")
    file.write_bytes(2 * file.read_bytes())
    np.testing.assert_allclose([frame.seconds for frame in read_frames(file)], np.arange(24) / 10)


@pytest.mark.parametrize("damaged", [2, 5, 10])
def test_a_damaged_frame_keeps_its_place_and_time(tmp_path, damaged):
    frames = list(read_frames(write_video(tmp_path / "a.nut", "mpeg4", damaged=damaged)))
    assert [frame.picture is None for frame in frames] == [place == damaged for place in STEADY]
    assert places(frames)[:damaged] == STEADY[:damaged]
    np.testing.assert_allclose([frame.seconds for frame in frames], np.divide(STEADY, 10))


def test_ffmpegs_default_is_no_frame_rate(tmp_path):
    assert frame_rate(write_video(tmp_path / "a.mjpeg", "mjpeg")) is None
    file = write_video(tmp_path / "a.h264", "libx264")  # Its average_rate is 25.
    np.testing.assert_allclose([f.seconds for f in read_frames(file)], np.divide(STEADY, 10))


def test_a_folders_rate(tmp_path):
    for number in (1, 2, 6):
        Image.new("RGB", (4, 4)).save(tmp_path / f"{number}.png")

    def last(fps=None):
        return list(read_frames(tmp_path, fps))[-1][:2]

    assert (frame_rate(tmp_path), last()) == (None, (5, 0.2))
    (tmp_path / "seqinfo.ini").write_text("[Sequence]\nframeRate=10")
    assert (last(), last(5)) == ((5, 0.5), (5, 1))
    (tmp_path / "seqinfo.ini").write_text("frameRate=10")
    with pytest.raises(InputError, match=r"seqinfo\.ini"):
        last()


@pytest.mark.parametrize(("jitter", "most_bytes"), [(0, 200), (0.01, 100_000)])
def test_a_clock_is_short_and_true(tmp_path, jitter, most_bytes):
    frames = np.arange(1, 5001)
    seconds = (frames - 1) / 29.97 + 600 * (frames > 700)
    seconds = (seconds + np.random.default_rng(0).uniform(0, jitter, 5000)).round(3)
    write_clock(tmp_path, fit_clock(None, dict(zip(frames.tolist(), seconds, strict=True))))
    assert (tmp_path / "clock.json").stat().st_size < most_bytes
    np.testing.assert_allclose(read_clock(tmp_path).seconds(frames), seconds, rtol=0, atol=0.0021)


def seconds_of(stamps):
    return [seconds for seconds, _ in with_seconds(((x, None) for x in stamps), 0.1)]


def test_stray_timestamps_affect_no_other_frame():
    rng = np.random.default_rng(0)
    for _ in range(300):
        true = np.arange(200) / 10 + rng.choice([0, 0.3, 600]) * (np.arange(200) >= 150)
        first, count = rng.integers(1, 100), rng.choice([1, 2, 30])
        stamps = true + 5000
        stamps[first : first + count] += rng.choice([-1, 1]) * rng.choice([5, 300, 4000])
        np.testing.assert_allclose(seconds_of(stamps), true, atol=1e-6)


def test_time_increases_whatever_the_timestamps():
    rng = np.random.default_rng(0)
    for _ in range(100):
        stamps = np.cumsum(rng.choice([0, 0.1, 0.1, 0.1, -7, 7, 0.01], 100))
        assert (np.diff(seconds_of([None if rng.random() < 0.1 else x for x in stamps])) > 0).all()


@pytest.mark.parametrize(
    ("stamps", "seconds"),
    [
        ([300, 0.1, 0.2, 0.3], [0, 0.1, 0.2, 0.3]),
        ([0, 0, 0, 0.24, 0.24, 0.24, 0.48], [0, 0.08, 0.16, 0.24, 0.32, 0.4, 0.48]),
        ([50, 60, 60.1, 0, 0.1, 5.1], [0, 10, 10.1, 10.2, 10.3, 15.3]),
    ],
    ids=["the first is ahead", "bursts", "pauses in two joined files"],
)
def test_timestamps_as_recorders_write_them(stamps, seconds):
    np.testing.assert_allclose(seconds_of(stamps), seconds)


@pytest.mark.parametrize("name", ["a.mkv", "a.ts", "a.nut"])
def test_a_file_with_one_frame_five_minutes_ahead(tmp_path, name):
    with av.open(tmp_path / name, "w") as video:
        stream = video.add_stream("libx264", 10, {"bf": "0"}, width=64, height=32)
        frames = [
            av.VideoFrame.from_image(Image.new("RGB", (64, 32), (20 * n,) * 3)) for n in STEADY
        ]
        for packet in itertools.chain.from_iterable(map(stream.encode, [*frames, None])):
            packet.pts += 3000 * (packet.pts == 4)
            video.mux(packet)
    frames = list(read_frames(tmp_path / name))
    assert places(frames) == STEADY
    np.testing.assert_allclose([frame.seconds for frame in frames], np.divide(STEADY, 10))


def test_a_file_with_two_cameras_is_refused(tmp_path):
    with av.open(tmp_path / "a.mkv", "w") as video:
        streams = [video.add_stream("mpeg4", 10, width=64, height=32) for _ in range(2)]
        streams[0].metadata["title"], streams[1].metadata["title"] = "gate", "yard"
        for stream in 2 * streams:
            video.mux(stream.encode(av.VideoFrame.from_image(Image.new("RGB", (64, 32)))))
    with pytest.raises(InputError, match="several recordings: stream 0 gate, stream 1 yard"):
        next(read_frames(tmp_path / "a.mkv"))
