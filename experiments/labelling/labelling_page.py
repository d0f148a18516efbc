"""The page: VIPeR labelled in one pool and the wait between questions, both in Chromium, and the
CPU time of its replies in a large workspace.
"""

import gc
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from absl import flags
from PIL import Image

from experiments.common import data_folder, launch, output, show
from experiments.labelling import browser
from tma_jax import Workspace, open_workspace
from tma_jax.benchmark.protocol import Protocol, plan_trial
from tma_jax.benchmark.results import write_json
from tma_jax.benchmark.scoring import rank_samples
from tma_jax.data import draw_scene, read_samples
from tma_jax.evaluation.plots import plot_bars, plot_cmc, plot_curves
from tma_jax.features import sample_features
from tma_jax.files import content_digest
from tma_jax.labelling.server import create_app
from tma_jax.labelling.updater import Updater
from tma_jax.linking.tracklets import Pairs
from tma_jax.storage import rows

PART = flags.DEFINE_enum("part", "viper", ["viper", "latency", "replies"], "What to measure.")
TRACKS = flags.DEFINE_integer("tracks", 10_000, "Generated tracks for latency and replies.")
KEYS, PAUSE, WRITES = 200, 5, 9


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
            shown = {name: page.inner_text(f"#{name}") for name in ("answers", "people-count")}
            if answers == 1000:
                running[0].terminate()
                running[0].wait()
    query, gallery = samples.take(plan.query), samples.take(plan.gallery)
    matcher = open_workspace(folder / "work").model()
    assert matcher
    scores = matcher.scores(sample_features(query), sample_features(gallery))
    ranking = rank_samples(scores, query, gallery, "step").ranking()
    plot_cmc(
        output("page_viper.png"),
        {"After labelling": ranking.cmc.tolist()},
        "VIPeR, through the page",
    )
    return ranking.summary() | shown


def latency(folder: Path) -> dict[str, Any]:
    """From key press to the next pictures painted, and to the answer confirmed."""
    scene = draw_scene(TRACKS.value // 2, time=0.6, shots=2)
    truth, waits = scene.save_tracks(folder / "tracks", 2), []
    started = time.perf_counter()
    with (
        browser.server(folder / "work", "--data", folder / "tracks") as (_, address),
        browser.open_page(address) as page,
    ):
        first_start = time.perf_counter() - started
        browser.hurry(page)
        for _ in range(KEYS):
            people = [truth[Path(name).parts[:2]] for name in browser.shown(page)]
            keys = browser.true_keys(people)
            browser.press(page, keys[:-1])
            waits.append(page.evaluate(_TIME_A_KEY, keys[-1]))
            # A pause of two seconds starts an update, which then runs beside the next answers.
            time.sleep(0.3 if len(waits) % 50 != 1 else PAUSE)
        held = open_workspace(folder / "work").holdings()
    curves = dict(zip(("shown", "confirmed"), np.transpose(waits), strict=True))
    labels = {"xlabel": "Answer", "ylabel": "Milliseconds", "title": f"{TRACKS.value} tracks"}
    lines = {name: (range(len(ms)), ms) for name, ms in curves.items()}
    plot_curves(output("page_latency.png"), lines, **labels)
    found = {
        f"{name}_p{q}_ms": float(np.percentile(ms, q))
        for name, ms in curves.items()
        for q in (50, 95)
    }
    stored = len({answer.action for answer in held.answers})
    counts = {"questions_stored": stored, "models_fitted": held.book.models_made}
    return found | counts | {"first_start_seconds": first_start}


def _large_workspace(folder: Path) -> Workspace:
    """Each person has three tracks of five seconds. Their rows are written without linking."""
    workspace, people = open_workspace(folder, self_link=True), TRACKS.value // 3
    Image.new("RGB", (8, 16)).save(picture := folder / "picture.png")
    digest, numbers = content_digest(picture), np.arange(1, TRACKS.value + 1)
    with workspace.holdings().store.writing() as records:
        for n in numbers.tolist():
            left = 20 * (n % 7)
            image = rows.Image(0, str(n), picture.name, digest, f"cam{n % 3}", track=str(n), time=n)
            records.add_image(image._replace(box=f"{left} 0 8 16"))
            path = np.array([[n, left, 0, 8, 16], [n + 5, left, 0, 8, 16]], float)
            records.put_tracklet(rows.StoredTracklet(n, start=n, end=n + 5), path)
        anchors = {person: person for person in range(1, people + 1)}
        records.assign([(n, (n - 1) % people + 1, 0.9) for n in numbers.tolist()], anchors)
        made, missed = (np.c_[numbers[:-step], numbers[step:]] for step in (people, 1))
        chances = np.r_[np.full(len(made), 0.9), np.full(len(missed), 0.1)]
        records.replace_links(Pairs(), Pairs(np.r_[made, missed], chances))
    return workspace


def replies(folder: Path) -> dict[str, Any]:
    """Each is the first reply after a write by another program."""
    workspace, other = _large_workspace(folder), open_workspace(folder)
    page = create_app(workspace, Updater(workspace)).test_client()
    found: dict[str, float] = {}
    page.get("/api/question")
    gc.freeze()  # As `tma label` does.
    for route in ("status", "question", "people"):
        seconds = []
        for number in range(WRITES):
            other.name("person_1", f"{route} {number}")
            start = time.process_time()
            assert page.get(f"/api/{route}").status_code == 200
            seconds.append(time.process_time() - start)
        found |= {f"{route}_median": float(np.median(seconds)), f"{route}_worst": max(seconds)}
    gc.unfreeze()
    plot_bars(output("page_replies.png"), found, "CPU seconds")
    return found


_TIME_A_KEY = """async key => {
    const main = document.querySelector("main"), started = performance.now();
    const when = (target, options, holds) => new Promise(done => {
        new MutationObserver(() => holds() && done()).observe(target, options);
    });
    const painted = () => new Promise(done => requestAnimationFrame(() => setTimeout(done)));
    const times = [
        when(document.getElementById("candidates"), {childList: true}, () => true).then(painted),
        when(main, {attributes: true}, () => main.ariaBusy === "false"),
    ].map(event => event.then(() => performance.now() - started));
    document.dispatchEvent(new KeyboardEvent("keydown", {key}));
    return Promise.all(times);
}"""


def run() -> None:
    with tempfile.TemporaryDirectory() as folder:
        results = {"viper": viper, "latency": latency, "replies": replies}[PART.value](Path(folder))
    write_json(output(f"page_{PART.value}.json"), results)
    show("The page", results)


if __name__ == "__main__":
    launch(run)
