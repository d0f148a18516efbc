"""From labelled samples to a pruned TMA metric: basis, step size, solver and checks."""

import collections
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
import scipy.sparse.linalg

from tma_jax.data.pairs import DIFFERENT, SAME
from tma_jax.errors import NOTHING_TO_LEARN, FitError
from tma_jax.features.whitening import Basis, whitened_basis
from tma_jax.learners.metric import Metric
from tma_jax.learners.tma import admm
from tma_jax.learners.tma.matrices import start_along, tempered
from tma_jax.learners.tma.objective import Problem, Projections
from tma_jax.learners.tma.problem import make_problem
from tma_jax.learners.tma.settings import TMASettings
from tma_jax.learners.training import Fitted, TrainingSet
from tma_jax.numerics.compiled import bucket, pad_to, precise_jit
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


class _Prepared(NamedTuple):
    inputs: _Inputs
    schedule: admm.Schedule
    redraw: Callable[[], Problem] | None  # the next epoch's samples, where there are too many


def _basis(job: Job) -> Basis:
    training = job.training
    return whitened_basis(
        training.coordinates, training.cameras, training.variation(), job.settings.whitening
    )


def refit_basis(job: Job) -> Fitted:
    """Whitens anew and keeps K and P. It needs no labels, and takes a fraction of a fit."""
    identity = np.eye(job.training.coordinates.shape[1])
    model = job.warm or start_along(identity, job.settings, np.random.default_rng(0))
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


def _prepare(job: Job, basis: Basis) -> _Prepared:
    settings, rng = job.settings, job.rng()
    training = job.training.limited(settings.max_samples, rng)
    training.require_both_classes()
    mapped = basis(training.coordinates)
    samples, labels = mapped[training.labelled], training.labels
    # Shapes follow the pool and not the labels, so that further answers compile nothing.
    enough = max(_PADDED_TO_POOL, 1 << (len(samples) - 1).bit_length())
    capacity = bucket(min(len(mapped), enough, settings.max_samples))
    width = bucket(mapped.shape[1])

    def problem_of(part: TrainingSet) -> Problem:
        padded = pad_to(mapped[part.labelled], len(part.labelled), width)
        lister = None if settings.solver == "batch" else rng
        return make_problem(padded, part.labels, capacity, lister, balanced=settings.balances)

    def redraw() -> Problem:
        return problem_of(job.training.limited(settings.max_samples, rng))

    problem = problem_of(training)
    degrees = [labels.degrees(SAME), labels.degrees(DIFFERENT)]
    moment = (samples.T * (np.asarray(problem.weights) @ degrees / 2).astype("f4")) @ samples
    if not moment.any():
        raise FitError(NOTHING_TO_LEARN)
    # Rows start along the samples' principal axes, where the ℓ2,1 term can tell weak from strong.
    model = job.warm or start_along(np.linalg.eigh(moment)[1].T[::-1], settings, rng)
    state = admm.init(Projections._make(pad_to(matrix, width, width) for matrix in model))
    steps = settings.step_count(capacity, labels.count(SAME) + labels.count(DIFFERENT))
    return _Prepared(
        _Inputs(state, jax.random.key_data(job.key), problem, _rates(moment, settings)),
        admm.Schedule(settings.update, settings.epoch_count(warm=bool(job.warm)), steps),
        redraw if len(samples) < len(job.training.labelled) else None,
    )


@functools.partial(precise_jit, static_argnames=("schedule", "stacked"))
def _solve(
    inputs: _Inputs, done: int, schedule: admm.Schedule, stacked: bool
) -> tuple[admm.State, admm.History]:
    def solve(one: _Inputs) -> tuple[admm.State, admm.History]:
        key = jax.random.fold_in(jax.random.wrap_key_data(one.key), done)
        return admm.solve(one.state, key, one.problem, one.rates, schedule)

    return (jax.vmap(solve) if stacked else solve)(inputs)


def _run(group: list[_Prepared], progress: Progress) -> list[tuple[admm.State, admm.History]]:
    """Several problems run under `vmap`, spread over devices; a single one shards its rows."""
    schedule, stacked, mesh = group[0].schedule, len(group) > 1, device_mesh()
    redraws = [one.redraw for one in group if one.redraw]

    def joined(trees: list[Any]) -> Any:
        return stack_over(trees, mesh) if stacked else trees[0]

    inputs, histories = joined([one.inputs for one in group]), []
    stride = 1 if redraws else _EPOCHS_PER_REPORT
    for done in progress(range(0, schedule.epochs, stride), "Fitting"):
        if redraws and done:
            inputs = inputs._replace(problem=joined([redraw() for redraw in redraws]))
        epochs = min(stride, schedule.epochs - done)
        part = schedule._replace(epochs=epochs, mesh=None if stacked else mesh)
        state, history = _solve(inputs, done, part, stacked)
        inputs = inputs._replace(state=state)
        histories.append(jax.device_get(history))
    whole = jax.tree.map(lambda *parts: np.concatenate(parts, axis=int(stacked)), *histories)
    result = (jax.device_get(inputs.state), whole)
    if not stacked:
        return [result]
    return [jax.tree.map(lambda x, i=i: x[i], result) for i in range(len(group))]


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
    metric = Metric.from_projections(*(tempered(matrix, job.settings) for matrix in kept))
    steps = {"eta": float(rates.eta), "rho": float(rates.rho)}
    return Fitted(basis, metric, report | steps)


def fit_tma(jobs: Sequence[Job], progress: Progress = silent) -> list[Fitted]:
    """Fits each job. Those of one shape and schedule run as one compiled program."""
    bases = [_basis(job) for job in jobs]
    prepared = [_prepare(job, basis) for job, basis in zip(jobs, bases, strict=True)]
    groups = collections.defaultdict(list)
    for index, (inputs, schedule, redraw) in enumerate(prepared):
        groups[schedule, inputs.problem.samples.shape, redraw is None].append(index)
    results: dict[int, tuple[admm.State, admm.History]] = {}
    for members in groups.values():
        solved = _run([prepared[index] for index in members], progress)
        results.update(zip(members, solved, strict=True))
    return [
        _finish(job, bases[i], prepared[i].inputs.rates, results[i]) for i, job in enumerate(jobs)
    ]
