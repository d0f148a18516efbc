"""Probabilities and thresholds, from scores of people whose labels a model has not seen."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tma_jax.data.splits import deal
from tma_jax.errors import InputError
from tma_jax.learners.interface import Model, joined_directions, joined_vectors
from tma_jax.learners.training import TrainingSet
from tma_jax.numerics.compiled import inner_products, precise_jit
from tma_jax.numerics.platt import Platt, fit_platt
from tma_jax.numerics.proximal import unit_length
from tma_jax.progress import Progress, silent

# Platt's two numbers need far fewer people than a model's thresholds at low false-match rates.
PLATT_PEOPLE = 40
_MAX_HELD_OUT = 2000
MIN_PAIRS = 10
_FOLDS_SEED = 0
_RATES = 200
_BINS = 2048
_fit_platt = precise_jit(fit_platt)


class Calibration(NamedTuple):
    platt: Platt
    matches_per_query: float
    false_match_rates: np.ndarray  # rising, from the lowest that the held-out pairs can show
    thresholds: np.ndarray
    cosine_thresholds: np.ndarray | None = None  # for `Matcher.embed`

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

    def cosine_threshold(self, false_match_rate: float) -> float:
        """The same for the inner products of `Matcher.embed`."""
        if self.cosine_thresholds is None:
            raise InputError("This model was saved before cosines were calibrated; fit it again.")
        return self._replace(thresholds=self.cosine_thresholds).threshold(false_match_rate)


class Fold(NamedTuple):
    training: TrainingSet
    coordinates: np.ndarray  # of the held-out samples
    people: np.ndarray
    cameras: np.ndarray


def person_folds(people: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """The fold of each of so many people. There are at most `count` folds."""
    folds = np.zeros(people, int)
    # Each fold needs a few people, or it has no pairs of different ones.
    for number, held in enumerate(deal(np.arange(people), min(count, max(people // 4, 2)), rng)):
        folds[held] = number
    return folds


def calibration_folds(people: int, count: int) -> np.ndarray:
    """The `person_folds` that `calibrate` uses."""
    return person_folds(people, count, np.random.default_rng(_FOLDS_SEED))


def held_out_folds(
    training: TrainingSet, count: int, rng: np.random.Generator, *, new_subspace: bool
) -> Iterator[Fold]:
    """Splits by person. With `new_subspace`, held-out samples also stay out of the subspace."""
    labels = training.labels
    if not len(training.labelled):
        return
    people = training.identities()[training.labelled]
    folds = person_folds(people.max() + 1, count, rng)[people]
    for held in (np.flatnonzero(folds == number) for number in np.unique(folds)):
        kept = np.delete(np.arange(len(people)), held)
        if training._replace(labels=labels.take(kept)).lacks():
            continue
        hidden = training.labelled[held]
        part, coordinates = training.holding_out(hidden, new_subspace)
        shown = np.argsort(people[held], kind="stable")[:_MAX_HELD_OUT]
        hidden = hidden[shown]
        yield Fold(part, coordinates[hidden], people[held][shown], training.cameras[hidden])


def binned_platt(scores: np.ndarray, same: np.ndarray) -> Platt:
    """Bins the scores, so that one compiled shape serves any number of pairs."""
    edges = np.histogram_bin_edges(scores.astype(np.float64), _BINS)
    counts = (np.histogram(scores[mask], edges)[0].astype(float) for mask in (same, ~same))
    return Platt._make(map(float, _fit_platt((edges[1:] + edges[:-1]) / 2, *counts)))


def calibrate(
    training: TrainingSet,
    refit: Callable[[TrainingSet], Sequence[Model]],
    count: int,
    *,
    new_subspace: bool,
    enough: float = np.inf,
    progress: Progress = silent,
) -> Calibration | None:
    """Refits `count` times, each without some people. None if too few people have a match.

    It stops early once `enough` held-out people with a match have been scored.
    """
    rng = np.random.default_rng(_FOLDS_SEED)
    parts = list(held_out_folds(training.thinned(), count, rng, new_subspace=new_subspace))
    scores, same, matches, cosines = [np.zeros(0)], [np.zeros(0, bool)], [], []
    matched_people = 0
    for fold in progress(parts, "Calibrating"):
        models = refit(fold.training)
        vectors = joined_vectors(models, fold.coordinates)
        directions = unit_length(joined_directions(models, fold.coordinates))
        alike = fold.people[:, None] == fold.people
        counted = fold.cameras[:, None] != fold.cameras
        if not (counted & alike).any():
            counted = ~np.eye(len(alike), dtype=bool)
        scores.append(inner_products(*vectors)[np.triu(counted)])
        cosines.append(inner_products(directions, directions)[np.triu(counted & ~alike)])
        same.append(alike[np.triu(counted)])
        matches += [number for number in (alike & counted).sum(axis=1) if number]
        matched_people += len(np.unique(fold.people[(alike & counted).any(axis=1)]))
        if matched_people >= enough:
            break
    pooled, matching = np.concatenate(scores), np.concatenate(same)
    if min(matching.sum(), (~matching).sum()) < MIN_PAIRS:
        return None
    if not (platt := binned_platt(pooled, matching)).slope > 0:
        return None
    rates = np.geomspace(1 / (~matching).sum(), 1, _RATES)
    thresholds = np.quantile(pooled[~matching], 1 - rates)
    return Calibration(
        platt,
        float(np.mean(matches)),
        rates,
        thresholds,
        np.quantile(np.concatenate(cosines), 1 - rates),
    )
