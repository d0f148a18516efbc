"""The flags of the learners and of tuning. The commands on a workspace import neither."""

from typing import Any

from absl import flags

from tma_jax.cli import options
from tma_jax.features.extractors import FEATURES_HELP
from tma_jax.learners.methods import LearnerSettings
from tma_jax.learners.svm import SVMSettings
from tma_jax.learners.tma import TMASettings
from tma_jax.tuning import TuningSettings


def define_learner(values: flags.FlagValues) -> None:
    options.define(values, "features", "lomo", FEATURES_HELP)
    options.define_network(values)
    options.define_settings(values, LearnerSettings)
    options.define_settings(values, TMASettings)
    options.define_settings(values, SVMSettings)


def learner_from(values: flags.FlagValues) -> LearnerSettings:
    tma, svm = (
        options.settings_from(values, TMASettings),
        options.settings_from(values, SVMSettings),
    )
    return options.settings_from(values, LearnerSettings, tma=tma, svm=svm)


def define_tuning(values: flags.FlagValues, prefix: str = "tune_") -> None:
    for name, (kind, text) in options.described_fields(TuningSettings).items():
        group = "Tuning the network" if prefix else options.MAIN
        options.define(values, prefix + name, getattr(TuningSettings, name) or kind, text, group)


def tuning_from(values: flags.FlagValues, prefix: str = "tune_") -> TuningSettings | None:
    own = {name: values[prefix + name] for name in options.described_fields(TuningSettings)}
    if prefix and not any(flag.present for flag in own.values()):
        return None
    given: dict[str, Any] = {name: flag.value for name, flag in own.items()}
    return TuningSettings(**given)
