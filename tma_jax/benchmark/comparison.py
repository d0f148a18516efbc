"""The difference between two methods on the same queries, with its confidence interval."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from tma_jax.benchmark.trial import Trial
from tma_jax.errors import InputError, require_positive

Results = Mapping[str, Any] | Trial
_NORMAL_95 = 1.96


class Comparison(NamedTuple):
    """The first method's accuracy minus the second's, in points, with its 95% interval."""

    difference: float
    low: float
    high: float


def _queries(results: Results, stage: int) -> np.ndarray:
    """Three rows: the trial, the person and the rank of each query that has a match."""
    if isinstance(results, Trial):
        if results.query_ranks.ndim > 3:
            raise InputError("Compare one setting with another: these Trials have several.")
        ranks = np.atleast_2d(np.asarray(results.query_ranks)[..., stage, :])
        people = np.atleast_2d(np.asarray(results.query_people)[..., stage, :])
        stages = [{"query_ranks": r, "query_people": p} for r, p in zip(ranks, people, strict=True)]
    elif "trials" in results:
        stages = [trial[stage] for trial in results["trials"]]
    else:
        raise InputError('These results hold no trials. Of a grid, compare two of its "cells".')
    if "query_ranks" not in stages[0]:
        raise InputError("These results do not hold each query's rank. Run the benchmark again.")
    trials = np.repeat(np.arange(len(stages)), [len(one["query_ranks"]) for one in stages])
    people = np.concatenate([one["query_people"] for one in stages])
    ranks = np.concatenate([one["query_ranks"] for one in stages])
    return np.stack([trials, people, ranks])[:, ranks > 0]


def _clustered_variance(residuals: np.ndarray, clusters: np.ndarray) -> float:
    """The variance of a mean whose terms may depend on each other within a cluster."""
    sums = np.bincount(np.unique(clusters, return_inverse=True)[1], residuals)
    return float(sums @ sums) * len(sums) / max(len(sums) - 1, 1) / len(residuals) ** 2


def compare(
    first: Results,
    second: Results,
    *,
    rank: int = 1,
    stages: tuple[int, int] = (-1, -1),
) -> Comparison:
    """A paired comparison of two results of `run_benchmark`, `results.json` files or `Trial`s.

    A person is queried in several trials, and the queries of a trial share one model. So the
    standard error is clustered both by person and by trial (Cameron, Gelbach and Miller, 2011).
    With one trial, the interval leaves out the variation between training sets.

    Args:
        first: one method's results.
        second: another's, on the same data with the same seed and number of trials.
        rank: compares the share of queries whose match is at this rank or better.
        stages: the index of the stage to take from each. By default, the last.

    >>> def results(ranks):
    ...     return {"trials": [[{"query_ranks": ranks, "query_people": range(100)}]]}
    >>> np.round(compare(results([1] * 60 + [2] * 40), results([1] * 50 + [2] * 50))).tolist()
    [10.0, 4.0, 16.0]
    """
    require_positive(rank=rank)
    ours, theirs = _queries(first, stages[0]), _queries(second, stages[1])
    if not np.array_equal(ours[:2], theirs[:2]):
        raise InputError("A paired comparison needs the same data, seed and number of trials.")
    trials, people = ours[:2]
    gains = 100.0 * (ours[2] <= rank) - 100.0 * (theirs[2] <= rank)
    by_person, by_trial, by_both = (
        _clustered_variance(gains - gains.mean(), clusters)
        for clusters in (people, trials, people * (trials.max() + 1) + trials)
    )
    margin = _NORMAL_95 * (by_person + max(by_trial - by_both, 0)) ** 0.5
    mean = float(gains.mean())
    return Comparison(mean, mean - margin, mean + margin)
