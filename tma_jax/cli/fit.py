"""Trains on labelled data, or on the pseudo-labels of tracks, and writes one model file."""

from pathlib import Path

from absl import flags

from tma_jax import adaptation, tuning
from tma_jax.adaptation.learning import calibrated_matcher, training_set
from tma_jax.benchmark import Experiment
from tma_jax.cli import effects, options, training_flags
from tma_jax.data import Samples
from tma_jax.data.times import time_column
from tma_jax.data.tracks import few_frames
from tma_jax.errors import InputError
from tma_jax.features import sample_features
from tma_jax.learners.matcher import Matcher, fit
from tma_jax.progress import progress_bar
from tma_jax.storage import save_model


def define_flags(values: flags.FlagValues) -> None:
    options.define_data(values)
    options.require(values, "out", "The model file to write.")
    training_flags.define_learner(values)
    training_flags.define_tuning(values)
    options.define(values, "calibrate", True, "Fit probabilities, at the cost of five more fits.")
    options.define(values, "seed", 0, "Of everything random in training.")


def _tuned(state: adaptation.State, samples: Samples, values: flags.FlagValues) -> adaptation.State:
    if not (settings := training_flags.tuning_from(values)):
        return state
    paths, checkpoint = samples.paths, Path(f"{values.out}.tuning")
    tuned = tuning.tune(state, paths, settings, checkpoint=checkpoint, progress=progress_bar)
    print(tuned.verdict)
    return tuning.adopt(state, paths, tuned, progress=progress_bar)


def _self_taught(state: adaptation.State, samples: Samples, values: flags.FlagValues) -> Matcher:
    some = samples.take(
        few_frames(samples.track_numbers(), time_column(samples.times, len(samples)))
    )
    rows = sample_features(some, state.descriptor or "lomo", progress_bar)
    state = adaptation.add_batch(
        state,
        rows,
        some.cameras,
        some.identities,
        tracks=some.tracks,
        times=some.times,
        boxes=some.boxes,
        progress=progress_bar,
    )
    state = adaptation.update(_tuned(state, some, values), progress=progress_bar)
    training_set(state).require_both_classes()
    return (
        calibrated_matcher(state, progress_bar) if values.calibrate else adaptation.matcher(state)
    )


def run(values: flags.FlagValues) -> None:
    settings, out = training_flags.learner_from(values), Path(values.out)
    if out.is_dir() or out.resolve() == Path(values.data).resolve():
        raise InputError(
            f"--out must name a file for the model, and {out} is a folder or the data."
        )
    effects.refuse_idle_flags(values, [Experiment(learner=settings)])
    samples = options.read_data(values, part="train")
    effects.refuse_idle_features(values, samples)
    out.parent.mkdir(parents=True, exist_ok=True)
    descriptor = options.descriptor(values) if samples.features is None else None
    state = adaptation.init(settings, descriptor=descriptor, seed=values.seed)
    tunes = training_flags.tuning_from(values)
    if (samples.tracks is not None or tunes) and not all(samples.identities):
        state = state.self_linking() if tunes else state
        matcher = _self_taught(state, samples, values)
    else:
        if tunes:
            rows = sample_features(samples, descriptor or "lomo", progress_bar)
            state = adaptation.add_batch(state, rows, samples.cameras, samples.identities)
            descriptor = _tuned(state, samples, values).descriptor
        matcher = fit(
            sample_features(samples, descriptor or "lomo", progress_bar),
            samples.identities,
            samples.cameras,
            settings,
            descriptor=descriptor,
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
            ranks = report["effective_rank"]
            print(f"Objective {first:.3g} -> {last:.3g}; K and P have ranks {ranks}")
        if report.get("stop_reason", "converged") != "converged":
            options.note(
                "The solver stopped before its duality gap reached --tol; try a lower --C."
            )
    print(f"Wrote {out}")
