"""The CPU time of `tma identify` on WARD's first day, and a workspace's size after many models.

Needs --ward. With --released, that checkout is timed in turn with this one. Caches are warm.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from experiments.common import launch, output
from experiments.persistent_ids import site_data
from experiments.persistent_ids.sites import RELEASED, WARD, answer, identified
from tma_jax import InputError
from tma_jax.benchmark.results import write_json
from tma_jax.evaluation.plots import plot_bars
from tma_jax.progress import progress_bar

MODELS = 12


def cpu_seconds(checkout: Path, data: Path) -> float:
    with tempfile.TemporaryDirectory() as folder:
        flags = ["--workspace=work", f"--data={data}", "--out=ids.csv"]
        before, environment = os.times(), os.environ | {"PYTHONPATH": str(checkout.resolve())}
        command = [sys.executable, "-m", "tma_jax", "identify", *flags]
        subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)
    return sum(os.times()[2:4]) - sum(before[2:4])


def megabytes(folder: Path) -> float:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file()) / 1e6


def run() -> None:
    if not WARD.value:
        raise InputError("Pass --ward, the folder of WARD's images.")
    day, checkouts = site_data.ward_days(Path(WARD.value))[0], {"ours": Path(__file__).parents[2]}
    checkouts |= {"released": Path(RELEASED.value)} if RELEASED.value else {}
    with tempfile.TemporaryDirectory() as folder:
        data = site_data.write_delivery(day, Path(folder, "day.csv"))
        for _ in range(2):  # The first turn fills the caches.
            seconds = {name: cpu_seconds(checkout, data) for name, checkout in checkouts.items()}
        print("CPU seconds:", seconds, flush=True)
        workspace, _ = identified([day], Path(folder))
        sizes = [megabytes(workspace.session.store.folder)]
        for count in progress_bar(range(1, MODELS + 1), "Fitting models"):
            answer(workspace, day, count)
            workspace.model()
            sizes.append(megabytes(workspace.session.store.folder))
    print("Megabytes after each model:", [round(size) for size in sizes])
    write_json(output("workspace_cost.json"), {"cpu_seconds": seconds, "megabytes": sizes})
    plot_bars(output("workspace_cost.png"), seconds, "CPU seconds of tma identify")


if __name__ == "__main__":
    launch(run)
