"""Tables 1 and 2: TMA and its rivals on VIPeR and PRID450S."""

from experiments.common import PAIR, benchmark, launch, report


def run() -> None:
    for table, dataset in enumerate(PAIR, 1):
        sets = benchmark(dataset, selector="dominant_sets")
        asked = round(sets[-1]["answers"] - sets[0]["answers"])
        runs = {
            "TMA, all pairs": benchmark(dataset),
            "TMA, dominant sets": sets,
            "TMA, as many random pairs": benchmark(dataset, selector="random", budget=asked),
        }
        for method in ("tma+ladf", "xqda", "mlapg", "kissme", "ladf"):
            runs[method] = benchmark(dataset, method=method)
        for method in ("tma", "xqda"):
            runs[f"{method}, plain LOMO"] = benchmark(dataset, "lomo_plain", method=method)
        report(f"table_{table}", runs)


if __name__ == "__main__":
    launch(run)
