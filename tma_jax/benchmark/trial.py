"""A whole trial of the paper (section 4) as one pure function, for `jax.jit` and `jax.vmap`.

It takes the steps of an `Adapter`. Where that leaves samples out, this keeps them under a mask,
so that no shape depends on the data.
"""

import functools
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np

from tma_jax.adaptation.learning import CALIBRATION_FOLDS
from tma_jax.benchmark.splits import PADDING, Split, require_size
from tma_jax.data.pairs import TIMES_THE_TYPICAL
from tma_jax.embedding import Embedding, fit_whitening
from tma_jax.embedding.subspace import MAX_DIMENSIONS
from tma_jax.errors import require_choice
from tma_jax.evaluation.ranking import CMC_RANKS, match_ranks
from tma_jax.learners import tma
from tma_jax.learners.calibration import MIN_PAIRS, PLATT_PEOPLE, calibration_folds
from tma_jax.learners.tma import matrices
from tma_jax.learners.tma.objective import project, score_vectors
from tma_jax.learners.tma.problem import pair_problem
from tma_jax.learners.tma.pure_fit import fit_projections
from tma_jax.numerics.compiled import opaque, precise
from tma_jax.numerics.platt import Platt, fit_platt
from tma_jax.numerics.spectral import in_turn_on_cpu
from tma_jax.selection import STRATEGIES, Candidates, SelectorSettings
from tma_jax.selection.pool import sides_of, uncalibrated
from tma_jax.selection.strategies import Strategy

_DEFAULTS = tma.TMASettings()
# As a share of the mean squared length. It lets images repeat, and is far below the whitening's.
_RIDGE = 1e-4


class Trial(NamedTuple):
    """Each field has one entry for each batch, as it stood after that batch's update."""

    cmc: jax.Array  # in percent, at ranks 1 to 50
    map: jax.Array
    answers: jax.Array  # so far, with all of the first batch's pairs
    query_ranks: jax.Array  # of each query's best match; 0 for padding, and without a match
    query_people: jax.Array  # numbers each query's person


class Update(NamedTuple):
    """How the queries fared after an update."""

    ranks: jax.Array  # (queries,)
    average_precisions: jax.Array  # (queries,)
    people: jax.Array  # (queries,)
    answers: jax.Array
    failed: jax.Array  # whether the fit diverged or collapsed


class _Images(NamedTuple):
    """Each field is (n,). Padding repeats the first image of its batch, and is not `real`."""

    rows: jax.Array
    people: jax.Array
    cameras: jax.Array
    real: jax.Array


class _Training(NamedTuple):
    """The n images so far, and what the answers say about them."""

    samples: jax.Array  # (n, dimensions)
    cameras: jax.Array
    used: jax.Array  # neither padding nor held out
    person: jax.Array  # the first image that is known to show the same person; -1 is unlabelled

    def pairs(self) -> tuple[jax.Array, jax.Array]:
        """Masks (n, n) of the pairs that are labelled or presumed different, and of the matches."""
        labelled = self.used & (self.person >= 0)
        known = labelled[:, None] & labelled & ~jnp.eye(len(labelled), dtype=bool)
        return known, known & (self.person[:, None] == self.person)

    def firsts(self) -> jax.Array:
        return self.person == jnp.arange(len(self.person))


def _with_labels(split: Split, size: int) -> Split:
    """Where they are left out, each line is a person and each column a camera."""
    lines = jnp.concatenate([*split.batches, split.test])
    places, blank = jnp.where(lines == PADDING, size, lines), jnp.full(size, -1)
    usual = {"people": lines[:, :1], "cameras": jnp.arange(2), "arrival": 0}
    missing: dict[str, Any] = {
        name: blank.at[places].set(values, mode="drop")
        for name, values in usual.items()
        if getattr(split, name) is None
    }
    return jax.tree.map(jnp.asarray, split._replace(**missing))


def _images(split: Split, rows: jax.Array) -> _Images:
    filled = jnp.where(rows == PADDING, rows[0], rows)
    return _Images(filled, split.people[filled], split.cameras[filled], rows != PADDING)


