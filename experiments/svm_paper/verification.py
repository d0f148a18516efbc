"""Same or different? ROC and equal error rate over 10 folds, beside ITML, MMC and LMNN."""

import warnings
from collections.abc import Iterator

import numpy as np
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, GroupKFold

from experiments.common import data_folder, launch, output
from experiments.svm_paper.baselines import PYTHON, fit_baseline
from experiments.svm_paper.svm_learners import pendigits
from tma_jax.benchmark.results import write_json
from tma_jax.data import read_samples
from tma_jax.data.samples import codes
from tma_jax.embedding.subspace import narrowed
from tma_jax.evaluation import Verification, evaluate_verification
from tma_jax.evaluation.plots import plot_curves
from tma_jax.features import sample_features
from tma_jax.progress import progress_bar
from tma_jax.sklearn import DoubletSVMPairs, NCMLPairs, PCMLPairs, TripletSVMTriplets

_FOLDS, _WIDTH, _DIGITS, _TEST_DRAWS = 10, 32, 1000, 20
_COSTS = {"C": [0.01, 0.1, 1.0, 10.0]}
_FALSE_RATES = np.linspace(0, 1, 201)


def data_sets() -> Iterator[tuple[str, np.ndarray, np.ndarray, np.ndarray]]:
    """Features, classes, and the groups that no fold may split."""
    samples = read_samples(data_folder("viper"))
    people = codes(samples.identities)
    yield "VIPeR", narrowed(sample_features(samples), 1), people, people
    features, digits = (column[:_DIGITS] for column in pendigits()[0])
    yield "PenDigits", features, digits, np.arange(_DIGITS)


def draw_triplets(classes: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray:
    """Each sample with a random one of its class and a random one of another, `draws` times."""
    anchors = np.tile(np.arange(len(classes)), draws)
    same, lots = classes[anchors, None] == classes, rng.random((len(anchors), len(classes)))
    lots[np.arange(len(anchors)), anchors] = 0
    return np.c_[anchors, (lots * same).argmax(axis=1), (lots * ~same).argmax(axis=1)]


def as_pairs(triplets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each pair once, so that no inner fold is tested on a pair that it trained on."""
    pairs = np.sort(np.r_[triplets[:, :2], triplets[:, ::2]])
    pairs, first = np.unique(pairs, axis=0, return_index=True)
    return pairs, np.where(first < len(triplets), 1, -1)


def linear_maps(
    x: np.ndarray, y: np.ndarray, rng: np.random.Generator
) -> Iterator[tuple[str, np.ndarray]]:
    triplets = draw_triplets(y, 1, rng)
    pairs = as_pairs(triplets)
    yield "Euclidean", np.eye(x.shape[1])
    for name, kind, given in (
        ("PCML", PCMLPairs, pairs),
        ("NCML", NCMLPairs, pairs),
        ("Doublet-SVM", DoubletSVMPairs, pairs),
        ("Triplet-SVM", TripletSVMTriplets, [triplets]),
    ):
        search = GridSearchCV(kind(tol=1e-2, preprocessor=x), _COSTS, cv=2).fit(*given)
        yield name, search.best_estimator_.components_
    if PYTHON.value:
        for name in ("ITML", "MMC"):
            yield name, fit_baseline(name, x[pairs[0]], pairs[1])[0]
        yield "LMNN", fit_baseline("LMNN", x, y, n_neighbors=1, max_iter=200)[0]


def verify(x: np.ndarray, y: np.ndarray, groups: np.ndarray) -> dict[str, list[Verification]]:
    rng, folds = np.random.default_rng(0), GroupKFold(_FOLDS, shuffle=True, random_state=0)
    found: dict[str, list[Verification]] = {}
    for kept, held in progress_bar(list(folds.split(x, groups=groups)), "Folds"):
        rows = PCA(min(_WIDTH, x.shape[1]), random_state=0).fit(x[kept]).transform(x)
        rows /= np.linalg.norm(rows[kept], axis=1).mean()
        pairs, same = as_pairs(draw_triplets(y[held], _TEST_DRAWS, rng))
        for name, factor in linear_maps(rows[kept], y[kept], rng):
            distances = np.linalg.norm(np.subtract(*rows[held][pairs.T]) @ factor.T, axis=1)
            found.setdefault(name, []).append(evaluate_verification(-distances, same))
    return found


def run() -> None:
    warnings.simplefilter("ignore", ConvergenceWarning)
    results = {}
    for dataset, *columns in data_sets():
        curves = {}
        for name, folds in verify(*columns).items():
            areas, errors = 100 * np.array([(f.auc, f.equal_error_rate) for f in folds]).T
            results[f"{dataset}, {name}"] = {"auc": areas.tolist(), "eer": errors.tolist()}
            spreads = (f"{x.mean():.1f} ± {x.std(ddof=1):.1f}" for x in (areas, errors))
            print(dataset, name, *spreads, sep=" | ", flush=True)
            rates = [
                np.interp(_FALSE_RATES, f.false_match_rates, f.true_match_rates) for f in folds
            ]
            curves[name] = _FALSE_RATES, np.mean(rates, axis=0)
        labels = {"xlabel": "False-match rate", "ylabel": "True-match rate", "title": dataset}
        plot_curves(output(f"verification_{dataset.lower()}.png"), curves, **labels)
    write_json(output("verification.json"), results)


if __name__ == "__main__":
    launch(run)
