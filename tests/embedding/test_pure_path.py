"""The whole model as pure functions: against `fit`, its formula, and finite differences."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg

import tma_jax
from tma_jax.embedding import fit_subspace, fit_whitening
from tma_jax.learners import tma


def pure_scores(features, identities, cameras, unseen, dimensions=1024, epochs=40):
    key, subspace = jax.random.key(0), fit_subspace(features, dimensions)
    whitening = fit_whitening(subspace(features), identities, cameras)
    problem = tma.make_problem(whitening(subspace(features)), identities, balanced=False)
    state, _ = tma.solve(tma.init(key, problem), key, problem, epochs=epochs)
    embedded = whitening(subspace(unseen))
    return tma.score(tma.finish(state), embedded[:, None], embedded)


@pytest.mark.parametrize("dimensions", [64, 16])
def test_it_gives_the_scores_of_fit_under_jit_and_vmap(people, dimensions):
    features, identities, cameras = people(40)
    unseen = people(10, first=500)[0]
    labellings = np.stack([7 * identities, np.where(identities < 20, identities, -1)])
    run = jax.jit(jax.vmap(pure_scores, (None, 0, None, None, None)), static_argnums=4)
    found = run(features, labellings, cameras, unseen, dimensions)
    settings = tma_jax.LearnerSettings(
        max_dimensions=dimensions, tma=tma_jax.TMASettings(epochs=40)
    )
    for labels, scores in zip(labellings, found, strict=True):
        matcher = tma_jax.fit(features, labels, cameras, settings, calibrated=False)
        np.testing.assert_allclose(scores, matcher.scores(unseen, unseen), atol=0.01)
    assert np.abs(found[0] - found[1]).max() > 0.1


@pytest.mark.parametrize("array", [np.asarray, jnp.asarray])
def test_the_whitening_is_the_stated_formula(people, array):
    samples, identities, cameras = people(12, cameras=3, width=6)
    identities = np.where(identities < 9, identities, -1)
    total, unit = np.cov(samples.T, bias=True), samples.var(axis=0).mean() * np.eye(6)
    scatter = sum(2 * np.cov(samples[identities == person].T) for person in range(9))
    means = np.array([samples[cameras == camera].mean(axis=0) for camera in range(3)])
    noise = (4 * (total + 2 * unit) + scatter) / (4 + 18) + np.cov(means.T, bias=True) + 0.02 * unit
    found = fit_whitening(array(samples), identities.astype(str), cameras).transform
    np.testing.assert_allclose(found, np.linalg.inv(scipy.linalg.sqrtm(noise)), atol=1e-4)


def assert_gradient_is_right(function, point, rng):
    function, direction = jax.jit(jax.value_and_grad(function)), rng.normal(size=point.shape)
    above, below = (float(function(point + step * direction)[0]) for step in (1e-6, -1e-6))
    slope = float(np.sum(function(point)[1] * direction))
    assert abs(slope) > 1e-3
    assert slope == pytest.approx((above - below) / 2e-6, rel=1e-4)


@pytest.mark.parametrize("whitening", ["matched", "discriminant", "total"])
def test_gradients_are_exact_where_eigenvalues_repeat(whitening, rng, float64):
    # The corners of a simplex: every principal component has the same variance.
    samples, identities = np.eye(8, 12), np.arange(8) // 2
    unseen, weights = rng.normal(size=(5, 12)), rng.normal(size=(5, 5))

    def measure(samples):
        subspace = fit_subspace(samples, 10)
        embed = fit_whitening(subspace(samples), identities, whitening=whitening)
        return jnp.sum(embed(subspace(unseen)) @ embed(subspace(unseen)).T * weights)

    assert_gradient_is_right(measure, samples, rng)


def test_the_gradient_of_the_whole_path_equals_finite_differences(people, rng, float64):
    features, identities, cameras = people(6, width=16)
    unseen = people(3, first=500, width=16)[0]

    def measure(features):
        return jnp.trace(pure_scores(features, identities, cameras, unseen, 12, 3)[::2, 1::2])

    assert_gradient_is_right(measure, features.astype(float), rng)


def test_gradients_are_finite_with_copies_and_constant_features(people):
    features, identities, cameras = people(6, width=16)
    features[:, :3], features[1], features[4:6] = 0, features[0], features[2]

    def measure(features):
        return jnp.trace(pure_scores(features, identities, cameras, features, 12, 3))

    slopes = jax.jit(jax.grad(measure))(features)
    assert np.isfinite(slopes).all() and np.abs(slopes).max() > 0


@pytest.mark.parametrize("method", ["tma", "xqda+euclidean"])
def test_a_fitted_matcher_is_a_pytree_that_scores_under_jit_and_grad(people, rng, method):
    matcher = tma_jax.fit(*people(40), tma_jax.LearnerSettings(method, max_dimensions=16))
    queries, gallery = np.split(people(4, first=500)[0], 2)
    expected = matcher.scores(queries, gallery)
    found = jax.jit(tma_jax.Matcher.scores)(matcher, queries, gallery)
    np.testing.assert_allclose(found, expected, atol=1e-4)
    np.testing.assert_allclose(jax.jit(matcher.embed)(queries), matcher.embed(queries), atol=1e-5)
    slopes = jax.grad(lambda queries: matcher.scores(queries, gallery).sum())(queries)
    step = 0.01 * rng.normal(size=queries.shape)
    change = matcher.scores(queries + step, gallery) - matcher.scores(queries - step, gallery)
    assert np.sum(slopes * step) == pytest.approx(change.sum() / 2, rel=0.02)
    in_weights = jax.grad(lambda matcher: matcher.scores(queries, gallery).sum())(matcher)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(in_weights))
    assert in_weights.parts[0].span.components.any()
    assert jax.device_put(matcher).parts[0].models[0].report == matcher.parts[0].models[0].report
