"""Gives IDs to generated tracks and a video, then follows drifting light. No download."""

import dataclasses
import importlib.util
import tempfile
from pathlib import Path

import numpy as np
from absl import flags
from PIL import Image

from tma_jax.benchmark import demo
from tma_jax.benchmark.results import write_results
from tma_jax.cli import options
from tma_jax.cli.demo_days import run_days
from tma_jax.cli.stages import print_stages
from tma_jax.errors import InputError
from tma_jax.evaluation.plots import plot_curves
from tma_jax.learners.methods import LearnerSettings
from tma_jax.progress import progress_bar
from tma_jax.selection import SELECTORS, SelectorSettings
from tma_jax.video.footage import draw_footage
from tma_jax.workspace import open_workspace
from tma_jax.workspace.outputs import visits

_SHOWN = 5


def define_flags(values: flags.FlagValues) -> None:
    options.define(values, "out", "out/demo", "The folder for results.json and the pictures.")
    options.define(values, "selector", "best_first", f"One of {', '.join(SELECTORS)}.")
    options.define(values, "seed", 0, "Of the drawn people and of training.")
    text = "Only write two days of generated video with a tracker's boxes."
    options.define(values, "footage", False, text)


def _show_video(folder: Path, seed: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        draw_footage(seed=seed).save(video := Path(scratch, "gate.mp4"))
        workspace = open_workspace(Path(scratch, "work"), progress=progress_bar)
        workspace.add_video(video, video.with_suffix(".txt"), camera="gate", first_frame=1)
        workspace.identify(folder / "video.csv", visit_gap="3s", render=folder / "ids.mp4")
        found = visits.headline(visits.all_visits(workspace.holdings(), 3))
    print(f"\nA video of 12 people who pass twice, from an untidy tracker: {found}.")
    print(f"Watch {folder / 'ids.mp4'}; its visits are in video.visits.csv.")


def run(values: flags.FlagValues) -> None:
    if values.seed < 0:
        raise InputError("seed must be 0 or more.")
    folder, selection = options.output_folder(values), SelectorSettings(values.selector, True)
    if values.footage:
        draw_footage(0, 0.0, values.seed).save(folder / "monday.mp4")
        draw_footage(4, 0.1, values.seed).save(folder / "tuesday.mp4")
        print(f"Wrote monday.mp4, tuesday.mp4 and their boxes to {folder}; nobody in them is real.")
        return
    print("A persistent ID for each person. All people are generated; none is real.")
    days = run_days(folder, values.seed)
    if importlib.util.find_spec("av"):  # The video extra.
        _show_video(folder, values.seed)
    print("\nThe paper's loop, while the light drifts:")
    people = demo.BATCHES * demo.PEOPLE_PER_BATCH
    print(f"Data: {2 * people} images, {people} identities, 2 cameras; all generated, none real")
    stages, scenes = demo.run_demo(selection, values.seed, progress_bar)
    configuration = {
        "data": "generated",
        "features": "lomo",
        "seed": values.seed,
        "learner": dataclasses.asdict(LearnerSettings()),
        "selection": dataclasses.asdict(selection),
    }
    title = "Generated pedestrians"
    write_results(folder, {"configuration": configuration, "stages": stages, "days": days}, title)
    drift = [stage["drift"] for stage in stages]
    curves = {
        "Adapted": (drift, [stage["rank1"] for stage in stages]),
        "Frozen after the first batch": (drift, [stage["frozen"]["rank1"] for stage in stages]),
    }
    labels = {"xlabel": "Drift of the light", "ylabel": "Rank-1 (%)", "title": title}
    plot_curves(folder / "drift.png", curves, **labels, ylim=(0, 102))
    rows = [[image for scene in scenes for image in scene.images[c::2][:_SHOWN]] for c in (0, 1)]
    Image.fromarray(np.vstack([np.hstack(row) for row in rows])).save(folder / "pedestrians.png")
    print_stages(stages)
    for name, (_, accuracy) in curves.items():
        print(f"{name}: rank-1 {' -> '.join(f'{value:.1f}' for value in accuracy)}")
    print(f"Wrote ids.csv, ids.png, results.json, drift.png and other pictures to {folder}")
