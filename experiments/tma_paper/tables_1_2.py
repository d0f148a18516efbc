"""Tables 1 and 2: TMA and its baselines on VIPeR and PRID450S."""

from experiments.common import AS_PUBLISHED, PAIR, benchmark, differences, launch, report
from tma_jax.benchmark import compare

ALL, SETS, RANDOM = "TMA, all pairs", "TMA, dominant sets", "TMA, as many random pairs"
PAPER = {
    "viper": {
        ALL: ["43.83"],
        SETS: ["35.13 (4.91%)", "36.08 (6.78%)", "37.97 (12.56%)", "41.46 (20.32%)"],
        "tma+ladf": ["48.19"],
        "xqda": ["40.00"],
        "mlapg": ["40.73"],
        "kissme": ["19.60"],
    },
    "prid450s": {
        ALL: ["54.22"],
        SETS: ["45.33 (6.42%)", "48.89 (8.64%)", "50.22 (10.18%)", "52.89 (14.25%)"],
        "kissme": ["33"],
    },
}


def run() -> None:
    for table, dataset in enumerate(PAIR, 1):
        sets = benchmark(dataset, selector="dominant_sets")
        asked = round(sets["stages"][-1]["answers"] - sets["stages"][0]["answers"])
        runs = {
            ALL: benchmark(dataset),
            SETS: sets,
            RANDOM: benchmark(dataset, selector="random", budget=asked),
        }
        for method in ("tma+ladf", "xqda", "mlapg", "kissme", "ladf"):
            runs[method] = benchmark(dataset, method=method, **AS_PUBLISHED)
        for method in ("tma", "xqda"):
            runs[f"{method}, plain LOMO"] = benchmark(
                dataset, "lomo_plain", method=method, **AS_PUBLISHED
            )
        pairs = [(SETS, RANDOM), (SETS, ALL), (ALL, "xqda"), (ALL, "mlapg"), ("tma+ladf", ALL)]
        found = differences(runs, *pairs, (ALL, "tma, plain LOMO"))
        for stage in range(1, len(sets["stages"])):
            gain = compare(sets, sets, stages=(stage, stage - 1))
            found[f"stage {stage + 1} − stage {stage}"] = gain
        report(f"table_{table}", runs, paper=PAPER[dataset], comparisons=found)


if __name__ == "__main__":
    launch(run)
