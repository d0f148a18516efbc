"""What `tma crops` leaves beside a camera's crops: every box, the clock and the tracklets."""

import collections
from pathlib import Path

import numpy as np

from tma_jax.data.crop_folders import BOXES_FILE, read_clock
from tma_jax.data.tracks import frames_in_order
from tma_jax.storage.recordings import StoredRecording, TrackletBoxes
from tma_jax.storage.rows import Image, StoredTracklet
from tma_jax.video.boxes import first_frame, read_boxes
from tma_jax.video.extents import Extent, read_extents
from tma_jax.video.footage_file import read_footage
from tma_jax.video.motion import thinned_path

_PATH_ROWS = 64


def stored_path(path: np.ndarray) -> np.ndarray:
    """A few of its rows. Those near the ends show where it came from and where it went."""
    ends = path[np.searchsorted(path[:, 0], [min(path[0, 0] + 1, path[-1, 0]), path[-1, 0] - 1])]
    return np.unique(np.vstack([thinned_path(path, _PATH_ROWS), ends]), axis=0)


class Recording:
    """One camera's video, as far as its crops' folder tells.

    Attributes:
        places: (boxes, 5) the frame from the video's start, left, top, width and height.
        extents: each track's tracklets, in order. A *part* is a place in such a list.
        earlier: what the workspace holds of the same footage.
        refused: the mask of the boxes that show someone who was erased.
        stored: for each track, its crops' frames and their stored tracklets, or 0 if erased.
    """

    def __init__(self, folder: Path):
        self.folder, self.boxes = folder, read_boxes(folder / BOXES_FILE)
        self.clock, self.footage = read_clock(folder), read_footage(folder)
        self.marks = self.footage.marks if self.footage else []
        origin = self.clock.frames[0] if self.clock else 0
        self.places = np.c_[self.boxes.frames - origin, self.boxes.places]
        self.mot_offset = origin + 1 - first_frame(self.boxes)
        self.earlier: StoredRecording | None = None
        self.refused = np.zeros(len(self.places), bool)
        self.stored: dict[str, dict[int, int]] = {}
        self.extents: dict[str, list[Extent]] = collections.defaultdict(list)
        for extent in sorted(read_extents(folder)):
            self.extents[extent.track].append(extent)
        tracks = np.unique(self.boxes.tracks, return_inverse=True)[1]
        runs = frames_in_order(tracks, self.boxes.frames)
        self._rows = {str(self.boxes.tracks[run[0]]): run for run in runs}

    def is_cut(self, track: str) -> bool:
        """Whether `tma crops` has put that track through the first stage."""
        return bool(self.clock and track in self.extents and track in self._rows)

    def parts(self, track: str, frames: np.ndarray) -> np.ndarray:
        """For frames of a track, which of its tracklets they lie in."""
        starts = [extent.first_frame for extent in self.extents.get(track, [])]
        return np.searchsorted(starts[1:], frames, "right")

    def rows(self, track: str, part: int) -> np.ndarray:
        """The boxes of a tracklet."""
        extent, rows = self.extents[track][part], self._rows[track]
        frames = self.boxes.frames[rows]
        return rows[(frames >= extent.first_frame) & (frames <= extent.last_frame)]

    def time(self, frame: int) -> float:
        """Its date if the recording has one, and otherwise its number."""
        if not self.clock or self.clock.start is None:
            return float(frame)
        return self.clock.start + float(self.clock.seconds(np.array(frame)))

    def tracklet(self, track: str, part: int) -> StoredTracklet:
        extent = self.extents[track][part]
        return StoredTracklet(
            kind=extent.kind,
            start=self.time(extent.first_frame),
            end=self.time(extent.last_frame),
            local_person=extent.person,
            local_probability=extent.probability,
            window=extent.window,
        )

    def path(self, track: str, part: int) -> np.ndarray:
        assert self.clock
        rows = self.rows(track, part)
        seconds = (self.clock.start or 0) + self.clock.seconds(self.boxes.frames[rows])
        return stored_path(np.c_[seconds, self.boxes.places[rows]])

    def refuses(self, crop: Image) -> bool:
        rows = self._rows.get(crop.track, np.zeros(0, int))
        frames = self.boxes.frames[rows[self.refused[rows]]]
        return bool(len(frames)) and int(Path(crop.path).stem) in frames

    def refused_paths(self) -> list[np.ndarray]:
        runs = (rows[self.refused[rows]] for rows in self._rows.values())
        return [self.places[rows] for rows in runs if len(rows)]

    def boxes_by_tracklet(self) -> dict[int, TrackletBoxes]:
        """Each box goes to the stored tracklet of its nearest crop in the same part."""
        found = {}
        for track in self.stored.keys() & self._rows.keys():
            cropped, numbers = np.array(list(self.stored[track].items())).T
            rows = self._rows[track][~self.refused[self._rows[track]]]
            frames = self.boxes.frames[rows]
            elsewhere = self.parts(track, frames)[:, None] != self.parts(track, cropped)
            gaps = np.where(elsewhere, np.inf, np.abs(frames[:, None] - cropped))
            owners = np.where(elsewhere.all(axis=1), 0, numbers[gaps.argmin(axis=1)])
            for number in set(owners.tolist()) - {0}:
                own = rows[owners == number]
                rest = [self.boxes.rest[row] for row in own]
                found[number] = TrackletBoxes(self.places[own], own, rest)
        return found
