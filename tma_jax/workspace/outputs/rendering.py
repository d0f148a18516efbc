"""The video again, with each person's ID or name on their box."""

import colorsys
import fractions
import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from tma_jax.errors import InputError
from tma_jax.files import atomic_write
from tma_jax.progress import Progress
from tma_jax.video.detections import pixel_corners
from tma_jax.video.frames import DEFAULT_FPS, frame_rate, frame_size, read_frames, video_library
from tma_jax.workspace.holdings import Holdings, grouped, person_id
from tma_jax.workspace.intake.recordings import Recording
from tma_jax.workspace.outputs.review import DOUBTFUL
from tma_jax.workspace.outputs.tracker_files import identified_boxes

_GREY, _TICKS_PER_SECOND = (150, 150, 150), 90_000


def colour(person: int) -> tuple[int, ...]:
    """Steps of the golden ratio keep the hues of nearby numbers apart."""
    return tuple(round(255 * x) for x in colorsys.hsv_to_rgb(person * 0.618034 % 1, 0.8, 1))


def label(held: Holdings, place: int) -> tuple[str, tuple[int, ...], bool]:
    """A tracklet's text and colour, and whether its ID is doubtful."""
    person, found = int(held.ids[place]), held.identities
    if reason := held.not_people.get(person):
        return reason, _GREY, True
    doubtful = found.status[place] == "unsure" or (
        found.status[place] == "match" and found.probability[place] < DOUBTFUL
    )
    return (
        held.names.get(person, person_id(person)) + "?" * bool(doubtful),
        colour(person),
        doubtful,
    )


@functools.lru_cache(maxsize=1024)
def _tag(text: str, fill: tuple[int, ...], size: int) -> Image.Image:
    from matplotlib import font_manager

    font = ImageFont.truetype(font_manager.findfont("DejaVu Sans"), size)  # It has many scripts.
    tag = Image.new("RGB", (round(font.getlength(text)) + size // 2, size * 4 // 3), fill)
    ImageDraw.Draw(tag).text((size // 4, size // 12), text, "black", font)
    return tag


def _draw(
    picture: Image.Image, corners: list[int], text: str, fill: tuple[int, ...], doubtful: bool
) -> None:
    """A doubtful box is dashed."""
    pen = ImageDraw.Draw(picture)
    line = max(2, picture.height // 270)
    (left, top, right, bottom) = corners
    dash = 3 * line if doubtful else max(picture.size)
    for x in range(left, right, 2 * dash):
        for y in (top, bottom):
            pen.line((x, y, min(x + dash, right), y), fill, line)
    for y in range(top, bottom, 2 * dash):
        for x in (left, right):
            pen.line((x, y, x, min(y + dash, bottom)), fill, line)
    tag = _tag(" ".join(text.split()), fill, max(10, picture.height // 45))
    picture.paste(tag, (max(min(left, picture.width - tag.width), 0), max(top - tag.height, 0)))


def recording_for(path: Path, recordings: Sequence[Recording]) -> Recording:
    """The latest one whose video is known."""
    recording = next((one for one in reversed(recordings) if one.video), None)
    if not recording or not recording.video:
        raise InputError("--render draws on the --video that is added with it.")
    check_target(path, recording.video[0])
    return recording


def check_target(path: Path, video: Path) -> None:
    if path.suffix.lower() != ".mp4" or path.is_dir():
        raise InputError(f"--render writes an .mp4 file, not {path}.")
    if path.resolve() == video.resolve():
        raise InputError(f"--render would overwrite the video, {path}.")
    video_library()


def render(held: Holdings, recording: Recording, path: Path, progress: Progress) -> None:
    """Writes H.264 in MP4, which browsers play. It needs even sides."""
    assert recording.video and recording.clock
    av, (video, fps), boxes = video_library(), recording.video, recording.boxes
    rows, places, duplicate = identified_boxes(held, recording)
    rows, places, size = rows[~duplicate], places[~duplicate].tolist(), frame_size(video)
    labels = {place: label(held, place) for place in set(places)}
    marks = zip(pixel_corners(boxes.corners[rows], size).tolist(), places, strict=True)
    by_frame = grouped(marks, boxes.frames[rows] - recording.clock.frames[0])
    rate = fractions.Fraction(fps or frame_rate(video) or DEFAULT_FPS).limit_denominator(1001)
    with atomic_write(path) as file, av.open(file, "w", "mp4") as out:
        stream = out.add_stream("libx264", rate, {"preset": "veryfast"})
        stream.width, stream.height = (side + side % 2 for side in size)
        stream.pix_fmt, stream.thread_type = "yuv420p", "AUTO"
        stream.codec_context.time_base = tick = fractions.Fraction(1, _TICKS_PER_SECOND)
        for number, seconds, read in progress(read_frames(video, fps), "Rendering"):
            try:
                picture = read() if read else None
            except InputError:
                picture = None
            if picture is None:  # A damaged frame leaves the one before on show.
                continue
            picture = picture if picture.size == size else picture.resize(size)
            for corners, place in by_frame.get(number, []):
                _draw(picture, corners, *labels[place])
            frame = av.VideoFrame.from_ndarray(np.asarray(picture), "rgb24")
            frame.pts, frame.time_base = round(seconds * _TICKS_PER_SECOND), tick
            out.mux(stream.encode(frame))
        out.mux(stream.encode())
