"""From labelled samples to a pruned TMA metric: basis, start, step size, solver and checks."""

import collections
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
import scipy.sparse.linalg

from tma_jax.data.pairs import DIFFERENT, SAME
from tma_jax.errors import FitError
from tma_jax.features.whitening import Basis, whitened_basis
from tma_jax.learners.metric import Metric
from tma_jax.learners.tma import admm
from tma_jax.learners.tma.objective import Problem, Projections
from tma_jax.learners.tma.problem import make_problem
from tma_jax.learners.tma.settings import TMASettings
from tma_jax.learners.training import Fitted, TrainingSet
from tma_jax.numerics.compiled import bucket, inner_products, pad_to, precise_jit
from tma_jax.numerics.proximal import psd_factor
from tma_jax.numerics.sharding import device_mesh, stack_over
from tma_jax.progress import Progress, silent

# 1/ρ as a share of the stability limit that the samples' second moment sets.
_STEP = 0.5
_EPOCHS_PER_REPORT = 10
_PADDED_TO_POOL = 1024


class Job(NamedTuple):
    """One fit. `warm` holds the K and P to restart from."""

    training: TrainingSet
    settings: TMASettings
    key: jax.Array
    warm: Projections | None = None

    def rng(self) -> np.random.Generator:
        return np.random.default_rng(jax.random.key_data(self.key).tolist())


class _Inputs(NamedTuple):
    state: admm.State
    key: jax.Array
    problem: Problem
    rates: admm.Rates


def projections_of(metric: Metric) -> Projections:
    """K and P of a metric that this module fitted."""
    assert metric.projection is not None
    rows: Any = metric.projection
    return Projections(rows[metric.own == 0], rows[metric.own != 0])


def carry_over(model: Projections, rotation: np.ndarray, settings: TMASettings) -> Projections:
    """The model in a grown span: unchanged on old directions, and at its start on new ones."""
    fresh = settings.start_scale**2 * (np.eye(len(rotation)) - inner_products(rotation, rotation))

    def carried(matrix: Any) -> Any:
        if not len(matrix):
            return np.zeros((0, len(rotation)), np.float32)
        turned = inner_products(rotation, matrix)
        factor = psd_factor(inner_products(turned, turned) + fresh).astype(np.float32)
        return factor[np.linalg.norm(factor, axis=1) > 1e-2 * settings.start_scale]

    return Projections(*map(carried, model))


def _start(axes: np.ndarray, settings: TMASettings, rng: np.random.Generator) -> Projections:
    def rows(term: str) -> Any:
        if settings.terms not in ("both", term):
            return axes[:0]
        random = settings.start == "random"
        start = rng.normal(size=axes.shape) / len(axes) ** 0.5 if random else axes
        return (settings.start_scale * start).astype(np.float32)

    return Projections(rows("similarity"), rows("dissimilarity"))


def _basis(job: Job) -> Basis:
    training = job.training
    return whitened_basis(
        training.coordinates, training.cameras, training.variation(), job.settings.whitening
    )


def refit_basis(job: Job) -> Fitted:
    """Whitens anew and keeps K and P. It needs no labels, and takes a fraction of a fit."""
    identity = np.eye(job.training.coordinates.shape[1])
    model = job.warm or _start(identity, job.settings, np.random.default_rng(0))
    return Fitted(_basis(job), Metric.from_projections(*map(np.asarray, model)), {})


def _rates(moment: np.ndarray, settings: TMASettings) -> admm.Rates:
    """Batch steps are stable below 1/‖Σ‖₂. Stochastic ones feed on ⟨x, x′⟩, of size ‖Σ‖_F."""
    rho = settings.rho or (settings.eta and 1 / settings.eta)
    if not rho:
        size = np.linalg.norm(moment)
        if settings.solver == "batch" and len(moment) > 2:
            start = np.random.default_rng(0).normal(size=len(moment))
            size = scipy.sparse.linalg.eigsh(moment, 1, v0=start, tol=1e-3)[0][0]
        rho = size / _STEP
    rates = [settings.alpha, settings.beta, settings.eta or 1 / rho, rho]
    return admm.Rates._make(np.array(rates, np.float32))


