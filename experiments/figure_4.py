"""Figure 4: similarity, dissimilarity and both, on VIPeR."""

from experiments.common import benchmark, launch, report


def run() -> None:
    terms = ("similarity", "dissimilarity", "both")
    runs = {name: benchmark("viper", selector="dominant_sets", terms=name) for name in terms}
    report("figure_4", runs, curves=True)


if __name__ == "__main__":
    launch(run)
