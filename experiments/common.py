"""What the binaries share: flags, remembered benchmark runs, and a table with its plot."""

import dataclasses
import json
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from absl import app, flags

from tma_jax import (
    InputError,
    LearnerSettings,
    SelectorSettings,
    StreamSettings,
    TMASettings,
)
from tma_jax.benchmark import Experiment, Protocol, run_benchmark
from tma_jax.benchmark.results import write_json
from tma_jax.benchmark.runner import fixed_rows, run_key
from tma_jax.cli.main import guarded
from tma_jax.cli.runtime import start_jax
from tma_jax.data import read_samples
from tma_jax.evaluation.plots import plot_bars, plot_effort
from tma_jax.progress import progress_bar
from tma_jax.tuning import TuningSettings

DATA = flags.DEFINE_string("data_root", None, "The folder with viper, prid450s and pendigits.")
MARKET = flags.DEFINE_string("market", None, "Market-1501's folder.")
OUT = flags.DEFINE_string("out", "out/experiments", "The folder for results.")
TRIALS = flags.DEFINE_integer("trials", 10, "Random splits of the identities.")
PAIR = ("viper", "prid450s")
Stages = list[dict[str, Any]]


def data_folder(name: str) -> Path:
    if not Path(name).is_absolute() and not DATA.value:
        raise InputError("Pass --data_root, the folder with viper, prid450s and pendigits.")
    return Path(DATA.value or "", name)


def output(name: str) -> Path:
    path = Path(OUT.value, name)
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def benchmark(dataset: str, features: str = "lomo", **settings: Any) -> Stages:
    """`tma benchmark` with these flags. A run of the same code and data is not repeated."""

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
    samples = read_samples(data_folder(dataset))
    described = samples.take((samples.parts != "multi_query") | experiment.protocol.multi_query)
    key = run_key(described, fixed_rows(described, experiment, progress_bar), experiment)
    file = output(f"runs/{key}.json")
    if not file.exists():
        write_json(file, run_benchmark(samples, experiment, file.parent, progress_bar))
    stored = json.loads(file.read_text())
    first_fit = stored["trials"][0][-1]["fit"][0]
    stored["stages"][-1]["final_rank"] = first_fit.get("rank", [None])[-1]
    return stored["stages"]


def report(name: str, runs: Mapping[str, Stages], *, curves: bool = False) -> None:
    """Writes NAME.json and NAME.png, and prints each run's last stage."""
    write_json(output(f"{name}.json"), {"runs": runs})
    if curves:
        plot_effort(output(f"{name}.png"), runs, name.replace("_", " "))
    else:
        last = {label: stages[-1]["rank1"] for label, stages in runs.items()}
        plot_bars(output(f"{name}.png"), last, "Rank-1 (%)")
    for label, stages in runs.items():
        s, path = stages[-1], " ".join(f"{stage['rank1']:.2f}" for stage in stages)
        print(
            f"{name} | {label} | rank-1 {path} ± {s['rank1_std']:.2f} | rank-10 {s['rank10']:.2f} "
            f"| rank-20 {s['rank20']:.2f} | mAP {s['map']:.2f} | {s['answers']:.0f} answers, "
            f"{s['labelled_percent']:.2f}% | {sum(x['seconds'] for x in stages):.1f} s",
            flush=True,
        )


def launch(experiment: Callable[[], None]) -> None:
    def main(_: list[str]) -> None:
        start_jax()
        sys.exit(guarded(experiment))

    app.run(main)