def _stream(split: Split) -> _Images:
    """The training images as they arrive. As in an `Adapter`, cameras are numbered in that order
    too, so the first camera seen gives the probes."""
    batches = [batch.ravel() for batch in split.batches]
    ordered = [rows[jnp.lexsort((split.arrival[rows], rows == PADDING))] for rows in batches]
    images = jax.tree.map(lambda *x: jnp.concatenate(x), *(_images(split, r) for r in ordered))
    first_seen = jnp.argmax(images.cameras[:, None] == images.cameras, axis=1)
    return images._replace(cameras=jnp.where(images.cameras < 0, -1, first_seen))


def _span_coordinates(features: jax.Array, training: _Images, *others: _Images) -> list[jax.Array]:
    """On orthonormal axes, of which the first n - 1 span the first n training images.

    That is the PCA subspace but for a rotation. Each batch adds axes at the end, and leaves the
    earlier ones as they are. Padding gets axes on which everything is zero.
    """
    origin = features[training.rows[0]]
    offsets = (features[training.rows[1:]] - origin) * training.real[1:, None]
    parts, axes = (training, *others), len(offsets)
    rows = jnp.concatenate([part.rows for part in parts])

    def by_gram_schmidt(products: jax.Array) -> jax.Array:
        gram = products[:, 1 : axes + 1]
        factor = jnp.linalg.cholesky(gram + _RIDGE * gram.diagonal().mean() * jnp.eye(axes))
        return jax.scipy.linalg.solve_triangular(factor, products, lower=True).T

    real = jnp.concatenate([part.real for part in parts])
    coordinates = in_turn_on_cpu(by_gram_schmidt, offsets @ (features[rows] - origin).T * real)
    return jnp.split(coordinates, np.cumsum([len(part.rows) for part in parts[:-1]]))


def _whitened(training: _Training, weights: jax.Array, settings: tma.TMASettings) -> Embedding:
    samples, cameras, used, person = training
    embedding = fit_whitening(
        samples, person, cameras, whitening=settings.whitening, weights=weights * used
    )
    if settings.normalize:
        return embedding
    # Scaled so that the mean square of all rows is that of the used ones.
    scales = used / jnp.sqrt(used.mean())
    return embedding.linear(embedding.mean + (samples - embedding.mean) * scales[:, None])


def _evened(training: _Training) -> jax.Array:
    """The weights of `PairLabels.evened`, for each image."""
    images = 1 + training.pairs()[1].sum(axis=1)
    typical = jnp.nanmedian(jnp.where(training.firsts() & (images > 1), images, jnp.nan))
    return jnp.fmin(1, TIMES_THE_TYPICAL * typical / images).astype(training.samples.dtype)


def _scores(model: tma.Projections, queries: jax.Array, gallery: jax.Array) -> jax.Array:
    return score_vectors(project(model, queries))[0] @ score_vectors(project(model, gallery))[1].T


def _problem(training: _Training, embedding: Embedding, settings: tma.TMASettings) -> tma.Problem:
    (known, matches), cameras = training.pairs(), training.cameras
    if not settings.same_camera_pairs:
        known &= (cameras[:, None] != cameras) | (cameras < 0)
    labels = jnp.where(matches, 1, -1) * known
    return pair_problem(embedding(training.samples), labels, settings.balances, True)


def _folds(training: _Training) -> jax.Array:
    """Each labelled image's fold, or -1. The number of people is traced, so it picks from a table
    of the folds for every number."""
    firsts = training.firsts()
    table = np.zeros((len(firsts) + 1, len(firsts)), np.int8)
    for people in range(1, len(table)):
        table[people, :people] = calibration_folds(people, CALIBRATION_FOLDS)
    numbers = jnp.cumsum(firsts) - 1
    folds = jnp.asarray(table)[firsts.sum(), numbers[training.person]]
    return jnp.where(training.person >= 0, folds, -1)


