"""TMA as a `Learner`: pads the data for the solver, reports progress, and checks the result."""

import functools
import warnings
from typing import Any

import jax
import numpy as np

from tma_jax.data.pairs import UNKNOWN
from tma_jax.embedding.whitening import Embedding
from tma_jax.errors import NOTHING_TO_LEARN, FitError
from tma_jax.learners.interface import Learner, Model
from tma_jax.learners.metric import Metric
from tma_jax.learners.tma import admm, matrices
from tma_jax.learners.tma.objective import Projections
from tma_jax.learners.tma.problem import Problem, pair_problem
from tma_jax.learners.tma.settings import EPOCHS_PER_CHECK, TMASettings, has_diverged
from tma_jax.learners.training import TrainingSet
from tma_jax.numerics.compiled import bucket, inner_products, pad_to, precise_jit
from tma_jax.numerics.proximal import psd_factor
from tma_jax.numerics.sharding import device_mesh
from tma_jax.progress import Progress

_PADDED_TO_POOL = 1024
_RANK_NOT_FINAL = (
    "A TMA fit with a strong alpha or beta reached its epoch limit before it converged, so the "
    "penalty has not finished choosing the rank. `epochs` (--epochs) sets the limit."
)
_GOT_WORSE = "A TMA fit ended with a higher objective than it began with. Try a larger rho."
_first_projections = precise_jit(matrices.first_projections, static_argnums=2)
_solve = precise_jit(admm.solve, static_argnames=("epochs", "solver", "loss", "steps", "mesh"))
_adapt = precise_jit(admm.adapt)
_finish = precise_jit(matrices.finish)


@functools.partial(precise_jit, static_argnums=(3, 4, 5))
def _posed(
    samples: jax.Array,
    labels: jax.Array,
    rates: admm.Rates,
    solver: str,
    balanced: bool,
    weigh_people: bool,
) -> tuple[Problem, admm.Rates]:
    """The problem, and the rates with a ρ for it. As one program, they compile half as often."""
    problem = pair_problem(samples, labels, balanced, weigh_people)
    return problem, admm.with_rho(rates, problem, solver)


def metric_of(model: Projections) -> Metric:
    """Eq. 3 in the form that all learners share, without the rows that are zero."""
    similarity, dissimilarity = (np.asarray(rows[rows.any(axis=1)], np.float32) for rows in model)
    own = np.repeat(np.array([0, -0.5], np.float32), [len(similarity), len(dissimilarity)])
    return Metric(np.vstack([similarity, dissimilarity]), np.ones_like(own), own)


def projections_of(metric: Metric) -> Projections:
    rows: Any = metric.projection
    return Projections(rows[metric.own == 0], rows[metric.own != 0])


def _checked_model(
    embedding: Embedding, state: admm.State, history: Any, rates: admm.Rates, settings: TMASettings
) -> Model:
    rho = float(rates.rho)
    eta = 1 / rho if rates.eta is None else float(rates.eta)
    finite = all(np.isfinite(leaf).all() for leaf in jax.tree.leaves((state, history)))
    if not finite or has_diverged(*history.objective[[0, -1]]):
        raise FitError(
            f"Training diverged at eta = {eta:.3g}, rho = {rho:.3g}: lower eta and raise rho, or "
            "leave both unset."
        )
    if not history.rank[-1].any() or max(np.abs(rows).max() for rows in state.model) < 1e-6:
        raise FitError("Training collapsed, with every row of K and P zero: lower alpha and beta.")
    padded = jax.device_get(_finish(state, settings.temper, settings.start_scale))
    metric = metric_of(Projections._make(rows[:, : len(embedding.mean)] for rows in padded))
    converged = bool(settings.has_converged(*history.dual_residual[[0, -1]]))
    # Otherwise the epoch limit is early stopping: further epochs fit the training people alone.
    if not converged and settings.prunes:
        warnings.warn(_RANK_NOT_FINAL, stacklevel=1)
    elif history.objective[-1] > 1.5 * history.objective[0] + 0.01:
        warnings.warn(_GOT_WORSE, stacklevel=1)
    report = {
        "objective": history.objective.tolist(),
        "primal_residual": history.primal_residual.tolist(),
        "dual_residual": history.dual_residual.tolist(),
        "rank": history.rank.tolist(),
        "effective_rank": [len(rows) for rows in projections_of(metric)],
        "converged": converged,
    }
    return Model(embedding, metric, report | {"eta": eta, "rho": rho})


def _embedding(settings: TMASettings, training: TrainingSet) -> Embedding:
    embedding = training.whitened(settings.whitening)
    return embedding if settings.normalize else embedding.linear(training.coordinates)


def _cross_camera_pairs(training: TrainingSet) -> int:
    """The paper's z. Where no labelled pair is known to cross cameras, every one counts."""
    labelled, cameras = training.labels.matrix() != UNKNOWN, training.cameras[training.labelled]
    return int((labelled & (cameras[:, None] != cameras)).sum() or labelled.sum()) // 2


