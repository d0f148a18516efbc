"""A video again, as an MP4 file with labelled boxes drawn in."""

import contextlib
import fractions
import functools
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont, features

from tma_jax.errors import InputError
from tma_jax.files import atomic_write
from tma_jax.progress import Progress, silent
from tma_jax.video.detections import pixel_corners
from tma_jax.video.frames import (
    DEFAULT_FPS,
    Display,
    display_of,
    frame_rate,
    frame_size,
    read_frames,
    video_library,
)

# MP4 counts the ticks between frames in 31 bits, so a longer pause is shortened.
_TICKS_PER_SECOND, _LONGEST_PAUSE = 6000, 12 * 3600
_BT709, _BT601, _LIMITED_RANGE = 1, 6, 1  # as FFmpeg numbers them
Rectangle = tuple[int, int, int, int]  # left, top, right and bottom


class Label(NamedTuple):
    text: str
    plain_text: str  # in Latin letters, for when no font has all those of `text`
    colour: tuple[int, ...]
    doubtful: bool  # Its box is dashed.


class LabelledBox(NamedTuple):
    corners: Sequence[float]  # left, top, right and bottom, in the video's pixels
    label: Label


@functools.lru_cache(maxsize=1024)
def _font_file(text: str) -> str | None:
    """DejaVu Sans, which comes with Matplotlib, or else any installed font that has all letters."""
    from matplotlib import font_manager, ft2font

    runs_leftwards = any(unicodedata.bidirectional(letter) in ("R", "AL") for letter in text)
    if runs_leftwards and not features.check("raqm"):
        return None
    installed = sorted(
        font.fname
        for font in font_manager.fontManager.ttflist
        if font.style == "normal" and not font.name.startswith("Last Resort")  # It has only boxes.
    )
    for file in [str(font_manager.findfont("DejaVu Sans")), *installed]:
        with contextlib.suppress(OSError, RuntimeError):  # Matplotlib's list may be out of date.
            font = ft2font.FT2Font(file)
            if all(font.get_char_index(ord(letter)) for letter in text):
                return file
    return None


@functools.lru_cache(maxsize=1024)
def _tag(label: Label, size: int) -> Image.Image:
    text = " ".join(label.text.split())
    text = text if _font_file(text) else label.plain_text
    font = ImageFont.truetype(str(_font_file(text)), size)
    tag = Image.new("RGB", (round(font.getlength(text)) + size // 2, size * 4 // 3), label.colour)
    ImageDraw.Draw(tag).text((size // 4, tag.height // 2), text, "black", font, anchor="lm")
    return tag


def _overlap(one: Rectangle, other: Rectangle) -> bool:
    return one[0] < other[2] and other[0] < one[2] and one[1] < other[3] and other[1] < one[3]


def _free_place(
    box: Rectangle, tag: tuple[int, int], frame: tuple[int, int], taken: list[Rectangle]
) -> Rectangle:
    """Right above the box, or else in the nearest row above or below that no other tag covers."""
    width, height = tag
    left = max(min(box[0], frame[0] - width), 0)
    above = max(box[1] - height, 0)
    beside_others = [top for other in taken for top in (other[1] - height, other[3])]
    rows = [above, *(top for top in beside_others if 0 <= top <= frame[1] - height)]
    # A tag above the box hides less of the person.
    nearest = sorted(rows, key=lambda top: above - top if top <= above else 3 * (top - above))
    places = [(left, top, left + width, top + height) for top in nearest]
    return next((one for one in places if not any(_overlap(one, x) for x in taken)), places[0])


def _draw_box(pen: ImageDraw.ImageDraw, box: Rectangle, label: Label, line: int) -> None:
    left, top, right, bottom = box
    dash = 3 * line if label.doubtful else max(right - left, bottom - top, 1)
    for x in range(left, right, 2 * dash):
        for y in (top, bottom):
            pen.line((x, y, min(x + dash, right), y), label.colour, line)
    for y in range(top, bottom, 2 * dash):
        for x in (left, right):
            pen.line((x, y, x, min(y + dash, bottom)), label.colour, line)


def draw_boxes(picture: Image.Image, boxes: Sequence[LabelledBox]) -> None:
    """Tags lie over all lines, and a line joins each tag to its box."""
    pen = ImageDraw.Draw(picture)
    line, font_size = max(2, picture.height // 270), max(10, picture.height // 45)
    tags, places = [], list[Rectangle]()
    # A steady order keeps two tags from changing places in every frame.
    for corners, label in sorted(boxes, key=lambda box: box.label):
        box = tuple(pixel_corners(np.array(corners), picture.size).tolist())
        tags.append(_tag(label, font_size))
        places.append(_free_place(box, tags[-1].size, picture.size, places))
        _draw_box(pen, box, label, line)
        pen.line((box[0], box[1], box[0], places[-1][1]), label.colour, 1)
    for tag, place in zip(tags, places, strict=True):
        picture.paste(tag, place[:2])


def _pictures(video: Path, fps: float | None) -> Iterator[tuple[int, int, Image.Image]]:
    """Each frame's number, its time in ticks and its picture.

    A damaged frame is passed over, which leaves the one before on show.
    """
    size, ticks, previous = frame_size(video), 0, None
    for frame in read_frames(video, fps):
        try:
            picture = frame.picture() if frame.picture else None
        except InputError:
            continue
        if picture is None:
            continue
        now = round(frame.seconds * _TICKS_PER_SECOND)
        if previous is not None:
            ticks += min(max(now - previous, 1), _LONGEST_PAUSE * _TICKS_PER_SECOND)
        previous = now
        yield frame.number, ticks, picture if picture.size == size else picture.resize(size)


def _add_stream(out: Any, size: tuple[int, int], rate: float, display: Display) -> Any:
    """H.264, which browsers play. It needs even sides."""
    stream = out.add_stream(
        "libx264", fractions.Fraction(rate).limit_denominator(100_000), {"preset": "veryfast"}
    )
    codec = stream.codec_context
    codec.width, codec.height = (side + side % 2 for side in size)
    codec.pix_fmt, codec.thread_type = "yuv420p", "AUTO"
    codec.time_base = fractions.Fraction(1, _TICKS_PER_SECOND)
    codec.sample_aspect_ratio = display.pixel_aspect
    codec.colorspace = _BT709 if display.matrix == _BT709 else _BT601
    codec.color_primaries, codec.color_trc = display.primaries, display.transfer
    codec.color_range = _LIMITED_RANGE
    return stream


def write_video(
    video: Path,
    fps: float | None,
    boxes: Mapping[int, Sequence[LabelledBox]],
    path: Path,
    progress: Progress = silent,
) -> None:
    """`boxes` are by the frames' numbers from 0. Frames keep their times, shape and colours."""
    av, display = video_library(), display_of(video)
    matrix = "ITU709" if display.matrix == _BT709 else "ITU601"
    with atomic_write(path) as file, av.open(file, "w", "mp4") as out:
        stream = _add_stream(
            out, frame_size(video), fps or frame_rate(video) or DEFAULT_FPS, display
        )
        for number, ticks, picture in progress(_pictures(video, fps), "Rendering"):
            draw_boxes(picture, boxes.get(number, []))
            frame = av.VideoFrame.from_ndarray(np.asarray(picture), "rgb24").reformat(
                stream.width, stream.height, "yuv420p", dst_colorspace=matrix
            )
            frame.pts, frame.time_base = ticks, fractions.Fraction(1, _TICKS_PER_SECOND)
            out.mux(stream.encode(frame))
        out.mux(stream.encode())
