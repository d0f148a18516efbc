"""Cutting a track, and joining its pieces, by one sum of log-likelihood ratios.

Both take weighted sums of whitened looks, and the `signal` of `Beliefs`.
"""

import numpy as np
from scipy.special import expit

from tma_jax.numerics.proximal import unit_length

# Two well-seen pieces are as likely one person as two at a cosine that rises with the signal,
# since features that tell people apart well also make one person's looks more alike.
_LEVEL, _RISE, _SLOPE = 0.16, 0.55, 16.0
_HALF_SURE = 0.95  # Looks of this weight tell half of what can be known.
_DOUBT = 2.5  # A track is cut at lower log-odds than these, since joining can undo the cut.


def appearance(
    signal: float, cosines: np.ndarray, first: np.ndarray, second: np.ndarray
) -> np.ndarray:
    """The log-likelihood ratio that two sets of looks, of these weights, show one person."""
    sure = np.sqrt(first / (first + _HALF_SURE) * (second / (second + _HALF_SURE)))
    return _SLOPE * sure * (cosines - (_LEVEL + _RISE * signal) * sure)


def cuts(signal: float, sums: np.ndarray, weights: np.ndarray, stays: np.ndarray) -> list[int]:
    """Binary segmentation of one track's looks: those before which it may have changed person.

    `stays` holds the prior log-odds against a switch before each look.
    """
    found, waiting = [], [(0, len(sums))]
    while waiting:
        start, stop = waiting.pop()
        if stop - start < 2:
            continue
        running, weight = np.cumsum(sums[start:stop], axis=0), np.cumsum(weights[start:stop])
        before, after = running[:-1], running[-1] - running[:-1]
        lengths = np.sqrt(np.vecdot(before, before)) * np.sqrt(np.vecdot(after, after))
        cosines = np.vecdot(before, after) / (lengths + 1e-30)
        odds = appearance(signal, cosines, weight[:-1], weight[-1] - weight[:-1])
        odds += stays[start + 1 : stop]
        if odds.min() < _DOUBT:
            found.append(place := start + 1 + int(odds.argmin()))
            waiting += [(start, place), (place, stop)]
    return sorted(found)


def joined(
    signal: float, sums: np.ndarray, weights: np.ndarray, priors: np.ndarray, apart: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Agglomerative clustering, the surest pair first, for as long as one is likelier than not.

    Args:
        signal: as in `Beliefs`.
        sums: (n, width).
        weights: (n,).
        priors: (n, n) log-odds. Those of two groups are the largest between their members.
        apart: (n, n) cannot-links.

    Returns:
        The first member of each one's group, and the probability that it belongs there. That is
        the weakest of the joins in which it was on the lighter side.
    """
    size = len(weights)
    sums, weights, priors = sums.copy(), weights.copy(), priors.copy()
    apart, directions = apart | np.eye(size, dtype=bool), unit_length(sums)
    groups, weakest = np.arange(size), np.full(size, np.inf)
    odds = appearance(signal, directions @ directions.T, weights[:, None], weights) + priors
    odds[apart] = -np.inf
    while odds.flat[best := odds.argmax()] > 0:
        a, b = sorted(divmod(int(best), size))
        lighter = groups == (a if weights[a] < weights[b] else b)
        weakest[lighter] = np.minimum(weakest[lighter], odds[a, b])
        groups[groups == b] = a
        sums[a] += sums[b]
        weights[a] += weights[b]
        directions[a] = sums[a] / (np.linalg.norm(sums[a]) + 1e-30)
        priors[a] = priors[:, a] = np.maximum(priors[a], priors[b])
        apart[a] = apart[:, a] = apart[a] | apart[b]
        apart[:, b] = True
        fresh = appearance(signal, directions @ directions[a], weights[a], weights) + priors[a]
        odds[a] = odds[:, a] = np.where(apart[a], -np.inf, fresh)
        odds[b] = odds[:, b] = -np.inf
    return groups, expit(weakest)
