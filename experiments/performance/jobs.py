"""Jobs that users wait for, beside other libraries, and beside another checkout if given."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
from absl import flags
from sklearn.svm import SVC

from experiments.common import TRIALS, data_folder, launch, output, show
from experiments.performance.speed import timed
from experiments.svm_paper import svm_learners
from tma_jax import SVMSettings
from tma_jax.benchmark.results import write_json
from tma_jax.data import draw_scene
from tma_jax.evaluation.plots import plot_bars
from tma_jax.features import describe_images
from tma_jax.learners.svm import fit_svm_path
from tma_jax.numerics.proximal import psd_factor

BASELINE = flags.DEFINE_string("baseline", None, "A checkout of an earlier release.")
TORCH = flags.DEFINE_string(
    "torch_python", None, "A Python for experiments/performance/network_worker.py."
)
COSTS = np.logspace(-3, 3, 7)
Rows = Iterator[tuple[str, dict[str, Any]]]


def tma(checkout: Path, *words: Any) -> float:
    """The seconds of one command, run from that checkout's code."""
    started, environment = time.perf_counter(), os.environ | {"PYTHONPATH": str(checkout)}
    del environment["OPENBLAS_THREAD_TIMEOUT"]  # Each release makes its own choice.
    command = [sys.executable, "-m", "tma_jax", *map(str, words)]
    subprocess.run(command, cwd=checkout, env=environment, check=True, capture_output=True)
    return time.perf_counter() - started


def checkouts() -> dict[str, Path]:
    other = {"baseline_": Path(BASELINE.value).resolve()} if BASELINE.value else {}
    return {"": Path(__file__).parents[2].resolve()} | other


def viper() -> Rows:
    """A short run comes first, to fill the caches of features and compiled programs."""
    data = ["--data", data_folder("viper").resolve()]
    for chosen in (["--selector", "dominant_sets"], ["--solver", "stochastic"]):
        row = {}
        for prefix, checkout in checkouts().items():
            with tempfile.TemporaryDirectory() as out:
                words = ["benchmark", *data, *chosen, "--out", out, "--trials"]
                tma(checkout, *words, 1)
                row[f"{prefix}seconds"] = tma(checkout, *words, TRIALS.value)
                last = json.loads(Path(out, "results.json").read_text())["stages"][-1]
            row |= {f"{prefix}{key}": last[key] for key in ("rank1", "labelled_percent")}
        yield f"VIPeR, {' '.join(chosen)}", row


def quick_commands() -> Rows:
    rows: dict[str, dict[str, float]] = {"tma --help": {}, "tma workspace status": {}}
    with tempfile.TemporaryDirectory() as folder:
        draw_scene(10).save(Path(folder, "crops"))
        for prefix, checkout in checkouts().items():
            at = ["--workspace", Path(folder, f"{prefix}work")]
            making = f"from tma_jax.labelling import *; NotebookLabeller({str(at[1])!r}, 'crops')"
            environment = os.environ | {"PYTHONPATH": str(checkout)}
            subprocess.run([sys.executable, "-c", making], cwd=folder, env=environment, check=True)
            for row, words in zip(
                rows.values(), (["--help"], ["workspace", "status", *at]), strict=True
            ):
                row[f"{prefix}seconds"] = min(tma(checkout, *words) for _ in range(3))
    yield from rows.items()


def svm_paths() -> Rows:
    """Our times include compilation."""
    train, test = svm_learners.pendigits()
    tuples = svm_learners.tuples_of("pcml", train)
    gaps, started = np.subtract(*train[0][tuples.indices.T]), time.perf_counter()
    for cost in COSTS:
        SVC(C=cost, kernel="poly", degree=2, gamma=1).fit(gaps, tuples.same)
    baseline = time.perf_counter() - started
    for method in ("pcml", "ncml"):
        started = time.perf_counter()
        path = fit_svm_path(method, train[0], tuples, SVMSettings(), COSTS.tolist())
        row: dict[str, Any] = {
            "seconds": time.perf_counter() - started,
            "baseline_seconds": baseline,
        }
        row["errors"] = [
            round(svm_learners.error(psd_factor(r.matrix), train, test), 2) for r in path
        ]
        yield f"{method}, a path over C", row | {"stops": sorted({r.stop_reason for r in path})}


def network() -> Rows:
    if TORCH.value:
        worker = [TORCH.value, "-I", Path(__file__).with_name("network_worker.py")]
        rates = json.loads(subprocess.check_output(worker, text=True).splitlines()[-1])
        images = np.random.default_rng(0).integers(256, size=(16, 224, 84, 3), dtype=np.uint8)
        seconds = min(timed(describe_images, images, "dinov2")["seconds"] for _ in range(2))
        yield (
            "DINOv2, 16 images",
            {"seconds": seconds, "baseline_seconds": 16 / max(rates.values())} | rates,
        )


JOBS = {job.__name__: job for job in (viper, quick_commands, svm_paths, network)}
CHOSEN = flags.DEFINE_multi_enum("jobs", list(JOBS), list(JOBS), "Which jobs to time.")


def run() -> None:
    jax.config.update("jax_enable_compilation_cache", False)
    rows = {}
    for job in CHOSEN.value:
        for name, row in JOBS[job]():
            if "baseline_seconds" in row:
                row["speed_up"] = row["baseline_seconds"] / row["seconds"]
            rows[name] = row
            show(name, row)
    write_json(output("jobs.json"), rows)
    plot_bars(output("jobs.png"), {name: row["seconds"] for name, row in rows.items()}, "Seconds")


if __name__ == "__main__":
    launch(run)
