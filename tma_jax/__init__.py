"""Re-identification metrics that keep learning from a few answers.

These names, and those that the sub-packages list in `__all__`, are the public interface.
"""

__version__ = "0.3.0"

import os
import pkgutil
from typing import TYPE_CHECKING

import lazy_loader

if TYPE_CHECKING:
    from tma_jax.adaptation import Adapter, StreamSettings
    from tma_jax.errors import FitError, InputError
    from tma_jax.learners.matcher import Matcher, fit
    from tma_jax.learners.methods import LearnerSettings
    from tma_jax.learners.svm import SVMSettings
    from tma_jax.learners.tma import TMASettings
    from tma_jax.runtime import setup
    from tma_jax.selection import SelectorSettings
    from tma_jax.storage import load_adapter, load_model, save_adapter, save_model
    from tma_jax.workspace import Workspace, open_workspace

# ONNX Runtime and Hugging Face report usage unless told otherwise before they are imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

__all__ = [
    "Adapter",
    "FitError",
    "InputError",
    "LearnerSettings",
    "Matcher",
    "SVMSettings",
    "SelectorSettings",
    "StreamSettings",
    "TMASettings",
    "Workspace",
    "fit",
    "load_adapter",
    "load_model",
    "open_workspace",
    "save_adapter",
    "save_model",
    "setup",
]
# Imported when first used, so that a quick command never waits for JAX.
__getattr__, __dir__, _ = lazy_loader.attach(
    __name__,
    submodules=[module.name for module in pkgutil.iter_modules(__path__) if module.name[0] != "_"],
    submod_attrs={
        "adaptation": ["Adapter", "StreamSettings"],
        "errors": ["FitError", "InputError"],
        "learners.matcher": ["Matcher", "fit"],
        "learners.methods": ["LearnerSettings"],
        "learners.svm": ["SVMSettings"],
        "learners.tma": ["TMASettings"],
        "runtime": ["setup"],
        "selection": ["SelectorSettings"],
        "storage": ["load_adapter", "load_model", "save_adapter", "save_model"],
        "workspace": ["Workspace", "open_workspace"],
    },
)
