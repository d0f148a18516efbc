"""The SVM learners against libsvm, CVXPY and the KKT conditions of the five appendices."""

import jax
import numpy as np
import pytest
import scipy.io
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from tma_jax import InputError
from tma_jax import sklearn as estimators
from tma_jax.data import neighbours
from tma_jax.data.pairs import PairLabels
from tma_jax.learners import ladf, svm
from tma_jax.learners.svm import SVMSettings, Tuples, fit_svm, fit_svm_path, solver
from tma_jax.learners.svm.fit import SVM_METHODS
from tma_jax.learners.svm.problem import Constraints
from tma_jax.numerics.box_qp import BoxQP, cold_start, solve_box_qp

pytestmark = pytest.mark.usefixtures("float64")
COST, SIZE = 0.7, 50


def case(method, width=4):
    """Matches differ more than non-matches along the first axis, so the PSD constraint binds."""
    rng = np.random.default_rng(width)
    near, far = rng.normal(size=(2, SIZE, width))
    near, far = near * np.r_[1.6, [0.4] * (width - 1)], far * np.r_[0.4, [1.0] * (width - 1)]
    if method == "triplet_svm":
        outer = np.einsum("ni,nj->nij", far, far) - np.einsum("ni,nj->nij", near, near)
        return Constraints(far, near), np.ones(SIZE), outer
    signs = np.where(np.arange(SIZE) < 20, -1.0, 1.0)
    gaps = np.where(signs[:, None] < 0, near, far)
    return Constraints(gaps), signs, np.einsum("ni,nj->nij", gaps, gaps)


def solved(method, width=4):
    constraints, signs, outer = case(method, width)
    options = {"method": method, "tol": 1e-8, "max_rounds": 2000}
    result = jax.device_get(svm.solve(svm.Problem(constraints, signs), COST, **options))
    assert result.converged
    return result, signs, outer


def psd(matrix):
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * values.clip(0)) @ vectors.T


@pytest.mark.parametrize("equality", [False, True])
def test_box_qp_equals_cvxpy(cp, rng, equality):
    factor, linear = rng.normal(size=(30, 8)), rng.normal(size=30)
    upper, signs, matrix = rng.uniform(0.2, 2, 30), rng.choice([-1.0, 1], 30), factor @ factor.T
    problem = BoxQP(
        lambda x: matrix @ x, np.diag(matrix), linear, upper, signs if equality else None
    )
    found = solve_box_qp(problem, cold_start(30, float), 1e-9, 20_000)
    x = cp.Variable(30)
    cost = cp.sum_squares(factor.T @ x) / 2 - linear @ x
    best = cp.Problem(cp.Minimize(cost), [x >= 0, x <= upper] + [signs @ x == 0] * equality)
    best.solve(cp.CLARABEL)
    np.testing.assert_allclose(found.x, x.value, atol=1e-4)
    assert solve_box_qp(problem, found, 1e-7, 20_000).steps < found.steps / 10


@pytest.mark.parametrize(("width", "kernel_form"), [(4, False), (12, True)])
@pytest.mark.parametrize("method", SVM_METHODS)
def test_objective_and_matrix_equal_cvxpy(cp, method, width, kernel_form):
    assert (case(method, width)[0].kernel() is not None) == kernel_form
    result, signs, outer = solved(method, width)
    flat = outer.reshape(SIZE, -1)
    matrix = cp.Variable((width, width), **{"PSD" if method == "pcml" else "symmetric": True})
    entries, bias = cp.vec(matrix, "C"), 0 if method == "triplet_svm" else cp.Variable()
    hinge = cp.sum(cp.pos(1 - cp.multiply(signs, flat @ entries + bias)))
    cone = [entries == flat.T @ cp.Variable(SIZE, nonneg=True)] if method == "ncml" else []
    best = cp.Problem(cp.Minimize(cp.sum_squares(entries) / 2 + COST * hinge), cone)
    assert result.objective == pytest.approx(best.solve(cp.CLARABEL), rel=1e-5)
    np.testing.assert_allclose(result.matrix, psd(matrix.value), atol=1e-3)
    assert np.linalg.eigvalsh(result.matrix).min() > -1e-10


def test_doublet_svm_equals_libsvm_and_the_psd_constraint_binds():
    result, signs, outer = solved("doublet_svm")
    reference = SVC(kernel="linear", C=COST, tol=1e-8).fit(outer.reshape(SIZE, -1), signs)
    unprojected = reference.coef_.reshape(4, 4)
    np.testing.assert_allclose(result.matrix, psd(unprojected), atol=1e-3)
    assert np.linalg.eigvalsh(unprojected).min() < -0.1
    assert solved("pcml")[0].objective > 1.1 * result.objective


@pytest.mark.parametrize("method", SVM_METHODS)
def test_kkt_conditions(method):
    result, signs, outer = solved(method)
    multipliers, matrix, bias = result.multipliers, result.matrix, result.bias
    summed = np.tensordot(multipliers * signs, outer, 1)
    assert 0 <= multipliers.min() <= multipliers.max() <= COST
    if method == "pcml":  # Appendix 1: Y ⪰ 0 and ⟨Y, M⟩ = 0.
        assert np.linalg.eigvalsh(matrix - summed).min() > -1e-8
        assert abs(np.sum((matrix - summed) * matrix)) < 1e-8
    elif method == "ncml":  # Appendices 2 and 3: σ ≥ 0 and σ·μ = 0.
        sigma = np.tensordot(outer, matrix - summed)
        np.testing.assert_allclose(matrix, np.tensordot(result.coefficients, outer, 1), atol=1e-10)
        assert min(sigma.min(), result.coefficients.min()) > -1e-5
        assert np.abs(sigma * result.coefficients).max() < 1e-5
    else:  # Appendices 4 and 5 speak of M before its projection.
        matrix = summed
        bias = solver.best_bias(np.tensordot(outer, matrix), signs) * (method == "doublet_svm")
    assert method == "triplet_svm" or abs(multipliers @ signs) < 1e-9
    excess = signs * (np.tensordot(outer, matrix) + bias) - 1
    assert np.abs(multipliers * excess.clip(0)).max() < 1e-5
    assert np.abs((COST - multipliers) * excess.clip(max=0)).max() < 1e-5


