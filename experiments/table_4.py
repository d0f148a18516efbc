"""Table 4: VIPeR with projections cut to 100 dimensions."""

from experiments.common import benchmark, launch, report


def run() -> None:
    runs = {name: benchmark("viper", method=name, rank=100) for name in ("tma", "xqda", "mlapg")}
    runs |= {name: benchmark("viper", method=name) for name in ("kissme", "ladf")}
    runs["tma, dominant sets"] = benchmark("viper", rank=100, selector="dominant_sets")
    runs["tma on prid450s"] = benchmark("prid450s", rank=100)
    report("table_4", runs)


if __name__ == "__main__":
    launch(run)
