"""Eq. 1-13 against a literal NumPy transcription and against autodiff, in float64."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tma_jax.data.pairs import PairLabels
from tma_jax.learners.tma import admm, low_rank, objective, stochastic
from tma_jax.learners.tma.kernel import kernel_steps
from tma_jax.learners.tma.objective import Projections
from tma_jax.learners.tma.problem import make_problem

pytestmark = pytest.mark.usefixtures("float64")


def case(seed, size=14, width=6, rank=4, balanced=True):
    rng = np.random.default_rng(seed)
    samples = rng.normal(size=(size, width)) / width**0.5
    pairs = np.column_stack(np.triu_indices(size, 1))[rng.random(size * (size - 1) // 2) < 0.5]
    labels = np.where(rng.random(len(pairs)) < 0.3, 1, -1)
    counts = np.where(labels > 0, (labels > 0).sum(), (labels < 0).sum())
    weights = 0.5 / counts if balanced else np.full(len(pairs), 1 / len(pairs))
    problem = make_problem(
        samples, PairLabels.from_pairs(size, pairs, labels), size + 2, rng, balanced=balanced
    )
    model = Projections(*rng.normal(size=(2, rank, width)) * 0.7)
    return problem, model, list(zip(samples[pairs], labels, weights, strict=True))


def subgradients(k, p, pair, y):
    probe, gallery = pair
    gap = probe - gallery
    if y * (probe @ k.T @ k @ gallery - gap @ p.T @ p @ gap / 2) >= 1:
        return 0 * k, 0 * p
    both_ways = np.outer(probe, gallery) + np.outer(gallery, probe)
    return -y * k @ both_ways, y * p @ np.outer(gap, gap)


def shrink(matrix, threshold):
    return np.array([row * max(0, 1 - threshold / np.linalg.norm(row)) for row in matrix])


def literal_epoch(state, labelled, steps, alpha, beta, eta, rho):
    k, p, u, v, lam, psi = state
    full_k, full_p = sum(w * np.array(subgradients(k, p, x, y)) for x, y, w in labelled)
    if steps is None:
        k, p = u - (lam + full_k) / rho, v - (psi + full_p) / rho
    else:
        k_t, p_t, iterates = k, p, []
        for x, y in steps:
            old_k, old_p = subgradients(k, p, x, y)
            k_t = k_t - eta * (
                subgradients(k_t, p_t, x, y)[0] - old_k + full_k + rho * (k_t - u + lam / rho)
            )
            p_t = p_t - eta * (
                subgradients(k_t, p_t, x, y)[1] - old_p + full_p + rho * (p_t - v + psi / rho)
            )
            iterates.append((k_t, p_t))
        k, p = np.mean(iterates, axis=0)
    u, v = shrink(k + lam / rho, alpha / rho), shrink(p + psi / rho, beta / rho)
    return k, p, u, v, lam + rho * (k - u), psi + rho * (p - v)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("update", "eta", "rho"),
    [
        ("batch", 1, 2),
        ("dense", 0.2, 1.5),
        ("dense", 0.5, 2),
        ("low_rank", 0.5, 2),
        ("pallas", 0.5, 2),
    ],
)
def test_epochs_follow_the_printed_equations(seed, update, eta, rho):
    problem, model, labelled = case(seed)
    rates, key = admm.Rates(0.9, 0.05, eta, rho), jax.random.key(seed)
    schedule = admm.Schedule(update, epochs=3, steps=150)
    state, _ = jax.jit(admm.solve, static_argnums=4)(
        admm.init(model), key, problem, rates, schedule
    )
    expected = (*model, *model, 0 * model[0], 0 * model[1])
    for epoch_key in jax.random.split(key, 3):
        draws = stochastic.draw_pairs(epoch_key, jax.tree.map(jnp.asarray, problem), 150)
        steps = zip(problem.samples[draws.pairs], np.asarray(draws.labels), strict=True)
        expected = literal_epoch(expected, labelled, None if update == "batch" else steps, *rates)
    np.testing.assert_allclose(jax.tree.leaves(state), expected, atol=1e-10)


@pytest.mark.parametrize("balanced", [True, False])
@pytest.mark.parametrize("blocked", [False, True])
def test_gradient_matches_autodiff(balanced, blocked, monkeypatch):
    if blocked:
        monkeypatch.setattr(objective, "_WHOLE_UP_TO", 1)
        monkeypatch.setattr(objective, "_BLOCK", 4)
    problem, model, labelled = case(3, balanced=balanced)
    pairs, labels, weights = map(np.array, zip(*labelled, strict=True))
    expected = jax.value_and_grad(
        lambda m: weights @ objective.hinge_loss(m, pairs[:, 0], pairs[:, 1], labels)
    )(model)
    found = jax.jit(objective.risk_and_gradient)(objective.project(model, problem.samples), problem)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-12), found, expected)


@pytest.mark.parametrize("balanced", [True, False])
def test_pairs_are_drawn_by_their_weight_in_the_gradient(balanced):
    problem, _, labelled = case(4, balanced=balanced)
    draws = stochastic.draw_pairs(jax.random.key(0), jax.tree.map(jnp.asarray, problem), 200_000)
    pairs, first, counts = np.unique(draws.pairs, axis=0, return_index=True, return_counts=True)
    np.testing.assert_allclose(counts / 200_000, [w for _, _, w in labelled], rtol=0.08)
    np.testing.assert_array_equal(draws.labels[first], problem.relation[*pairs.T])


def test_steps_without_a_gram_matrix_are_the_same(monkeypatch):
    problem, model, _ = case(5)
    arguments = (admm.init(model), jax.random.key(0), jax.tree.map(jnp.asarray, problem))
    settings = (admm.Rates(0.01, 0.01, 0.5, 2.0), admm.Schedule("low_rank", 1, 100))
    expected = admm.epoch(*arguments, *settings)[0].model
    monkeypatch.setattr(low_rank, "_GRAM_UP_TO", 0)
    np.testing.assert_allclose(admm.epoch(*arguments, *settings)[0].model, expected, atol=1e-12)


def test_vmap_across_trials_equals_separate_runs():
    schedule, rates = admm.Schedule("low_rank", 2, 20), admm.Rates(0.01, 0.01, 0.5, 2.0)
    trials = [(admm.init(case(s)[1]), jax.random.key(s), case(s)[0]) for s in range(3)]
    solve = jax.jit(lambda *trial: admm.solve(*trial, rates, schedule)[0].model)
    together = jax.vmap(solve)(*jax.tree.map(lambda *x: jnp.stack(x), *trials))
    for index, trial in enumerate(trials):
        np.testing.assert_allclose([m[index] for m in together], solve(*trial), atol=1e-12)


def test_the_pallas_kernel_lowers_for_nvidia_gpus():
    table, pairs = jnp.zeros((9, 4, 100), jnp.float32), jnp.zeros((5, 2), jnp.int32)
    traced = jax.jit(kernel_steps).trace(table, table[0, 0], pairs, jnp.zeros((5, 10), jnp.float32))
    assert "triton" in traced.lower(lowering_platforms=("cuda",)).as_text()


@pytest.mark.parametrize("rank", [2048, 4096])
def test_wide_scans_equal_the_kernel(rank, rng):
    """One rank on each side of the limit for compiling the scan into one function."""
    table = rng.normal(size=(5, 4, rank)).astype(np.float32) / rank**0.5
    steps = rng.integers(5, size=(9, 2)), rng.normal(size=(9, 10)).astype(np.float32) / 3
    with jax.enable_x64(False):
        found, expected = (
            jax.jit(run)(table, table[0, 0], *steps) for run in (low_rank.scan_steps, kernel_steps)
        )
    np.testing.assert_allclose(found, expected, atol=1e-6)
