"""Trains on labelled data and writes one model file."""

from pathlib import Path

from absl import flags

from tma_jax.cli import options
from tma_jax.errors import InputError
from tma_jax.features import sample_features
from tma_jax.learners.matcher import fit
from tma_jax.progress import progress_bar
from tma_jax.storage import save_model


def define_flags(values: flags.FlagValues) -> None:
    options.define_data(values)
    options.require(values, "out", "The model file to write.")
    options.define_learner(values)
    options.define(values, "calibrate", True, "Fit probabilities, at the cost of five more fits.")
    options.define(values, "seed", 0, "Of everything random in training.")


def run(values: flags.FlagValues) -> None:
    settings, out = options.learner_from(values), Path(values.out)
    if out.is_dir() or out.resolve() == Path(values.data).resolve():
        raise InputError(
            f"--out must name a file for the model, and {out} is a folder or the data."
        )
    samples = options.read_data(values, part="train")
    out.parent.mkdir(parents=True, exist_ok=True)
    matcher = fit(
        sample_features(samples, values.features, progress_bar),
        samples.identities,
        samples.cameras,
        settings,
        descriptor=None if samples.paths is None else values.features,
        calibrated=values.calibrate,
        seed=values.seed,
        progress=progress_bar,
    )
    save_model(matcher, out)
    if values.calibrate and not matcher.calibration:
        options.note("Too few people could be held out, so this model gives no probabilities.")
    for report in (model.report for model in matcher.parts[0].models):
        if "rank" in report:
            first, last = report["objective"][0], report["objective"][-1]
            print(f"Objective {first:.3g} -> {last:.3g}; K and P have ranks {report['rank'][-1]}")
        if report.get("stop_reason", "converged") != "converged":
            options.note(
                "The solver stopped before its duality gap reached --tol; try a lower --C."
            )
    print(f"Wrote {out}")
