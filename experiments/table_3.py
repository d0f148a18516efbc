"""Table 3: Market-1501, on its official partition."""

from pathlib import Path

from absl import flags

from experiments.common import MARKET, benchmark, launch, report

RUNS = {
    "best_first": {"selector": "best_first", "cold_start": True, "budget": 50_000},
    "dominant_sets": {"selector": "dominant_sets"},
    "all_pairs": {},
    "xqda": {"method": "xqda"},
    "reranked": {"rerank": True},
    "multi_query": {"multi_query": True},
}
ROWS = flags.DEFINE_multi_enum("rows", list(RUNS), list(RUNS), "Which rows to run.")


def run() -> None:
    if not MARKET.value:
        print("table_3 | skipped: pass --market")
        return
    data = str(Path(MARKET.value).resolve())
    report("table_3", {row: benchmark(data, trials=1, **RUNS[row]) for row in ROWS.value})


if __name__ == "__main__":
    launch(run)
