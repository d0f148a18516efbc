"""Table 3: Market-1501, on its official partition."""

from pathlib import Path

from absl import flags

from experiments.common import AS_PUBLISHED, MARKET, benchmark, differences, launch, report

RUNS = {
    "best_first": {"selector": "best_first", "cold_start": True, "budget": 50_000},
    "dominant_sets": {"selector": "dominant_sets"},
    "all_pairs": {},
    "xqda": {"method": "xqda", **AS_PUBLISHED},
    "reranked": {"rerank": True},
    "multi_query": {"multi_query": True},
}
PAPER = {"dominant_sets": ["47.92 (13.58%)"]}
ROWS = flags.DEFINE_multi_enum("rows", list(RUNS), list(RUNS), "Which rows to run.")


def run() -> None:
    if not MARKET.value:
        print("Table 3 is skipped, since it needs --market.")
        return
    data = str(Path(MARKET.value).resolve())
    runs = {row: benchmark(data, trials=1, **RUNS[row]) for row in ROWS.value}
    pairs = [("dominant_sets", "all_pairs"), ("best_first", "all_pairs"), ("dominant_sets", "xqda")]
    found = differences(runs, *(pair for pair in pairs if set(pair) <= set(runs)))
    report("table_3", runs, paper=PAPER, comparisons=found)


if __name__ == "__main__":
    launch(run)
