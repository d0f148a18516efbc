"""1-NN error and fit time of the SVM learners on PenDigits, beside libsvm and metric-learn."""

import time
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
import scipy.io
from sklearn.model_selection import StratifiedKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from experiments.common import data_folder, launch, output, show
from experiments.svm_paper.baselines import PYTHON, fit_baseline
from tma_jax.benchmark.results import write_json
from tma_jax.data.pairs import PairLabels
from tma_jax.evaluation.plots import plot_bars
from tma_jax.learners.svm.fit import SVM_METHODS, SVMSettings, fit_svm, fit_svm_path, nearest_tuples
from tma_jax.numerics.proximal import psd_factor

COSTS = (0.01, 0.1, 1.0, 10.0)
RIVALS = ("LMNN", "ITML_Supervised", "NCA")
Labelled = tuple[np.ndarray, np.ndarray]


def pendigits() -> tuple[Labelled, Labelled]:
    stored = scipy.io.loadmat(data_folder("pendigits") / "PenDigits.mat")
    train, test = ((stored[f"X{part}"].T, stored[f"Y{part}"].ravel()) for part in ("train", "test"))
    return train, test


def error(factor: np.ndarray, train: Labelled, test: Labelled) -> float:
    nearest = KNeighborsClassifier(1).fit(train[0] @ factor.T, train[1])
    return 100 * (1 - nearest.score(test[0] @ factor.T, test[1]))


def tuples_of(method: str, train: Labelled) -> Any:
    return nearest_tuples(method, train[0], PairLabels.from_identities(train[1]), 1)


def choose_cost(method: str, x: np.ndarray, y: np.ndarray) -> float:
    errors = []
    for kept, held in StratifiedKFold(3, shuffle=True, random_state=0).split(x, y):
        train, test = (x[kept], y[kept]), (x[held], y[held])
        path = fit_svm_path(method, x[kept], tuples_of(method, train), SVMSettings(tol=1e-2), COSTS)
        errors.append([error(psd_factor(result.matrix), train, test) for result in path])
    return COSTS[np.argmin(np.mean(errors, axis=0))]


def ours(method: str, cost: float, train: Labelled, test: Labelled) -> dict[str, Any]:
    """Both times include compilation; `seconds` also the search for neighbours."""
    jax.clear_caches()
    started = time.perf_counter()
    tuples, searched = tuples_of(method, train), time.perf_counter()
    result, ended = fit_svm(method, train[0], tuples, SVMSettings(C=cost)), time.perf_counter()
    row = {"seconds": ended - started, "solver_seconds": ended - searched}
    row |= {"C": cost, "objective": result.objective}
    return row | {
        "error": error(psd_factor(result.matrix), train, test),
        "stop": result.stop_reason,
    }


def libsvm(train: Labelled, test: Labelled) -> dict[str, Any]:
    """Doublet-SVM at C = 1, given the doublets."""
    indices, same = tuples_of("doublet_svm", train)
    gaps, signs = np.subtract(*train[0][indices.T]), np.where(same, -1, 1)
    started = time.perf_counter()
    model = SVC(kernel="poly", degree=2, gamma=1).fit(gaps, signs)
    seconds = time.perf_counter() - started
    matrix = (model.support_vectors_.T * model.dual_coef_[0]) @ model.support_vectors_
    hinge = np.maximum(1 - signs * model.decision_function(gaps), 0).sum()
    objective = np.sum(matrix**2) / 2 + hinge
    return {
        "seconds": seconds,
        "objective": objective,
        "error": error(psd_factor(matrix), train, test),
    }


def rows(train: Labelled, test: Labelled) -> Iterator[tuple[str, dict[str, Any]]]:
    yield "euclidean", {"error": error(np.eye(train[0].shape[1]), train, test)}
    for method in SVM_METHODS:
        yield f"{method}, C = 1", ours(method, 1.0, train, test)
        yield f"{method}, C by CV", ours(method, choose_cost(method, *train), train, test)
    yield "libsvm, C = 1", libsvm(train, test)
    for name in RIVALS if PYTHON.value else ():
        factor, seconds = fit_baseline(name, *train)
        yield name, {"seconds": seconds, "error": error(factor, train, test)}


def run() -> None:
    jax.config.update("jax_enable_compilation_cache", False)
    results = {}
    for label, row in rows(*pendigits()):
        show(label, row)
        results[label] = row
    write_json(output("svm_learners.json"), results)
    for key, axis in (("error", "1-NN test error (%)"), ("seconds", "Fit time (s)")):
        bars = {label: row[key] for label, row in results.items() if key in row}
        plot_bars(output(f"svm_learners_{key}.png"), bars, f"PenDigits: {axis}")


if __name__ == "__main__":
    launch(run)
