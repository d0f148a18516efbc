"""Splits identities, trains and evaluates. An interrupted run resumes if started again."""

from pathlib import Path
from typing import Any

import jax
from absl import flags

from tma_jax.adaptation import StreamSettings
from tma_jax.benchmark import Experiment, Protocol, run_benchmark, run_grid
from tma_jax.benchmark import results as files
from tma_jax.benchmark.grid import SWEPT, cells_of, experiment_of
from tma_jax.benchmark.made_tracks import with_short_tracks
from tma_jax.benchmark.protocol import has_partition
from tma_jax.cli import effects, options, training_flags
from tma_jax.cli.stages import print_cells, print_stages
from tma_jax.errors import InputError, require_choice
from tma_jax.progress import progress_bar
from tma_jax.selection import SELECTORS, SelectorSettings

_GRID_HELP = (
    "Run every combination of settings of the learner and the selector on the same splits, like "
    '"alpha,beta=1e-5,1e-4 epsilon=1e-5,0.1".'
)


def define_flags(values: flags.FlagValues) -> None:
    options.define_data(values)
    options.require(values, "out", "The folder for the results. Earlier ones move to earlier/.")
    options.define(values, "grid", str, _GRID_HELP)
    training_flags.define_learner(values)
    choices = f"none (everything labelled at once), {', '.join(SELECTORS)}."
    options.define(values, "selector", "none", choices)
    options.define_settings(values, SelectorSettings)
    options.define_settings(values, StreamSettings, within_batch=True)
    options.define_settings(values, Protocol)
    training_flags.define_tuning(values)
    options.define(
        values, "distributed", False, "Join other processes through JAX.", "Several hosts"
    )


def _experiment(values: flags.FlagValues, grid: dict[str, list[Any]]) -> Experiment:
    """What the flags say. A grid's cells change it further."""
    require_choice("selector", values.selector, ["none", *SELECTORS])
    selectors = [name for name in grid.get("selector", [values.selector]) if name != "none"]
    self_link = values.self_link or values.tracks or values.budget == 0
    if self_link and values["batches"].present and values.batches != 1:
        raise InputError("--tracks, --self_link and --budget 0 run in one pool, with no --batches.")
    selection = None
    if selectors or self_link:
        selector = selectors[0] if selectors else "best_first"
        selection = options.settings_from(
            values, SelectorSettings, selector=selector, self_link=self_link
        )
    return Experiment(
        options.descriptor(values),
        training_flags.learner_from(values),
        selection,
        options.settings_from(values, StreamSettings),
        options.settings_from(values, Protocol),
        training_flags.tuning_from(values),
    )


def _write(folder: Path, results: dict[str, Any], name: str) -> None:
    if kept := files.set_aside(folder, files.RESULT_FILES):
        print(f"Moved the earlier results to {kept}")
    if "cells" in results:
        files.write_json(folder / "results.json", results)
        files.plot_grid(folder / "grid.png", results, name)
        print_cells(results["cells"])
    else:
        configuration = results["configuration"]
        selector = (configuration["selection"] or {}).get("selector", "none")
        title = f"{name}: {configuration['learner']['method']}, selector {selector}"
        files.write_results(folder, results, title)
        print_stages(results["stages"])
    files.write_csv(folder / "results.csv", results.get("cells", [results]))
    written = [file for file in files.RESULT_FILES if (folder / file).exists()]
    print(f"Wrote {', '.join(written[:-1])} and {written[-1]} to {folder}")


def run(values: flags.FlagValues) -> None:
    grid = {} if values.grid is None else options.grid_from(values, SWEPT)
    cells = [{}] if values.grid is None else cells_of(grid)
    experiment = _experiment(values, grid)
    effects.refuse_idle_flags(values, [experiment_of(experiment, c) for c in cells], cells[0])
    samples = options.read_data(values)
    effects.refuse_idle_features(values, samples)
    folder = options.output_folder(values)
    if any(samples.parts) and not has_partition(samples):
        options.note("The splits lack a training or a test part, so people are split at random.")
    if grid:
        may_compile = not values["compiled"].present
        results = run_grid(
            samples, experiment, grid, folder / "cells", progress_bar, may_compile=may_compile
        )
    else:
        results = run_benchmark(samples, experiment, folder, progress_bar)
    if jax.process_index() == 0:
        made = values.tracks and with_short_tracks(samples) is not samples
        data = {"data": values.data, "layout": values.layout, "tracks_from_labels": made}
        results["configuration"] |= data
        _write(folder, results, Path(values.data).name)
        if made:
            print("The tracks were made from the labels, so these figures lean on the truth.")
