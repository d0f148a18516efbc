"""The frames of a video file, or of a folder of images."""

import configparser
import contextlib
import fractions
import functools
import heapq
import itertools
import operator
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from tma_jax.data.images import SUFFIXES, open_image
from tma_jax.errors import InputError, require_positive, several_recordings
from tma_jax.video.frame_folders import FrameFiles, read_frame_names
from tma_jax.video.timestamps import with_seconds

DEFAULT_FPS = 25  # FFmpeg's too


class Frame(NamedTuple):
    number: int  # from 0
    seconds: float  # since the first frame
    picture: Callable[[], Image.Image] | None  # gives it upright in RGB; a damaged frame has none


class Display(NamedTuple):
    """How a player shows the frames. Colours are in FFmpeg's numbers, where 2 is unspecified."""

    pixel_aspect: fractions.Fraction = fractions.Fraction(1)  # an upright pixel's width / height
    matrix: int = 2
    primaries: int = 2
    transfer: int = 2


def video_library() -> Any:
    try:
        import av
    except ImportError as error:
        raise InputError(
            "Video needs the video extra: in the checkout, pip install '.[video]'."
        ) from error
    return av


def frame_files(folder: Path) -> FrameFiles:
    return read_frame_names(folder / "img1" if (folder / "img1").is_dir() else folder, SUFFIXES)


def _only_stream(file: Path, video: Any) -> Any:
    """A cover picture or a thumbnail is stored as a video stream too."""
    cover = video_library().stream.Disposition.attached_pic
    streams = [one for one in video.streams.video if not one.disposition & cover]
    streams = [one for one in streams if one.frames != 1] or streams[:1]
    if not streams:
        raise InputError(f"{file} holds no video.")
    if len(streams) > 1:
        names = [f"stream {x.index} {x.metadata.get('title', '')}".strip() for x in streams]
        advice = f"Copy one out, with `ffmpeg -i FILE -map 0:{streams[0].index} -c copy ONE.mkv`."
        raise several_recordings(file, names, advice)
    return streams[0]


@contextlib.contextmanager
def video_stream(file: Path) -> Iterator[Any]:
    av = video_library()
    # Cameras write tags in any encoding. Before version 19, PyAV must be told to accept that.
    options = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}
    try:
        with file.open("rb") as stream, av.open(stream, "r", **options) as video:
            yield _only_stream(file, video)
    except av.FFmpegError as error:
        raise InputError(f"Cannot read the video {file}: {error.strerror}.") from error


def _has_timestamps(stream: Any) -> bool:
    """A bare stream, such as .h264 or .mjpeg, has none. FFmpeg may make some up."""
    return not stream.container.format.flags & video_library().format.Flags.no_timestamps.value


def _upright(frame: Any) -> Image.Image:
    image = Image.fromarray(frame.to_ndarray(format="rgb24"))
    return image.rotate(frame.rotation, expand=True) if frame.rotation else image


def _decoded_in_turn(file: Path) -> Iterator[Any]:
    """A packet that cannot be decoded gives None, so that it shifts no later frame.

    Those before the first keyframe give nothing: a player or a tracker never sees them.
    """
    has_begun = False
    lost: list[int] = []  # Their times. A codec may store frames in another order than it shows.
    with video_stream(file) as stream:
        for packet in stream.container.demux(stream):
            has_begun = has_begun or packet.is_keyframe
            try:
                frames = packet.decode()
            except video_library().FFmpegError:
                if has_begun:
                    heapq.heappush(lost, packet.pts or 0)
                continue
            for frame in frames:
                has_begun = True
                while lost and (frame.pts is None or lost[0] <= frame.pts):
                    heapq.heappop(lost)
                    yield None
                yield frame
    yield from [None] * len(lost)


def _decoded(file: Path) -> Iterator[Any]:
    """Threads report damage too late to place it, and at the file's end they only stop early.
    So a damaged file is decoded again without them, and goes on from where they were."""
    done, last_packet, last_frame = 0, 0, 0
    with video_stream(file) as stream, contextlib.suppress(video_library().FFmpegError):
        if _has_timestamps(stream):
            stream.codec_context.thread_type = "AUTO"
            for packet in stream.container.demux(stream):
                if not packet.is_discard:
                    last_packet = max(last_packet, packet.pts or 0)
                for frame in packet.decode():
                    done, last_frame = done + 1, max(last_frame, frame.pts or 0)
                    yield frame
            if last_frame >= last_packet:
                return
    yield from itertools.islice(_decoded_in_turn(file), done, None)


