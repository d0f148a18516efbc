import numpy as np
import pytest
from sklearn.decomposition import PCA

from tma_jax.data.pairs import PairLabels
from tma_jax.embedding.subspace import grow_subspace
from tma_jax.errors import InputError
from tma_jax.learners import TrainingSet


def test_a_grown_span_keeps_old_samples_and_takes_in_new_directions(rng):
    old, new = rng.normal(size=(2, 15, 80)).astype(np.float32)
    small, _ = grow_subspace(None, old, 64)
    large, rotation = grow_subspace(small, new, 64)
    np.testing.assert_allclose(large.components @ large.components.T, np.eye(29), atol=1e-4)
    np.testing.assert_allclose(small.project(old) @ rotation.T, large.project(old), atol=1e-4)
    np.testing.assert_allclose(large.project(new) @ large.components + large.origin, new, atol=1e-4)


def test_a_bounded_span_is_the_leading_principal_subspace(rng):
    samples = (rng.normal(size=(60, 40)) * np.r_[[9] * 5, [0.3] * 35]).astype(np.float32)
    span, _ = grow_subspace(None, samples, 5)
    overlap = np.abs(span.components @ PCA(5).fit(samples).components_.T)
    np.testing.assert_allclose(overlap, np.eye(5), atol=1e-3)


def test_a_wrong_width_is_named(rng):
    span, _ = grow_subspace(None, rng.normal(size=(5, 9)), 4)
    with pytest.raises(InputError, match=r"7 features.*9"):
        span.project(np.zeros((1, 7)))


def test_total_whitening_is_the_stated_formula(rng):
    samples = rng.normal(size=(50, 6)) @ rng.normal(size=(6, 6))
    found = TrainingSet.from_identities(samples, np.full(50, -1)).whitened("total")(samples)
    components = PCA().fit_transform(samples)
    expected = components / np.sqrt(components.var(axis=0) + 2 * components.var(axis=0).mean())
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    np.testing.assert_allclose(found @ found.T, expected @ expected.T, atol=1e-5)


def test_matched_whitening_brings_matches_together(people):
    features, identities, cameras = people(200)
    training = TrainingSet.from_identities(features, identities, cameras)
    unseen = people(100, first=200)[0]

    def alike(whitening):
        mapped = training.whitened(whitening)(unseen)
        return np.sum(mapped[::2] * mapped[1::2], axis=1).mean()

    assert alike("matched") > alike("total") + 0.15


def test_the_whitening_follows_no_chain_of_matches_between_people():
    # 0 matches 1, and 1 matches 2. A chain would also count the long way from 0 to 2.
    samples, rows = np.array([[0.0], [1], [2], [9]]), np.arange(4)
    relation = np.array([[1, 1, -1, -1], [1, 1, 1, -1], [-1, 1, 1, -1], [-1, -1, -1, 1]], np.int8)
    training = TrainingSet(samples, 0 * rows, rows, PairLabels(rows, relation))
    scatter, matches = training.variation()
    assert scatter.item() == pytest.approx(2 / (2 * 3) ** 0.5)
    chained = TrainingSet.from_identities(samples, np.array([0, 0, 0, 1]))
    assert chained.variation().scatter.item() == pytest.approx(2)
    assert matches == pytest.approx(1 / 2 + 2 / 3 + 1 / 2)
    noise = (12 * samples.var() + scatter.item()) / (4 + matches) + 0.02 * samples.var()
    assert training.whitened().transform.item() == pytest.approx(noise**-0.5, rel=1e-4)
