"""Probabilities and thresholds, from scores of people whose labels a model has not seen."""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.sparse.csgraph

from tma_jax.data.pairs import SAME
from tma_jax.data.splits import folds
from tma_jax.errors import InputError
from tma_jax.features.span import grow_span
from tma_jax.learners.methods import Request, learn, learn_quickly
from tma_jax.learners.training import TrainingSet
from tma_jax.numerics.compiled import inner_products
from tma_jax.numerics.platt import Platt, fit_platt
from tma_jax.progress import Progress, silent

_MAX_HELD_OUT = 2000
_MIN_PAIRS = 10
_RATES = 200


class Calibration(NamedTuple):
    platt: Platt
    matches_per_query: float
    false_match_rates: np.ndarray  # rising, from the lowest that the held-out pairs can show
    thresholds: np.ndarray

    def probability(self, scores: np.ndarray, gallery_size: int) -> np.ndarray:
        """For a query with as many matches in the gallery as the held-out people had."""
        return self.platt.probability(scores, min(self.matches_per_query / gallery_size, 0.5))

    def threshold(self, false_match_rate: float) -> float:
        """The score that this share of the pairs of different people exceeds."""
        lowest = self.false_match_rates[0]
        if not lowest <= false_match_rate < 1:
            raise InputError(
                f"This model's held-out pairs support false-match rates from {lowest:.2g} to 1."
            )
        rates = np.log(self.false_match_rates)
        return float(np.interp(np.log(false_match_rate), rates, self.thresholds))


class Fold(NamedTuple):
    training: TrainingSet
    coordinates: np.ndarray  # of the held-out samples
    people: np.ndarray
    cameras: np.ndarray


def held_out_folds(
    training: TrainingSet, count: int, rng: np.random.Generator, *, new_span: bool
) -> Iterator[Fold]:
    """Splits by person. With `new_span`, held-out samples also stay out of the span."""
    labels = training.labels
    if not len(training.labelled):
        return
    people = scipy.sparse.csgraph.connected_components(labels.relation == SAME)[1][labels.groups]
    # Each fold needs a few people, or it has no pairs of different ones.
    for kept, held in folds(people, min(count, max((people.max() + 1) // 4, 2)), rng):
        hidden = training.labelled[held]
        rest = np.setdiff1d(np.arange(len(training.coordinates)), hidden)
        coordinates, forgotten = training.coordinates, training.forgotten
        if not len(kept) or not len(held):
            continue
        if new_span and len(rest) < coordinates.shape[1] and forgotten is None:
            coordinates = grow_span(None, coordinates[rest], len(rest))[0].project(coordinates)
        labelled = np.searchsorted(rest, training.labelled[kept])
        part = TrainingSet(
            coordinates[rest], training.cameras[rest], labelled, labels.take(kept), forgotten
        )
        if not part.lacks():
            shown = np.argsort(people[held], kind="stable")[:_MAX_HELD_OUT]
            hidden = hidden[shown]
            yield Fold(part, coordinates[hidden], people[held][shown], training.cameras[hidden])


def calibrate(
    request: Request,
    count: int = 5,
    *,
    new_span: bool = True,
    quick: bool = False,
    progress: Progress = silent,
) -> Calibration | None:
    """Refits `count` times, each without some people. None if too few people have a match.

    `quick` calibrates what `learn_quickly` gives, in place of the request's own method.
    """
    if quick and request.warm:
        uncut = dataclasses.replace(request.settings, method="tma", rank=None)
        request = request._replace(settings=uncut)
    untrained = quick and not request.warm
    parts = list(
        held_out_folds(request.training, count, np.random.default_rng(0), new_span=new_span)
    )
    scores, same, matches = [np.zeros(0)], [np.zeros(0, bool)], []
    for fold in progress(parts, "Calibrating"):
        refit = request._replace(training=fold.training, warm=None)
        learned = learn_quickly(refit) if untrained else learn([refit])[0]
        alike = fold.people[:, None] == fold.people
        counted = fold.cameras[:, None] != fold.cameras
        if not (counted & alike).any():
            counted = ~np.eye(len(alike), dtype=bool)
        scores.append(inner_products(*learned.vectors(fold.coordinates))[np.triu(counted)])
        same.append(alike[np.triu(counted)])
        matches += [number for number in (alike & counted).sum(axis=1) if number]
    pooled, matching = np.concatenate(scores), np.concatenate(same)
    platt = fit_platt(pooled, matching)
    if platt is None or platt.slope <= 0 or min(matching.sum(), (~matching).sum()) < _MIN_PAIRS:
        return None
    rates = np.geomspace(1 / (~matching).sum(), 1, _RATES)
    thresholds = np.quantile(pooled[~matching], 1 - rates)
    return Calibration(platt, float(np.mean(matches)), rates, thresholds)
