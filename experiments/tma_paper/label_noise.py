"""Labelling error under dominant sets: on VIPeR, and with --market on Market-1501."""

from pathlib import Path
from typing import Any

from experiments.common import MARKET, benchmark, launch, report
from tma_jax.benchmark import compare

PERCENTS = (0, 5, 15, 25, 50, 95)
COMPARED = (5, 15)  # At these, also with every answer trusted.


def measure(name: str, data: str, percents: tuple[int, ...], **flags: Any) -> None:
    runs, found = {}, {}
    for percent in percents:
        label = f"{percent}% wrong"
        noisy = flags | {"selector": "dominant_sets", "label_noise": percent / 100}
        runs[label] = results = benchmark(data, **noisy)
        found[f"{label}, last stage − first"] = compare(results, results, stages=(-1, 0))
        if percent in COMPARED:
            runs[f"{label}, trusted"] = trusted = benchmark(data, trust_answers=True, **noisy)
            found[f"{label}, doubted − trusted"] = compare(results, trusted)
    report(name, runs, curves=True, comparisons=found)


def run() -> None:
    measure("label_noise", "viper", PERCENTS)
    if MARKET.value:
        measure("label_noise_market", str(Path(MARKET.value).resolve()), COMPARED, trials=1)


if __name__ == "__main__":
    launch(run)
