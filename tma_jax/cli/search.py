"""Cross-validates TMA's settings over identities. Writes search.json and search.png."""

import dataclasses

import numpy as np
from absl import flags

from tma_jax.benchmark.grid import cells_of, learner_of
from tma_jax.benchmark.protocol import Experiment, Protocol, has_partition, plan_trial
from tma_jax.benchmark.results import set_aside, write_json
from tma_jax.benchmark.search import GRIDS, cross_validate
from tma_jax.cli import effects, options, training_flags
from tma_jax.errors import InputError
from tma_jax.evaluation.plots import plot_bars
from tma_jax.features import sample_features
from tma_jax.learners.matcher import labelled_training
from tma_jax.learners.tma import TMASettings
from tma_jax.progress import progress_bar


def define_flags(values: flags.FlagValues) -> None:
    options.define_data(values)
    options.require(values, "out", "The folder for the results.")
    training_flags.define_learner(values)
    text = 'default, paper, or settings with their values: "alpha,beta=0,1e-4 temper=0.5,1".'
    options.define(values, "grid", "default", text)
    options.define(values, "folds", 5, "How many parts the identities are split into.")
    options.define(values, "trial", int, "Use only the training half of this benchmark trial.")
    options.define(values, "seed", 0, "Of the splits.")


def run(values: flags.FlagValues) -> None:
    settings, protocol = training_flags.learner_from(values), Protocol(seed=values.seed)
    grid = GRIDS.get(values.grid) or options.grid_from(values, [TMASettings])
    if "tma" not in settings.name.split("+") or (values.trial or 0) < 0:
        raise InputError("The search is for --method tma, and --trial counts from 0.")
    cells = cells_of(grid)
    candidates = [Experiment(learner=learner_of(settings, cell)) for cell in cells]
    effects.refuse_idle_flags(values, candidates, cells[0])
    samples = options.read_data(values)
    effects.refuse_idle_features(values, samples)
    folder = options.output_folder(values)
    if values.trial is not None or has_partition(samples):
        samples = samples.take(
            np.sort(plan_trial(samples, protocol, values.trial or 0, 1).batches[0])
        )
    rows = sample_features(samples, options.descriptor(values), progress_bar)
    _, training = labelled_training(
        rows, samples.identities, samples.cameras, settings, progress_bar
    )
    results = cross_validate(training, settings, grid, values.folds, values.seed, progress_bar)
    run_flags = {
        name: values[name].value for name in ("data", "features", "folds", "trial", "seed")
    }
    configuration = run_flags | {"learner": dataclasses.asdict(settings)}
    if kept := set_aside(folder, ["search.json", "search.png"]):
        options.note(f"Moved the earlier results to {kept}")
    write_json(folder / "search.json", {"configuration": configuration, "candidates": results})
    best = {
        " ".join(f"--{name}={value}" for name, value in row["settings"].items()): row
        for row in results[:20]
        if "map" in row
    }
    bars = {label: row["map"] for label, row in best.items()}
    plot_bars(folder / "search.png", bars, "Cross-validated mAP (%)")
    for label, row in best.items():
        print(f"mAP {row['map']:.2f}  rank-1 {row['rank1']:.2f}  {label}")
