"""Table 4: VIPeR with projections cut to 100 dimensions."""

from experiments.common import AS_PUBLISHED, benchmark, differences, launch, report

SETS = "tma, dominant sets"
PAPER = {"mlapg": ["39.21"], "xqda": ["38.23"], "kissme": ["33.54"], "ladf": ["27.63"]}
PAPER[SETS] = ["32.28 (4.91%)", "34.81 (6.91%)", "36.07 (11.48%)", "39.88 (15.77%)"]


def run() -> None:
    runs = {
        name: benchmark("viper", method=name, rank=100, **AS_PUBLISHED)
        for name in ("tma", "xqda", "mlapg")
    }
    runs |= {name: benchmark("viper", method=name) for name in ("kissme", "ladf")}
    runs[SETS] = benchmark("viper", rank=100, selector="dominant_sets")
    runs["tma on prid450s"] = benchmark("prid450s", rank=100)
    found = differences(runs, (SETS, "xqda"), (SETS, "mlapg"))
    report("table_4", runs, paper=PAPER, comparisons=found)


if __name__ == "__main__":
    launch(run)
