"""Who is who: each tracklet's ID, and the rules by which groups of tracklets get and keep IDs."""

import collections
import itertools
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from tma_jax.identity import People, Source
from tma_jax.identity.ids import LEAST_LINK
from tma_jax.linking.tracklets import Pairs

NO_ID = -1


class Assignment(NamedTuple):
    """`ids` alone says who is who. The links are the model's evidence, for questions."""

    numbers: np.ndarray = np.zeros(0, int)  # (tracklets,) by which their owner knows them
    ids: np.ndarray = np.zeros(0, int)  # (tracklets,) NO_ID until it is linked
    probabilities: np.ndarray = np.zeros(0)  # (tracklets,) of its ID; if alone, of someone new
    anchors: Mapping[int, int] = {}  # for every ID so far, the tracklet that it stays with
    links: Pairs = Pairs()  # the likeliest pairs, each with the probability of being one person

    def plus(self, numbers: np.ndarray) -> "Assignment":
        """With further tracklets, which have no ID yet."""
        return self._replace(
            numbers=np.r_[self.numbers, numbers],
            ids=np.r_[self.ids, np.full(len(numbers), NO_ID)],
            probabilities=np.r_[self.probabilities, np.ones(len(numbers))],
        )

    def aliases(self) -> dict[int, int]:
        """For each ID that was merged away, the ID that it leads to."""
        in_use, anchors = set(self.ids.tolist()), sorted(self.anchors.items())
        return {old: int(self.ids[anchor]) for old, anchor in anchors if old not in in_use}

    def reanchored(self, times: np.ndarray) -> "Assignment":
        """An ID whose anchor has gone stays with the earliest of its tracklets."""
        order = np.argsort(times, kind="stable")
        ids, firsts = np.unique(self.ids[order], return_index=True)
        earliest = dict(zip(ids.tolist(), order[firsts].tolist(), strict=True))
        held = {old for old, anchor in self.anchors.items() if self.ids[anchor] == old}
        lost = {old: first for old, first in earliest.items() if old != NO_ID and old not in held}
        return self._replace(anchors={**self.anchors, **lost})


def surest_first(links: Pairs, least: float) -> np.ndarray:
    """The pairs (m, 2) of at least that probability."""
    links = links.take(links.values >= least)
    return links.pairs[np.argsort(-links.values, kind="stable")]


def inside(links: Pairs, groups: np.ndarray) -> np.ndarray:
    """A mask of the links within one group. A negative label is no group."""
    first, second = groups[links.pairs.T]
    return (first == second) & (first >= 0)


def merge_order(groups: np.ndarray, links: Pairs) -> np.ndarray:
    """Pairs (m, 2) for `People.joined` that gather each group.

    Its links come first, so a group that an answer splits parts at its weakest link.
    """
    _, firsts, group = np.unique(groups, return_index=True, return_inverse=True)
    members = np.flatnonzero(groups >= 0)
    to_first = np.c_[firsts[group[members]], members]
    return np.vstack([surest_first(links.take(inside(links, groups)), LEAST_LINK), to_first])


def with_ids(
    assignment: Assignment,
    people: People,
    groups: np.ndarray,
    *,
    by_size: bool,
    times: np.ndarray | None = None,
    next_id: int | None = None,
) -> Assignment:
    """Gives each of the `groups` an ID. No ID is ever used for anyone else.

    An ID stays with its named track, or else with the one that was earliest when it was given.
    Of two that merge, a named one survives, or else the larger if `by_size`, or else the older.
    A new ID is the next unused number from `next_id`, or from its first tracklet's number.
    """
    ids, anchors = assignment.ids, dict(assignment.anchors)
    given = np.unique(people.log.by(Source.GIVEN).second)
    named = dict(zip(ids[given][::-1].tolist(), given[::-1].tolist(), strict=True))
    anchors |= {old: tracklet for old, tracklet in named.items() if old != NO_ID}
    sizes = collections.Counter(ids[np.unique(people.track)].tolist())

    def precedence(old: int) -> tuple:
        return not sizes[old], old not in named, -sizes[old] if by_size else 0, old

    chosen: dict[int, int] = {}
    for old in sorted(anchors, key=precedence):
        chosen.setdefault(int(groups[anchors[old]]), old)
    order = np.arange(len(groups)) if times is None else np.argsort(times, kind="stable")
    for earliest in order[np.sort(np.unique(groups[order], return_index=True)[1])].tolist():
        if (group := int(groups[earliest])) not in chosen:
            numbers = itertools.count(next_id or int(assignment.numbers[earliest]))
            chosen[group] = new = next(number for number in numbers if number not in anchors)
            anchors[new] = int(people.track[earliest])
            next_id = next_id and new + 1
    ids = np.array([chosen[group] for group in groups.tolist()], int)
    return assignment._replace(ids=ids, anchors=anchors)
