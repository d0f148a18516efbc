"""Every combination of some settings, on the same splits."""

import dataclasses
import itertools
import math
import os
from collections.abc import Mapping, Sequence
from typing import Any

from tma_jax.benchmark import compiled
from tma_jax.benchmark.comparison import compare
from tma_jax.benchmark.protocol import Experiment
from tma_jax.benchmark.runner import run_experiments
from tma_jax.data.samples import Samples
from tma_jax.errors import FitError, InputError, require_choice
from tma_jax.learners.methods import LearnerSettings
from tma_jax.learners.svm import SVMSettings
from tma_jax.learners.tma import TMASettings
from tma_jax.progress import Progress, silent
from tma_jax.selection import SelectorSettings
from tma_jax.storage.settings import settings_content

Grid = Mapping[str, Sequence[Any]]  # A key "a,b" gives two settings one value.
MAX_CELLS = 2000
SWEPT = (LearnerSettings, TMASettings, SVMSettings, SelectorSettings)


def cells_of(grid: Grid) -> list[dict[str, Any]]:
    """The settings of each combination. The last key's value changes fastest."""
    names = [name for key in grid for name in key.split(",")]
    if len(set(names)) < len(names):
        raise InputError(f"The grid names {max(names, key=names.count)} twice.")
    count = math.prod(map(len, grid.values()))
    if not (grid and 0 < count <= MAX_CELLS):
        raise InputError(f"A grid needs a setting, and from 1 to {MAX_CELLS:,} combinations.")
    return [
        {name: value for key, value in zip(grid, values, strict=True) for name in key.split(",")}
        for values in itertools.product(*grid.values())
    ]


def _replaced(settings: Any, cell: Mapping[str, Any]) -> Any:
    own = {name: value for name, value in cell.items() if name in vars(settings)}
    return dataclasses.replace(settings, **own)


def learner_of(learner: LearnerSettings, cell: Mapping[str, Any]) -> LearnerSettings:
    nested = {"tma": _replaced(learner.tma, cell), "svm": _replaced(learner.svm, cell)}
    return _replaced(learner, nested | dict(cell))


def experiment_of(experiment: Experiment, cell: Mapping[str, Any]) -> Experiment:
    """With a cell's settings. The selector "none" labels everything at once."""
    known = [field.name for kind in SWEPT for field in dataclasses.fields(kind)]
    selection = experiment.selection
    for name in cell:
        require_choice("setting", name, known)
        if hasattr(SelectorSettings, name) and not selection and "selector" not in cell:
            raise InputError(f"The grid's {name} has no effect without a selector.")
    if cell.get("selector") == "none":
        selection = None
    elif selection or "selector" in cell:
        selection = _replaced(selection or SelectorSettings(), cell)
    learner = learner_of(experiment.learner, cell)
    return dataclasses.replace(experiment, learner=learner, selection=selection)


def run_grid(
    samples: Samples,
    experiment: Experiment,
    grid: Grid,
    checkpoints: str | os.PathLike | None = None,
    progress: Progress = silent,
    *,
    may_compile: bool = True,
) -> dict[str, Any]:
    """What `tma benchmark --grid` does: `run_benchmark` for each combination, on the same splits.

    Args:
        samples: from `read_samples`, with identities.
        experiment: all that the grid does not set.
        grid: values for settings of the learner and of the selector, in up to 2,000 combinations.
            A key such as "alpha,beta" gives two settings one value.
        checkpoints: a folder that keeps each finished trial. A later call skips those, also with
            another grid.
        may_compile: on an accelerator, run cells and trials side by side as `paper_trial`, if
            that is the same method for every cell. `Protocol(compiled=True)` does so anywhere.

    Returns:
        JSON values: the `configuration`, the `grid`, and its `cells`. Each cell has its `settings`,
        all that `run_benchmark` returns, and its paired `difference` in rank-1 from the first.
        If a fit diverged or collapsed, the cell has an `error` in place of figures.

    >>> import numpy as np
    >>> people, blank = (np.arange(16) // 2).astype(str), np.full(16, "")
    >>> samples = Samples(blank, people, blank, blank, features=np.eye(8).repeat(2, axis=0))
    >>> found = run_grid(samples, Experiment(), {"method": ["euclidean", "whitening"]})
    >>> [cell["settings"] for cell in found["cells"]]
    [{'method': 'euclidean'}, {'method': 'whitening'}]
    """
    cells = cells_of(grid)
    experiments = [experiment_of(experiment, cell) for cell in cells]
    if (
        may_compile
        and compiled.has_accelerator()
        and all(compiled.suits_compiling(samples, one) for one in experiments)
    ):
        protocol = dataclasses.replace(experiment.protocol, compiled=True)
        experiments = [dataclasses.replace(one, protocol=protocol) for one in experiments]
    results = run_experiments(samples, experiments, checkpoints, progress, keep=True)
    finished = [found for found in results if "error" not in found]
    if not finished:
        raise FitError(results[0]["error"])
    for found in finished:
        found["difference"] = compare(found, finished[0])._asdict()
    protocol_used = {"protocol": finished[0]["configuration"]["protocol"]}
    return {
        "configuration": settings_content(experiment) | protocol_used,
        "grid": {key: list(map(settings_content, values)) for key, values in grid.items()},
        "cells": [
            {"settings": {name: settings_content(value) for name, value in cell.items()}} | found
            for cell, found in zip(cells, results, strict=True)
        ],
    }
