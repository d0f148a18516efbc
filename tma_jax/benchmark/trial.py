"""A whole trial of the paper (section 4) as one pure function, for `jax.jit` and `jax.vmap`.

Each person has one probe and one gallery image, which fixes every shape. Samples stand in that
order, person after person.
"""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np

from tma_jax.benchmark.protocol import Protocol, plan_trial
from tma_jax.data.samples import Samples, codes
from tma_jax.embedding import Embedding, fit_subspace, fit_whitening
from tma_jax.embedding.subspace import MAX_DIMENSIONS
from tma_jax.errors import InputError
from tma_jax.evaluation.ranking import CMC_RANKS, first_match_ranks
from tma_jax.learners import tma
from tma_jax.learners.calibration import PLATT_PEOPLE
from tma_jax.learners.tma import matrices
from tma_jax.learners.tma.admm import adapt, with_rho
from tma_jax.learners.tma.objective import project, score_vectors
from tma_jax.learners.tma.problem import pair_problem
from tma_jax.learners.tma.settings import EPOCHS_PER_CHECK
from tma_jax.numerics.compiled import precise
from tma_jax.numerics.platt import Platt, fit_platt
from tma_jax.selection.dominant_sets import CONSTRAINED_EPSILON, constrained_set, relevant_sets

_FOLDS = 3
_DEFAULTS = tma.TMASettings()


class Split(NamedTuple):
    """Rows of the features, each array (people, 2): a person's probe, then their gallery image."""

    batches: tuple[Any, ...]  # the first comes labelled
    test: Any


class Trial(NamedTuple):
    """Each field has one entry for each batch, as it stood after that batch's update."""

    cmc: jax.Array  # in percent, at ranks 1 to 50
    map: jax.Array
    answers: jax.Array  # so far, with all of the first batch's pairs


def random_splits(samples: Samples, trials: int = 10, batches: int = 4, seed: int = 0) -> Split:
    """The splits of `tma benchmark`, stacked along a first axis. `paper_trial` has an example."""
    people, cameras = codes(samples.identities), codes(samples.cameras)
    by_person = np.lexsort((cameras, people))
    if not np.array_equal(2 * people[by_person] + cameras[by_person], np.arange(len(samples))):
        raise InputError("The paper's trial needs two cameras, with everyone once in each.")
    images = by_person.reshape(-1, 2)
    plans = [plan_trial(samples, Protocol(seed=seed), trial, batches) for trial in range(trials)]
    splits = [
        Split(tuple(images[np.unique(people[b])] for b in plan.batches), images[people[plan.query]])
        for plan in plans
    ]
    return jax.tree.map(lambda *arrays: np.stack(arrays), *splits)


def _span_coordinates(train: jax.Array, test: jax.Array) -> tuple[jax.Array, jax.Array]:
    """In the PCA subspace, turned so that the first n - 1 directions span the first n samples.

    Each batch then adds directions at the end, and leaves the earlier ones as they are.
    """
    subspace = fit_subspace(train, len(train) - 1)
    train, test = subspace(train), subspace(test)
    axes, _ = jnp.linalg.qr((train[1:] - train[0]).T)
    return (train - train[0]) @ axes, (test - train[0]) @ axes


def _whitened(
    samples: jax.Array, found: jax.Array, used: jax.Array, settings: tma.TMASettings
) -> Embedding:
    """From the people in `used`, with the matches in `found`."""
    person, cameras = np.divmod(np.arange(len(samples)), 2)
    identities, weights = jnp.where(found[person], person, -1), used[person].astype(samples.dtype)
    embedding = fit_whitening(
        samples, identities, cameras, whitening=settings.whitening, weights=weights
    )
    return embedding if settings.normalize else embedding.linear(samples)


def _scores(model: tma.Projections, embedded: jax.Array) -> jax.Array:
    queries, gallery = score_vectors(project(model, embedded))
    return queries @ gallery.T