def _fit(
    settings: TMASettings,
    weigh_people: bool,
    training: TrainingSet,
    key: jax.Array,
    previous: Model | None,
    progress: Progress,
) -> Model:
    embedding = _embedding(settings, training)
    samples, rng = embedding(training.coordinates), training.rng(key)
    drawn = training.limited(settings.max_samples, rng)
    drawn.require_both_classes()
    if not samples[drawn.labelled].any():
        raise FitError(NOTHING_TO_LEARN)
    # Shapes follow the pool and not the labels, so that further answers compile nothing.
    enough = max(_PADDED_TO_POOL, 1 << (len(drawn.labelled) - 1).bit_length())
    size, width = bucket(min(len(samples), enough, settings.max_samples)), samples.shape[1]

    options = settings.solve_options(size, _cross_camera_pairs(drawn))

    def posed(part: TrainingSet, rates: admm.Rates) -> tuple[Problem, admm.Rates]:
        padded = pad_to(samples[part.labelled], size, bucket(width))
        labels, cameras = part.labels.matrix(), part.cameras[part.labelled]
        if not settings.same_camera_pairs:
            labels[(cameras[:, None] == cameras) & (cameras >= 0)] = UNKNOWN
        labels = pad_to(labels, size, size)
        return _posed(padded, labels, rates, options["solver"], settings.balances, weigh_people)

    problem, rates = posed(drawn, admm.Rates(*settings.rates()))
    if previous:
        start = [pad_to(rows, *[bucket(width)] * 2) for rows in projections_of(previous.metric)]
    else:  # Only the settings of the start may decide what is compiled.
        only = TMASettings(
            terms=settings.terms, start=settings.start, start_scale=settings.start_scale
        )
        start = jax.device_get(_first_projections(key, problem, only, width))
    model = Projections._make(start)
    state = admm.State(model, model, jax.tree.map(np.zeros_like, model))
    redraws, epochs = drawn is not training, int(settings.most_epochs(warm=previous is not None))
    histories: list[admm.History] = []
    stride = 1 if redraws else EPOCHS_PER_CHECK
    for done in progress(range(0, epochs, stride), "Fitting"):
        if redraws and done:
            problem, _ = posed(training.limited(settings.max_samples, rng), rates)
        # The objectives of different draws cannot be compared, so then ρ stays as it is.
        elif settings.adapts and done:
            state, rates = _adapt(state, histories[-1], rates)
        options |= {"epochs": min(stride, epochs - done), "mesh": device_mesh()}
        state, history = _solve(state, jax.random.fold_in(key, done), problem, rates, **options)
        histories.append(jax.device_get(history))
        first, latest = histories[0].dual_residual[0], histories[-1].dual_residual[-1]
        if settings.stops_early and not redraws and settings.has_converged(first, latest):
            break
    history = jax.tree.map(lambda *parts: np.concatenate(parts), *histories)
    return _checked_model(embedding, jax.device_get(state), history, rates, settings)


def _refresh(settings: TMASettings, training: TrainingSet, previous: Model | None) -> Model:
    """Whitens anew and keeps K and P. It needs no labels, and takes a fraction of a fit."""
    axes = np.eye(training.coordinates.shape[1], dtype=np.float32)
    metric = previous.metric if previous else metric_of(matrices.start_along(axes, settings))
    return Model(_embedding(settings, training), metric, {})


def _carry_over(settings: TMASettings, model: Model, rotation: np.ndarray) -> Model:
    """K and P in a grown subspace: unchanged on old directions, and at their start on new ones."""
    fresh = settings.start_scale**2 * (np.eye(len(rotation)) - inner_products(rotation, rotation))

    def carried(matrix: Any) -> Any:
        if not len(matrix):
            return np.zeros((0, len(rotation)))
        turned = inner_products(rotation, matrix)
        factor = psd_factor(inner_products(turned, turned) + fresh)
        return factor[np.linalg.norm(factor, axis=1) > 1e-2 * settings.start_scale]

    # `_refresh` and `_fit` whiten for themselves, so only the metric needs to be carried.
    metric = metric_of(Projections._make(map(carried, projections_of(model.metric))))
    return Model(Embedding(rotation @ model.embedding.mean), metric, {})


def tma_learner(settings: TMASettings, weigh_people: bool = True) -> Learner:
    return Learner(
        "tma",
        functools.partial(_fit, settings, weigh_people),
        functools.partial(_refresh, settings),
        functools.partial(_carry_over, settings),
    )


def whitening_learner(settings: TMASettings) -> Learner:
    """The baseline that shows what K and P add: Euclidean distance in TMA's embedding."""

    def fit(training: TrainingSet, *_: object) -> Model:
        return Model(_embedding(settings, training), Metric.euclidean(training.width), {})

    return Learner("whitening", fit, refresh=fit)
