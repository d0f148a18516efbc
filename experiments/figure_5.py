"""Figure 5: the paper's selection criteria, on VIPeR."""

from experiments.common import benchmark, launch, report


def run() -> None:
    criteria = ("unsupervised", "semi_supervised", "supervised", "dominant_sets")
    report("figure_5", {name: benchmark("viper", selector=name) for name in criteria}, curves=True)


if __name__ == "__main__":
    launch(run)
