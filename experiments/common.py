"""What the binaries share: flags, remembered benchmark runs, and a table with its plot."""

import dataclasses
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from absl import app, flags

from tma_jax import (
    InputError,
    LearnerSettings,
    SelectorSettings,
    StreamSettings,
    TMASettings,
    setup,
)
from tma_jax.benchmark import Comparison, Experiment, Protocol, compare, run_benchmark, run_grid
from tma_jax.benchmark.grid import Grid
from tma_jax.benchmark.results import write_json
from tma_jax.cli.main import guarded
from tma_jax.data import read_samples
from tma_jax.evaluation.plots import plot_bars, plot_effort
from tma_jax.progress import progress_bar
from tma_jax.tuning import TuningSettings

DATA = flags.DEFINE_string("data_root", None, "The folder with viper, prid450s and pendigits.")
MARKET = flags.DEFINE_string("market", None, "Market-1501's folder.")
OUT = flags.DEFINE_string("out", "out/experiments", "The folder for results.")
TRIALS = flags.DEFINE_integer("trials", 10, "Random splits of the identities.")
RELEASED = flags.DEFINE_string("released", None, "A checkout of a release, to run beside this one.")
PAIR = ("viper", "prid450s")
AS_PUBLISHED = {"xqda_regularization": 1e-3}  # XQDA's authors chose it for LOMO.
Results = dict[str, Any]  # of `run_benchmark`


def data_folder(name: str) -> Path:
    if not Path(name).is_absolute() and not DATA.value:
        raise InputError("Pass --data_root, the folder with viper, prid450s and pendigits.")
    return Path(DATA.value or "", name)


def output(name: str) -> Path:
    path = Path(OUT.value, name)
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _experiment(features: str = "lomo", **settings: Any) -> Experiment:
    def build(kind: type, **others: Any) -> Any:
        names = {field.name for field in dataclasses.fields(kind)} & set(settings)
        return kind(**others | {name: settings.pop(name) for name in names})

    minutes = settings.pop("tune_minutes", None)
    experiment = Experiment(
        features,
        build(LearnerSettings, tma=build(TMASettings)),
        build(SelectorSettings) if "selector" in settings else None,
        build(StreamSettings, within_batch=True),
        build(Protocol, trials=TRIALS.value),
        TuningSettings(minutes) if minutes else None,
    )
    if settings:
        raise TypeError(f"Unknown settings: {settings}")
    return experiment


def benchmark(dataset: str, features: str = "lomo", **settings: Any) -> Results:
    """`tma benchmark` with these flags. A run of the same code and data is not repeated."""
    samples, experiment = read_samples(data_folder(dataset)), _experiment(features, **settings)
    return run_benchmark(samples, experiment, output("runs"), progress_bar, keep=True)


def sweep(dataset: str, grid: Grid, *, may_compile: bool = True, **settings: Any) -> list[Results]:
    """The cells of `tma benchmark --grid` with these flags."""
    samples, experiment = read_samples(data_folder(dataset)), _experiment(**settings)
    found = run_grid(
        samples, experiment, grid, output("runs"), progress_bar, may_compile=may_compile
    )
    return found["cells"]


def show(label: str, figures: Mapping[str, Any]) -> None:
    """Prints one labelled line of named figures."""

    def text(value: Any) -> str:
        if isinstance(value, Mapping):
            return ", ".join(f"{str(key).replace('_', ' ')} {text(x)}" for key, x in value.items())
        if isinstance(value, list | tuple | np.ndarray):
            return f"[{' '.join(map(text, value))}]"
        return f"{value:.5g}" if isinstance(value, float | np.floating) else str(value)

    print(f"{label}: {text(figures)}", flush=True)


def differences(runs: Mapping[str, Results], *pairs: tuple[str, str]) -> dict[str, Comparison]:
    """The paired difference in rank-1 for each pair of runs."""
    return {f"{a} − {b}": compare(runs[a], runs[b]) for a, b in pairs}


def _print_stages(runs: Mapping[str, Results], paper: Mapping[str, Sequence[str]]) -> None:
    rows = [["Run", "Stage", "Rank-1", "Labelled", "Paper", "Rank-10", "mAP", "Answers", "Seconds"]]
    for label, results in runs.items():
        stages, quoted = results["stages"], list(paper.get(label, ()))
        quoted = [""] * (len(stages) - len(quoted)) + quoted
        for number, (stage, theirs) in enumerate(zip(stages, quoted, strict=True), 1):
            rank1 = f"{stage['rank1']:.2f} ± {stage['rank1_std']:.2f}"
            row = [label, f"{number} of {len(stages)}", rank1, f"{stage['labelled_percent']:.2f}%"]
            row += [theirs, f"{stage['rank10']:.2f}", f"{stage['map']:.2f}"]
            rows.append([*row, f"{stage['answers']:,.0f}", f"{stage['seconds']:.1f}"])
    columns = [column for column in zip(*rows, strict=True) if any(column[1:])]
    padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in columns]
    for line in zip(*padded, strict=True):
        print("  ".join(line).rstrip())


def report(
    name: str,
    runs: Mapping[str, Results],
    *,
    curves: bool = False,
    paper: Mapping[str, Sequence[str]] | None = None,
    comparisons: Mapping[str, Comparison] | None = None,
) -> None:
    """Writes NAME.json and NAME.png, and prints each stage of each run.

    `paper` quotes the paper's rank-1 for the last stages of some runs.
    """
    stages, title = {label: run["stages"] for label, run in runs.items()}, name.replace("_", " ")
    intervals = {label: found._asdict() for label, found in (comparisons or {}).items()}
    write_json(output(f"{name}.json"), {"runs": stages, "comparisons": intervals})
    if curves:
        plot_effort(output(f"{name}.png"), stages, title)
    else:
        last = {label: run[-1]["rank1"] for label, run in stages.items()}
        plot_bars(output(f"{name}.png"), last, "Rank-1 (%)")
    print(f"\n== {title} ==")
    _print_stages(runs, paper or {})
    for label, (mean, low, high) in (comparisons or {}).items():
        print(f"Rank-1 of {label}: {mean:+.2f}, with a 95% interval of [{low:+.2f}, {high:+.2f}]")
    sys.stdout.flush()


def launch(experiment: Callable[[], None]) -> None:
    def main(_: list[str]) -> None:
        setup()
        sys.exit(guarded(experiment))

    # --help lists only the flags that the main module defines or adopts.
    for module, defined in flags.FLAGS.flags_by_module_dict().items():
        for flag in defined if module.startswith("experiments.") else ():
            flags.FLAGS.register_key_flag_for_module(sys.argv[0], flag)
    app.run(main)
