"""Knows a recording by its footage, whatever the file's name, and also after it has grown."""

import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from tma_jax.video.frames import frame_files, video_stream

_EVERY_FRAME_UNTIL = 256
_THEN_EVERY = 16
_DIGITS = 16  # of each digest


def _compressed_frames(video: Path) -> Iterator[bytes]:
    if video.is_dir():
        yield from (file.read_bytes() for file in frame_files(video).files.values())
    else:
        with video_stream(video) as stream:
            yield from (bytes(packet) for packet in stream.container.demux(stream) if packet.size)


def footage_marks(video: Path) -> list[str]:
    """Marks like "32:DIGEST", each a digest of that many frames from the start, as they are stored.

    The last mark covers all frames. Nothing is decoded, and no picture can be made from the marks.
    """
    digest, marks, mark = hashlib.sha256(), [], None
    for count, content in enumerate(_compressed_frames(video), 1):
        digest.update(content)
        mark = f"{count}:{digest.hexdigest()[:_DIGITS]}"
        if count <= _EVERY_FRAME_UNTIL or count % _THEN_EVERY == 0:
            marks.append(mark)
    if mark and mark != marks[-1]:
        marks.append(mark)
    return marks


def marked_frames(marks: Sequence[str]) -> int:
    """How many frames the footage has."""
    return int(marks[-1].partition(":")[0]) if marks else 0


def same_footage(first: Sequence[str], second: Sequence[str]) -> bool:
    """Whether the marks are of one recording: the same frames, or one with more frames after them.

    A shared beginning is not enough, since two recordings may both begin with black frames.
    """
    shorter, longer = sorted((first, second), key=marked_frames)
    if not shorter:
        return False
    if marked_frames(shorter) == marked_frames(longer) or len(shorter) == 1:
        return shorter[-1] == longer[-1]
    # A file that was copied during the recording may end in the middle of a frame.
    return shorter[-2] == longer[len(shorter) - 2]
