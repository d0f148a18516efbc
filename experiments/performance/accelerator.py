"""Times this machine's accelerator: a sweep and table 6 on VIPeR, and IDs on Market-1501.

It also measures what bfloat16 products do to DINOv2's rank-1, which a CPU can simulate.
"""

import dataclasses
import functools
import json
import os
import tempfile
import time
from pathlib import Path
from unittest import mock

import jax
import numpy as np
from absl import flags

from experiments.common import DATA, MARKET, TRIALS, data_folder, launch, output, show
from experiments.performance.versions import run_python
from tma_jax import InputError, TMASettings
from tma_jax.benchmark import (
    Experiment,
    Protocol,
    compare,
    paper_trial,
    random_splits,
    run_benchmark,
)
from tma_jax.benchmark.made_tracks import with_short_tracks
from tma_jax.benchmark.results import write_json
from tma_jax.cli.main import main
from tma_jax.data import read_samples
from tma_jax.data.images import open_image, resized
from tma_jax.data.tables import write_table
from tma_jax.evaluation.plots import plot_bars
from tma_jax.features import dinov2, sample_features
from tma_jax.numerics.compiled import blocks
from tma_jax.numerics.sharding import over_devices, pictures_at_once
from tma_jax.progress import progress_bar

_MEASURES = ["sweep", "first_stage", "bfloat16", "identify"]
MEASURES = flags.DEFINE_multi_enum("measures", _MEASURES, _MEASURES, "What to measure.")
GRID_SIDE = flags.DEFINE_integer("grid_side", 10, "The sweep's values of α = β, and of ε.")
BATCHES = 4
PAPERS_SOLVER = TMASettings(solver="stochastic", schedule="paper")


def sweep() -> dict[str, float]:
    """The whole command, in a process of its own. Nothing is cached beforehand."""

    def values(low: float, high: float) -> str:
        return ",".join(f"{value:.2g}" for value in np.geomspace(low, high, GRID_SIDE.value))

    grid = f"--grid=alpha,beta={values(1e-6, 3e-4)} epsilon={values(1e-7, 1e-2)}"
    options = "--selector=dominant_sets", f"--trials={TRIALS.value}", f"--batches={BATCHES}"
    with tempfile.TemporaryDirectory() as folder:
        places = f"--data={data_folder('viper')}", f"--out={folder}/out"
        with mock.patch.dict(os.environ, TMA_CACHE=folder, JAX_COMPILATION_CACHE_DIR=folder):
            _, cost = run_python("-m", "tma_jax", "benchmark", grid, *options, *places)
        cells = json.loads(Path(folder, "out/results.json").read_text())["cells"]
    best = max(cell["stages"][-1]["rank1"] for cell in cells)
    return {"seconds": cost["seconds"], "settings": len(cells), "best_rank1": best}


def first_stage() -> dict[str, float]:
    """Table 6: the first batch, fitted by the stochastic solver on the paper's schedule."""
    samples = read_samples(data_folder("viper"))
    splits = random_splits(samples, TRIALS.value, BATCHES)
    first = splits._replace(batches=splits.batches[:1])
    arguments = jax.device_put((np.asarray(sample_features(samples)), first, jax.random.key(0)))
    trial, started = functools.partial(paper_trial, settings=PAPERS_SOLVER), time.perf_counter()
    program = jax.jit(jax.vmap(trial, (None, 0, None))).lower(*arguments).compile()
    compiled = time.perf_counter()
    trials = jax.device_get(program(*arguments))
    return {
        "seconds": time.perf_counter() - compiled,
        "compile_seconds": compiled - started,
        "rank1": float(trials.cmc[:, -1, 0].mean()),
    }


def bfloat16() -> dict[str, float]:
    """The benchmark with all pairs, on DINOv2's features from either kind of product."""
    samples, weights = read_samples(data_folder("viper")), dinov2.load_weights()
    pixels = np.stack([resized(open_image(path), dinov2.IMAGE_SIZE) for path in samples.paths])

    def measured(half: bool) -> tuple[dict, float]:
        batches = progress_bar(blocks(len(pixels), pictures_at_once()), "Computing dinov2")
        started = time.perf_counter()
        rows = [
            np.asarray(over_devices(dinov2.describe, weights, pixels[batch], count=8, half=half))
            for batch in batches
        ]
        seconds = time.perf_counter() - started
        described = dataclasses.replace(samples, features=np.concatenate(rows))
        return run_benchmark(described, Experiment(protocol=Protocol(trials=TRIALS.value))), seconds

    (halved, seconds), (exact, float32_seconds) = measured(True), measured(False)
    return {
        "seconds": seconds,  # of describing, with its compilation
        "float32_seconds": float32_seconds,
        "float32_rank1": exact["stages"][-1]["rank1"],
        **compare(halved, exact)._asdict(),
    }


def identify() -> dict[str, float]:
    """The training images, in tracks made from their labels. No feature is cached beforehand."""
    samples = read_samples(Path(MARKET.value).resolve())
    samples = with_short_tracks(samples.take(samples.parts == "train"))
    rows = zip(
        samples.paths, samples.cameras, samples.tracks, samples.times.astype(int), strict=True
    )
    with tempfile.TemporaryDirectory() as folder:
        write_table(Path(folder, "tracks.csv"), ["path", "camera", "track", "frame"], rows)
        os.environ["TMA_CACHE"], started = f"{folder}/cache", time.perf_counter()
        options = f"--workspace={folder}/w", f"--data={folder}/tracks.csv", f"--out={folder}/i.csv"
        if main(["identify", *options]):
            raise SystemExit(1)
        ended = time.perf_counter()
        after_ids = time.time() - Path(folder, "i.csv").stat().st_mtime
    return {"seconds": ended - started, "seconds_to_ids": ended - started - after_ids}


def run() -> None:
    available = [sweep, first_stage, bfloat16] if DATA.value else []
    available += [identify] if MARKET.value else []
    rows = {}
    for part in available:
        if (name := part.__name__) in MEASURES.value:
            rows[name] = part()
            show(name, rows[name])
    if not rows:
        raise InputError("Pass --data_root, or --market for the part identify.")
    device = jax.devices()[0].device_kind
    write_json(output("accelerator.json"), {"device": device, "rows": rows})
    seconds = {name: row["seconds"] for name, row in rows.items()}
    plot_bars(output("accelerator.png"), seconds, f"Seconds on {device}")


if __name__ == "__main__":
    launch(run)
