"""Labelling error under dominant sets: on VIPeR, and with --market on Market-1501."""

from pathlib import Path
from typing import Any

import numpy as np

from experiments.common import MARKET, benchmark, launch, output, report
from tma_jax.benchmark import compare
from tma_jax.data import read_samples
from tma_jax.data.tables import write_table

PERCENTS = (0, 5, 15, 25, 50, 95)
COMPARED = (5, 15)  # At these, also with every answer trusted.
MARKET_PEOPLE, MARKET_FLAGS = 120, {"trials": 2, "max_dimensions": 256}


def measure(
    name: str, data: str, percents: tuple[int, ...], compared: tuple[int, ...], **flags: Any
) -> None:
    runs, found = {}, {}
    for percent in percents:
        label = f"{percent}% wrong"
        noisy = flags | {"selector": "dominant_sets", "label_noise": percent / 100}
        runs[label] = results = benchmark(data, **noisy)
        found[f"{label}, last stage − first"] = compare(results, results, stages=(-1, 0))
        if percent in compared:
            runs[f"{label}, trusted"] = trusted = benchmark(data, trust_answers=True, **noisy)
            found[f"{label}, doubted − trusted"] = compare(results, trusted)
    report(name, runs, curves=True, comparisons=found)


def market_manifest(market: Path) -> Path:
    """Lists all images of the first people of its gallery."""
    samples = read_samples(market.resolve() / "bounding_box_test")
    first = np.unique(samples.identities[samples.identities != ""])[:MARKET_PEOPLE]
    some, manifest = samples.take(np.isin(samples.identities, first)), output("market.csv")
    rows = np.c_[some.paths, some.identities, some.cameras].tolist()
    write_table(manifest, ["path", "identity", "camera"], rows)
    return manifest.resolve()


def run() -> None:
    measure("label_noise", "viper", PERCENTS, COMPARED)
    if MARKET.value:
        manifest, percents = str(market_manifest(Path(MARKET.value))), (0, *COMPARED)
        measure("label_noise_market", manifest, percents, percents, **MARKET_FLAGS)


if __name__ == "__main__":
    launch(run)
