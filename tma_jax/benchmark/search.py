"""Chooses TMA's settings by cross-validation over the identities of a training set."""

import itertools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from tma_jax.benchmark.grid import Grid, cells_of, learner_of
from tma_jax.errors import FitError, InputError
from tma_jax.evaluation import evaluate_ranking
from tma_jax.learners.calibration import Fold, held_out_folds
from tma_jax.learners.interface import Model, joined_vectors
from tma_jax.learners.matcher import fit_afresh
from tma_jax.learners.methods import LearnerSettings
from tma_jax.learners.training import TrainingSet
from tma_jax.numerics.compiled import inner_products
from tma_jax.progress import Progress, silent

_PAPER_VALUES = (1, 0.5, 0.1, 0.05, 0.01, 0.001)
GRIDS: dict[str, Grid] = {
    "default": {"alpha,beta": (0, 1e-5, 1e-4, 3e-4), "start_scale": (0.4, 0.55, 0.75)},
    "paper": {"alpha,beta": _PAPER_VALUES, "eta": _PAPER_VALUES, "rho": _PAPER_VALUES},
}


def _measure(models: Sequence[Model], fold: Fold) -> tuple[float, float] | None:
    views = np.unique(np.c_[fold.people, fold.cameras], axis=0)
    people = len(np.unique(fold.people))
    if people == len(fold.people):
        return None
    # Searching the query's own camera too would add only non-matches, and easy ones.
    scores, cameras = inner_products(*joined_vectors(models, fold.coordinates)), None
    if len(views) > people:
        cameras = fold.cameras
        scores = np.where(cameras[:, None] == cameras, scores.min() - 1, scores)
    itself = np.arange(len(scores))
    ranking = evaluate_ranking(scores, fold.people, fold.people, cameras, cameras, itself=itself)
    return ranking.cmc[0], ranking.map


def cross_validate(
    training: TrainingSet,
    settings: LearnerSettings,
    grid: Grid,
    folds: int = 5,
    seed: int = 0,
    progress: Progress = silent,
) -> list[dict[str, Any]]:
    """Every combination of `grid`, best mAP first."""
    if folds < 2:
        raise InputError("A search takes 2 or more folds.")
    changes = cells_of(grid)
    candidates = [learner_of(settings, change) for change in changes]
    measured: list[list[tuple[float, float]]] = [[] for _ in changes]
    errors: dict[int, str] = {}
    parts = list(held_out_folds(training, folds, np.random.default_rng(seed), new_subspace=True))
    for fold, index in progress(list(itertools.product(parts, range(len(changes)))), "Searching"):
        try:
            if figures := _measure(
                fit_afresh(candidates[index], jax.random.key(seed), fold.training), fold
            ):
                measured[index].append(figures)
        except FitError as error:
            errors[index] = str(error)
    if not any(figures for index, figures in enumerate(measured) if index not in errors):
        raise InputError(next(iter(errors.values()), "Too few people have several images."))
    rows: list[dict[str, Any]] = [
        {"settings": change, "error": errors[index]}
        if index in errors
        else {"settings": change}
        | dict(zip(("rank1", "map"), np.mean(measured[index], axis=0).tolist(), strict=True))
        for index, change in enumerate(changes)
    ]
    return sorted(rows, key=lambda row: -row.get("map", -1))
