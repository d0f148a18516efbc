"""How good the IDs are, estimated from a person's answers on a small random sample.

Precision is a sample mean: pairs of tracks that share an ID are drawn with equal chances. The
estimators of ER-Evaluation need sampled people resolved in full, which a few pairs cannot give. So
the number of people rests on a model, which is ours:

    people = IDs − IDs that repeat a person + people who are hidden in another's ID
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

LEVEL, _DRAWS = 0.9, 4000
# Priors, set by judgement; the experiment `audit` checks them. The log-odds that an ID's candidate
# is the same person are a + b · the linker's log-odds, and these are the means and spreads.
_INTERCEPT, _SLOPE = (0.0, 1.0), (0.6, 0.25)
# The Beta distribution of the share of repeated IDs whose one candidate is the right one.
_FINDABLE = (6.0, 4.0)
_HIDDEN_POWER, _HIDDEN_SPREAD = 1.5, 0.5


class Estimate(NamedTuple):
    """A value with its 90% interval."""

    value: float
    low: float
    high: float


def systematic_sample(chances: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Places, each as often as its chance says on average. Neighbours are seldom both drawn."""
    running = np.cumsum(chances)
    return np.searchsorted(running, np.arange(rng.random(), running[-1] - 1e-9), "right")


def linked_sample(
    ids: np.ndarray, probabilities: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Pairs (m, 2) of tracks with one ID, from the least sure tracks to the surest.

    Every such pair is as likely as any other. If there are `count` or fewer, all are taken.
    """
    _, group, sizes = np.unique(ids, return_inverse=True, return_counts=True)
    others = sizes[group] - 1
    if others.sum() <= 2 * count:
        linked = np.flatnonzero(others)
        return linked[np.argwhere(np.triu(ids[linked, None] == ids[linked], 1))]
    order = np.lexsort((group, probabilities))
    firsts = order[systematic_sample(count * others[order] / others.sum(), rng)]
    seconds = [rng.choice(np.setdiff1d(np.flatnonzero(ids == ids[n]), n)) for n in firsts]
    return np.c_[firsts, seconds]


def candidate_sample(probabilities: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Places of some IDs, mostly of those whose candidate is neither certain nor hopeless."""
    expected = expit(_INTERCEPT[0] + _SLOPE[0] * _log_odds(probabilities))
    appeal = np.sqrt(expected * (1 - expected)) * (probabilities > 0)
    keys = rng.exponential(size=len(appeal)) / (appeal**2 + 1e-30)
    return np.argsort(keys)[: min(count, np.count_nonzero(appeal))]


def precision(right: int, asked: int, pairs: int) -> Estimate:
    """Wilson's interval. It is exact where all of the `pairs` were asked about."""
    if not asked:
        return Estimate(1.0, float(not pairs), 1.0)
    from scipy.stats import binomtest  # It takes long to import, and few commands need it.

    share = right / asked
    interval = binomtest(right, asked).proportion_ci(LEVEL, "wilson")
    return Estimate(share, *(map(float, interval) if asked < pairs else (share, share)))


def _log_odds(probabilities: np.ndarray) -> np.ndarray:
    return logit(probabilities.clip(1e-4, 1 - 1e-4))


def _repeated_share(
    probabilities: np.ndarray, votes: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Draws from the posterior, by importance resampling of the logistic model's prior."""
    intercepts, slopes = (rng.normal(*prior, (_DRAWS, 1)) for prior in (_INTERCEPT, _SLOPE))
    chances = expit(intercepts + slopes.clip(0) * _log_odds(probabilities)) * (probabilities > 0)
    likelihood = np.where(votes > 0, chances, 1 - chances)[:, votes != 0].prod(axis=1)
    chances = chances[rng.choice(_DRAWS, _DRAWS, p=likelihood / likelihood.sum())]
    found = np.where(votes != 0, votes > 0, rng.random(chances.shape) < chances).sum(axis=1)
    unfindable = rng.negative_binomial(found + 0.3, rng.beta(*_FINDABLE, _DRAWS))
    return (found + unfindable) / len(votes)


def people(
    tracks: int, ids: int, right: int, asked: int, probabilities: np.ndarray, votes: np.ndarray
) -> Estimate:
    """The true number of people.

    Args:
        tracks: how many there are.
        ids: likewise.
        right: of the pairs of `linked_sample`, those that show one person.
        asked: those that were answered.
        probabilities: for all IDs or a random sample, the linker's probability of the likeliest
            larger ID; 0 where there is none.
        votes: for each of those, 1 for the same person, -1 for another, and 0 if nobody has said.
    """
    rng = np.random.default_rng(0)
    wrong_links = (tracks - ids) * rng.beta(asked - right + 0.5, right + 0.5, _DRAWS)
    # The more tracks people have, the likelier a misplaced one belongs to someone who has an ID.
    hiding = (ids / tracks) ** _HIDDEN_POWER * rng.lognormal(0, _HIDDEN_SPREAD, _DRAWS)
    hidden = rng.poisson(wrong_links * hiding.clip(max=1))
    counts = (ids * (1 - _repeated_share(probabilities, votes, rng)) + hidden).clip(1, tracks)
    return Estimate(*np.quantile(counts, [0.5, (1 - LEVEL) / 2, (1 + LEVEL) / 2]).round().tolist())