def _problem(
    embedded: jax.Array, found: jax.Array, labelled: jax.Array, settings: tma.TMASettings
) -> tma.Problem:
    """Labelled samples count as different people, unless their match was found."""
    matches = jnp.diag(found).repeat(2, axis=0).repeat(2, axis=1)
    side = jnp.arange(len(embedded)) % (len(embedded) if settings.same_camera_pairs else 2)
    pairs = labelled[:, None] & labelled & (side[:, None] != side)
    return pair_problem(embedded, jnp.where(matches, 1, -1) * pairs, settings.balances, True)


def _held_out_platt(
    fit: Callable[[tma.Problem], tma.Projections],
    samples: jax.Array,
    found: jax.Array,
    labelled: jax.Array,
    settings: tma.TMASettings,
) -> Platt:
    """Scores thirds of the people in `found`, each by a model fitted without it, until enough."""
    earlier, same = len(found), jnp.eye(len(found), dtype=bool)
    later = (0, len(samples) // 2 - earlier)

    def fold(number: jax.Array) -> tuple[jax.Array, ...]:
        held = jnp.arange(earlier) % _FOLDS == number
        used = ~jnp.pad(held, later)
        embedding = _whitened(samples, jnp.pad(found, later), used, settings)
        embedded = embedding(samples[: 2 * earlier])
        model = fit(_problem(embedded, found, labelled & ~held.repeat(2), settings))
        scored = labelled & held.repeat(2)
        counted = scored[::2, None] & scored[1::2]
        return _scores(model, embedded)[::2, 1::2], counted & same & found, counted & ~same

    enough = min(math.ceil(PLATT_PEOPLE * _FOLDS / earlier), _FOLDS)
    columns = jax.lax.map(fold, jnp.arange(enough))
    return fit_platt(*(column.ravel().astype(samples.dtype) for column in columns))


def _relevant_pairs(scores: jax.Array, platt: Platt) -> jax.Array:
    """Each probe's dominant set, as a mask (probes, gallery)."""
    weights = jax.nn.sigmoid(platt.slope * scores + platt.intercept) * (1 - jnp.eye(len(scores)))
    gallery, probes = weights[1::2, 1::2], weights[::2, 1::2]
    return relevant_sets(constrained_set, gallery, probes, probes > -1, CONSTRAINED_EPSILON)


def _widened(model: tma.Projections, width: int, settings: tma.TMASettings) -> tma.Projections:
    """Unchanged on old directions, and at the start on new ones."""
    fresh = matrices.start_along(jnp.eye(width - model.similarity.shape[1]), settings)
    return jax.tree.map(jax.scipy.linalg.block_diag, model, fresh)


class _Fitting(NamedTuple):
    state: tma.State
    rates: tma.Rates
    epochs: jax.Array
    first_residual: jax.Array
    done: jax.Array


def _fit(
    key: jax.Array,
    rates: tma.Rates,
    settings: tma.TMASettings,
    problem: tma.Problem,
    model: tma.Projections | None = None,
) -> tma.Projections:
    size = len(problem.samples)
    options = settings.solve_options(size, (size // 2) ** 2, warm=model is not None)
    state = tma.init(key, problem, model or matrices.first_projections(key, problem, settings))
    rates, epochs = with_rho(rates, problem, options["solver"]), options.pop("epochs")
    stride = math.gcd(epochs, EPOCHS_PER_CHECK)

    def advance(run: _Fitting) -> _Fitting:
        part = jax.random.fold_in(key, run.epochs)
        state, history = tma.solve(run.state, part, problem, run.rates, epochs=stride, **options)
        first = jnp.where(run.epochs, run.first_residual, history.dual_residual[0])
        done = settings.stops_early & settings.has_converged(first, history.dual_residual[-1])
        state, rates = adapt(state, history, run.rates) if settings.adapts else (state, run.rates)
        return _Fitting(state, rates, run.epochs + stride, first, done)

    zero = jnp.zeros((), problem.samples.dtype)
    start = _Fitting(state, rates, jnp.array(0), zero, jnp.array(False))
    state = jax.lax.while_loop(lambda run: ~run.done & (run.epochs < epochs), advance, start).state
    return tma.finish(state, settings.temper, settings.start_scale)


@precise
def trial_ranks(
    features: jax.Array,
    split: Split,
    key: jax.Array,
    rates: tma.Rates | None,
    settings: tma.TMASettings,
) -> tuple[jax.Array, jax.Array]:
    """After each batch of `paper_trial`: the rank of each test person's match, and the answers."""
    chex.assert_shape([*split.batches, split.test], (None, 2))
    rates, features = rates or tma.Rates(*settings.rates()), jnp.asarray(features)
    train, test = features[jnp.concatenate(split.batches).ravel()], features[split.test.ravel()]
    wide = features.shape[1] > max(MAX_DIMENSIONS, len(train) - 1)
    train, test = _span_coordinates(train, test) if wide else (train, test)
    model, answers, stages = None, jnp.array(0), []
    found = labelled = jnp.zeros(0, bool)  # of each person's match, and of each sample
    ends = itertools.accumulate(map(len, split.batches))
    for batch, end in zip(split.batches, ends, strict=True):
        width, everyone = 2 * end - 1 if wide else train.shape[1], jnp.ones(end, bool)
        samples, asked = train[: 2 * end, :width], jnp.ones((len(batch),) * 2, bool)
        fit = functools.partial(_fit, jax.random.fold_in(key, end), rates, settings)
        if model:
            model = _widened(model, width, settings)
            platt = _held_out_platt(fit, samples, found, labelled, settings)
            so_far = jnp.pad(found, (0, len(batch)))
            embedding = _whitened(samples, so_far, everyone, settings)
            asked = _relevant_pairs(_scores(model, embedding(samples[len(labelled) :])), platt)
        # The oracle: a probe's match is on the diagonal.
        found, answers = jnp.append(found, asked.diagonal()), answers + asked.sum()
        labelled = jnp.append(labelled, jnp.column_stack([asked.any(axis=1), asked.any(axis=0)]))
        embedding = _whitened(samples, found, everyone, settings)
        model = fit(_problem(embedding(samples), found, labelled, settings), model)
        scores = _scores(model, embedding(test[:, :width]))[::2, 1::2]
        stages.append((first_match_ranks(scores, jnp.eye(len(scores), dtype=bool)), answers))
    return jax.tree.map(lambda *values: jnp.stack(values), *stages)


def paper_trial(
    features: jax.Array,
    split: Split,
    key: jax.Array,
    rates: tma.Rates | None = None,
    settings: tma.TMASettings = _DEFAULTS,
) -> Trial:
    """Fits on the first batch. For each later one: Platt, dominant sets, the oracle, an update.

    Args:
        features: (samples, features).
        split: one of `random_splits`.
        key: for the stochastic solver and a random start.
        rates: α, β, η and ρ, which may be traced. Unset, those of `settings`.
        settings: the rest of the learner; static under `jit`. Every sample enters each epoch.

    Returns:
        Accuracy on the test people and the answers given, batch by batch. Nothing leaves the
        device, so a fit that diverges raises no error: it ranks every match last.

    >>> from tma_jax.data import Samples
    >>> people, cameras = np.divmod(np.arange(48), 2)
    >>> rng = np.random.default_rng(0)
    >>> features = rng.normal(size=(24, 8))[people] + rng.normal(size=(48, 8)) / 10
    >>> labels = (x.astype(str) for x in (people, people, cameras, np.full(48, "")))
    >>> splits = random_splits(Samples(*labels), trials=3, batches=2)
    >>> run = jax.jit(jax.vmap(paper_trial, (None, 0, None)))
    >>> trials = run(features, splits, jax.random.key(0))
    >>> trials.cmc[:, -1, 0].round().tolist()
    [100.0, 100.0, 100.0]
    """
    ranks, answers = trial_ranks(features, split, key, rates, settings)
    cmc = jnp.mean(ranks[..., None] <= jnp.arange(1, CMC_RANKS + 1), axis=1)
    return Trial(100 * cmc, 100 * jnp.mean(1 / ranks, axis=1), answers)