def _video_frames(file: Path, fps: float | None) -> Iterator[Frame]:
    with video_stream(file) as stream:
        tick = float(stream.time_base) if _has_timestamps(stream) and not fps else None
        # AVI stores only the times of decoding.
        stamp_of = operator.attrgetter("dts" if stream.container.format.name == "avi" else "pts")
        step = 1 / (fps or float(stream.guessed_rate or DEFAULT_FPS))

    def stamp(frame: Any) -> float | None:
        ticks = None if frame is None else stamp_of(frame)
        return None if ticks is None or tick is None else ticks * tick

    stamped = ((stamp(frame), frame) for frame in _decoded(file))
    for number, (seconds, frame) in enumerate(with_seconds(stamped, step)):
        yield Frame(number, seconds, None if frame is None else functools.partial(_upright, frame))


def _folder_frames(folder: Path, fps: float | None) -> Iterator[Frame]:
    """A missing file is a damaged frame, unless the folder only samples a video."""
    (files, times), rate = frame_files(folder), fps or frame_rate(folder) or DEFAULT_FPS
    first, last = min(files), max(files)
    numbers = list(files) if last - first >= 1.5 * len(files) else list(range(first, last + 1))
    if fps or times is None:
        seconds = [(number - first) / rate for number in numbers]
    else:
        seconds = np.interp(numbers, list(files), times).tolist()
    for number, time in zip(numbers, seconds, strict=True):
        picture = functools.partial(open_image, files[number]) if number in files else None
        yield Frame(number - first, time, picture)


def read_frames(video: Path, fps: float | None = None) -> Iterator[Frame]:
    """A frame's time is its timestamp or the time in its name, unless `fps` is given.

    A folder's files are placed by their numbers, so a missing file shifts no other.
    """
    return _folder_frames(video, fps) if video.is_dir() else _video_frames(video, fps)


def frames_before_keyframe(video: Path) -> int:
    """How many frames at the start are not shown, as when a recorder joins a running stream."""
    with video_stream(video) as stream:
        for count, packet in enumerate(stream.container.demux(stream)):
            if packet.is_keyframe:
                return count
            with contextlib.suppress(video_library().FFmpegError):
                if packet.decode():
                    break
    return 0


def frame_size(video: Path) -> tuple[int, int]:
    """The width and height of the first frame that can be read."""
    for frame in read_frames(video):
        if frame.picture:
            with contextlib.suppress(InputError):
                return frame.picture().size
    raise InputError(f"{video} has no frames that can be decoded.")


def display_of(video: Path) -> Display:
    if video.is_dir():
        return Display()
    with video_stream(video) as stream:
        for packet in stream.container.demux(stream):
            with contextlib.suppress(video_library().FFmpegError):
                for frame in packet.decode():
                    codec = stream.codec_context
                    aspect = stream.sample_aspect_ratio or codec.sample_aspect_ratio or 1
                    aspect = fractions.Fraction(aspect) ** (-1 if frame.rotation % 180 else 1)
                    return Display(aspect, frame.colorspace, codec.color_primaries, codec.color_trc)
    return Display()


def frame_count(video: Path, *, exact: bool = False) -> int:
    """Unless it is `exact`, it comes from the header, where a pause may count as frames."""
    if video.is_dir():
        files = frame_files(video).files
        return max(files) - min(files) + 1
    with video_stream(video) as stream:
        seconds = (stream.container.duration or 0) / video_library().time_base
        stated = 0 if exact else stream.frames or round(seconds * (stream.guessed_rate or 0))
        return stated or sum(packet.size > 0 for packet in stream.container.demux(stream))


def frame_rate(video: Path) -> float | None:
    """The nominal rate, or None if nothing tells the frames' times."""
    if video.is_dir():
        if (seconds := frame_files(video).seconds) is not None:
            return 1 / float(np.median(np.diff(np.unique(seconds))))
        about, file = configparser.ConfigParser(), video / "seqinfo.ini"  # as in MOTChallenge
        try:
            about.read(video.parent / file.name if video.name == "img1" else file, "utf-8-sig")
            rate = about.getfloat("Sequence", "frameRate", fallback=None)
        except (configparser.Error, ValueError) as error:
            raise InputError(f"Cannot read the seqinfo.ini of {video}: {error}") from error
        require_positive(frameRate=rate)
        return rate
    with video_stream(video) as stream:
        rate = float(stream.guessed_rate or DEFAULT_FPS)
        # For a bare stream that states no rate, FFmpeg reports its default.
        return rate if _has_timestamps(stream) or rate != DEFAULT_FPS else None
