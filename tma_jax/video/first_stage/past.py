"""The boxes that are settled, summed up so that a recording of any length takes the same memory."""

from typing import NamedTuple

import numpy as np

from tma_jax.data.pairs import group_sums
from tma_jax.video.first_stage.beliefs import KINDS, Counts, TrackerCounts
from tma_jax.video.first_stage.seen import Seen, clarity
from tma_jax.video.motion import Paths

_MOST_ENDS, _FEWEST_PEOPLE = 256, 4
_HIDDEN = 1.5  # A look's weight falls at this rate with the share of it that is hidden.


class Tallies(NamedTuple):
    """A local person's number counts the recording's boxes before their first."""

    numbers: np.ndarray
    sums: np.ndarray  # (people, width): the weighted sum of their looks' vectors
    weights: np.ndarray
    looks: np.ndarray  # how many
    clear: np.ndarray  # the sum of their looks' clarity, which any other box in the crop lowers

    def pooled(self, numbers: np.ndarray) -> "Tallies":
        """Adds up the entries that get the same of these new numbers, and sorts them."""
        distinct, index = np.unique(numbers, return_inverse=True)
        tallies = (np.bincount(index, column) for column in self[2:])
        return Tallies(distinct, group_sums(self.sums, index), *tallies)

    def plus(self, later: "Tallies") -> "Tallies":
        return Tallies._make(map(np.concatenate, zip(self, later, strict=True)))


class Past(NamedTuple):
    """Its people can still be joined, but its tracks can no longer be cut."""

    boxes: int  # how many
    counts: Counts
    people: Tallies  # sorted
    apart: np.ndarray  # (pairs, 2): people who were seen at once
    # The latest pieces, in the order of their ends:
    ends: np.ndarray  # (pieces, 2, 5): the path a second before the end, and at the end
    tracks: np.ndarray
    owners: np.ndarray  # their people

    @classmethod
    def none(cls, width: int) -> "Past":
        numbers, zeros = np.zeros(0, int), np.zeros(0)
        people = Tallies(numbers, np.zeros((0, width), np.float32), zeros, zeros, zeros)
        no_pairs, no_ends = np.zeros((0, 2), int), np.zeros((0, 2, 5))
        counts = Counts(0.0, np.zeros((width, width), np.float32), 0.0)
        return cls(0, counts, people, no_pairs, no_ends, numbers, numbers)

    def places(self, people: np.ndarray) -> np.ndarray:
        return self.people.numbers.searchsorted(people)

    def keeping(self, kept: np.ndarray) -> "Past":
        """With these of its pieces, and only their people."""
        owners = self.owners[kept]
        known = np.isin(self.people.numbers, owners)
        people = Tallies._make(column[known] for column in self.people)
        apart = self.apart[np.isin(self.apart, owners).all(axis=1)]
        pieces = self.ends[kept], self.tracks[kept], owners
        return Past(self.boxes, self.counts, people, apart, *pieces)

    def as_people(self, seen: Seen, rows: np.ndarray) -> Tallies:
        """Each of these boxes, which come after the past, as a person."""
        is_look, hidden = seen.is_look[rows], seen.hidden[rows]
        weights = np.where(is_look, np.exp(-_HIDDEN * hidden), 0)
        sums = np.zeros((len(rows), len(self.counts.scatter)), np.float32)
        if is_look.any():
            sums[is_look] = seen.vectors[np.cumsum(seen.is_look)[rows[is_look]] - 1]
        sums *= weights[:, None].astype(np.float32)
        clear = np.where(is_look, clarity(np.maximum(hidden, seen.near[rows])), 0)
        return Tallies(self.boxes + rows, sums, weights, is_look.astype(float), clear)


