"""Simple selectors to measure the others by, and the criteria of the paper's figure 5."""

import numpy as np

from tma_jax.data.pairs import DIFFERENT, SAME
from tma_jax.errors import InputError
from tma_jax.selection.base import Pool, Selector, Shortlist

MAX_PAIRS = 20_000_000
_GUESSED_AT_EACH_END = 20


def _every_pair(pool: Pool) -> Shortlist:
    sides, found = pool.sides(), []
    if (len(sides) ** 2 - np.sum(np.unique(sides, return_counts=True)[1] ** 2)) // 2 > MAX_PAIRS:
        raise InputError(f"This selector lists every pair, up to {MAX_PAIRS:,}; use best_first.")
    for rows in pool.row_blocks():
        row, column = np.nonzero(sides[rows, None] < sides)
        scores = pool.scores(rows)[row, column]
        found.append((pool.members[rows[row]], pool.members[column], scores))
    return Shortlist(*map(np.concatenate, zip(*found, strict=True)))


class Everything(Selector):
    """Every pair of a batch: the paper's supervised criterion."""

    def shortlist(self, pool: Pool) -> Shortlist:
        return _every_pair(pool)


class _Ranked(Selector):
    """The first pairs in some order: as many as the budget allows, or `per_probe` a probe."""

    def order(self, pairs: Shortlist, pool: Pool) -> np.ndarray:
        raise NotImplementedError

    def shortlist(self, pool: Pool) -> Shortlist:
        pairs = _every_pair(pool)
        usual = self.settings.per_probe * len(np.unique(pairs.first))
        chosen = self.order(pairs, pool)[: usual if pool.allowance is None else pool.allowance]
        return pairs.take(chosen)


class RandomPairs(_Ranked):
    def order(self, pairs: Shortlist, pool: Pool) -> np.ndarray:
        return pool.rng.permutation(len(pairs.first))


class Uncertainty(_Ranked):
    """Pairs whose probability is nearest one half."""

    needs_platt = True

    def order(self, pairs: Shortlist, pool: Pool) -> np.ndarray:
        return np.argsort(np.abs(pool.probabilities(pairs.scores) - 0.5), kind="stable")


class TopK(_Ranked):
    """Every probe's best candidate, then every probe's second best, and so on."""

    def order(self, pairs: Shortlist, pool: Pool) -> np.ndarray:
        by_probe = np.lexsort((-pairs.scores, pairs.first))
        probes = pairs.first[by_probe]
        places = np.arange(len(probes)) - np.searchsorted(probes, probes)
        return by_probe[np.lexsort((-pairs.scores[by_probe], places))]


def _guessing(pairs: Shortlist, guessed: np.ndarray, same: np.ndarray) -> Shortlist:
    guesses = np.column_stack([pairs.first, pairs.second, np.where(same, SAME, DIFFERENT)])
    return pairs.take(~guessed)._replace(guesses=guesses[guessed])


class Unsupervised(Selector):
    """Asks nothing: a pair counts as a match if its probability reaches one half."""

    needs_platt, infers = True, False

    def shortlist(self, pool: Pool) -> Shortlist:
        pairs = _every_pair(pool)
        same = pool.probabilities(pairs.scores) >= 0.5
        return _guessing(pairs, np.ones_like(same), same)


class SemiSupervised(Selector):
    """Takes a batch's top 20 pairs as matches and its bottom 20 as not, and asks the rest."""

    infers = False

    def shortlist(self, pool: Pool) -> Shortlist:
        pairs = _every_pair(pool)
        places = np.argsort(np.argsort(-pairs.scores))
        top = places < _GUESSED_AT_EACH_END
        return _guessing(pairs, top | (places >= len(places) - _GUESSED_AT_EACH_END), top)
