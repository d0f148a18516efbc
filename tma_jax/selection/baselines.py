"""Simple selectors to measure the others by, and the criteria of the paper's figure 5."""

from typing import Any

import numpy as np

from tma_jax.data.pairs import DIFFERENT, SAME
from tma_jax.identity import Log, Source
from tma_jax.numerics.compiled import namespace
from tma_jax.selection.pool import Pool, Shortlist

_GUESSED_AT_EACH_END = 20


def _first_few(pairs: Shortlist, order: np.ndarray, pool: Pool) -> Shortlist:
    """As many as the budget allows, or `per_probe` a probe."""
    usual = pool.settings.per_probe * len(np.unique(pairs.first))
    return pairs.take(order[: usual if pool.allowance is None else pool.allowance])


def random_pairs(pool: Pool) -> Shortlist:
    pairs = pool.every_pair()
    return _first_few(pairs, pool.rng.permutation(len(pairs.first)), pool)


def by_uncertainty(probabilities: Any) -> Any:
    """The order of a list of pairs, from the probability that is nearest one half."""
    return namespace(probabilities).argsort(abs(probabilities - 0.5), stable=True)


def by_place(probes: Any, scores: Any) -> Any:
    """The order of a list of pairs: every probe's best, then every probe's second best, ..."""
    xp = namespace(probes, scores)
    by_probe = xp.lexsort((-scores, probes))
    probes = probes[by_probe]
    places = xp.arange(len(probes)) - xp.searchsorted(probes, probes)
    return by_probe[xp.lexsort((-scores[by_probe], places))]


def uncertainty(pool: Pool) -> Shortlist:
    pairs = pool.every_pair()
    return _first_few(pairs, by_uncertainty(pool.probabilities(pairs.scores)), pool)


def top_k(pool: Pool) -> Shortlist:
    pairs = pool.every_pair()
    return _first_few(pairs, by_place(pairs.first, pairs.scores), pool)


def _guessing(pairs: Shortlist, guessed: np.ndarray, same: np.ndarray) -> Shortlist:
    guesses = Log.of(pairs.first, pairs.second, np.where(same, SAME, DIFFERENT), Source.GUESS)
    return pairs.take(~guessed)._replace(guesses=guesses.take(guessed))


def unsupervised(pool: Pool) -> Shortlist:
    """Asks nothing: a pair counts as a match if its probability reaches one half."""
    pairs = pool.every_pair()
    same = pool.probabilities(pairs.scores) >= 0.5
    return _guessing(pairs, np.ones_like(same), same)


def semi_supervised(pool: Pool) -> Shortlist:
    """Takes a batch's top 20 pairs as matches and its bottom 20 as not, and asks the rest."""
    pairs = pool.every_pair()
    places = np.argsort(np.argsort(-pairs.scores))
    top = places < _GUESSED_AT_EACH_END
    return _guessing(pairs, top | (places >= len(places) - _GUESSED_AT_EACH_END), top)
