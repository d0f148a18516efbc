"""The learners other than TMA, each in the embedding that suits it."""

import jax
import numpy as np

from tma_jax.data.pairs import DIFFERENT, SAME
from tma_jax.embedding.whitening import Embedding, principal_embedding
from tma_jax.errors import FitError
from tma_jax.learners import gaussian, ladf
from tma_jax.learners.interface import Model
from tma_jax.learners.metric import Metric
from tma_jax.learners.mlapg import mlapg
from tma_jax.learners.svm.fit import SVMSettings, fit_svm, nearest_tuples
from tma_jax.learners.training import TrainingSet
from tma_jax.numerics.compiled import double_precision
from tma_jax.numerics.proximal import psd_factor

# MLAPG and LADF hold a samples x samples matrix.
_MAX_GRID_SAMPLES = 2048
_LADF_PAIRS, _LADF_COST = 30_000, 10.0


def euclidean(training: TrainingSet, _: object) -> Model:
    origin = np.zeros(training.width, np.float32)
    return Model(Embedding(origin), Metric.euclidean(training.width), {})


def _from_factor(
    embedding: Embedding, factor: np.ndarray, bias: float = 0.0, **report: object
) -> Model:
    lengths = np.linalg.norm(factor, axis=1)
    if not lengths.max() > 1e-12:
        raise FitError("Training collapsed to a zero matrix: try a larger C or another method.")
    return Model(
        embedding, Metric.from_factor(factor[lengths > 1e-5 * lengths.max()], bias), report
    )


def xqda(regularization: float | None, training: TrainingSet, _: object) -> Model:
    embedding = principal_embedding(training.coordinates)
    factor = gaussian.xqda(embedding(training.samples), training.labels, regularization)
    return _from_factor(embedding, factor)


def kissme(dimensions: int, training: TrainingSet, _: object) -> Model:
    embedding = principal_embedding(training.coordinates, dimensions)
    return _from_factor(embedding, gaussian.kissme(embedding(training.samples), training.labels))


def fit_mlapg(training: TrainingSet, rng: np.random.Generator) -> Model:
    mean, axes, _ = principal = principal_embedding(training.coordinates)
    variances = principal(training.coordinates).var(axis=0)
    # Its authors use plain principal components; damping the strongest cross-validates better.
    embedding = Embedding(
        mean, axes / np.sqrt(1 + variances / variances.mean() / 2)[:, None], False
    )
    training = training.limited(_MAX_GRID_SAMPLES, rng)
    labels, cameras = training.labels.matrix(), training.cameras[training.labelled]
    across = labels * (cameras[:, None] != cameras)
    if (across == SAME).any() and (across == DIFFERENT).any():  # Its authors' cross-view pairs.
        labels = across
    matrix, threshold, loss = mlapg(embedding(training.samples), labels.astype(np.float32))
    return _from_factor(embedding, psd_factor(matrix), threshold, objective=float(loss))


def _softly_whitened(training: TrainingSet, dimensions: int) -> Embedding:
    """Unit-length samples give one C the same meaning on any features."""
    mean, axes, _ = embedding = principal_embedding(training.coordinates, dimensions)
    variances = embedding(training.coordinates).var(axis=0)
    return Embedding(mean, axes / np.sqrt(variances + variances.mean())[:, None], normalise=True)


def fit_ladf(dimensions: int, training: TrainingSet, rng: np.random.Generator) -> Model:
    embedding = _softly_whitened(training, dimensions)
    training = training.limited(_MAX_GRID_SAMPLES, rng)
    lists = [training.labels.pairs(label, _LADF_PAIRS, rng) for label in (SAME, DIFFERENT)]
    labels = np.repeat([1.0, -1.0], [len(pairs) for pairs in lists])
    samples = embedding(training.samples).astype(np.float64)
    with double_precision():
        own, cross, bias = map(np.asarray, ladf.ladf(samples, np.vstack(lists), labels, _LADF_COST))
    return Model(embedding, ladf.as_metric(own, cross, float(bias)), {})


def svm(
    method: str,
    dimensions: int,
    settings: SVMSettings,
    training: TrainingSet,
    rng: np.random.Generator,
) -> Model:
    embedding = _softly_whitened(training, dimensions)
    samples = embedding(training.samples)
    tuples = nearest_tuples(method, samples, training.labels, settings.n_neighbors)
    # With one match each, the nearest miss is often nearer than the hit, and such tuples alone
    # teach a warped metric. Neighbours among random points add a fair sample of the misses.
    if np.median(training.labels.degrees(SAME)) <= 1 and not settings.as_published:
        points = rng.normal(size=samples.shape)
        drawn = nearest_tuples(method, points, training.labels, settings.n_neighbors)
        tuples = jax.tree.map(lambda *parts: np.concatenate(parts), tuples, drawn)
    found = fit_svm(method, samples, tuples, settings)
    report = {"objective": found.objective, "gaps": found.gaps, "stop_reason": found.stop_reason}
    return _from_factor(embedding, psd_factor(found.matrix), -found.bias, **report)
