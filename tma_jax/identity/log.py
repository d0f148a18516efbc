"""The label log: everything that has been said about pairs of samples, and by whom."""

import enum
from typing import Any, NamedTuple

import numpy as np

# A weight that no number of answers outvotes.
OUTRIGHT = 1e6


class Source(enum.IntEnum):
    """Who says so. The numbers are stored in files."""

    ANSWER = 0  # a person, asked about the pair
    GIVEN = 1  # an identity that came with the samples
    TRACK = 2  # a tracker, which followed one person through both
    TOGETHER = 3  # one camera, which saw both at once
    GUESS = 4  # the model itself, which may take it back
    REPORTED = 5  # a pseudo-label that an ID rests on; it is undone only on clear evidence


class Log(NamedTuple):
    """Columns with one row per entry, oldest first. A sample keeps its number for good."""

    first: np.ndarray
    second: np.ndarray
    vote: np.ndarray  # 1 same, -1 different, 0 unsure
    source: np.ndarray
    weight: np.ndarray  # as how many answers it counts; for a pseudo-label, its probability

    @classmethod
    def of(cls, first: Any, second: Any, vote: Any, source: Any, weight: Any = 1.0) -> "Log":
        """Entries from columns, or from single values that hold for all of them.

        >>> Log.of([0, 0], [1, 2], [1, -1], Source.ANSWER).weight.tolist()
        [1.0, 1.0]
        """
        columns = np.broadcast_arrays(np.atleast_1d(first), second, vote, source, weight)
        kinds = (np.int32, np.int32, np.int8, np.int8, np.float32)
        return cls._make(map(np.array, columns, kinds))

    @classmethod
    def of_pairs(cls, pairs: Any, vote: Any, source: Any, weight: Any = 1.0) -> "Log":
        first, second = np.reshape(pairs, (-1, 2)).T
        return cls.of(first, second, vote, source, weight)

    @property
    def size(self) -> int:
        return len(self.vote)

    def plus(self, later: "Log") -> "Log":
        return Log._make(map(np.concatenate, zip(self, later, strict=True)))

    def take(self, index: np.ndarray | slice) -> "Log":
        return Log._make(column[index] for column in self)

    def by(self, *sources: Source) -> "Log":
        return self.take(np.isin(self.source, sources))


EMPTY_LOG = Log.of([], [], [], [])
