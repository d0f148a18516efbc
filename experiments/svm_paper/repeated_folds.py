"""1-NN error of each estimator at its defaults, on 3 x 5 folds of scikit-learn's own data."""

import warnings
from collections.abc import Iterator

import numpy as np
from sklearn import datasets
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import RepeatedStratifiedKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import MinMaxScaler

from experiments.common import launch, output
from experiments.svm_paper.baselines import PYTHON, fit_baseline
from tma_jax.benchmark.results import write_json
from tma_jax.evaluation.plots import plot_bars
from tma_jax.progress import progress_bar
from tma_jax.sklearn import KISSME, NCML, PCML, TMA, XQDA, DoubletSVM, TripletSVM

DATASETS, FOLDS, REPEATS = ("iris", "wine", "breast_cancer", "digits"), 5, 3
_BASELINES_UP_TO = 1000  # LMNN takes a minute a fold on the digits.


def embeddings(x: np.ndarray, y: np.ndarray, kept: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    x = MinMaxScaler().fit(x[kept]).transform(x)
    yield "Euclidean", x
    for kind in (PCML, NCML, DoubletSVM, TripletSVM, XQDA, KISSME, TMA):
        yield kind.__name__, kind().fit(x[kept], y[kept]).transform(x)
    for name in ("LMNN", "ITML_Supervised") if PYTHON.value and len(x) < _BASELINES_UP_TO else ():
        yield name, x @ fit_baseline(name, x[kept], y[kept])[0].T


def run() -> None:
    warnings.simplefilter("ignore", ConvergenceWarning)
    folds, results = RepeatedStratifiedKFold(n_splits=FOLDS, n_repeats=REPEATS, random_state=0), {}
    for dataset in DATASETS:
        x, y = getattr(datasets, f"load_{dataset}")(return_X_y=True)
        errors: dict[str, list[float]] = {}
        for kept, held in progress_bar(list(folds.split(x, y)), dataset):
            for name, rows in embeddings(x, y, kept):
                nearest = KNeighborsClassifier(1).fit(rows[kept], y[kept])
                errors.setdefault(name, []).append(100 * (1 - nearest.score(rows[held], y[held])))
        for name, found in errors.items():
            print(
                f"{dataset} | {name} | {np.mean(found):.2f} ± {np.std(found, ddof=1):.2f}",
                flush=True,
            )
        results[dataset] = errors
        means = {name: float(np.mean(found)) for name, found in errors.items()}
        plot_bars(output(f"repeated_folds_{dataset}.png"), means, f"{dataset}: 1-NN error (%)")
    write_json(output("repeated_folds.json"), results)


if __name__ == "__main__":
    launch(run)
