"""Linking: from a site's tracklets to groups, with the probability of each link and tracklet.

This is ours, not the papers'.
"""

import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import scipy.sparse

from tma_jax.data.pairs import pair_keys
from tma_jax.identity.ids import LEAST_LINK, MIN_PROBABILITY
from tma_jax.identity.merging import connected
from tma_jax.linking.gallery import Comparison, Gallery, Site, fit_gallery, score
from tma_jax.linking.metric import FOLDS
from tma_jax.linking.model import Weights, as_member, posterior
from tma_jax.linking.tracklets import Pairs

# Pairs that stay apart are listed from this probability up, and the likeliest few in any case.
WORTH_LISTING, _ALWAYS_LISTED = 0.01, 500
_BELOW_LINKS = 0.99 * LEAST_LINK
# Merges go from the surest down. While under this share of the groups in question still merge,
# they wait for the next level, unless IDs rest on this one.
_STRAGGLERS = 0.02
_HOPEFUL = 0.05
_LEVELS = (0.9, 0.7, MIN_PROBABILITY, LEAST_LINK)
# The metric learns from links of the first probability, and transit times from the second.
_SURE, _LOOSE = 0.5, 0.3
_HELD_OUT_PARTS = 4


# Sees each tracklet's group, the queries and their candidates. Fitting the weights needs that.
Observer = Callable[[np.ndarray, np.ndarray, Comparison], None]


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


def _kept_apart(
    site: Site, groups: np.ndarray, first: np.ndarray, second: np.ndarray
) -> np.ndarray:
    """For pairs of groups, whether the first stage has weighed them in one window."""
    if not len(site.windows):
        return np.zeros(len(first), bool)
    entries = groups[site.windows[:, 0]], np.unique(site.windows[:, 1], return_inverse=True)[1]
    shape = groups.max() + 1, len(site.windows)
    seen_in = scipy.sparse.csr_array((np.ones(len(site.windows)), entries), shape)
    return (seen_in[first] * seen_in[second]).sum(axis=1) > 0


def _likeliest_pairs(
    weights: Weights,
    gallery: Gallery,
    groups: np.ndarray,
    new: np.ndarray,
    observe: Observer | None,
) -> Pairs:
    """Of groups, best first. One of each two holds a `new` tracklet."""
    queries = np.unique(groups[new])
    scores = score(weights, gallery, groups, queries, np.ones(groups.max() + 1, bool))
    if observe:
        observe(groups, queries, scores)
    row, column = np.nonzero(np.isfinite(scores.by_looks))
    pairs = np.c_[queries[row], scores.groups[row, column]]
    # Most pairs are scored from both sides, under two folds' metrics.
    _, firsts, index = np.unique(pair_keys(*pairs.T), return_index=True, return_inverse=True)
    odds = np.bincount(index, scores.by_looks[row, column]) / np.bincount(index)
    pairs, chances = pairs[firsts], posterior(odds[:, None])[:, 0]
    # These stay apart. But one wrong tracklet may be the cause, so they are worth a question.
    apart = scores.apart[row, column][firsts] | _kept_apart(gallery.site, groups, *pairs.T)
    chances[apart] *= _BELOW_LINKS
    count = max(np.sum(chances >= WORTH_LISTING), _ALWAYS_LISTED)
    return Pairs(pairs, chances).take(np.lexsort((-odds, -chances))[:count])


def agglomerate(
    weights: Weights,
    gallery: Gallery,
    start: np.ndarray,
    new: np.ndarray,
    observe: Observer | None = None,
) -> Links:
    """Merges the groups of `start`, surest first, and scores them again after each pass.

    Of two groups that merge, one holds a `new` tracklet.
    """
    _, leaders, groups = np.unique(start, return_index=True, return_inverse=True)
    made = Pairs()
    found = _likeliest_pairs(weights, gallery, groups, new, observe)
    for level in _LEVELS:
        while len(rows := disjoint(found.pairs[found.values >= level])):
            merging, chances = found.take(rows)
            sizes = np.bincount(groups)
            made = made.plus(Pairs(leaders[merging], chances))
            # The larger group's leader stays, as it is likelier to be typical of both.
            larger = (sizes[merging[:, 1]] > sizes[merging[:, 0]])[:, None]
            staying, leaving = np.where(larger, merging[:, ::-1], merging).T
            # A group without any likely candidate is not asked again, but can still be found.
            hopeful = new & np.isin(groups, found.pairs[found.values >= _HOPEFUL])
            target = np.arange(len(leaders))
            target[leaving] = staying
            kept, groups = np.unique(target[groups], return_inverse=True)
            leaders = leaders[kept]
            found = _likeliest_pairs(weights, gallery, groups, hopeful, observe)
            few = np.sum(found.values >= level) < _STRAGGLERS * len(np.unique(groups[new]))
            if few and level != MIN_PROBABILITY:
                break
    if len(made.pairs):
        found = _likeliest_pairs(weights, gallery, groups, new, None)
    return Links(made, Pairs(leaders[found.pairs], found.values.clip(max=_BELOW_LINKS)))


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
    weights: Weights, gallery: Gallery, groups: np.ndarray, units: np.ndarray, wanted: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Takes units out of their groups, a few of each at a time, and scores them like newcomers.

    A unit is a local person, or a single tracklet. Each is numbered from 0, and lies in one group.

    Yields:
        Some of the `wanted` tracklets, their candidates' groups, and the log-odds of those.
    """
    count, site = groups.max() + 1, gallery.site
    leaders = wanted[np.unique(units[wanted], return_index=True)[1]]
    order = leaders[np.lexsort((np.random.default_rng(0).random(len(leaders)), groups[leaders]))]
    for part in range(min(_HELD_OUT_PARTS, len(order))):
        held = np.isin(units, units[order[part::_HELD_OUT_PARTS]])
        names, labels = np.unique(np.where(held, count + units, groups), return_inverse=True)
        if names[0] >= count:
            continue
        # The traits are its group's, and would bar it from that very group.
        asked = gallery._replace(site=site._replace(traits=site.traits & ~held[:, None]))
        rows = wanted[held[wanted]]
        queries, query = np.unique(labels[rows], return_inverse=True)
        scores = score(weights, asked, labels, queries, names < count)
        candidates, odds = names[scores.groups][query], scores.log_odds[query]
        others = np.nonzero((candidates != groups[rows, None]) & (candidates < count))
        barred = _kept_apart(site, groups, groups[rows[others[0]]], candidates[others])
        odds[others] = np.where(barred, -np.inf, odds[others])
        yield rows, candidates, odds


def stated_probabilities(
    weights: Weights, gallery: Gallery, groups: np.ndarray, units: np.ndarray, wanted: np.ndarray
) -> np.ndarray:
    """For each `wanted` tracklet, the probability that its unit belongs with the rest of its group.

    For a tracklet that is alone it is that of someone new. A larger unit that is alone gets 1.
    """
    chances, sizes = np.ones(len(groups)), np.bincount(groups)[groups]
    asked = wanted[(sizes == 1)[wanted] | (np.bincount(units)[units] < sizes)[wanted]]
    for held, candidates, odds in held_out_scores(weights, gallery, groups, units, asked):
        own = candidates == groups[held, None]
        belongs = np.sum(posterior(as_member(weights, odds, own)) * own, axis=1)
        belongs[~own.any(axis=1)] = MIN_PROBABILITY  # All that is known is that it was linked.
        chances[held] = np.where(sizes[held] == 1, 1 - posterior(odds).sum(axis=1), belongs)
    return chances[wanted]
