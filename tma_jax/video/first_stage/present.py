"""The first stage for a stream. It decides again whenever there is a new look."""

import math
from typing import NamedTuple

import numpy as np

from tma_jax.video.first_stage.beliefs import Beliefs, TrackerCounts
from tma_jax.video.first_stage.local_people import first_beliefs, group_boxes
from tma_jax.video.first_stage.past import Grouping, Past, settled, tracker_counts
from tma_jax.video.first_stage.seen import Seen

# In seconds: how long a box stays open to hindsight, and how often boxes are settled and the
# beliefs are learned again.
_HINDSIGHT, _SETTLE_EVERY, _LEARN_EVERY = 6.0, 2.0, 0.3
NOBODY = -1


class Decision(NamedTuple):
    """Boxes are numbered in the order of their arrival."""

    past: Past
    seen: Seen
    grouping: Grouping

    def people(self, boxes: np.ndarray) -> np.ndarray:
        """A settled box must be given by its person's number. NOBODY has been forgotten."""
        past, grouping = self.past, self.grouping
        known = np.r_[past.people.numbers, past.boxes + np.arange(self.seen.size)]
        places = known.searchsorted(boxes)
        people = np.r_[grouping.renamed, grouping.people][places]
        return np.where(known[places] == boxes, people, NOBODY)


class Present:
    """Each grouping takes one round, which learns of the tracker from the grouping before it."""

    def __init__(self, width: int):
        self.past = Past.none(width)
        self._waiting: list[Seen] = []
        self._tracker, self._learned_at = TrackerCounts(), -math.inf
        self._beliefs: Beliefs | None = None

    def add(self, frame: Seen) -> Decision | None:
        """There is no new decision without a new look."""
        self._waiting.append(frame)
        if not len(frame.vectors):
            return None
        past, seen, now = self.past, Seen.joined(self._waiting), frame.times[0]
        if not self._beliefs or now - self._learned_at > _LEARN_EVERY:
            self._beliefs, self._learned_at = first_beliefs(past, seen, self._tracker), now
        grouping = group_boxes(self._beliefs, past, seen)
        boxes = 0
        if now - seen.times[0] > _HINDSIGHT + _SETTLE_EVERY:
            boxes = int(seen.times.searchsorted(now - _HINDSIGHT))
            self.past = settled(past, seen, grouping, boxes)
        self._tracker = tracker_counts(grouping, boxes, seen.size)
        self._waiting = [seen.take(np.arange(seen.size) >= boxes) if boxes else seen]
        return Decision(past, seen, grouping)
