"""The frames of a video file, or of a folder of numbered images."""

import configparser
import contextlib
import functools
import heapq
import itertools
import operator
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image

from tma_jax.data.images import SUFFIXES, open_image
from tma_jax.errors import InputError, require_positive

DEFAULT_FPS = 25  # FFmpeg's too


class Frame(NamedTuple):
    number: int  # from 0
    seconds: float  # since the first frame
    picture: Callable[[], Image.Image] | None  # gives it upright in RGB; a damaged frame has none


def video_library() -> Any:
    try:
        import av
    except ImportError as error:
        raise InputError(
            "Video needs the video extra: in the checkout, pip install '.[video]'."
        ) from error
    return av


def numbered_files(folder: Path, suffixes: Iterable[str]) -> dict[int, Path]:
    """The files in order of the last number in each name."""
    files = [f for f in folder.iterdir() if f.suffix.lower() in suffixes and f.name[0] != "."]
    numbers = {int(runs[-1]): file for file in files if (runs := re.findall(r"\d+", file.stem))}
    if len(numbers) != len(files) or not files:
        raise InputError(
            f"{folder} must hold the files of one video ({', '.join(sorted(suffixes))}), each with "
            "its own frame number in the name."
        )
    return dict(sorted(numbers.items()))


def frame_files(folder: Path) -> dict[int, Path]:
    return numbered_files(folder / "img1" if (folder / "img1").is_dir() else folder, SUFFIXES)


@contextlib.contextmanager
def video_stream(file: Path) -> Iterator[Any]:
    av = video_library()
    # Cameras write tags in any encoding. Before version 19, PyAV must be told to accept that.
    options = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}
    try:
        with file.open("rb") as stream, av.open(stream, "r", **options) as video:
            if not video.streams.video:
                raise InputError(f"{file} holds no video.")
            yield video.streams.video[0]
    except av.FFmpegError as error:
        raise InputError(f"Cannot read the video {file}: {error.strerror}.") from error


def _has_timestamps(stream: Any) -> bool:
    """A bare stream, such as .h264 or .mjpeg, has none. FFmpeg may make some up."""
    return not stream.container.format.flags & video_library().format.Flags.no_timestamps.value


def _upright(frame: Any) -> Image.Image:
    image = Image.fromarray(frame.to_ndarray(format="rgb24"))
    return image.rotate(frame.rotation, expand=True) if frame.rotation else image


def _decoded_in_turn(file: Path) -> Iterator[Any]:
    """A packet that cannot be decoded gives None, so that it shifts no later frame."""
    lost: list[int] = []  # Their times. A codec may store frames in another order than it shows.
    with video_stream(file) as stream:
        for packet in stream.container.demux(stream):
            try:
                frames = packet.decode()
            except video_library().FFmpegError:
                heapq.heappush(lost, packet.pts or 0)
                continue
            for frame in frames:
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
    origin, previous = None, -step
    for number, frame in enumerate(_decoded(file)):
        seconds = previous + step  # It stands in for a timestamp that is missing or runs backwards.
        if tick and frame is not None and stamp_of(frame) is not None:
            stamp = stamp_of(frame) * tick
            origin = stamp - seconds if origin is None else origin
            seconds = stamp - origin if stamp - origin > previous else seconds
        yield Frame(number, seconds, None if frame is None else functools.partial(_upright, frame))
        previous = seconds


def read_frames(video: Path, fps: float | None = None) -> Iterator[Frame]:
    """A frame's time is its timestamp, unless `fps` is given or there is none.

    A folder's files are placed by their numbers, so a missing file shifts no other.
    """
    if not video.is_dir():
        return _video_frames(video, fps)
    files, rate = frame_files(video), fps or frame_rate(video) or DEFAULT_FPS
    first = min(files)
    return (
        Frame(number - first, (number - first) / rate, functools.partial(open_image, file))
        for number, file in files.items()
    )


def frame_size(video: Path) -> tuple[int, int]:
    """The width and height of the first frame that can be read."""
    for frame in read_frames(video):
        if frame.picture:
            with contextlib.suppress(InputError):
                return frame.picture().size
    raise InputError(f"{video} has no frames that can be decoded.")


def frame_count(video: Path, *, exact: bool = False) -> int:
    """Unless it is `exact`, it comes from the header, where a pause may count as frames."""
    if video.is_dir():
        files = frame_files(video)
        return max(files) - min(files) + 1
    with video_stream(video) as stream:
        seconds = (stream.container.duration or 0) / video_library().time_base
        stated = 0 if exact else stream.frames or round(seconds * (stream.guessed_rate or 0))
        return stated or sum(packet.size > 0 for packet in stream.container.demux(stream))


def frame_rate(video: Path) -> float | None:
    """The nominal rate, or None if nothing tells the frames' times."""
    if video.is_dir():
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
