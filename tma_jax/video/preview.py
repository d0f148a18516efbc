"""One frame with its boxes drawn, in which a misread tracker file is seen at once."""

import numpy as np
from PIL import Image, ImageDraw


def busiest_frame(frames: np.ndarray) -> int:
    """The latest of those with the most boxes, since a wrong frame step shows more with time."""
    numbers, counts = np.unique(frames, return_counts=True)
    return int(numbers[counts == counts.max()][-1])


def with_boxes(frame: Image.Image, corners: np.ndarray, tracks: np.ndarray) -> Image.Image:
    picture = frame.copy()
    pen, line = ImageDraw.Draw(picture), max(1, picture.height // 300)
    for box, track in zip(corners.tolist(), tracks.tolist(), strict=True):
        pen.rectangle(box, outline="lime", width=line)
        corner = box[0] + 2 * line, box[1] + line
        pen.text(
            corner, str(track), "lime", font_size=12 * line, stroke_width=1, stroke_fill="black"
        )
    return picture
