"""Table 5: the threshold ε of the paper's peeled dominant sets, on VIPeR."""

import itertools

import numpy as np

from experiments.common import data_folder, differences, launch, report, sweep
from tma_jax.benchmark import Experiment, Protocol, run_benchmark
from tma_jax.data import read_samples
from tma_jax.selection import Pool, SelectorSettings, Shortlist, dominant_set
from tma_jax.selection.dominant_sets import peeled_sets

EPSILONS = (0.5, 0.3, 0.1, 0.05, 0.01, 0.001, 0.0001)
PAPER = {
    "ε = 0.5": ["38.61 (14.74%)"],
    "ε = 0.3": ["38.92 (13.50%)"],
    "ε = 0.1": ["41.46 (20.32%)"],
    "ε = 0.05": ["39.87 (11.49%)"],
    "ε = 0.01": ["37.97 (9.81%)"],
}


def first_gains() -> list[float]:
    """What the replicator's first step adds to hᵀWh, for each probe of the first trial."""
    gains = []

    def watching(pool: Pool) -> Shortlist:
        sides = pool.sides()
        weights = pool.probabilities(pool.scores(np.arange(len(sides)))) * (1 - np.eye(len(sides)))
        for probe in np.flatnonzero(sides == sides.min()):
            graph = np.append(np.flatnonzero(sides > sides.min()), probe)
            gains.append(float(dominant_set(weights[np.ix_(graph, graph)], max_steps=1)[1].gain))
        return peeled_sets(pool)

    experiment = Experiment(selection=SelectorSettings(watching), protocol=Protocol(trials=1))
    run_benchmark(read_samples(data_folder("viper")), experiment)
    return gains


def run() -> None:
    cells = sweep("viper", {"epsilon": EPSILONS}, selector="dominant_sets_peeling")
    runs = {f"ε = {cell['settings']['epsilon']}": cell for cell in cells}
    found = differences(runs, *itertools.pairwise(runs))
    report("table_5", runs, curves=True, paper=PAPER, comparisons=found)
    gains = first_gains()
    print(f"The replicator's first step gains between {min(gains):.4f} and {max(gains):.4f}.")


if __name__ == "__main__":
    launch(run)
