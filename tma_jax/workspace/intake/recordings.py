"""What `tma crops` leaves beside a camera's crops: every box, the clock and the tracklets."""

from pathlib import Path

import numpy as np

from tma_jax.data.tracks import frames_in_order
from tma_jax.storage.rows import StoredTracklet
from tma_jax.video.boxes import BOXES_FILE, read_boxes
from tma_jax.video.clocks import Clock, read_clock
from tma_jax.video.extents import Extent, read_extents
from tma_jax.video.tracklets import thinned_path

_PATH_ROWS = 64


def stored_path(path: np.ndarray) -> np.ndarray:
    """A few of its rows. Those near the ends show where it came from and where it went."""
    ends = path[np.searchsorted(path[:, 0], [min(path[0, 0] + 1, path[-1, 0]), path[-1, 0] - 1])]
    return np.unique(np.vstack([thinned_path(path, _PATH_ROWS), ends]), axis=0)


class Recording:
    """One camera's video, as far as its crops' folder tells.

    Attributes:
        video: where it is, and its frame rate if that was given.
        tracklets: for each track, its crops' frames and their stored tracklets, or 0 if erased.
    """

    def __init__(self, folder: Path):
        self.camera, self.boxes = folder.name, read_boxes(folder / BOXES_FILE)
        self.clock: Clock | None = read_clock(folder)
        self.video: tuple[Path, float | None] | None = None
        self.tracklets: dict[str, dict[int, int]] = {}
        self._extents: dict[str, list[Extent]] = {}
        for extent in sorted(read_extents(folder)):
            self._extents.setdefault(extent.track, []).append(extent)
        tracks = np.unique(self.boxes.tracks, return_inverse=True)[1]
        runs = frames_in_order(tracks, self.boxes.frames)
        self._rows = {str(self.boxes.tracks[run[0]]): run for run in runs}

    def parts(self, track: str, frames: np.ndarray) -> np.ndarray:
        """For frames of a track, which of its tracklets they lie in."""
        starts = [extent.first_frame for extent in self._extents.get(track, [])]
        return np.searchsorted(starts[1:], frames, "right")

    def tracklet(self, track: str, part: int) -> tuple[StoredTracklet, np.ndarray | None]:
        if track not in self._extents or track not in self._rows or not self.clock:
            return StoredTracklet(), None
        (_, first, last, kind, *_), rows = self._extents[track][part], self._rows[track]
        rows = rows[(self.boxes.frames[rows] >= first) & (self.boxes.frames[rows] <= last)]
        seconds = (self.clock.start or 0) + self.clock.seconds(self.boxes.frames[rows])
        start, end = (first, last) if self.clock.start is None else seconds[[0, -1]].tolist()
        path = stored_path(np.c_[seconds, self.boxes.places[rows]])
        return StoredTracklet(kind=kind, start=start, end=end), path

    def box_tracklets(self) -> np.ndarray:
        """For each box, the stored tracklet of its nearest crop in the same part, or else 0."""
        found = np.zeros(len(self.boxes.frames), int)
        for track in self.tracklets.keys() & self._rows.keys():
            frames, numbers = np.array(list(self.tracklets[track].items())).T
            rows = self._rows[track]
            elsewhere = self.parts(track, self.boxes.frames[rows])[:, None] != self.parts(
                track, frames
            )
            gaps = np.where(elsewhere, np.inf, np.abs(self.boxes.frames[rows, None] - frames))
            found[rows] = numbers[gaps.argmin(axis=1)] * ~elsewhere.all(axis=1)
        return found
