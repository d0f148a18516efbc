"""What one camera has shown: a table of a tracker's boxes, some of whose crops are described."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tma_jax.video.motion import occlusions

LOOKS_PER_SECOND = 3
LOST = 2.0  # A tracklet ends when its track has been missing for this many seconds,
_LONGEST_PAUSE = 30.0  # or when the frames pause for this many.
_MOST_TRACKS, _ROUNDING = 4096, 1e-3


class Seen(NamedTuple):
    """One row for each box, in the order of time. A look is a box whose crop is described."""

    paths: np.ndarray  # (boxes, 5): the time in seconds, then left, top, width and height, or NaN
    tracks: np.ndarray  # the tracker's numbers
    lost: np.ndarray  # for how many seconds the track was missing before this box
    near: np.ndarray  # the box's largest intersection over union with another
    hidden: np.ndarray  # the share that is outside the frame, or behind another box
    is_look: np.ndarray
    vectors: np.ndarray  # (looks, width)

    @classmethod
    def joined(cls, parts: Sequence["Seen"]) -> "Seen":
        columns = [np.concatenate(column) for column in zip(*(x[:-1] for x in parts), strict=True)]
        vectors = [part.vectors for part in parts if len(part.vectors)]
        return cls._make([*columns, np.concatenate(vectors or [parts[0].vectors])])

    def take(self, kept: np.ndarray) -> "Seen":
        """`kept` is a mask."""
        vectors = self.vectors[kept[self.is_look]] if len(self.vectors) else self.vectors
        return Seen._make([*(column[kept] for column in self[:-1]), vectors])

    @property
    def size(self) -> int:
        return len(self.tracks)

    @property
    def times(self) -> np.ndarray:
        return self.paths[:, 0]


class Watch:
    """Turns one camera's frames into rows of `Seen`, and says which boxes are to be described.

    All tracks fall due on the same frames, so that few frames need converting. Those are counted
    from the first frame, so that nothing depends on how the clock is set.
    """

    def __init__(self) -> None:
        self._last_seen: dict[int, float] = {}
        self._start, self._time = math.nan, -math.inf

    def _slot(self, times: np.ndarray | float) -> np.ndarray:
        return np.floor((times - self._start) * LOOKS_PER_SECOND + _ROUNDING)

    def frame(
        self, time: float, tracks: np.ndarray, boxes: np.ndarray, size: tuple[int, int]
    ) -> Seen:
        """Its rows, as yet without vectors. `boxes` (n, 4) holds left, top, width and height."""
        if math.isnan(self._start):
            self._start = time
        since = time if time - self._time > _LONGEST_PAUSE else self._time
        last = np.array([self._last_seen.pop(track, -np.inf) for track in tracks.tolist()])
        self._last_seen.update(dict.fromkeys(tracks.tolist(), time))
        while len(self._last_seen) > _MOST_TRACKS:
            del self._last_seen[next(iter(self._last_seen))]
        self._time = time
        hidden, near = occlusions(boxes, size)
        paths = np.column_stack([np.full(len(boxes), time), boxes])
        is_look = self._slot(time) > self._slot(last)
        return Seen(paths, tracks, since - last, near, hidden, is_look, np.zeros((0, 0), "f4"))


def clarity(hidden: np.ndarray) -> np.ndarray:
    """How far a crop shows its own person, from 0 to 1."""
    return np.exp(-5 * hidden)


def clearest(times: np.ndarray, hidden: np.ndarray, most: int) -> np.ndarray:
    """The places of a few looks that are clear and spread out.

    It drops one look at a time: that which is hidden most, or nearest in time to its neighbours.
    """
    kept, clear = np.arange(len(times)), clarity(hidden)
    while len(kept) > most:
        own = times[kept]
        margin = (own[-1] - own[0]) / 2  # So that the ends are not worn away.
        padded = np.concatenate([own[:1] - margin, own, own[-1:] + margin])
        kept = np.delete(kept, np.argmin((padded[2:] - padded[:-2]) * clear[kept]))
    return kept
