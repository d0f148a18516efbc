"""The IDs of Market-1501's test people: first, after `tma tune`, and then after answers.

The tracks are made from the labels, and so are the answers. Needs --market.
"""

import tempfile
import time
from pathlib import Path

from experiments.common import MARKET, launch, output, show
from experiments.persistent_ids import site_data
from experiments.persistent_ids.sites import answer, calibration, identified, scores
from tma_jax import InputError
from tma_jax.benchmark.results import write_json
from tma_jax.evaluation.plots import plot_bars
from tma_jax.progress import progress_bar
from tma_jax.tuning import TuningSettings

STEPS, ANSWERS = 500, 500


def run() -> None:
    if not MARKET.value:
        raise InputError("Pass --market, the folder of Market-1501.")
    site, rows, started = site_data.market(Path(MARKET.value)), {}, time.perf_counter()

    def report(stage: str) -> None:
        tracks = workspace.identify()
        rows[stage] = scores(site, tracks) | {"calibration": calibration(site, tracks)}
        rows[stage]["minutes_so_far"] = (time.perf_counter() - started) / 60
        show(stage, rows[stage])

    with tempfile.TemporaryDirectory() as folder:
        options = {"features": "lomo+dinov2", "progress": progress_bar}
        workspace, _ = identified([site], Path(folder), **options)
        report("LOMO and DINOv2")
        print(workspace.tune(TuningSettings(steps=STEPS)).verdict)
        report("Tuned")
        answer(workspace, site, ANSWERS)
        report("Tuned, with answers")
    write_json(output("site_tuning.json"), rows)
    plot_bars(
        output("site_tuning.png"), {name: row["f1"] for name, row in rows.items()}, "Pairwise F1"
    )


if __name__ == "__main__":
    launch(run)
