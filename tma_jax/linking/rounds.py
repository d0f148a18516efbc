"""Linking: from a site's tracklets to groups, with the probability of each link and tracklet.

This is ours, not the papers'.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tma_jax.identity.ids import LEAST_LINK, MIN_PROBABILITY
from tma_jax.identity.log import pair_keys
from tma_jax.identity.merging import connected
from tma_jax.linking.gallery import FOLDS, Gallery, Observer, Site, fit_gallery, score
from tma_jax.linking.model import Weights, as_member, decide
from tma_jax.linking.tracklets import Pairs

_WORTH_LISTING = 0.01
_LEVELS = (0.9, 0.7, 0.5, LEAST_LINK)
# The metric learns from links of the first probability, and transit times from the second.
_SURE, _LOOSE = 0.6, 0.3
_HELD_OUT_PARTS = 4


class Links(NamedTuple):
    """Pairs of tracklets that lead two groups, with the probability that those are one person."""

    made: Pairs = Pairs()
    missed: Pairs = Pairs()  # the likeliest pairs that stayed apart


def joined(start: np.ndarray, links: Pairs, least: float) -> np.ndarray:
    """The groups of `start`, joined by the links of at least that probability, from 0."""
    first, second = start[links.pairs[links.values >= least].T]
    return np.unique(connected(len(start), first, second)[start], return_inverse=True)[1]


def disjoint(pairs: np.ndarray) -> np.ndarray:
    """The first rows of which no two share a group."""
    rows: list[int] = []
    busy: set[int] = set()
    for row, both in enumerate(pairs.tolist()):
        if busy.isdisjoint(both):
            busy.update(both)
            rows.append(row)
    return np.array(rows, int)


def _likeliest_pairs(
    weights: Weights,
    gallery: Gallery,
    groups: np.ndarray,
    new: np.ndarray,
    observe: Observer | None,
) -> Pairs:
    """Of groups, best first. One of each two holds only `new` tracklets."""
    earlier = np.bincount(groups, ~new) > 0
    if not len(queries := np.flatnonzero(~earlier)):
        return Pairs()
    scores = score(weights, gallery, groups, queries, np.ones(len(earlier), bool))
    if observe:
        observe(groups, queries, scores)
    row, column = np.nonzero(scores.evidence.allowed)
    pairs = np.c_[queries[row], scores.groups[row, column]]
    # Most pairs are scored from both sides, under two folds' metrics.
    _, firsts, index = np.unique(pair_keys(*pairs.T), return_index=True, return_inverse=True)
    odds = np.bincount(index, scores.log_odds[row, column]) / np.bincount(index)
    found = Pairs(pairs[firsts], decide(odds[:, None])[:, 0])
    return found.take(np.argsort(-odds, kind="stable")[: np.sum(found.values >= _WORTH_LISTING)])


def agglomerate(
    weights: Weights,
    gallery: Gallery,
    start: np.ndarray,
    new: np.ndarray,
    observe: Observer | None = None,
) -> Links:
    """Merges the groups of `start`, surest first, and scores them again after each pass.

    Two groups that both hold a tracklet that is not `new` stay apart.
    """
    _, leaders, groups = np.unique(start, return_index=True, return_inverse=True)
    made, found = Pairs(), _likeliest_pairs(weights, gallery, groups, new, observe)
    for level in _LEVELS:
        while len(rows := disjoint(found.pairs[found.values >= level])):
            (merging, chances), sizes = found.take(rows), np.bincount(groups)
            made = made.plus(Pairs(leaders[merging], chances))
            # The larger group's leader stays, as it is likelier to be typical of both.
            larger = (sizes[merging[:, 1]] > sizes[merging[:, 0]])[:, None]
            staying, leaving = np.where(larger, merging[:, ::-1], merging).T
            target = np.arange(len(leaders))
            target[leaving] = staying
            kept, groups = np.unique(target[groups], return_inverse=True)
            leaders, found = leaders[kept], _likeliest_pairs(weights, gallery, groups, new, observe)
            if np.sum(found.values >= level) < len(leaders) / 50:
                break  # A few stragglers can wait for the next level.
    return Links(made, Pairs(leaders[found.pairs], found.values.clip(max=0.99 * LEAST_LINK)))


def gallery_of(site: Site, groups: np.ndarray, loose: np.ndarray, seed: int) -> Gallery:
    """Each of the `loose` groups, which contain the `groups`, lies in one fold."""
    lots = np.random.default_rng(seed).permutation(loose.max() + 1)
    return fit_gallery(site, groups, loose, lots[loose] % FOLDS)


def rounds(
    weights: Weights,
    site: Site,
    start: np.ndarray,
    new: np.ndarray,
    links: Links,
    observe: Observer | None = None,
) -> Iterator[tuple[Gallery, Links]]:
    """Without end: each round learns from the links of the one before, and links from scratch."""
    for number in itertools.count():
        groups, loose = (joined(start, links.made, x) for x in (_SURE, _LOOSE))
        # New folds in each round keep one unlucky split from deciding.
        gallery = gallery_of(site, groups, loose, seed=number)
        links = agglomerate(weights, gallery, start, new, observe)
        yield gallery, links


def held_out_scores(
    weights: Weights, gallery: Gallery, groups: np.ndarray, wanted: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Takes the `wanted` tracklets out of their groups, a few of each at a time, and scores them
    like newcomers. Gives some of them, their candidates' groups, and the log-odds of those."""
    count = groups.max() + 1
    order = wanted[np.lexsort((np.random.default_rng(0).random(len(wanted)), groups[wanted]))]
    for held in (order[part::_HELD_OUT_PARTS] for part in range(min(_HELD_OUT_PARTS, len(order)))):
        labels = groups.copy()
        labels[held] = count + np.arange(len(held))
        names, labels = np.unique(labels, return_inverse=True)
        if names[0] < count:
            traits = gallery.site.traits.copy()
            traits[held] = False  # They are its group's, and would bar it from that very group.
            asked = gallery._replace(site=gallery.site._replace(traits=traits))
            scores = score(weights, asked, labels, labels[held], names < count)
            yield held, names[scores.groups], scores.log_odds


def stated_probabilities(
    weights: Weights, gallery: Gallery, groups: np.ndarray, wanted: np.ndarray
) -> np.ndarray:
    """For each `wanted` tracklet the probability of its own group, or if alone, of someone new."""
    chances, alone = np.ones(len(groups)), np.bincount(groups)[groups] == 1
    for held, candidates, odds in held_out_scores(weights, gallery, groups, wanted):
        own = candidates == groups[held, None]
        belongs = np.sum(decide(as_member(weights, odds, own)) * own, axis=1)
        belongs[~own.any(axis=1)] = MIN_PROBABILITY  # All that is known is that it was linked.
        chances[held] = np.where(alone[held], 1 - decide(odds).sum(axis=1), belongs)
    return chances[wanted]
