"""Self-linking: joins tracks that look alike, surest first, and says how sure each link is.

Each round pools the vectors of every group so far, and gives each pair of neighbouring groups a
probability from cues that need no labels and no scale. This is ours, not the papers'.
"""

import numpy as np
from scipy.special import expit

from tma_jax.data.pairs import SAME
from tma_jax.identity.cues import (
    WEIGHTS,
    Groups,
    Views,
    cues,
    log_odds,
    neighbouring,
    pooled_groups,
)
from tma_jax.identity.log import EMPTY_LOG, Log, Source, key_pairs, pair_keys
from tma_jax.identity.people import People

# Links from CAUTIOUS up are reported, and last; those from BOLD up are learned from.
CAUTIOUS, BOLD = 0.6, 0.3
_THRESHOLDS = (0.9, 0.9, 0.8, 0.8, 0.7, 0.6, 0.6, 0.6, 0.5, 0.4, 0.3, 0.3)
_WORTH_LISTING, _NEWCOMERS_CANDIDATES = 0.01, 8


def disjoint(pairs: np.ndarray) -> np.ndarray:
    """The first rows of which no two share a group."""
    rows: list[int] = []
    busy: set[int] = set()
    for row, both in enumerate(pairs.tolist()):
        if busy.isdisjoint(both):
            busy.update(both)
            rows.append(row)
    return np.array(rows, int)


def _continuity(nearby: Log, groups: Groups, pairs: np.ndarray) -> np.ndarray:
    """For each of the sorted pairs of groups, the best log-odds that the boxes give its tracks."""
    keys, wanted = pair_keys(*groups.of_track[np.array(nearby[:2])]), pair_keys(*pairs.T)
    odds, listed = np.zeros(len(pairs)), np.isin(keys, wanted)
    np.maximum.at(odds, np.searchsorted(wanted, keys[listed]), nearby.weight[listed])
    return odds


def _holding(groups: Groups, tracks: np.ndarray) -> np.ndarray:
    """Which groups hold one of the tracks that this mask marks."""
    return np.bincount(groups.of_track, tracks) > 0


def _with_candidates(people: People, groups: Groups, newcomers: np.ndarray) -> np.ndarray:
    """A mask of these tracks, and of those of the groups nearest to them."""
    if newcomers.all():
        return newcomers
    nearest = neighbouring(people, groups.views, _holding(groups, newcomers), _NEWCOMERS_CANDIDATES)
    return np.isin(groups.of_track, nearest)


def guess_links(
    people: People, views: Views, discount: float = 0.0, newcomers: np.ndarray | None = None
) -> Log:
    """New guesses: the links that it made, then the likeliest pairs that it left apart.

    A guess joins the most central tracks of two groups, and its weight is its probability.
    `discount` comes off the log-odds of the looks. With `newcomers`, a mask of the views' tracks,
    every guess is about one of them, and only their surroundings are searched.
    """
    links, groups = EMPTY_LOG, pooled_groups(people, views)
    some_track = np.unique(groups.of_track, return_index=True)[1]
    newcomers = np.ones(len(views.tracks), bool) if newcomers is None else newcomers
    searched = _with_candidates(people, groups, newcomers)
    neighbours = some_track[neighbouring(people, groups.views, _holding(groups, searched))]
    nearby, current = people.log.by(Source.NEARBY), people
    place = np.full(len(people), -1)
    place[people.track[views.tracks]] = np.arange(len(views.tracks))
    nearby = Log.of(
        place[people.track[nearby.first]], place[people.track[nearby.second]], *nearby[2:]
    )
    present = (nearby.first >= 0) & (nearby.second >= 0)
    nearby = nearby.take(present & searched[nearby.first] & searched[nearby.second])
    neighbours = np.vstack([neighbours, np.column_stack(nearby[:2])])
    for least in (*_THRESHOLDS, None):
        samples = groups.views.tracks
        pairs = np.column_stack(key_pairs(np.unique(pair_keys(*groups.of_track[neighbours.T]))))
        evidence = current.evidence(*samples[pairs.T])
        if not len(pairs := pairs[~evidence.closed & (evidence.lead >= 0)]):
            break
        # A newcomer who has joined one earlier group must not become a bridge to a second.
        known, new = _holding(groups, searched), ~_holding(groups, ~newcomers)
        looks = log_odds(cues(groups, pairs, known), WEIGHTS) - discount
        chances = expit(looks + _continuity(nearby, groups, pairs))
        chances *= known[pairs].all(axis=1) & new[pairs].any(axis=1)
        best = np.argsort(-chances, kind="stable")[: np.sum(chances >= (least or _WORTH_LISTING))]
        best = best[disjoint(pairs[best])] if least else best
        # A link between doubtful groups is no surer than they are.
        ceiling = 1 if least and least >= CAUTIOUS else (CAUTIOUS if least else BOLD) - 1e-3
        made = Log.of_pairs(
            samples[pairs[best]], SAME, Source.GUESS, chances[best].clip(max=ceiling)
        )
        links = links.plus(made)
        if least and made.size:
            current = current.with_log(
                current.log.plus(Log.of(made.first, made.second, SAME, Source.TRACK))
            )
            groups = pooled_groups(current, views)
    return links
