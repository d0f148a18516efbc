import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.optimize
from sklearn.linear_model import LogisticRegression

from tma_jax.learners.calibration import binned_platt
from tma_jax.numerics import compiled
from tma_jax.numerics.compiled import bucket
from tma_jax.numerics.proximal import group_soft_threshold, project_psd, psd_factor
from tma_jax.numerics.replicator import replicate


def test_group_soft_threshold_minimises_its_objective(rng, float64):
    matrix = rng.normal(size=(4, 3)) * [[2], [1], [0.05], [0]]
    shrunk = np.asarray(group_soft_threshold(matrix, 0.4))
    for row, found in zip(matrix, shrunk, strict=True):
        best = scipy.optimize.minimize(
            lambda x, row=row: np.sum((x - row) ** 2) / 2 + 0.4 * np.linalg.norm(x),
            row,
            method="Nelder-Mead",
            options={"xatol": 1e-8, "fatol": 1e-12},
        )
        np.testing.assert_allclose(found, best.x, atol=1e-5)
    assert not shrunk[2:].any()


@pytest.mark.parametrize("seed", range(3))
def test_psd_projection_satisfies_moreau(seed, float64):
    matrix = np.random.default_rng(seed).normal(size=(6, 6))
    matrix += matrix.T
    inside = np.asarray(project_psd(matrix))
    assert np.linalg.eigvalsh(inside).min() > -1e-12
    assert np.linalg.eigvalsh(matrix - inside).max() < 1e-12
    assert abs(np.sum(inside * (matrix - inside))) < 1e-10
    np.testing.assert_allclose(psd_factor(matrix).T @ psd_factor(matrix), inside, atol=1e-12)


@pytest.mark.parametrize("scale", [1e-3, 1, 1e4])
def test_platt_agrees_with_balanced_logistic_regression(rng, scale):
    same = rng.random(40_000) < 0.1
    scores = rng.normal(size=len(same)) + 2 * same + 5
    reference = LogisticRegression(C=1e9, class_weight="balanced").fit(scores[:, None], same)
    found = binned_platt(scores * scale, same).probability(scores * scale)
    np.testing.assert_allclose(found, reference.predict_proba(scores[:, None])[:, 1], atol=5e-3)


def test_platt_survives_separation():
    low, high = binned_platt(np.arange(4.0), np.arange(4) > 1).probability(np.array([0, 3]))
    assert 0.05 < low < 0.5 < high < 0.95


def test_replicator_finds_the_clique():
    weights = np.full((6, 6), 0.1)
    weights[:3, :3] = 1
    np.fill_diagonal(weights, 0)
    state = replicate(lambda h: jnp.asarray(weights) @ h, jnp.full(6, 1 / 6), 1e-7)
    np.testing.assert_allclose(state.participation, [1 / 3] * 3 + [0] * 3, atol=1e-4)
    assert state.objective == pytest.approx(2 / 3, abs=1e-4)  # Motzkin and Straus: 1 - 1/3


def test_buckets_are_few_and_tight():
    padded = np.array([bucket(size) for size in range(1, 5000)])
    assert (padded >= np.arange(1, 5000)).all()
    assert (padded[128:] <= 1.25 * np.arange(129, 5000)).all()
    assert len(set(padded)) < 30


def test_a_row_whose_square_underflows_is_shrunk_to_zero():
    assert not group_soft_threshold(jnp.full((1, 3), 1e-25, jnp.float32), 0.01).any()


def test_similar_sizes_compile_nothing_new(rng, compilations, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(compiled, "_WORTH_COMPILING", 0)
    counts = []
    for rows in (520, 521, 530):
        matrix = rng.normal(size=(rows, rows + 3)).astype(np.float32)
        halved = compiled.converted(matrix, np.float16)
        np.testing.assert_array_equal(halved, matrix.astype(np.float16))
        products = compiled.inner_products(matrix, matrix[1:])
        np.testing.assert_allclose(products, matrix @ matrix[1:].T, atol=1e-3)
        counts.append(len(compilations))
    assert 0 < counts[0] == counts[-1]
