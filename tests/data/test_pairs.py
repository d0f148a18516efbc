import itertools

import numpy as np
import pytest

from tma_jax.data.pairs import PairLabels
from tma_jax.data.splits import split_identities


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("label", [1, -1])
def test_groups_equal_a_literal_list_of_pairs(seed, label):
    rng = np.random.default_rng(seed)
    groups = np.r_[np.arange(5), rng.integers(5, size=12)]
    relation = np.triu(rng.integers(-1, 2, (5, 5)), 1)
    labels = PairLabels(groups, (relation + relation.T + np.eye(5)).astype(np.int8))
    expected = [
        pair
        for pair in itertools.combinations(range(17), 2)
        if labels.relation[*groups[list(pair)]] == label
    ]
    assert sorted(map(tuple, np.sort(labels.pairs(label, 999, rng)).tolist())) == expected
    assert set(map(tuple, np.sort(labels.pairs(label, 5, rng)).tolist())) <= set(expected)
    assert labels.count(label) == len(expected)
    samples = rng.normal(size=(17, 3))
    gaps = np.array([samples[i] - samples[j] for i, j in expected]).reshape(-1, 3)
    np.testing.assert_allclose(labels.scatter(samples, label), gaps.T @ gaps, atol=1e-9)


def test_splits_are_seeded_and_share_no_identity():
    people = np.repeat(np.arange(20), 3)
    train, test = split_identities(people, 0, 0)
    assert len(train) == len(test) == 30
    assert not set(people[train]) & set(people[test])
    np.testing.assert_array_equal(train, split_identities(people, 0, 0)[0])
    assert set(train) != set(split_identities(people, 0, 1)[0])


@pytest.mark.parametrize("label", [1, -1])
def test_evened_covariance_equals_a_literal_weighted_mean(rng, label):
    people = np.repeat(np.arange(4), [2, 2, 2, 10])
    samples, weights = rng.normal(size=(16, 3)), np.where(people == 3, 0.4, 1)
    i, j = np.nonzero(np.triu((people[:, None] == people) == (label == 1), 1))
    gaps, pairs = samples[i] - samples[j], weights[i] * weights[j]
    found = PairLabels.from_identities(people).evened().covariance(samples, label)
    np.testing.assert_allclose(found, (gaps.T * pairs) @ gaps / pairs.sum())
