"""A generated video with a tracker's boxes, for trying the commands without a camera."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from tma_jax.data.scene import draw_scene
from tma_jax.video.frames import video_library

_PEOPLE, _LANES, _STEPS, _SIZE = 12, 4, 20, (384, 160)
_SIGN = (332, 40, 40, 100)  # left, top, width and height


class Footage(NamedTuple):
    frames: list[Image.Image]
    boxes: np.ndarray  # rows of frame, track, left, top, width and height
    identities: np.ndarray  # of each box; -1 is nobody

    def save(self, video: Path) -> None:
        """Writes the video, and beside it the boxes as MOT text."""
        with video_library().open(video, "w") as file:
            width, height = _SIZE
            stream = file.add_stream("mpeg4", 10, width=width, height=height, bit_rate=4_000_000)
            for frame in self.frames:
                file.mux(stream.encode(video_library().VideoFrame.from_image(frame)))
            file.mux(stream.encode())
        lines = (f"{','.join(map(str, box))},1,-1,-1,-1" for box in self.boxes.tolist())
        video.with_suffix(".txt").write_text("\n".join(lines))


def _backdrop() -> Image.Image:
    picture, (left, top, width, height) = Image.new("RGB", _SIZE, "gray"), _SIGN
    pen = ImageDraw.Draw(picture)
    pen.rectangle((left + 17, top, left + 23, top + height), "black")
    pen.ellipse((left, top, left + width, top + width), "white", "red", 6)
    return picture


def _as_tracked(truth: Footage) -> Footage:
    """With the mistakes of a real tracker. Its extra tracks are numbered from 25."""
    rows = np.c_[truth.boxes, truth.identities]
    track, step = truth.boxes[:, 1], (truth.boxes[:, 0] - 1) % _STEPS
    late = step >= _STEPS // 2
    rows[late & (track == 5), 1], rows[late & (track == 6), 1] = 6, 5  # ID switches
    rows[late & (track == 11), 1] = 25  # A walk breaks in two.
    found = rows[(track != 11) | (np.abs(step - _STEPS // 2) > 1)]
    doubled = rows[(track == 15) & (step >= 4) & (step < 14)] + [0, 26 - 15, 3, 4, 0, -4, 0]
    fragment = [[frame, 27, 300, 120, 16, 36, -1] for frame in (45, 46)]
    sign = [[frame, 28, *_SIGN, -1] for frame in range(1, len(truth.frames) + 1)]
    rows = np.vstack([found, doubled, fragment, sign])
    rows = rows[np.argsort(rows[:, 0], kind="stable")]
    return Footage(truth.frames, rows[:, :-1], rows[:, -1])


def draw_footage(
    first_identity: int = 0, time: float = 0.0, seed: int = 0, *, tidy: bool = False
) -> Footage:
    """12 people pass twice, four at a time, under a new track number each time.

    Unless it is `tidy`, the tracker also swaps two people, breaks a walk in two, puts a second box
    on someone, sees something for a moment, and follows a sign.
    """
    scene = draw_scene(
        _PEOPLE, first_identity=first_identity, time=time, cameras=1, shots=2 * _STEPS, seed=seed
    )
    height, width, _ = scene.images[0].shape
    pictures = scene.images.reshape(_PEOPLE, 2, _STEPS, height, width, 3)
    frames, boxes, identities = [], [], []
    for visit, wave, step in np.ndindex(2, _PEOPLE // _LANES, _STEPS):
        frames.append(_backdrop())
        for lane in range(_LANES):
            person, left = _LANES * wave + lane, 78 * ((lane + wave + visit) % _LANES) + step - 4
            frames[-1].paste(Image.fromarray(pictures[person, visit, step]), (left, 10))
            boxes.append([len(frames), 1 + person + _PEOPLE * visit, left, 10, width, height])
            identities.append(first_identity + person)
    truth = Footage(frames, np.array(boxes), np.array(identities))
    return truth if tidy else _as_tracked(truth)
