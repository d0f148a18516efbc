"""Eq. 1-13 and each fast path against autodiff of the literal equations, in float64."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from tma_jax import InputError
from tma_jax.learners import tma
from tma_jax.learners.tma import admm, low_rank, objective, stochastic
from tma_jax.learners.tma.objective import LOSSES
from tma_jax.learners.tma.problem import pair_problem
from tma_jax.numerics.segments import SEGMENT, scan_in_segments

pytestmark = pytest.mark.usefixtures("float64")
LITERAL_LOSSES = {
    "hinge": lambda m: jnp.maximum(0, 1 - m),
    "logistic": lambda m: jnp.log(1 + jnp.exp(-m)),
}
KEY = jax.random.key(0)


def case(seed, size=14, width=6, rank=4, balanced=True):
    """A problem with two rows of padding, a model, and each labelled pair with its weight."""
    rng = np.random.default_rng(seed)
    samples = rng.normal(size=(size + 2, width)) / width**0.5
    pairs = np.column_stack(np.triu_indices(size, 1))[rng.random(size * (size - 1) // 2) < 0.5]
    labels = np.where(rng.random(len(pairs)) < 0.3, 1, -1)
    counts = np.where(labels > 0, (labels > 0).sum(), (labels < 0).sum())
    weights = 0.5 / counts if balanced else np.full(len(pairs), 1 / len(pairs))
    table = np.zeros((size + 2,) * 2, np.int8)
    table[*pairs.T] = labels
    problem = pair_problem(samples, table + table.T, balanced, weigh_people=False)
    model = tma.Projections(*rng.normal(size=(2, rank, width)) * 0.7)
    return problem, model, (samples[pairs], labels, weights)


def literal_loss(k, p, pair, y, name):
    probe, gallery = pair
    gap = probe - gallery
    return LITERAL_LOSSES[name](y * (probe @ k.T @ k @ gallery - gap @ p.T @ p @ gap / 2))


def literal_risk(k, p, labelled, name):
    pairs, labels, weights = labelled
    return weights @ jax.vmap(lambda pair, y: literal_loss(k, p, pair, y, name))(pairs, labels)


slopes = jax.jit(jax.grad(literal_loss, (0, 1)), static_argnums=4)


def shrink(matrix, threshold):
    return np.array([row * max(0, 1 - threshold / np.linalg.norm(row)) for row in matrix])


def literal_epoch(state, labelled, steps, name, alpha, beta, eta, rho):
    k, p, u, v, lam, psi = state
    full_k, full_p = jax.grad(literal_risk, (0, 1))(k, p, labelled, name)
    if steps is None:
        k, p = u - (lam + full_k) / rho, v - (psi + full_p) / rho
    else:
        k_t, p_t, iterates = k, p, []
        for x, y in steps:
            old_k, old_p = slopes(k, p, x, y, name)
            k_t -= eta * (slopes(k_t, p_t, x, y, name)[0] - old_k + full_k + rho * (k_t - u) + lam)
            p_t -= eta * (slopes(k_t, p_t, x, y, name)[1] - old_p + full_p + rho * (p_t - v) + psi)
            iterates.append((k_t, p_t))
        k, p = np.mean(iterates, axis=0)
    u, v = shrink(k + lam / rho, alpha / rho), shrink(p + psi / rho, beta / rho)
    return [jnp.asarray(x) for x in (k, p, u, v, lam + rho * (k - u), psi + rho * (p - v))]


@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize(
    ("solver", "eta", "rho"),
    [("batch", 1, 2), ("dense", 0.2, 1.5), ("stochastic", 0.5, 2)],
)
def test_epochs_follow_the_printed_equations(name, solver, eta, rho):
    problem, model, labelled = case(len(name))
    rates, options = tma.Rates(0.9, 0.05, eta, rho), {"solver": solver, "loss": LOSSES[name]}
    state, _ = tma.solve(
        tma.init(KEY, problem, model), KEY, problem, rates, epochs=3, steps=100, **options
    )
    expected = [jnp.asarray(x) for x in (*model, *model, 0 * model[0], 0 * model[1])]
    for key in jax.random.split(KEY, 3):
        draws = stochastic.draw_pairs(key, problem, 100)
        steps = zip(np.asarray(problem.samples[draws.pairs]), np.asarray(draws.labels), strict=True)
        expected = literal_epoch(
            expected, labelled, None if solver == "batch" else steps, name, *rates
        )
    np.testing.assert_allclose(jax.tree.leaves(state), expected, atol=1e-10)


@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize("balanced", [True, False])
@pytest.mark.parametrize("blocked", [False, True])
def test_gradient_matches_autodiff(name, balanced, blocked, monkeypatch):
    if blocked:
        monkeypatch.setattr(objective, "_WHOLE_UP_TO", 1)
        monkeypatch.setattr(objective, "_BLOCK", 4)
    problem, model, labelled = case(3, balanced=balanced)
    risk, gradient = jax.value_and_grad(literal_risk, (0, 1))(*model, labelled, name)
    found = objective.risk_and_gradient(
        objective.project(model, problem.samples), problem, LOSSES[name]
    )
    np.testing.assert_allclose(found[0], risk, atol=1e-12)
    np.testing.assert_allclose(found[1], gradient, atol=1e-12)


def test_the_public_hinge_loss_is_what_the_solver_minimises():
    problem, model, (pairs, labels, weights) = case(1)
    _, history = tma.epoch(tma.init(KEY, problem, model), KEY, problem, tma.Rates(0, 0))
    expected = weights @ tma.hinge_loss(model, pairs[:, 0], pairs[:, 1], labels)
    assert history.objective == pytest.approx(float(expected))


@pytest.mark.parametrize("balanced", [True, False])
def test_pairs_are_drawn_by_their_weight_in_the_gradient(balanced):
    problem, _, (_, labels, weights) = case(4, balanced=balanced)
    draws = stochastic.draw_pairs(KEY, problem, 200_000)
    _, first, counts = np.unique(
        np.sort(draws.pairs), axis=0, return_index=True, return_counts=True
    )
    np.testing.assert_allclose(counts / 200_000, weights, rtol=0.08)
    np.testing.assert_array_equal(draws.labels[first], labels)


def test_steps_without_a_gram_matrix_are_the_same(monkeypatch):
    problem, model, _ = case(5)

    def run():
        state, rates = tma.init(KEY, problem, model), tma.Rates(rho=2.0)
        return tma.epoch(state, KEY, problem, rates, solver="stochastic")[0].model

    expected = run()
    monkeypatch.setattr(low_rank, "_GRAM_UP_TO", 0)
    np.testing.assert_allclose(run(), expected, atol=1e-12)


def test_segments_equal_the_plain_scan_with_their_gradients(monkeypatch):
    problem, model, _ = case(7)
    sweeps = []

    def counted(*arguments):
        states, count = scan_in_segments(*arguments)
        jax.debug.callback(sweeps.append, count)
        return states, count

    def moved(eta, margin, samples):
        def loss(score, label):
            return jax.nn.softplus(margin - label * score)

        given = problem._replace(samples=samples)
        options = {"solver": "stochastic", "steps": 700, "loss": loss}
        return tma.epoch(tma.init(KEY, given, model), KEY, given, tma.Rates(eta=eta), **options)

    def results(in_segments):
        monkeypatch.setattr(low_rank, "_runs_in_segments", lambda: in_segments)
        sweep = jax.jit(jax.vmap(lambda eta: moved(eta, 0.5, problem.samples)[0].model))
        slope = jax.jit(jax.grad(lambda *x: moved(*x)[1].dual_residual, (0, 1, 2)))
        return jax.tree.leaves([sweep(jnp.array([0.01, 1.5])), slope(0.3, 0.5, problem.samples)])

    # Three blocks, of which the last is not full.
    monkeypatch.setattr(low_rank, "_BLOCK_BYTES", 8 * SEGMENT * 3 * model[0][:, 0].nbytes)
    monkeypatch.setattr(low_rank, "scan_in_segments", counted)
    for found, expected in zip(results(True), results(False), strict=True):
        assert np.isfinite(expected).all() and np.any(expected)
        np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-12)
    # The seams agree at once at the small η, and not at the large one.
    assert len(sweeps) == 6 and min(sweeps) == 1 and max(sweeps) > 1


def test_the_segments_memory_does_not_grow_with_the_steps():
    steps, rank = 200_000, 631
    shapes = [((632, 4, rank), "f"), ((rank,), "f"), ((steps, 2), "i"), ((steps, 10), "f")]
    arguments = (jax.ShapeDtypeStruct(*shape) for shape in shapes)
    memory = low_rank._segmented.lower(objective.HINGE, *arguments).compile().memory_analysis()
    assert memory.temp_size_in_bytes < low_rank.WORKING_BYTES < 12 * steps * rank / 10


def test_the_designs_example_equals_separate_runs(people):
    features, identities, _ = people(12)
    problem = tma.make_problem(features / np.linalg.norm(features, axis=1)[:, None], identities)

    def trial(key, alpha):
        state = tma.init(key, problem)
        return tma.solve(
            state, key, problem, tma.Rates(alpha=alpha), epochs=20, solver="stochastic",
            loss=optax.losses.hinge_loss,
        )  # fmt: skip

    keys, alphas = jax.random.split(KEY, 2), jnp.array([0.0, 0.01])
    with jax.enable_x64(False):
        states, history = jax.jit(jax.vmap(trial))(keys, alphas.astype("float32"))
        alone = trial(keys[1], 0.01)[0].model
    assert history.objective.shape == (2, 20)
    assert (history.objective[:, -1] < history.objective[:, 0] / 2).all()
    np.testing.assert_allclose([matrix[1] for matrix in states.model], alone, atol=1e-3)


def test_mistakes_fail_at_once():
    problem, model, _ = case(0)
    arguments = (tma.init(KEY, problem, model), KEY, problem)
    with pytest.raises(InputError, match="Unknown solver 'stochastik'"):
        tma.solve(*arguments, solver="stochastik")
    with pytest.raises(InputError, match=r"eta \* rho = 1"):
        tma.epoch(*arguments, tma.Rates(eta=1, rho=2), solver="stochastic")
    with pytest.raises(AssertionError, match="one value per pair"):
        tma.epoch(*arguments, loss=lambda score, label: jnp.mean(score * label))
    with pytest.raises(AssertionError, match="shape"):
        tma.make_problem(np.eye(3), [0, 1])


@pytest.mark.parametrize("solver", ["batch", "stochastic", "dense"])
def test_gradients_through_the_solver_equal_finite_differences(solver, rng):
    problem, _, (pairs, _, _) = case(2)

    def held_out_score(samples, alpha, keep):
        """`keep` switches off columns of the samples, and K."""
        moved = problem._replace(samples=samples * keep[:6])
        start = tma.init(KEY, moved).model
        state = tma.init(KEY, moved, start._replace(similarity=start.similarity * keep[6]))
        options = {"epochs": 3, "solver": solver, "steps": 20, "loss": LOSSES["logistic"]}
        state, history = tma.solve(state, KEY, moved, tma.Rates(alpha, alpha), **options)
        scores = tma.score(state.model, pairs[:, 0] * keep[:6], pairs[:, 1] * keep[:6])
        return scores.mean() + history.objective[-1] + history.primal_residual[-1]

    slope = jax.jit(jax.value_and_grad(held_out_score, (0, 1)))
    for keep in np.array([[1.0] * 7, [1, 1, 1, 0, 0, 0, 1], [1] * 6 + [0]]):
        step = 1e-6 * rng.normal(size=problem.samples.shape)
        by_samples, by_alpha = slope(problem.samples, 0.01, keep)[1]
        ahead, behind = (
            slope(problem.samples + sign * step, 0.01 + sign * 1e-7, keep)[0] for sign in (1, -1)
        )
        predicted = jnp.sum(by_samples * step) + by_alpha * 1e-7
        assert predicted == pytest.approx(float(ahead - behind) / 2, rel=1e-3)


def test_adapting_lowers_the_penalty_to_the_nuclear_norm_and_keeps_the_scores():
    problem, model, (pairs, _, _) = case(6)
    state, rates = tma.init(KEY, problem, model), tma.Rates(rho=1.0)
    falling, rising = (tma.History(jnp.array(x), 0, 0, 0) for x in ([3, 2, 1.0], [3, 1, 2.0]))
    rotated, lowered = admm.adapt(state, falling, rates)
    assert lowered.rho < 1 < admm.adapt(state, rising, rates)[1].rho
    before, after = (tma.score(one.model, pairs[:, 0], pairs[:, 1]) for one in (state, rotated))
    np.testing.assert_allclose(after, before)
    for old, new in zip(model, rotated.sparse, strict=True):
        assert np.linalg.norm(new, axis=1).sum() == pytest.approx(np.linalg.norm(old, "nuc"))
