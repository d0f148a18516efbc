"""What a tracker's file cannot say about itself. The fields are flags of `tma crops`."""

import dataclasses
import re
from typing import Annotated

from tma_jax.errors import InputError, require_choice, require_positive
from tma_jax.video.box_columns import BOX_FORMATS


@dataclasses.dataclass(frozen=True)
class BoxSettings:
    """Reading the boxes."""

    box_format: Annotated[
        str | None, "xywh (left, top and size), xyxy (corners) or cxcywh. Unset, the file's own."
    ] = None
    box_resolution: Annotated[
        str | None, "Width x height of the frames that the tracker saw, like 1280x720."
    ] = None
    first_frame: Annotated[int | None, "The tracker's number for the video's first frame."] = None
    frame_step: Annotated[
        int | None, "N, if the tracker saw every Nth frame and numbered them 1, 2, 3."
    ] = None
    untracked_id: Annotated[int | None, "A track number that means 'in no track'."] = None
    box_camera: Annotated[
        str | None, "The camera whose rows to take, if the table has several cameras."
    ] = None
    classes: Annotated[str | None, "The classes to crop, like 0,2 or person."] = None
    frames_by: Annotated[
        str | None, "What the tracker knew a folder's files by: their number, or their position."
    ] = None

    def __post_init__(self) -> None:
        require_positive(frame_step=self.frame_step)
        require_choice("--box_format", self.box_format or "xywh", BOX_FORMATS)
        require_choice("--frames_by", self.frames_by or "number", ("number", "position"))
        if self.box_resolution and not re.fullmatch(r"[1-9]\d*[xX][1-9]\d*", self.box_resolution):
            raise InputError("Write --box_resolution as width x height, like 1280x720.")

    @property
    def resolution(self) -> list[int] | None:
        if not self.box_resolution:
            return None
        return [int(side) for side in self.box_resolution.lower().split("x")]