def _prepare(job: Job, basis: Basis) -> tuple[_Inputs, admm.Schedule]:
    settings, rng = job.settings, job.rng()
    training = job.training.limited(settings.max_samples, rng)
    training.require_both_classes()
    samples, labels = basis(training.coordinates)[training.labelled], training.labels
    # Shapes follow the pool and not the labels, so that further answers compile nothing.
    pool, size = len(training.coordinates), len(samples)
    enough = max(_PADDED_TO_POOL, 1 << (size - 1).bit_length())
    capacity, width = bucket(min(pool, enough, settings.max_samples)), bucket(samples.shape[1])
    padded = pad_to(samples, capacity, width)
    problem = make_problem(
        padded[:size],
        labels,
        capacity,
        None if settings.solver == "batch" else rng,
        balanced=settings.balanced,
    )
    shares = (
        np.asarray(problem.weights) @ [labels.degrees(SAME), labels.degrees(DIFFERENT)] / 2
    ).astype("f4")
    moment = (samples.T * shares) @ samples
    if not moment.any():
        raise FitError("The labelled samples are all identical, so there is nothing to learn from.")
    # Rows start along the samples' principal axes, where the ℓ2,1 term can tell weak from strong.
    model = job.warm or _start(np.linalg.eigh(moment)[1].T[::-1], settings, rng)
    state = admm.init(Projections._make(pad_to(matrix, width, width) for matrix in model))
    steps = settings.step_count(capacity, labels.count(SAME) + labels.count(DIFFERENT))
    schedule = admm.Schedule(settings.update, settings.epoch_count(warm=bool(job.warm)), steps)
    return _Inputs(state, jax.random.key_data(job.key), problem, _rates(moment, settings)), schedule


@functools.partial(precise_jit, static_argnames=("schedule", "stacked"))
def _solve(
    inputs: _Inputs, done: int, schedule: admm.Schedule, stacked: bool
) -> tuple[admm.State, admm.History]:
    def solve(one: _Inputs) -> tuple[admm.State, admm.History]:
        key = jax.random.fold_in(jax.random.wrap_key_data(one.key), done)
        return admm.solve(one.state, key, one.problem, one.rates, schedule)

    return (jax.vmap(solve) if stacked else solve)(inputs)


def _run(
    group: list[_Inputs], schedule: admm.Schedule, progress: Progress
) -> list[tuple[admm.State, admm.History]]:
    """Several problems run under `vmap`, spread over devices; a single one shards its rows."""
    stacked, mesh = len(group) > 1, device_mesh()
    inputs = stack_over(group, mesh) if stacked else group[0]
    histories = []
    for done in progress(range(0, schedule.epochs, _EPOCHS_PER_REPORT), "Fitting"):
        epochs = min(_EPOCHS_PER_REPORT, schedule.epochs - done)
        part = schedule._replace(epochs=epochs, mesh=None if stacked else mesh)
        state, history = _solve(inputs, done, part, stacked)
        inputs = inputs._replace(state=state)
        histories.append(jax.device_get(history))
    whole = jax.tree.map(lambda *parts: np.concatenate(parts, axis=int(stacked)), *histories)
    result = (jax.device_get(inputs.state), whole)
    if not stacked:
        return [result]
    return [jax.tree.map(lambda x, i=i: x[i], result) for i in range(len(group))]


def _tempered(matrix: np.ndarray, settings: TMASettings) -> np.ndarray:
    """Draws the singular values towards those of the start, and keeps the rank."""
    if settings.temper == 1 or not len(matrix):
        return matrix
    squares, axes = np.linalg.eigh(inner_products(matrix, matrix))
    stretch = np.sqrt(np.maximum(squares, 1e-6 * squares[-1])) / settings.start_scale
    return (axes * stretch ** (settings.temper - 1)).T[::-1] @ matrix


def _finish(job: Job, basis: Basis, rates: admm.Rates, result: tuple[Any, Any]) -> Fitted:
    state, history = result
    finite = all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(result))
    if not finite or history.objective[-1] > 10 * (history.objective[0] + 1):
        raise FitError(
            f"Training diverged at eta = {rates.eta:.3g}, rho = {rates.rho:.3g}: lower eta and "
            "raise rho, or leave both unset."
        )
    # Only U and V become exactly sparse, so their rows say which rows of K and P to keep.
    width = job.training.coordinates.shape[1]
    kept = [k[np.any(u, axis=1), :width] for k, u in zip(state.model, state.sparse, strict=True)]
    if not any(np.abs(matrix).max(initial=0) > 1e-6 for matrix in kept):
        raise FitError("Training collapsed, with every row of K and P zero: lower alpha and beta.")
    report = {name: values.tolist() for name, values in history._asdict().items()}
    metric = Metric.from_projections(*(_tempered(matrix, job.settings) for matrix in kept))
    steps = {"eta": float(rates.eta), "rho": float(rates.rho)}
    return Fitted(basis, metric, report | steps)


def fit_tma(jobs: Sequence[Job], progress: Progress = silent) -> list[Fitted]:
    """Fits each job. Those of one shape and schedule run as one compiled program."""
    bases = [_basis(job) for job in jobs]
    prepared = [_prepare(job, basis) for job, basis in zip(jobs, bases, strict=True)]
    groups = collections.defaultdict(list)
    for index, (inputs, schedule) in enumerate(prepared):
        groups[schedule, inputs.problem.samples.shape].append(index)
    results: dict[int, tuple[admm.State, admm.History]] = {}
    for (schedule, _), members in groups.items():
        solved = _run([prepared[index][0] for index in members], schedule, progress)
        results.update(zip(members, solved, strict=True))
    return [_finish(job, bases[i], prepared[i][0].rates, results[i]) for i, job in enumerate(jobs)]
