"""The page in Chromium: VIPeR labelled in one pool, and the wait between questions at scale."""

import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from absl import flags

from experiments import browser
from experiments.common import data_folder, launch, output
from tma_jax import load_model
from tma_jax.benchmark.protocol import Protocol, plan_trial
from tma_jax.benchmark.results import write_json
from tma_jax.benchmark.scoring import rank_samples
from tma_jax.data import draw_scene, read_samples
from tma_jax.evaluation.plots import plot_cmc, plot_curves
from tma_jax.features import sample_features
from tma_jax.storage.workspace import Workspace

PART = flags.DEFINE_enum("part", "viper", ["viper", "latency"], "What to measure.")
IMAGES = flags.DEFINE_integer("images", 10_000, "Generated images for --part latency.")


def viper(folder: Path) -> dict[str, Any]:
    samples = read_samples(data_folder("viper"))
    plan = plan_trial(samples, Protocol(), 0, 1)
    truth = browser.neutral_copy(samples.take(plan.batches[0]), folder / "images")
    for answers in (200, 1000):  # The first server is killed.
        with (
            browser.server(folder / "work", "--data", folder / "images", "--one_to_one") as running,
            browser.open_page(running[1]) as page,
        ):
            browser.answer_until(page, truth, answers)
            shown = {name: page.inner_text(f"#{name}") for name in ("answers", "matched", "payoff")}
            if answers == 1000:
                running[0].terminate()
                running[0].wait()
    query, gallery = samples.take(plan.query), samples.take(plan.gallery)
    matcher = load_model(Workspace(folder / "work").current_model())
    scores = matcher.scores(sample_features(query), sample_features(gallery))
    ranking = rank_samples(scores, query, gallery, "step")
    plot_cmc(output("page_viper.png"), {"After labelling": ranking.cmc}, "VIPeR, through the page")
    return ranking.summary() | shown


def latency(folder: Path) -> dict[str, Any]:
    """From key press to the next pictures on screen, while the model updates."""
    draw_scene(IMAGES.value // 2, time=0.6).save(folder / "named")
    truth = browser.neutral_copy(read_samples(folder / "named"), folder / "images")
    started, waits = time.perf_counter(), []
    with (
        browser.server(folder / "work", "--data", folder / "images") as (_, address),
        browser.open_page(address) as page,
    ):
        first_start = time.perf_counter() - started
        for _ in range(120):
            probe, candidate, *_ = browser.shown(page)
            waits.append(
                page.evaluate(_TIME_A_KEY, "s" if truth[probe] == truth[candidate] else "d")
            )
            time.sleep(0.3)
    labels = {"xlabel": "Answer", "ylabel": "Milliseconds", "title": f"{IMAGES.value} images"}
    plot_curves(output("page_latency.png"), {"Wait": (range(len(waits)), waits)}, **labels)
    median, slow = np.percentile(waits, [50, 95])
    return {"median_ms": median, "p95_ms": slow, "first_start_seconds": first_start}


_TIME_A_KEY = """key => new Promise(done => {
    const main = document.querySelector("main"), started = performance.now();
    const ready = () => main.ariaBusy === "false" && done(performance.now() - started);
    new MutationObserver(ready).observe(main, {attributes: true});
    document.dispatchEvent(new KeyboardEvent("keydown", {key}));
})"""


def run() -> None:
    with tempfile.TemporaryDirectory() as folder:
        results = (viper if PART.value == "viper" else latency)(Path(folder))
    write_json(output(f"page_{PART.value}.json"), results)
    print(results)


if __name__ == "__main__":
    launch(run)
