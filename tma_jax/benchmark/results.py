"""results.json, results.csv and their plots."""

import importlib.metadata
import itertools
import json
import os
import platform
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
import scipy.special
from jax.experimental import multihost_utils

from tma_jax import __version__
from tma_jax.data.tables import write_table
from tma_jax.evaluation.plots import Intervals, plot_cmc, plot_effort, plot_intervals
from tma_jax.evaluation.ranking import QueryRanks
from tma_jax.files import atomic_write
from tma_jax.numerics.compiled import pad_to

Stage = dict[str, Any]
Outcome = list[Stage] | str  # of a trial: its stages, or why a fit failed
RESULT_FILES = ("results.json", "results.csv", "cmc.png", "rank1_vs_answers.png", "grid.png")
_FORMAT_VERSION = 1
_FIRST_COLUMNS = ("rank1", "map", "answers")
_NOT_AVERAGED = ("fit", "query_ranks", "query_people")


def stage_figures(found: QueryRanks, people: np.ndarray, answers: int, all_pairs: int) -> Stage:
    """`people` numbers each query's person, in the same way in every trial."""
    ranking = found.ranking()
    effort = {"answers": answers, "labelled_percent": 100 * answers / all_pairs}
    queries = {"query_ranks": found.ranks.tolist(), "query_people": people.tolist()}
    return ranking.summary() | effort | {"cmc": ranking.cmc.tolist()} | queries


def gather(outcomes: Mapping[Any, Outcome]) -> list[tuple[Any, Outcome]]:
    """The items of all processes, in order. Their keys are tuples of integers."""
    if jax.process_count() > 1:
        text = np.frombuffer(json.dumps(list(outcomes.items())).encode(), np.uint8)
        longest = int(multihost_utils.process_allgather(np.array(len(text))).max())
        texts = multihost_utils.process_allgather(pad_to(text, longest, fill=ord(" ")))
        outcomes = {tuple(key): one for part in texts for key, one in json.loads(part.tobytes())}
    return [(key, outcomes[key]) for key in sorted(outcomes)]


def mean_stages(trials: list[list[Stage]]) -> list[Stage]:
    def mean(stages: tuple[Stage, ...]) -> Stage:
        keys = [key for key in stages[0] if key not in _NOT_AVERAGED]
        values = {key: [stage[key] for stage in stages] for key in keys}
        definition = values.pop("ap_definition")[0]
        means = {key: np.mean(column, axis=0).tolist() for key, column in values.items()}
        spreads = {f"{key}_std": float(np.std(values[key])) for key in ("rank1", "map")}
        return means | spreads | {"ap_definition": definition}

    return [mean(stages) for stages in zip(*trials, strict=True)]


def write_json(path: Path, content: dict[str, Any]) -> None:
    """Adds the format version, package versions and device."""
    packages = {name: importlib.metadata.version(name) for name in ("jax", "jaxlib", "numpy")}
    device = jax.devices()[0]
    document = {
        "format_version": _FORMAT_VERSION,
        "versions": {"tma_jax": __version__, "python": platform.python_version(), **packages},
        "device": {
            "platform": device.platform,
            "kind": device.device_kind,
            "count": jax.device_count(),
            "cpu_cores": os.cpu_count(),
        },
    }
    with atomic_write(path) as stream:
        # With a line for each number, a large grid would take seconds to write.
        indent = None if "cells" in content else 1
        stream.write(json.dumps(document | content, indent=indent).encode())


def set_aside(folder: Path, names: Sequence[str]) -> Path | None:
    """Moves an earlier run's files to earlier/1, earlier/2, ... and returns that folder."""
    found = [folder / name for name in names if (folder / name).exists()]
    if not found:
        return None
    places = (folder / "earlier" / str(number) for number in itertools.count(1))
    free = next(place for place in places if not place.exists())
    free.mkdir(parents=True)
    for file in found:
        file.rename(free / file.name)
    return free


def _table_rows(cell: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    for trial, stages in enumerate(cell.get("trials", ())):
        for number, stage in enumerate(stages, 1):
            place = cell.get("settings", {}) | {"trial": trial, "stage": number}
            figures = {name: x for name, x in stage.items() if not isinstance(x, list)}
            yield place | dict.fromkeys(_FIRST_COLUMNS) | figures


def write_csv(path: Path, cells: Sequence[Mapping[str, Any]]) -> None:
    """One row for each setting, trial and stage."""
    rows = [row for cell in cells for row in _table_rows(cell)]
    header = list(dict.fromkeys(name for row in rows for name in row))
    write_table(path, header, ([row.get(name) for name in header] for row in rows))


def write_results(folder: Path, results: dict[str, Any], title: str) -> None:
    write_json(folder / "results.json", results)
    stages = results["stages"]
    curves = {
        f"Stage {number} ({stage['labelled_percent']:.2f}% labelled)": stage["cmc"]
        for number, stage in enumerate(stages, 1)
    }
    plot_cmc(folder / "cmc.png", curves, title)
    plot_effort(folder / "rank1_vs_answers.png", {"After each update": stages}, title)


def _mean_and_interval(cell: Mapping[str, Any], figure: str) -> tuple[float, float, float]:
    """Of the last stage, with Student's 95% interval over the trials. One trial gives none."""
    if "error" in cell:
        return np.nan, np.nan, np.nan
    if figure == "difference":
        return tuple(cell[figure].values())
    values = np.array([stages[-1][figure] for stages in cell["trials"]])
    mean, margin = values.mean(), 0.0
    if len(values) > 1:
        error = values.std(ddof=1) / np.sqrt(len(values))
        margin = scipy.special.stdtrit(len(values) - 1, 0.975) * error
    return mean, mean - margin, mean + margin


def setting_text(value: Any) -> str:
    """As --grid takes it."""
    return "unset" if value is None else f"{value:g}" if isinstance(value, float) else str(value)


def plot_grid(path: Path, results: Mapping[str, Any], title: str) -> None:
    """The setting with the most values runs along the axis, and the others make the lines."""
    grid = results["grid"]
    along = max(grid, key=lambda key: len(grid[key]))
    others = [key for key in grid if key != along]
    cells = np.array(results["cells"]).reshape([len(values) for values in grid.values()])
    lines = np.moveaxis(cells, list(grid).index(along), -1).reshape(-1, len(grid[along]))
    labels = [
        " ".join(f"{key}={setting_text(x)}" for key, x in zip(others, values, strict=True))
        for values in itertools.product(*(grid[key] for key in others))
    ]
    figures = {
        "Rank-1 (%)": "rank1",
        "Rank-1, less the first cell's (paired)": "difference",
        "mAP (%)": "map",
        "Answers": "answers",
    }
    panels: dict[str, Intervals] = {
        name: {
            label: np.array([_mean_and_interval(cell, figure) for cell in line])
            for label, line in zip(labels, lines, strict=True)
        }
        for name, figure in figures.items()
    }
    ticks = list(map(setting_text, grid[along]))
    plot_intervals(path, panels, ticks, along, f"{title}. Last stage, with 95% intervals")
