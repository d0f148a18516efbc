"""Questions about whole tracks: those whose answers should mend the most pairs.

A link that was made may be wrong, and a "different" then splits its group. One that was not
made may be right, and a "same" merges two. Both kinds compete in one list.

Questions about whole people come in another order: the likeliest to change the count is first.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.sparse
from scipy.special import expit, logit

from tma_jax.data.pairs import UNKNOWN, pair_keys
from tma_jax.identity import People, Source
from tma_jax.identity.ids import LEAST_LINK
from tma_jax.identity.merging import connected
from tma_jax.linking.assignment import merge_order
from tma_jax.linking.rounds import disjoint
from tma_jax.linking.tracklets import Pairs

# Large groups are the least pure, so their stakes count for less than in full.
_POWER = 0.75
_BRIEF = 0.5  # of the time for which the shorter of two IDs was seen
_UNSUSPECTED = 1.0  # The chance that an ID repeats someone whom the model does not suspect.
_ANSWERS_PER_LINKING, _ROWS_PER_QUESTION = 20, 200


def _pairs_across(
    first: np.ndarray, second: np.ndarray, tracks: np.ndarray, group: np.ndarray
) -> np.ndarray:
    """For links between people inside groups: the pairs of tracks that hang on each."""
    root, leaders = len(group), np.unique(connected(len(group), first, second)[first])
    edges = np.r_[first, leaders], np.r_[second, np.full(len(leaders), root)]
    graph = scipy.sparse.coo_array((np.ones(len(edges[0])), edges), (root + 1,) * 2)
    order, parent = scipy.sparse.csgraph.breadth_first_order(graph, root, directed=False)
    below = np.r_[tracks, 0]
    for person in order[:0:-1].tolist():
        below[parent[person]] += below[person]
    cut_off = np.minimum(below[first], below[second])
    return cut_off * (np.bincount(group, tracks)[group[first]] - cut_off)


class _Doubts(NamedTuple):
    """The links that a question could still settle."""

    pairs: np.ndarray
    doubt: np.ndarray  # the probability that the IDs are wrong about it
    at_stake: np.ndarray  # the pairs of tracks that hang on it
    made: np.ndarray
    group: np.ndarray  # of every tracklet


def _doubts(people: People, ids: np.ndarray, links: Pairs) -> _Doubts:
    believed, unconfirmed = people.joined(merge_order(ids, links)), people.disputed()
    pairs, weights = links.plus(Pairs(unconfirmed, np.full(len(unconfirmed), 0.5)))
    evidence = people.evidence(*pairs.T)
    chances = expit(logit(weights.clip(1e-3, 1 - 1e-3)) + people.rules.answer_odds * evidence.lead)
    group, (first, second) = believed.person, people.person[pairs.T]
    inside = group[first] == group[second]
    made = inside & (first != second) & ((weights >= LEAST_LINK) | (evidence.lead > 0))
    tracks = people.track_counts()
    sizes = np.bincount(group, tracks, len(people))
    at_stake = sizes[group[first]] * sizes[group[second]]
    at_stake[made] = _pairs_across(first[made], second[made], tracks, group)
    doubt = np.where(inside, 1 - chances, chances)
    is_open = ~evidence.closed & (made | ~believed.evidence(first, second).closed)
    return _Doubts(pairs[is_open], doubt[is_open], at_stake[is_open], made[is_open], group)


def ranked(people: People, ids: np.ndarray, links: Pairs, give_up: float) -> np.ndarray:
    """Pairs (m, 2) of tracklets, the most useful question first."""
    pairs, doubt, at_stake, _, _ = _doubts(people, ids, links)
    worthwhile = np.flatnonzero(doubt >= give_up)
    return pairs[worthwhile[np.argsort(-(doubt * at_stake**_POWER)[worthwhile], kind="stable")]]


def chosen(pairs: np.ndarray, groups: np.ndarray, one_probe: bool, count: int) -> np.ndarray:
    """Up to `count` rows of the ranked `pairs`, of which no answer implies another.

    With `one_probe`, they all hold the top row's first entry.
    """
    if not one_probe:
        return disjoint(groups[pairs[: _ROWS_PER_QUESTION * count]])[:count]
    rows = np.flatnonzero((pairs == pairs[:1, :1]).any(axis=1))
    others = pairs[rows].sum(axis=1) - pairs[:1, 0]
    return rows[np.sort(np.unique(groups[others], return_index=True)[1])][:count]


def probe_first(pairs: np.ndarray) -> np.ndarray:
    """Turns pairs around so that all begin as the top one does."""
    return np.where(pairs[:, :1] == pairs[:1, :1], pairs, pairs[:, ::-1])


def linking_due(answers: int, tracklets: int) -> bool:
    """Whether this many new answers are worth linking again."""
    return answers >= max(_ANSWERS_PER_LINKING, tracklets // 10)


def without_brief_meetings(people: People, ids: np.ndarray, spans: np.ndarray) -> People:
    """Without the cannot-links between IDs that were seen at once for little of their time.

    One wrong track in either ID explains that, so the two may still be one person.

    Args:
        people: with cannot-links between tracklets.
        ids: (tracklets,).
        spans: (tracklets, 2): the start and the end of each.
    """
    log = people.log
    at_once = np.flatnonzero(log.source == Source.TOGETHER)
    first, second = log.first[at_once], log.second[at_once]
    starts, ends = np.nan_to_num(spans).T
    shared = np.minimum(ends[first], ends[second]) - np.maximum(starts[first], starts[second])
    pair = np.unique(pair_keys(ids[first], ids[second]), return_inverse=True)[1]
    in_all = np.bincount(ids, ends - starts)
    shorter = np.minimum(in_all[ids[first]], in_all[ids[second]])
    is_brief = np.bincount(pair, shared)[pair] < _BRIEF * shorter
    return people.with_log(log.take(np.delete(np.arange(log.size), at_once[is_brief])))


def _duplicates(people: People, doubts: _Doubts) -> Pairs:
    pairs, doubt, _, _, group = doubts
    keys, said = pair_keys(*group[pairs.T]), people.answers
    unsure = said.take(said.vote == UNKNOWN)
    is_open = group[pairs[:, 0]] != group[pairs[:, 1]]
    is_open &= ~np.isin(keys, pair_keys(group[unsure.first], group[unsure.second]))
    order = np.flatnonzero(is_open)[np.argsort(-doubt[is_open], kind="stable")]
    return Pairs(pairs, doubt).take(order[np.sort(np.unique(keys[order], return_index=True)[1])])


def duplicates(people: People, ids: np.ndarray, links: Pairs) -> Pairs:
    """One link for each two IDs that nothing keeps apart, the likeliest first."""
    return _duplicates(people, _doubts(people, ids, links))


def about_people(
    people: People, ids: np.ndarray, links: Pairs, askable: np.ndarray, give_up: float, count: int
) -> Iterator[np.ndarray]:
    """Questions, the likeliest to change an ID first. Each has pairs (m, 2) with one probe.

    A question shows an ID beside up to `count` others that may repeat it, or else the two ends of
    a doubtful link inside an ID. Only tracklets in the mask `askable` take part.
    """
    doubts = _doubts(people, ids, links)
    rivals = _duplicates(people, doubts)
    pairs, chances = rivals.take(askable[rivals.pairs].all(axis=1))
    # The model is too sure that IDs differ, which matters most among few people.
    chances = chances + _UNSUSPECTED / len(np.unique(ids))
    pairs, chances = np.stack([pairs, pairs[:, ::-1]], 1).reshape(-1, 2), chances.repeat(2)
    order = np.argsort(ids[pairs[:, 0]], kind="stable")
    pairs, chances = pairs[order], chances[order]  # by the probe's ID, the likeliest first
    _, starts, probe = np.unique(ids[pairs[:, 0]], return_index=True, return_inverse=True)
    shown = np.arange(len(pairs)) - starts[probe] < count
    worth = np.bincount(probe[shown], chances[shown], len(starts))
    inner = doubts.made & askable[doubts.pairs].all(axis=1)
    inner_pairs, sizes = doubts.pairs[inner], np.bincount(doubts.group)[doubts.group]
    # A small part that leaves an ID usually joins another, and so leaves the count as it is.
    balance = 4 * doubts.at_stake[inner] / sizes[inner_pairs[:, 0]] ** 2
    worth = np.r_[worth, doubts.doubt[inner] * balance**2]
    for number in np.argsort(-worth, kind="stable")[: np.sum(worth >= give_up)].tolist():
        if number < len(starts):
            yield pairs[shown & (probe == number)]
        else:
            yield inner_pairs[[number - len(starts)]]
