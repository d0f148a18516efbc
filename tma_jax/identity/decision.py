"""For each query: who in the gallery it is, if anyone. This is ours, not the papers'.

One pair's threshold is the wrong test against a gallery. Here each candidate competes with the
others and with "nobody", by how much likelier its score is for a match than for a stranger.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from tma_jax.data.pairs import group_sums
from tma_jax.errors import InputError
from tma_jax.numerics.compiled import blocks

SURE = 0.7
_CANDIDATES, _ROWS, _ROUNDS = 32, 256, 60
# Until the queries show otherwise, this share is present. It weighs as so many queries.
_PRESENT, _PRIOR_QUERIES = 0.75, 2000
# The strangers' scores at hand count half once there are this many.
_PRIOR_SCORES = 100
# The best scores tell more than a line through all of them says.
_SHARPNESS = 1.25
# Matches are harder or easier than the calibration's: shares of its separation, and their weights.
_SEPARATIONS = {0.7: 0.3, 1.0: 0.4, 1.3: 0.3}


class Decisions(NamedTuple):
    """One entry a query."""

    status: np.ndarray  # match, unsure or absent
    candidate: np.ndarray  # the likeliest person's best gallery sample; -1 if there is none
    probability: np.ndarray  # that this candidate is the query's person
    absent: np.ndarray  # the probability that nobody in the gallery is
    others: list[dict[int, float]]  # the probabilities of the likeliest people's gallery samples


def _likelihood_ratio(
    sample: np.ndarray, people: int, calibration: Any
) -> Callable[[np.ndarray], np.ndarray]:
    """The calibration gives the separation. The scale comes from the strangers at hand, since a
    new gallery, or a model fitted on more people, shifts every score."""
    rate = max(float(np.clip(4 / people, 0.02, 0.2)), calibration.false_match_rates[0])
    held_out = np.array([calibration.threshold(0.5), calibration.threshold(rate)])
    strangers = 1 - _PRESENT / people  # The highest scores are the matches.
    at_hand = np.quantile(sample, [strangers / 2, strangers * (1 - rate)])
    trust = sample.size / (sample.size + _PRIOR_SCORES) * (people >= 5)
    middle, high = trust * at_hand + (1 - trust) * held_out
    separation = calibration.platt.slope * np.ptp(held_out) / ndtri(1 - rate)

    def ratio(scores: np.ndarray) -> Any:
        standard = (scores - middle) * ndtri(1 - rate) / max(high - middle, 1e-30)
        shifts = ((share * separation, weight) for share, weight in _SEPARATIONS.items())
        return sum(
            w * np.exp((_SHARPNESS * d * (standard - d / 2)).clip(max=25)) for d, w in shifts
        )

    return ratio


def _posteriors(
    ratios: np.ndarray, whose: np.ndarray, rest: np.ndarray, people: int, one_to_one: bool
) -> tuple[np.ndarray, np.ndarray]:
    """With `one_to_one`, belief propagation: a person whom one query claims is lost to others."""
    present, free, unclaimed = _PRESENT, float(people), np.ones_like(ratios)
    for _ in range(_ROUNDS):
        odds = present / (1 - present) / free
        weights = odds * ratios * unclaimed
        total = 1 + odds * rest * free / people + weights.sum(axis=1)
        found = np.sum(1 - 1 / total)
        present = (found + _PRESENT * _PRIOR_QUERIES) / (len(ratios) + _PRIOR_QUERIES)
        if one_to_one:
            claims = odds * ratios / np.maximum(total[:, None] - weights, 1)
            rivals = np.bincount(whose.ravel(), claims.ravel())[whose] - claims
            unclaimed, free = 1 / (1 + rivals.clip(0)), (free + max(people - found, 1)) / 2
    return weights / total[:, None], 1 / total


def decide(
    scores: Any,
    calibration: Any,
    gallery_people: Any = None,
    *,
    one_to_one: bool = False,
    itself: np.ndarray | None = None,
) -> Decisions:
    """Says `match` or `absent` where that has a probability of 0.7, and else `unsure`.

    Args:
        scores: (queries, gallery), from a matcher.
        calibration: that matcher's.
        gallery_people: a label for each gallery sample, where several show one person.
        one_to_one: the queries are different people, so they are decided jointly.
        itself: each query's own place in the gallery, or -1.

    >>> from tma_jax import fit
    >>> rng, people = np.random.default_rng(0), np.arange(200) // 2
    >>> features = rng.normal(size=(100, 16))[people] + rng.normal(size=(200, 16)) / 5
    >>> matcher = fit(features[:120], people[:120])
    >>> scores = matcher.scores(features[[120, 122]], features[123::2])
    >>> decide(scores, matcher.calibration).status.tolist()
    ['absent', 'match']
    """
    if calibration is None:
        raise InputError("Decisions need a calibrated model, fitted on ten or more matched people.")
    queries, size = scores.shape
    labels = np.arange(size) if gallery_people is None else gallery_people
    person = np.unique(labels, return_inverse=True)[1]
    images, itself = np.bincount(person), np.full(queries, -1) if itself is None else itself
    ratio = _likelihood_ratio(scores[:: queries // _ROWS + 1], len(images), calibration)
    kept = []
    for rows in blocks(queries, _ROWS):
        block = np.where(np.arange(size) == itself[rows, None], -np.inf, scores[rows])
        ratios = group_sums(ratio(block).T, person).T / images
        whose = np.argsort(-ratios, axis=1)[:, :_CANDIDATES]
        best = [np.where(person == one[:, None], block, -np.inf).argmax(axis=1) for one in whose.T]
        top = np.take_along_axis(ratios, whose, axis=1)
        kept.append((top, whose, np.column_stack(best), ratios.sum(axis=1) - top.sum(axis=1)))
    top, whose, samples, rest = map(np.concatenate, zip(*kept, strict=True))
    chances, absent = _posteriors(top, whose, rest.clip(0), len(images), one_to_one)
    probability = chances.max(axis=1)
    candidate = np.where(probability > 0, samples[np.arange(queries), chances.argmax(axis=1)], -1)
    status = np.select([probability >= SURE, absent >= SURE], ["match", "absent"], "unsure")
    members = np.split(np.argsort(person, kind="stable"), np.cumsum(images)[:-1])
    others = [
        {int(sample): chance for one, chance in zip(*row, strict=True) for sample in members[one]}
        for row in zip(whose.tolist(), chances.tolist(), strict=True)
    ]
    return Decisions(status, candidate, probability, absent, others)
