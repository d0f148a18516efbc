"""Table 6: the deterministic and the stochastic solver."""

from experiments.common import PAIR, benchmark, launch, report


def run() -> None:
    runs = {
        f"{dataset}, {solver}": benchmark(dataset, solver=solver)
        for dataset in PAIR
        for solver in ("batch", "stochastic")
    }
    # A budget of one answer leaves the first stage, which is the one that the paper times.
    first = {"selector": "random", "budget": 1, "trials": 1, "replay": False}
    for solver in ("batch", "stochastic"):
        stages = benchmark("viper", solver=solver, schedule="paper", **first)
        runs[f"viper, {solver}, first stage, paper's schedule"] = stages[:1]
    report("table_6", runs)


if __name__ == "__main__":
    launch(run)
