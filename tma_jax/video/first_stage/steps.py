"""A recording's tracks step by step, with what happened to the box before each step."""

import itertools
from typing import NamedTuple

import numpy as np

from tma_jax.video.first_stage import evidence
from tma_jax.video.first_stage.beliefs import BRIEFLY_LOST, CLEAN, CROWDED, LONG_LOST, Beliefs
from tma_jax.video.first_stage.past import Past
from tma_jax.video.first_stage.seen import LOST, Seen

_LONG, _BRIEF = 1.0, 0.1  # in seconds
_NEAR = 0.25  # an overlap with another box, or a jump in box heights


class Steps(NamedTuple):
    """A step is a look, or the first box of a stretch. A long gap parts two stretches."""

    order: np.ndarray  # (boxes,): the rows of `Seen`, by track
    # For each step:
    rows: np.ndarray  # in `Seen`
    cut_at: np.ndarray  # the place in `order` at which its track would be cut before it
    kinds: np.ndarray  # of the place before it
    first: np.ndarray  # whether it is its track's first
    begins: np.ndarray  # whether a stretch begins with it
    before: np.ndarray  # for a first step, the place of the person it last showed, or else -1
    goes_on: np.ndarray  # whether it continues that piece of the past without a long gap

    @classmethod
    def of(cls, past: Past, seen: Seen) -> "Steps":
        order = np.argsort(seen.tracks, kind="stable")
        tracks, boxes, lost = seen.tracks[order], seen.paths[order, 1:], seen.lost[order]
        first = np.r_[True, tracks[1:] != tracks[:-1]]
        begins = first | (lost > LOST)
        at = np.flatnonzero(begins | seen.is_look[order])
        moves = np.abs(np.diff(boxes, axis=0, prepend=boxes[:1])).sum(axis=1)
        jumps = np.where(first, 0, np.nan_to_num(moves / np.maximum(boxes[:, 3], 1)))

        # The boxes that lead up to each step, as runs in `leading`. The step is its run's last.
        sizes = np.where(begins[at], 1, np.diff(at, prepend=0))
        stops, step = np.cumsum(sizes), np.repeat(np.arange(len(at)), sizes)
        leading = np.arange(len(step)) + (at + 1 - stops)[step]
        gap = np.maximum.reduceat(lost[leading], stops - sizes)
        crowding = np.maximum.reduceat(np.maximum(seen.near[order], jumps)[leading], stops - sizes)
        conditions = [gap > _LONG, gap > _BRIEF, crowding > _NEAR]
        kinds = np.select(conditions, [LONG_LOST, BRIEFLY_LOST, CROWDED], CLEAN)
        # A switch is where the track was lost, or else where its box jumped most.
        cut_at = leading[np.lexsort((jumps[leading], lost[leading], step))[stops - 1]]

        latest = dict(zip(past.tracks.tolist(), past.places(past.owners).tolist(), strict=True))
        before = np.full(len(at), -1)
        before[first[at]] = [latest.get(track, -1) for track in tracks[first].tolist()]
        goes_on = (before >= 0) & (lost[at] <= LOST)
        return cls(order, order[at], cut_at, kinds, first[at], begins[at], before, goes_on)

    def cuts(self, beliefs: Beliefs, sums: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Whether each step is cut off from what came before it.

        `sums` and `weights` have an entry for each step, and then one for each person of the past.
        """
        size, stays = len(self.rows), beliefs.stays[self.kinds]
        cut = self.begins & ~self.goes_on
        for start, stop in itertools.pairwise([*np.flatnonzero(self.begins).tolist(), size]):
            looks = entries = start + np.flatnonzero(weights[start:stop])
            if self.goes_on[start]:
                entries = np.concatenate([[size + self.before[start]], looks])
                looks = np.concatenate([[start], looks])
            found = evidence.cuts(beliefs.signal, sums[entries], weights[entries], stays[looks])
            cut[looks[found]] = True
        return cut
