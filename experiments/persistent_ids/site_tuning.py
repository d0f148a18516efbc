"""The IDs of Market-1501's test people: first, after `tma tune`, and then after answers.

The tracks are made from the labels, and so are the answers. Needs --market.
With --min_links, it compares which links to learn from, on some of the training people.
"""

import tempfile
import time
from pathlib import Path

from absl import flags

from experiments.common import MARKET, launch, output, show
from experiments.persistent_ids import site_data
from experiments.persistent_ids.sites import answer, calibration, identified, scores
from tma_jax import InputError
from tma_jax.benchmark.results import write_json
from tma_jax.evaluation.plots import plot_bars
from tma_jax.progress import progress_bar
from tma_jax.tuning import TuningSettings

STEPS, ANSWERS = 500, 500
MIN_LINKS = flags.DEFINE_list("min_links", [], "Values of `tma tune --min_link` to compare.")
_COMPARED_PEOPLE, _COMPARED_STEPS = 200, 250


def by_min_link() -> dict[str, dict]:
    site, rows = site_data.market(Path(MARKET.value), "train"), {}
    chosen = set(sorted({track.person for track in site})[-_COMPARED_PEOPLE:])
    site = [track for track in site if track.person in chosen]
    for least in MIN_LINKS.value:
        with tempfile.TemporaryDirectory() as folder:
            workspace, tracks = identified([site], Path(folder), progress=progress_bar)
            rows["LOMO"] = scores(site, tracks)
            tuned = workspace.tune(TuningSettings(steps=_COMPARED_STEPS, min_link=float(least)))
            found = scores(site, workspace.identify()) | {"held_out_map": tuned.verdict.after}
            rows[f"Links of {least} and up"] = found
    for name, row in rows.items():
        show(name, row)
    return rows


def by_stage() -> dict[str, dict]:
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
    return rows


def run() -> None:
    if not MARKET.value:
        raise InputError("Pass --market, the folder of Market-1501.")
    rows = by_min_link() if MIN_LINKS.value else by_stage()
    write_json(output("site_tuning.json"), rows)
    plot_bars(
        output("site_tuning.png"), {name: row["f1"] for name, row in rows.items()}, "Pairwise F1"
    )


if __name__ == "__main__":
    launch(run)
