"""The learners other than TMA, each in the basis that suits it."""

import numpy as np

from tma_jax.data.pairs import DIFFERENT, SAME
from tma_jax.errors import FitError
from tma_jax.features.whitening import Basis, principal_basis
from tma_jax.learners import gaussian, ladf
from tma_jax.learners.metric import Metric
from tma_jax.learners.mlapg import mlapg
from tma_jax.learners.svm.fit import SVMSettings, fit_svm, nearest_tuples
from tma_jax.learners.training import Fitted, TrainingSet
from tma_jax.numerics.compiled import double_precision
from tma_jax.numerics.proximal import psd_factor

# MLAPG and LADF hold a samples x samples matrix.
_MAX_GRID_SAMPLES = 2048
_LADF_PAIRS, _LADF_COST = 30_000, 10.0


def euclidean(training: TrainingSet) -> Fitted:
    zeros = np.zeros(training.coordinates.shape[1], np.float32)
    return Fitted(Basis(zeros, None, normalise=False), Metric(None, zeros + 2, zeros - 1), {})


def _from_factor(basis: Basis, factor: np.ndarray, bias: float = 0.0, **report: object) -> Fitted:
    lengths = np.linalg.norm(factor, axis=1)
    if not lengths.max() > 1e-12:
        raise FitError("Training collapsed to a zero matrix: try a larger C or another method.")
    return Fitted(basis, Metric.from_factor(factor[lengths > 1e-5 * lengths.max()], bias), report)


def xqda(training: TrainingSet) -> Fitted:
    basis = principal_basis(training.coordinates)
    return _from_factor(basis, gaussian.xqda(basis(training.samples), training.labels))


def kissme(training: TrainingSet, dimensions: int) -> Fitted:
    basis = principal_basis(training.coordinates, dimensions)
    return _from_factor(basis, gaussian.kissme(basis(training.samples), training.labels))


def fit_mlapg(training: TrainingSet, rng: np.random.Generator) -> Fitted:
    mean, axes, _ = principal = principal_basis(training.coordinates)
    variances = principal(training.coordinates).var(axis=0)
    # Its authors use plain principal components; damping the strongest cross-validates better.
    basis = Basis(mean, axes / np.sqrt(1 + variances / variances.mean() / 2)[:, None], False)
    training = training.limited(_MAX_GRID_SAMPLES, rng)
    groups, relation = training.labels
    labels = relation[np.ix_(groups, groups)] * ~np.eye(len(groups), dtype=bool)
    cameras = training.cameras[training.labelled]
    across = labels * (cameras[:, None] != cameras)
    if (across == SAME).any() and (across == DIFFERENT).any():  # Its authors' cross-view pairs.
        labels = across
    matrix, threshold, loss = mlapg(basis(training.samples), labels.astype(np.float32))
    return _from_factor(basis, psd_factor(matrix), threshold, objective=float(loss))


def _softly_whitened(training: TrainingSet, dimensions: int) -> Basis:
    """Unit-length samples give one C the same meaning on any features."""
    mean, axes, _ = basis = principal_basis(training.coordinates, dimensions)
    variances = basis(training.coordinates).var(axis=0)
    return Basis(mean, axes / np.sqrt(variances + variances.mean())[:, None], normalise=True)


def fit_ladf(training: TrainingSet, dimensions: int, rng: np.random.Generator) -> Fitted:
    basis, training = (
        _softly_whitened(training, dimensions),
        training.limited(_MAX_GRID_SAMPLES, rng),
    )
    lists = [training.labels.pairs(label, _LADF_PAIRS, rng) for label in (SAME, DIFFERENT)]
    labels = np.repeat([1.0, -1.0], [len(pairs) for pairs in lists])
    samples = basis(training.samples).astype(np.float64)
    with double_precision():
        own, cross, bias = map(np.asarray, ladf.ladf(samples, np.vstack(lists), labels, _LADF_COST))
    return Fitted(basis, ladf.as_metric(own, cross, float(bias)), {})


def svm(method: str, training: TrainingSet, dimensions: int, settings: SVMSettings) -> Fitted:
    basis = _softly_whitened(training, dimensions)
    samples = basis(training.samples)
    tuples = nearest_tuples(method, samples, training.labels, settings.n_neighbors)
    report = fit_svm(method, samples, tuples, settings)._asdict()
    return _from_factor(basis, psd_factor(report.pop("matrix")), -report.pop("bias"), **report)
