"""The rendered video looks like the source, and its labels can be read."""

from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

from tma_jax.video import rendering
from tma_jax.video.frames import read_frames
from tma_jax.video.rendering import Label, LabelledBox, draw_boxes, write_video

COLOUR = np.array([40, 180, 90])


def record(file, seconds=(0, 1, 2), bt709=False, full_range=False, aspect=1):
    """One colour, converted by the standards' own formulas."""
    red, blue = (0.2126, 0.0722) if bt709 else (0.299, 0.114)
    luma = np.array([red, 1 - red - blue, blue]) @ COLOUR
    chroma = np.array([(COLOUR[2] - luma) / (2 - 2 * blue), (COLOUR[0] - luma) / (2 - 2 * red)])
    if not full_range:
        luma, chroma = 16 + luma * 219 / 255, chroma * 224 / 255
    planes = np.repeat(np.round([luma, *(128 + chroma)]), [2048, 512, 512]).astype(np.uint8)
    with av.open(file, "w") as video:
        stream = video.add_stream("libx264", 1, {"qp": "0"}, width=64, height=32)
        codec = stream.codec_context
        codec.colorspace = codec.color_primaries = codec.color_trc = 1 if bt709 else 6
        codec.color_range, codec.sample_aspect_ratio = 1 + full_range, Fraction(aspect)
        for second in seconds:
            frame = av.VideoFrame.from_ndarray(planes.reshape(48, 64), "yuv420p")
            frame.pts = second
            video.mux(stream.encode(frame))
        video.mux(stream.encode())
    return file


@pytest.mark.parametrize("bt709", [False, True])
@pytest.mark.parametrize("full_range", [False, True])
def test_colours_are_read_right_and_kept(tmp_path, bt709, full_range):
    source = record(tmp_path / "a.mkv", bt709=bt709, full_range=full_range)
    write_video(source, None, {}, tmp_path / "b.mp4")
    for file, levels in [(source, 2), (tmp_path / "b.mp4", 4)]:
        assert np.abs(np.asarray(next(read_frames(file)).picture()) - COLOUR).max() <= levels
    with av.open(tmp_path / "b.mp4") as video:
        codec = video.streams.video[0].codec_context
        assert {codec.colorspace, codec.color_primaries, codec.color_trc} == {1 if bt709 else 6}


def test_pixels_that_are_not_square(tmp_path):
    write_video(record(tmp_path / "a.mp4", aspect="16/11"), None, {}, tmp_path / "b.mp4")
    with av.open(tmp_path / "b.mp4") as video:
        assert video.streams.video[0].sample_aspect_ratio == Fraction(16, 11)


@pytest.mark.parametrize(("hours", "rendered"), [(7, 7), (1000, 12)])
def test_long_pauses(tmp_path, hours, rendered):
    def times(pause):
        return np.cumsum([0, 1, *[3600 * pause] * 6, 1]).tolist()

    write_video(record(tmp_path / "a.mkv", times(hours)), None, {}, tmp_path / "b.mp4")
    assert [x.seconds for x in read_frames(tmp_path / "b.mp4")] == pytest.approx(times(rendered))


def drawn(*boxes):
    picture = Image.new("RGB", (640, 480))
    draw_boxes(picture, boxes)
    return np.asarray(picture)


def test_a_name_that_no_font_has_is_shown_as_the_id():
    def shown(text):
        return drawn(LabelledBox((50, 50, 90, 150), Label(text, "person_7", (0, 255, 0), False)))

    assert np.array_equal(shown("Ann \U0003fffd"), shown("person_7"))  # No character has this code.
    assert not np.array_equal(shown("Зоя"), shown("person_7"))
    assert not np.array_equal(shown("山田 花子"), shown("佐藤 太郎")) or np.array_equal(
        shown("山田 花子"), shown("person_7")
    )


@pytest.mark.parametrize("corner", [(100, 200), (0, 0), (590, 440)])
def test_no_tag_covers_another(corner):
    rng = np.random.default_rng(0)
    labels = [Label(f"person_{n}", "", (255, 30 * n, 0), False) for n in range(8)]
    starts = corner + rng.integers(20, size=(8, 2))
    picture = drawn(*map(LabelledBox, np.c_[starts, starts + 30], labels))
    for label in labels:
        tag = np.asarray(rendering._tag(label, 10))
        height, width, _ = tag.shape
        corners = np.argwhere((picture == label.colour).all(axis=2))
        assert any(np.array_equal(picture[y : y + height, x : x + width], tag) for y, x in corners)
