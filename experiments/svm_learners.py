"""1-NN error and fit time of the SVM learners beside libsvm and metric-learn."""

import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
import scipy.io
from absl import flags
from sklearn import datasets
from sklearn.model_selection import StratifiedKFold, train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import SVC

from experiments.common import data_folder, launch, output
from tma_jax.benchmark.results import write_json
from tma_jax.data.pairs import PairLabels
from tma_jax.evaluation.plots import plot_bars
from tma_jax.learners.svm.fit import SVM_METHODS, SVMSettings, fit_svm, fit_svm_path, nearest_tuples
from tma_jax.numerics.proximal import psd_factor

PYTHON = flags.DEFINE_string("metric_learn_python", None, "A Python that has metric-learn.")
COSTS = (0.01, 0.1, 1.0, 10.0)
RIVALS = ("LMNN", "ITML_Supervised", "NCA")
Labelled = tuple[np.ndarray, np.ndarray]


def splits() -> Iterator[tuple[str, Labelled, Labelled]]:
    for name in ("iris", "wine", "breast_cancer", "digits"):
        x, y = getattr(datasets, f"load_{name}")(return_X_y=True)
        x, test_x, y, test_y = train_test_split(x, y, test_size=0.3, stratify=y, random_state=0)
        scale = MinMaxScaler().fit(x).transform
        yield name, (scale(x), y), (scale(test_x), test_y)
    stored = scipy.io.loadmat(data_folder("pendigits") / "PenDigits.mat")
    train, test = ((stored[f"X{part}"].T, stored[f"Y{part}"].ravel()) for part in ("train", "test"))
    yield "pendigits", train, test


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


def rival(name: str, train: Labelled, test: Labelled) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "in.npz"), Path(folder, "out.npz")
        np.savez(source, samples=train[0], labels=train[1])
        worker = Path(__file__).with_name("metric_learn_worker.py")
        done = subprocess.run([PYTHON.value, "-I", worker, name, source, target], check=False)
        if done.returncode:
            return {"failed": done.returncode}
        with np.load(target) as fitted:
            return {
                "seconds": float(fitted["seconds"]),
                "error": error(fitted["components"], train, test),
            }


def rows(train: Labelled, test: Labelled) -> Iterator[tuple[str, dict[str, Any]]]:
    yield "euclidean", {"error": error(np.eye(train[0].shape[1]), train, test)}
    for method in SVM_METHODS:
        yield f"{method}, C = 1", ours(method, 1.0, train, test)
        yield f"{method}, C by CV", ours(method, choose_cost(method, *train), train, test)
    yield "libsvm, C = 1", libsvm(train, test)
    for name in RIVALS if PYTHON.value else ():
        yield name, rival(name, train, test)


def run() -> None:
    jax.config.update("jax_enable_compilation_cache", False)
    results: dict[str, dict[str, Any]] = {}
    for dataset, train, test in splits():
        for label, row in rows(train, test):
            print(dataset, "|", label, "|", row, flush=True)
            results.setdefault(dataset, {})[label] = row
    write_json(output("svm_learners.json"), results)
    for key, axis in (("error", "1-NN test error (%)"), ("seconds", "Fit time (s)")):
        bars = {label: row[key] for label, row in results["pendigits"].items() if key in row}
        plot_bars(output(f"svm_learners_{key}.png"), bars, f"PenDigits: {axis}")


if __name__ == "__main__":
    launch(run)