def _held_out_platt(
    fit: Callable[[tma.Problem], tma.Projections],
    training: _Training,
    earlier: int,
    settings: tma.TMASettings,
) -> tuple[Platt, jax.Array]:
    """The steps of `calibrate`, where the first `earlier` images may have labels.

    Also says whether there were enough pairs to fit on.
    """
    before = jax.tree.map(lambda column: column[:earlier], training)
    (known, matches), folds, weights = before.pairs(), _folds(before), _evened(training)
    later = (0, len(training.used) - earlier)

    def score_fold(carry: Any) -> Any:
        number, scores, counted = carry
        held = folds == number
        rest = before._replace(used=before.used & ~held)
        embedding = _whitened(
            training._replace(used=training.used & ~jnp.pad(held, later)), weights, settings
        )
        embedded = embedding(before.samples)
        model = fit(_problem(rest, embedding, settings))
        pairs = known & held[:, None] & held & rest.pairs()[1].any()
        across = pairs & (before.cameras[:, None] != before.cameras)
        pairs = jnp.where((across & matches).any(), across, pairs)
        scores = jnp.where(pairs, _scores(model, embedded, embedded), scores)
        return number + 1, scores, counted | pairs

    def needs_more(carry: Any) -> jax.Array:
        number, _, counted = carry
        matched = (counted & matches).any(axis=1) & before.firsts()
        return (number <= folds.max()) & (matched.sum() < PLATT_PEOPLE)

    start = jnp.array(0), jnp.zeros(known.shape, weights.dtype), jnp.zeros_like(known)
    _, scores, counted = jax.lax.while_loop(needs_more, score_fold, start)
    same, different = (
        jnp.triu(counted & kind).astype(scores.dtype) for kind in (matches, ~matches)
    )
    platt = fit_platt(scores.ravel(), same.ravel(), different.ravel())
    return platt, (jnp.minimum(same.sum(), different.sum()) >= MIN_PAIRS) & (platt.slope > 0)


def _probabilities(scores: jax.Array, real: jax.Array, platt: Platt, usable: Any) -> jax.Array:
    pairs = real[:, None] & real
    stand_in = uncalibrated(scores.mean(where=pairs), scores.std(where=pairs))
    slope, intercept = jax.tree.map(functools.partial(jnp.where, usable), platt, stand_in)
    return jax.nn.sigmoid(slope * scores + intercept)


def _askable(batch: _Images) -> jax.Array:
    sides = sides_of(batch.cameras)
    return (sides[:, None] < sides) & batch.real[:, None] & batch.real


def _given_pairs(batch: _Images) -> jax.Array:
    """The pairs that `pair_count` counts."""
    pairs = jnp.triu(batch.real[:, None] & batch.real, 1)
    alike = batch.cameras[:, None] == batch.cameras
    cameras = jnp.sum(~jnp.tril(alike, -1).any(axis=1))
    return jnp.where(cameras == 2, pairs & ~alike, pairs)


def _answered(batch: _Images, asked: jax.Array) -> jax.Array:
    """The oracle. For each image, the first that a chain of matches leads to, or -1 if it was in
    no question."""
    asked |= asked.T
    matches, size = asked & (batch.people[:, None] == batch.people), len(asked)

    def spread(person: jax.Array) -> jax.Array:
        return jnp.minimum(person, jnp.where(matches, person, size).min(axis=1))

    person = jax.lax.while_loop(lambda x: (spread(x) != x).any(), spread, jnp.arange(size))
    return jnp.where(asked.any(axis=1), person, -1)


def _widened(model: tma.Projections, width: int, settings: tma.TMASettings) -> tma.Projections:
    """Unchanged on old directions, and at the start on new ones."""
    fresh = matrices.start_along(jnp.eye(width - model.similarity.shape[1]), settings)
    return jax.tree.map(jax.scipy.linalg.block_diag, model, fresh)


def _evaluated(scores: jax.Array, queries: _Images, gallery: _Images, answers: jax.Array) -> Update:
    same = (queries.people[:, None] == gallery.people) & (gallery.people >= 0)
    same_camera = (queries.cameras[:, None] == gallery.cameras) & (gallery.cameras >= 0)
    ignored = (same & same_camera) | (queries.rows[:, None] == gallery.rows)
    counted = queries.real[:, None] & gallery.real & ~ignored
    ranks, precisions = match_ranks(scores, same, counted)
    return Update(ranks, precisions, queries.people, answers, ~(jnp.ptp(scores) > 0))


