"""The whole model as pure functions under `jax.jit`, against `fit`, on VIPeR."""

from typing import Any

import jax
import numpy as np

from experiments.common import TRIALS, data_folder, launch, output, show
from tma_jax import fit
from tma_jax.benchmark import random_splits
from tma_jax.benchmark.results import write_json
from tma_jax.data import read_samples
from tma_jax.embedding import fit_subspace, fit_whitening
from tma_jax.evaluation import evaluate_ranking
from tma_jax.evaluation.plots import plot_bars
from tma_jax.features import sample_features
from tma_jax.learners import tma


@jax.jit
def pure_scores(train: jax.Array, people: jax.Array, cameras: jax.Array, test: jax.Array) -> Any:
    key, subspace = jax.random.key(0), fit_subspace(train)
    whitening = fit_whitening(subspace(train), people, cameras)
    problem = tma.make_problem(whitening(subspace(train)), people, balanced=False)
    state, _ = tma.solve(tma.init(key, problem), key, problem)
    embedded = whitening(subspace(test))
    return tma.score(tma.finish(state), embedded[::2, None], embedded[1::2])


def run() -> None:
    samples = read_samples(data_folder("viper"))
    features, found = np.asarray(sample_features(samples)), {"fit": [], "pure": []}
    splits = random_splits(samples, TRIALS.value, batches=1)
    for training, testing in zip(splits.batches[0], splits.test, strict=True):
        train, test = features[training.ravel()], features[testing.ravel()]
        labels, people = np.divmod(np.arange(len(train)), 2), np.arange(len(testing))
        scores = {
            "fit": fit(train, *labels, calibrated=False).scores(test[::2], test[1::2]),
            "pure": np.asarray(pure_scores(train, *labels, test)),
        }
        for name, matrix in scores.items():
            found[name].append(evaluate_ranking(matrix, people, people).cmc[0])
    for name, rank1 in found.items():
        show(name, {"rank-1": np.mean(rank1), "standard deviation": np.std(rank1), "splits": rank1})
    write_json(output("pure_path.json"), found)
    plot_bars(output("pure_path.png"), {name: np.mean(found[name]) for name in found}, "Rank-1 (%)")


if __name__ == "__main__":
    launch(run)
