"""Refuses a flag that would change nothing, as the results would record it as if it had."""

import dataclasses
import math
from collections.abc import Collection, Sequence

from absl import flags

from tma_jax.adaptation import StreamSettings
from tma_jax.benchmark import Experiment
from tma_jax.data import Samples
from tma_jax.errors import InputError
from tma_jax.learners.methods import ON_PRINCIPAL_COMPONENTS, LearnerSettings
from tma_jax.learners.svm.fit import SVM_METHODS, SVMSettings
from tma_jax.learners.tma import TMASettings
from tma_jax.selection import SelectorSettings

Needs = dict[str, str]  # For each setting that has no effect, what it would need.


def _names(settings: type) -> list[str]:
    return [field.name for field in dataclasses.fields(settings)]


def _needs_of_learner(learner: LearnerSettings) -> Needs:
    needs, methods, tma = {}, set(learner.name.split("+")), learner.tma
    if tma.solver == "batch":
        needs["steps"] = "--solver stochastic"
        if tma.eta and tma.rho and not math.isclose(tma.eta * tma.rho, 1):
            needs["eta"] = "--solver stochastic, or no --rho"
    users: dict[str, Sequence[str]] = {
        **dict.fromkeys(_names(TMASettings), ("tma",)),
        **dict.fromkeys(("whitening", "normalize"), ("tma", "whitening")),
        **dict.fromkeys(_names(SVMSettings), SVM_METHODS),
        "pca_dimensions": ON_PRINCIPAL_COMPONENTS,
        "xqda_regularization": ("xqda",),
    }
    for name, takers in users.items():
        if methods.isdisjoint(takers):
            needs[name] = f"--method {' or '.join(takers)}"
    if methods == {"euclidean"}:
        needs |= dict.fromkeys(("rank", "weigh_people"), "a --method that learns")
    return needs


def _needs_of_selection(experiment: Experiment) -> Needs:
    selection = experiment.selection
    if selection is None:
        names = {*_names(SelectorSettings), *_names(StreamSettings), "batches"}
        return dict.fromkeys(names - {"selector", "self_link"}, "a --selector")
    needs = {}
    if not str(selection.selector).startswith("dominant_sets"):
        needs["epsilon"] = "--selector dominant_sets or dominant_sets_peeling"
    if selection.selector not in ("top_k", "uncertainty", "random") or selection.budget is not None:
        needs["per_probe"] = "--selector top_k, uncertainty or random, and no --budget"
    if not selection.adaptive:
        needs["give_up"] = "--selector best_first"
    if experiment.clusters:
        needs |= dict.fromkeys(("replay", "within_batch"), "batches, and this run has one pool")
    else:
        needs |= dict.fromkeys(("min_probability", "keep_ids"), "--tracks or --self_link")
    return needs


def refuse_idle_flags(
    values: flags.FlagValues, experiments: Sequence[Experiment], swept: Collection[str] = ()
) -> None:
    """Each flag, and each setting that a grid sweeps, must matter to one of the experiments."""
    given = [name for name in values if values[name].present]
    if both := [name for name in given if name in swept]:
        raise InputError(f"--{both[0]} has no effect, because --grid sets it.")
    every = [_needs_of_learner(one.learner) | _needs_of_selection(one) for one in experiments]
    if experiments[0].protocol.compiled:
        every = [needs | {"max_samples": "--nocompiled"} for needs in every]
    for name in [*given, *swept]:
        if all(name in needs for needs in every):
            raise InputError(f"--{name} has no effect here. It needs {every[0][name]}.")


def refuse_idle_features(values: flags.FlagValues, samples: Samples) -> None:
    if values["features"].present and samples.features is not None:
        raise InputError("--features has no effect here, because the data brings its own features.")