@precise
def trial_updates(
    features: jax.Array,
    split: Split,
    key: jax.Array,
    settings: tma.TMASettings,
    epsilon: Any,
    strategy: Strategy,
    per_probe: Any,
) -> Update:
    """The work of `paper_trial`. Each field has one entry for each batch."""
    chex.assert_shape([*split.batches, split.test], (None, 2))
    features = opaque(jnp.asarray(features))
    features = features.astype(jnp.promote_types(features.dtype, jnp.float32))
    split = opaque(_with_labels(split, len(features)))
    require_size(sum(batch.size for batch in split.batches), len(split.test))
    stream = _stream(split)
    queries, gallery = (_images(split, rows) for rows in split.test.T)
    if wide := features.shape[1] > max(MAX_DIMENSIONS, len(stream.rows) - 1):
        samples, *test = _span_coordinates(features, stream, queries, gallery)
    else:
        samples, *test = (features[part.rows] for part in (stream, queries, gallery))

    model, person, answers, updates = None, jnp.zeros(0, int), jnp.array(0), []
    for end in itertools.accumulate(batch.size for batch in split.batches):
        earlier, width = len(person), end - 1 if wide else samples.shape[1]
        batch = _Images._make(column[earlier:end] for column in stream)
        person = jnp.pad(person, (0, end - earlier), constant_values=-1)
        training = _Training(samples[:end, :width], stream.cameras[:end], stream.real[:end], person)
        fit_key, strategy_key = jax.random.split(jax.random.fold_in(key, end))
        fit = functools.partial(fit_projections, fit_key, settings=settings)
        if model is None:
            asked, count = batch.real[:, None] & batch.real, _given_pairs(batch).sum()
        else:
            model = _widened(model, width, settings)
            embedded = _whitened(training, _evened(training), settings)(training.samples[earlier:])
            scores, askable = _scores(model, embedded, embedded), _askable(batch)
            platt, usable = _held_out_platt(fit, training, earlier, settings)
            probabilities = _probabilities(scores, batch.real, platt, usable)
            candidates = Candidates(scores, probabilities, askable, epsilon, per_probe)
            asked = strategy(candidates, strategy_key)
            chex.assert_equal_shape([asked, askable])
            asked = jnp.logical_and(asked, askable)
            count = asked.sum()
        found, answers = _answered(batch, asked), answers + count
        person = person.at[earlier:].set(jnp.where(found >= 0, earlier + found, -1))
        training = training._replace(person=person)
        embedding = _whitened(training, _evened(training), settings)
        model = fit(_problem(training, embedding, settings), previous=model)
        scores = _scores(model, *(embedding(side[:, :width]) for side in test))
        updates.append(_evaluated(scores, queries, gallery, answers))
    return jax.tree.map(lambda *values: jnp.stack(values), *updates)


def paper_trial(
    features: jax.Array,
    split: Split,
    key: jax.Array,
    rates: tma.Rates | None = None,
    settings: tma.TMASettings = _DEFAULTS,
    epsilon: Any = None,
    strategy: str | Strategy = "dominant_sets",
    per_probe: Any = SelectorSettings.per_probe,
) -> Trial:
    """Fits on the first batch. For each later one: Platt, the strategy, the oracle, an update.

    Args:
        features: (samples, features).
        split: one of `random_splits`.
        key: for the stochastic solver, a random start and a random strategy.
        rates: α, β, η and ρ, which may be traced. They replace those of `settings`, and mean the
            same.
        settings: the learner. It is a pytree of those four, `start_scale` and `temper`, and can
            also be static. Every sample enters each epoch, and every answer is trusted.
        epsilon: the gain at which the replicator dynamics of dominant sets stop. It may be traced.
        strategy: a name in `STRATEGIES`, or a pure function of `Candidates` and a key. Static
            under `jit`.
        per_probe: the questions for each probe of top_k, uncertainty and random. It may be traced.

    Returns:
        Accuracy on the test people and the answers given, batch by batch, which `compare` takes.
        Nothing leaves the device, so a fit that diverges raises no error: it ranks every match
        last.

    >>> from tma_jax.benchmark import random_splits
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
    if not callable(strategy):
        require_choice("strategy", strategy, STRATEGIES)
        strategy = STRATEGIES[strategy]
    if rates is not None:
        settings = settings.unchecked(**rates._asdict())
    found = trial_updates(features, split, key, settings, epsilon, strategy, per_probe)
    counted = found.ranks > 0
    hits = found.ranks[..., None] <= jnp.arange(1, CMC_RANKS + 1)
    cmc = 100 * jnp.mean(hits, axis=1, where=counted[..., None])
    mean_ap = 100 * jnp.mean(found.average_precisions, axis=1, where=counted)
    return Trial(cmc, mean_ap, found.answers, found.ranks, found.people)
