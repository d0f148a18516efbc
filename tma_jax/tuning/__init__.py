"""Adapts the network itself to the label log. This is ours, not the papers'."""

from tma_jax.tuning.core import Lesson, State, contrast, init, step
from tma_jax.tuning.run import Tuned, adopt, tune
from tma_jax.tuning.settings import TuningSettings
from tma_jax.tuning.validation import Verdict

__all__ = [
    "Lesson",
    "State",
    "Tuned",
    "TuningSettings",
    "Verdict",
    "adopt",
    "contrast",
    "init",
    "step",
    "tune",
]
