"""From samples and labels to an SVM-learned Mahalanobis matrix."""

import dataclasses
from collections.abc import Sequence
from typing import Annotated, NamedTuple

import jax
import numpy as np

from tma_jax.data.neighbours import doublets, triplets
from tma_jax.data.pairs import PairLabels
from tma_jax.errors import FitError, InputError, require_choice, require_positive
from tma_jax.learners.svm.problem import Tuples, make_problem
from tma_jax.learners.svm.solver import SVM_METHODS, Result, solve
from tma_jax.numerics.compiled import double_precision

MAX_VALUES = 200_000_000
_make_problem = jax.jit(make_problem)


@dataclasses.dataclass(frozen=True)
class SVMSettings:
    """The SVM learners."""

    C: Annotated[float, "The cost of a margin violation."] = 1.0
    n_neighbors: Annotated[int, "Hits and misses per sample in doublets and triplets."] = 1
    tol: Annotated[float, "The relative duality gap at which they stop."] = 1e-3
    max_rounds: Annotated[int, "The most rounds that they take."] = 1000
    as_published: Annotated[
        bool, "Only the nearest misses, and plain alternation to max(1% of the first gap, 0.1)."
    ] = False

    def __post_init__(self) -> None:
        names = ("C", "n_neighbors", "tol", "max_rounds")
        require_positive(**{name: getattr(self, name) for name in names})


class SVMResult(NamedTuple):
    """Two samples are the same where δᵀ `matrix` δ + `bias` < 0. Triplets give no bias."""

    matrix: np.ndarray
    bias: float
    objective: float
    gaps: list[float]  # the duality gap after each round
    stop_reason: str  # "converged", "max_rounds", or "max_steps" of the QP solver in all


def nearest_tuples(method: str, samples: np.ndarray, labels: PairLabels, k: int) -> Tuples:
    if method == "triplet_svm":
        return Tuples(triplets(samples, labels, k))
    return Tuples(*doublets(samples, labels, k))


def _checked(method: str, samples: np.ndarray, tuples: Tuples) -> Tuples:
    require_choice("method", method, SVM_METHODS)
    indices, width = np.asarray(tuples.indices), 3 if method == "triplet_svm" else 2
    if indices.shape[1:] != (width,) or indices.dtype.kind not in "iu":
        raise InputError(f"Expected integer sample indices of shape (m, {width}).")
    if indices.size and not 0 <= indices.min() <= indices.max() < len(samples):
        raise InputError(f"Sample indices must lie between 0 and {len(samples) - 1}.")
    if (len(indices) + samples.shape[1]) * samples.shape[1] > MAX_VALUES:
        raise InputError(
            f"{len(indices):,} tuples of {samples.shape[1]:,} features pass the limit of "
            f"{MAX_VALUES:,} values: lower n_neighbors, or reduce the features by PCA."
        )
    if method == "triplet_svm":
        if not len(indices):
            raise InputError("Triplets need a class with two samples, and a second class.")
        return Tuples(indices)
    if np.shape(tuples.same) != (len(indices),):
        raise InputError("Each doublet needs one label.")
    same = np.asarray(tuples.same) > 0
    if same.all() or not same.any():
        raise InputError("Doublets need pairs from the same class and from different classes.")
    return Tuples(indices, same)


def _summary(result: Result) -> SVMResult:
    limit = "max_rounds" if result.rounds == len(result.gaps) else "max_steps"
    gaps, reason = result.gaps[: result.rounds].tolist(), "converged" if result.converged else limit
    return SVMResult(
        np.asarray(result.matrix), float(result.bias), float(result.objective), gaps, reason
    )


def fit_svm_path(
    method: str, samples: np.ndarray, tuples: Tuples, settings: SVMSettings, costs: Sequence[float]
) -> list[SVMResult]:
    """One fit for each C in `costs`, by one compiled program.

    They run in turn: under `vmap`, each would take as many steps as that of the largest C.
    """
    for cost in costs:
        require_positive(C=cost)
    tuples = _checked(method, samples, tuples)
    limits = {name: getattr(settings, name) for name in ("tol", "max_rounds", "as_published")}
    with double_precision():
        problem = _make_problem(np.asarray(samples, np.float64), tuples)
        results = [jax.device_get(solve(problem, float(C), method=method, **limits)) for C in costs]
    if not all(np.isfinite(result.matrix).all() for result in results):
        raise FitError("The SVM overflowed: scale the features to about unit size.")
    return [_summary(result) for result in results]


def fit_svm(method: str, samples: np.ndarray, tuples: Tuples, settings: SVMSettings) -> SVMResult:
    """Fits pcml, ncml, doublet_svm or triplet_svm on `tuples` of the rows of `samples`."""
    return fit_svm_path(method, samples, tuples, settings, [settings.C])[0]