class Grouping(NamedTuple):
    """Who is who among the boxes that come after the past."""

    # For each box:
    people: np.ndarray
    probabilities: np.ndarray  # that it belongs with the rest of its person
    begins: np.ndarray  # whether a tracklet begins with it
    places: np.ndarray  # for a step within a track, the kind of place before it, or else -1
    switches: np.ndarray  # whether its track changed person at that place

    renamed: np.ndarray  # the number that each person of the past has now
    totals: Tallies  # with the past
    fragments: np.ndarray  # the people who have too few clear looks to be counted
    at_once: np.ndarray  # (pairs, 2): the first boxes of pieces that share some time
    overlap: np.ndarray  # (pairs,): whether their boxes overlap

    @property
    def tells_apart(self) -> bool:
        """Among very few people, the camera's mean is unknown, so two of them may yet be one."""
        return len(self.totals.numbers) >= _FEWEST_PEOPLE


def counts_of_looks(looks: Tallies, people: np.ndarray, totals: Tallies) -> Counts:
    """`people` are those of the looks, and `totals` hold all that is known of them."""
    own = totals.numbers.searchsorted(people)
    means = totals.sums[own] / totals.weights[own, None].astype(np.float32)
    roots = np.sqrt(looks.weights[:, None]).astype(np.float32)
    rest = looks.sums / roots - means * roots
    freedom = looks.weights @ (1 - looks.weights / totals.weights[own])
    return Counts(float(looks.weights.sum()), rest.T @ rest, float(freedom))


def tracker_counts(grouping: Grouping, start: int, stop: int) -> TrackerCounts:
    """What the grouping says of the tracker, over this range of boxes."""
    places, switches = grouping.places[start:stop], grouping.switches[start:stop]
    # A pair is counted once, when the later of its tracklets begins.
    pairs = grouping.at_once[grouping.overlap & grouping.begins[grouping.at_once].any(axis=1)]
    first, second = grouping.people[
        pairs[(start <= pairs.max(axis=1)) & (pairs.max(axis=1) < stop)].T
    ]
    return TrackerCounts(
        places=np.bincount(places[places >= 0], minlength=KINDS),
        switches=np.bincount(places[switches], minlength=KINDS),
        overlaps=len(first),
        duplicates=int(np.sum(first == second)),
    )


def counted(past: Past, seen: Seen, grouping: Grouping, boxes: int) -> Counts:
    """The counts of the past, with what the grouping says of the first so many boxes."""
    rows = np.flatnonzero(seen.is_look[:boxes])
    counts = counts_of_looks(past.as_people(seen, rows), grouping.people[rows], grouping.totals)
    return past.counts.plus(counts._replace(tracker=tracker_counts(grouping, 0, boxes)))


def settled(past: Past, seen: Seen, grouping: Grouping, boxes: int) -> Past:
    """The past, with the first so many boxes."""
    people, tracks, paths = grouping.people[:boxes], seen.tracks[:boxes], seen.paths[:boxes]
    order = np.lexsort((people, tracks))
    changes = (np.diff(tracks[order]) != 0) | (np.diff(people[order]) != 0)
    pieces = Paths.of(paths[order], np.flatnonzero(np.r_[True, changes]))
    lasts = order[np.r_[changes, True]]
    ends = np.r_[past.ends, np.stack([pieces.rows_at(pieces.ends - 1), paths[lasts]], axis=1)]
    tracks = np.r_[past.tracks, tracks[lasts]]
    owners = np.r_[grouping.renamed[past.places(past.owners)], people[lasts]]

    rows = np.union1d(np.flatnonzero(seen.is_look[:boxes]), lasts)
    everyone = past.people.plus(past.as_people(seen, rows))
    everyone = everyone.pooled(np.r_[grouping.renamed, people[rows]])
    apart = grouping.people[grouping.at_once[(grouping.at_once < boxes).all(axis=1)]]
    apart = np.r_[grouping.renamed[past.places(past.apart)], apart]
    apart = np.unique(apart[apart[:, 0] != apart[:, 1]], axis=0)

    # Each track keeps its latest piece of each person.
    by_end = np.argsort(ends[:, 1, 0], kind="stable")
    keys = zip(tracks[by_end].tolist(), owners[by_end].tolist(), strict=True)
    latest = {key: place for place, key in enumerate(keys)}
    kept = by_end[sorted(latest.values())[-_MOST_ENDS:]]
    counts = counted(past, seen, grouping, boxes)
    return Past(past.boxes + boxes, counts, everyone, apart, ends, tracks, owners).keeping(kept)