@pytest.mark.parametrize("method", SVM_METHODS)
def test_the_pure_functions_run_under_jit_and_vmap_in_float32(method):
    constraints, signs, _ = case(method)
    samples = np.vstack([np.zeros(4), *(gaps for gaps in constraints[::-1] if gaps is not None)])
    others = np.arange(1, len(samples)).reshape(-1, SIZE).T
    tuples = Tuples(np.c_[np.zeros(SIZE, int), others], signs < 0)

    def fit(samples, tuples, cost):
        return svm.solve(svm.make_problem(samples, tuples), cost, method=method)

    with jax.enable_x64(False):
        results = jax.jit(jax.vmap(fit, (None, None, 0)))(samples, tuples, np.array([0.1, COST]))
    assert results.converged.all() and results.objective[0] < results.objective[1] / 2
    assert results.objective[1] == pytest.approx(solved(method)[0].objective, rel=2e-3)
    with pytest.raises(InputError, match="takes triplets"):
        other = "pcml" if method == "triplet_svm" else "triplet_svm"
        svm.solve(svm.make_problem(samples, tuples), method=other)


def test_a_path_over_c_and_reasons_for_stopping():
    constraints, signs, _ = case("pcml")
    samples = np.vstack([constraints.gaps, np.zeros(4)])
    tuples = Tuples(np.c_[np.arange(SIZE), [SIZE] * SIZE], signs < 0)
    path = fit_svm_path("pcml", samples, tuples, SVMSettings(), [0.1, 3])
    for cost, found in zip([0.1, 3], path, strict=True):
        alone = fit_svm("pcml", samples, tuples, SVMSettings(C=cost))
        assert found.objective == pytest.approx(alone.objective, rel=2e-3)
        assert 0 <= found.gaps[-1] <= 1e-3 * found.objective
    short = fit_svm("pcml", samples, tuples, SVMSettings(max_rounds=2))
    assert (short.stop_reason, len(short.gaps)) == ("max_rounds", 2)
    published = fit_svm("pcml", samples, tuples, SVMSettings(as_published=True))
    assert published.gaps[-1] <= max(0.01 * published.gaps[0], 0.1) < published.gaps[-2]


def test_ladf_equals_libsvm_on_explicit_features(rng):
    samples, pairs = rng.normal(size=(20, 3)), rng.integers(20, size=(60, 2))
    labels = np.repeat([1.0, -1], [20, 40])
    x, y = samples[pairs.T][..., None]
    explicit = np.hstack([x * x.mT + y * y.mT, x * y.mT + y * x.mT]).reshape(60, -1) / 2
    reference = SVC(kernel="linear", class_weight={1: 1, -1: 0.5}, tol=1e-8).fit(explicit, labels)
    metric = ladf.as_metric(*map(np.asarray, ladf.ladf(samples, pairs, labels, 1.0)))
    found = metric.scores(samples, samples)[*pairs.T]
    np.testing.assert_allclose(found, reference.decision_function(explicit), atol=0.1)


def test_neighbours_in_chunks_with_small_classes(rng, monkeypatch):
    monkeypatch.setattr(neighbours, "_BLOCK_ENTRIES", 40)
    samples, classes = rng.normal(size=(13, 3)), np.array([0] * 6 + [1] * 4 + [2, 2, 3])
    labels, expected = PairLabels.from_identities(classes), set()
    for i, sample in enumerate(samples):
        order = np.argsort(np.linalg.norm(samples - sample, axis=1))[1:]
        for same in (True, False):
            expected |= {(i, j, same) for j in order[(classes[order] == classes[i]) == same][:2]}
    pairs, same = neighbours.doublets(samples, labels, 2)
    assert set(zip(*pairs.T, same, strict=True)) == expected
    combined = {(i, h, m) for i, h, a in expected for j, m, b in expected if i == j and a and not b}
    assert set(map(tuple, neighbours.triplets(samples, labels, 2))) == combined


@pytest.mark.parametrize(
    ("name", "objective"),
    [("DoubletSVM", 3148.16), ("PCML", 3148.37), ("NCML", None), ("TripletSVM", None)],
)
def test_pendigits(benchmark_data, name, objective):
    """The objectives are libsvm's and CVXPY's, on doublets that break distance ties otherwise."""
    data = scipy.io.loadmat(benchmark_data / "pendigits" / "PenDigits.mat")
    train, labels = data["Xtrain"].T, data["Ytrain"].ravel()
    model = getattr(estimators, name)(tol=1e-5).fit(train, labels)
    nearest = KNeighborsClassifier(1).fit(model.transform(train), labels)
    assert 1 - nearest.score(model.transform(data["Xtest"].T), data["Ytest"].ravel()) < 0.0225
    assert model.duality_gaps_[-1] <= 1e-5 * model.objective_
    assert objective is None or model.objective_ == pytest.approx(objective, rel=1e-4)
