"""Questions about whole tracks: those whose answers should mend the most pairs.

A link that was made may be wrong, and a "different" then splits its group. One that was not
made may be right, and a "same" merges two. Both kinds compete in one list.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse
from scipy.special import expit, logit

from tma_jax.identity import Log, People, Source
from tma_jax.identity.log import pair_keys

# Large groups are the least pure, so their stakes count for less than in full.
_POWER = 0.75


def _pairs_across(
    first: np.ndarray, second: np.ndarray, tracks: np.ndarray, group: np.ndarray
) -> np.ndarray:
    """For links between people inside groups: the pairs of tracks that hang on each."""
    root, leaders = len(group), np.unique(group[first])
    edges = np.r_[first, leaders], np.r_[second, np.full(len(leaders), root)]
    graph = scipy.sparse.coo_array((np.ones(len(edges[0])), edges), (root + 1,) * 2)
    order, parent = scipy.sparse.csgraph.breadth_first_order(graph, root, directed=False)
    below = np.r_[tracks, 0]
    for person in order[:0:-1].tolist():
        below[parent[person]] += below[person]
    cut_off = np.minimum(below[first], below[second])
    return cut_off * (below[group[first]] - cut_off)


class _Doubts(NamedTuple):
    """The links that a question could still settle."""

    pairs: np.ndarray
    doubt: np.ndarray  # the probability that the IDs are wrong about it
    at_stake: np.ndarray  # the pairs of tracks that hang on it
    made: np.ndarray
    group: np.ndarray  # of every sample


def _doubts(people: People, least: float) -> _Doubts:
    unconfirmed = Log.of_pairs(people.disputed(), 1, Source.GUESS, 0.5)
    links = people.log.by(Source.GUESS, Source.REPORTED).plus(unconfirmed)
    evidence, believed = people.evidence(links.first, links.second), people.believing(least)
    chances = expit(
        logit(links.weight.clip(1e-3, 1 - 1e-3)) + people.rules.answer_odds * evidence.lead
    )
    group, (first, second) = believed.person, people.person[np.array(links[:2])]
    inside = group[first] == group[second]
    holds = (links.weight >= least) | (links.source == Source.REPORTED) | (evidence.lead > 0)
    made = inside & (first != second) & holds
    tracks = people.track_counts()
    sizes = np.bincount(group, tracks, len(people))
    at_stake = sizes[group[first]] * sizes[group[second]]
    at_stake[made] = _pairs_across(first[made], second[made], tracks, group)
    doubt = np.where(inside, 1 - chances, chances)
    is_open = ~evidence.closed & (made | ~believed.evidence(first, second).closed)
    pairs = np.column_stack(links[:2])
    return _Doubts(pairs[is_open], doubt[is_open], at_stake[is_open], made[is_open], group)


def ranked(people: People, give_up: float, least: float) -> tuple[np.ndarray, np.ndarray]:
    """Pairs (m, 2), the most useful first, and each sample's group at probability `least`."""
    pairs, doubt, at_stake, _, group = _doubts(people, least)
    worthwhile = np.flatnonzero(doubt >= give_up)
    best = worthwhile[np.argsort(-(doubt * at_stake**_POWER)[worthwhile], kind="stable")]
    return pairs[best], group


def expected_errors(people: People, give_up: float, least: float) -> float:
    """How many pairs of tracks the open questions are expected to correct."""
    pairs, doubt, at_stake, made, group = _doubts(people, least)
    order = np.argsort(-doubt, kind="stable")
    # Several links between two groups put the same pairs at stake.
    counted = made.copy()
    counted[order[np.unique(pair_keys(*group[pairs[order].T]), return_index=True)[1]]] = True
    return float(np.sum(doubt * at_stake, where=counted & (doubt >= give_up)))
