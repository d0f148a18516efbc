"""Tells a sign or a tripod from a person: an object is part of the picture from start to end.

Someone who stands still has arrived, or will leave, or shifts a little. This is ours.
"""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np
from PIL import Image

from tma_jax.numerics.proximal import unit_length

OBJECT = "object"
_MOST_FRAMES, _HEIGHT, _PATCH = 32, 360, (12, 24)
# An object has this correlation with the same place, in this share of the frames, over this time.
_ALIKE, _MOST_OF_THE_TIME, _SECONDS = 0.93, 0.75, 10.0
_STILL = 0.25  # in box heights


class Background(NamedTuple):
    """Small grey copies of frames, evenly spread over all the time so far."""

    frames: tuple[tuple[float, Image.Image], ...] = ()
    step: float = 0.5
    scale: int = 1

    def is_due(self, time: float) -> bool:
        return not self.frames or time - self.frames[-1][0] >= self.step

    def plus(self, time: float, picture: Image.Image) -> "Background":
        scale = -(-picture.height // _HEIGHT)
        frames = (*self.frames, (time, picture.reduce(scale).convert("L")))
        if len(frames) > _MOST_FRAMES:
            return Background(frames[::2], 2 * self.step, scale)
        return Background(frames, self.step, scale)


def _pattern(picture: Image.Image, corners: np.ndarray | None = None) -> np.ndarray:
    """Free of brightness and contrast, so that the inner product of two is their correlation."""
    box = None if corners is None else tuple(corners.clip(0, picture.size * 2).tolist())
    pixels = np.asarray(picture.resize(_PATCH, Image.Resampling.BILINEAR, box), float).ravel()
    pixels = np.log(pixels + 8)  # Or a bright counter would outweigh the person behind it.
    return unit_length(pixels - pixels.mean())


def is_still(boxes: np.ndarray) -> bool:
    """`boxes` (n, 4) are a tracklet's."""
    low, high = np.quantile(boxes[:, :2] + boxes[:, 2:] / 2, [0.1, 0.9], axis=0)
    return bool((high - low).max() <= _STILL * np.median(boxes[:, 3]))


def is_object(box: np.ndarray, crop: Image.Image, background: Background) -> bool:
    """For the clearest crop of a tracklet that is still."""
    frames = background.frames
    if not frames or frames[-1][0] - frames[0][0] < _SECONDS:
        return False
    corners = np.r_[box[:2], box[:2] + box[2:]].round() / background.scale
    pattern = _pattern(crop.convert("L"))

    def share(some: Sequence[tuple[float, Image.Image]]) -> float:
        return fmean(_pattern(frame, corners) @ pattern > _ALIKE for _, frame in some)

    # Whoever stood there for most of the time was still absent at the start or at the end.
    return share(frames[:2]) > 0 and share(frames[-2:]) > 0 and share(frames) >= _MOST_OF_THE_TIME
