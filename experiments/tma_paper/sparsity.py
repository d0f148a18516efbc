"""The ℓ2,1 term: accuracy and rank at each strength, and its path beside a cut by --rank."""

import numpy as np

from experiments.common import PAIR, Results, benchmark, differences, launch, output, report, sweep
from tma_jax.evaluation.plots import plot_curves

STRONG = {"alpha": 1e-3, "beta": 1e-3}
NONE, FULL, CONVERGED = "α = β = 0", "α = β = 0.00001", "α = β = 0.001"
STRENGTHS = {NONE: 0.0, FULL: 1e-5, CONVERGED: 1e-3}
# The penalty shrinks the rows that it keeps, and a low power of the singular values undoes that.
# This one was chosen on training people.
TEMPER = 0.2
EPOCHS = (19, 22, 25, 30, 40)


def fits(results: Results) -> list[dict]:
    return [stages[-1]["fit"][0] for stages in results["trials"]]


def strengths(dataset: str) -> None:
    # A compiled trial keeps no account of its fits.
    cells = sweep(dataset, {"alpha,beta": list(STRENGTHS.values())}, may_compile=False)
    runs = dict(zip(STRENGTHS, cells, strict=True))
    runs[f"{CONVERGED}, ρ = 1, S = 200"] = benchmark(dataset, rho=1.0, epochs=200, **STRONG)
    found = differences(runs, *((name, NONE) for name in runs if name != NONE))
    report(f"sparsity_{dataset}", runs, comparisons=found)
    for name, results in runs.items():
        ranks = np.mean([fit["effective_rank"] for fit in fits(results)], axis=0)
        epochs = [len(fit["objective"]) for fit in fits(results)]
        print(
            f"{name}: K and P have mean ranks {ranks[0]:.1f} and {ranks[1]:.1f}; "
            f"{sum(fit['converged'] for fit in fits(results))} of {len(epochs)} fits converged, "
            f"in {min(epochs)} to {max(epochs)} epochs"
        )
    curves = {
        f"Split {number}": (range(len(fit["objective"])), fit["objective"])
        for number, fit in enumerate(fits(runs[CONVERGED]), 1)
    }
    labels = {"xlabel": "Epoch", "ylabel": "Objective", "title": f"{dataset}, {CONVERGED}"}
    plot_curves(output(f"sparsity_epochs_{dataset}.png"), curves, yscale="log", **labels)


def path(dataset: str) -> dict[str, tuple[list[int], list[float]]]:
    """Stops the fit on its way down in rank, and cuts the full model to as many rows."""
    stopped = sweep(dataset, {"epochs": EPOCHS}, may_compile=False, temper=TEMPER, **STRONG)
    rows = [round(np.mean([sum(fit["effective_rank"]) for fit in fits(cell)])) for cell in stopped]
    ranks = [-(-count // 2) for count in rows]  # --rank counts the rows of K and of P apart.
    cut = sweep(dataset, {"rank": ranks})
    runs, pairs = {FULL: benchmark(dataset)}, []
    for place, epochs in enumerate(EPOCHS):
        penalised, by_rank = f"{epochs} epochs, {rows[place]} rows", f"--rank {ranks[place]}"
        runs |= {penalised: stopped[place], by_rank: cut[place]}
        pairs.append((penalised, by_rank))
    found = differences(runs, *pairs, *((penalised, FULL) for penalised, _ in pairs))
    report(f"sparsity_path_{dataset}", runs, comparisons=found)
    return {
        f"{dataset}, {way}": (rows, [runs[pair[side]]["stages"][-1]["rank1"] for pair in pairs])
        for side, way in enumerate(("ℓ2,1 term", "--rank"))
    }


def run() -> None:
    curves = {}
    for dataset in PAIR:
        strengths(dataset)
        curves |= path(dataset)
    labels = {"xlabel": "Rows of K and P together", "ylabel": "Rank-1 (%)"}
    plot_curves(output("sparsity.png"), curves, title="Accuracy against rank", **labels)


if __name__ == "__main__":
    launch(run)
