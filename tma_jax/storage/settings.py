"""Settings as JSON. Files hold no code, so a user's function or learner is stored by its name."""

import dataclasses
import functools
from typing import Any

from tma_jax.errors import InputError
from tma_jax.learners import Learner
from tma_jax.learners.methods import LearnerSettings
from tma_jax.learners.svm import SVMSettings
from tma_jax.learners.tma import TMASettings

# It keeps a user's `logistic` apart from ours.
_CUSTOM = "custom:"


def _name(code: Any) -> str:
    if isinstance(code, Learner):
        return code.name
    if isinstance(code, functools.partial):
        return _name(code.func)
    return getattr(code, "__name__", type(code).__name__)


def settings_content(settings: Any) -> Any:
    """Like `dataclasses.asdict`, with names in place of code."""
    if isinstance(settings, Learner) or callable(settings):
        return _CUSTOM + _name(settings)
    if dataclasses.is_dataclass(settings):
        return {name: settings_content(value) for name, value in vars(settings).items()}
    return settings


def with_code(content: Any, code: list[Any]) -> Any:
    """`settings_content`'s result, with each name replaced by the first such item of `code`.

    That item leaves the list, so that two lambdas are told apart by their order.
    """
    if isinstance(content, dict):
        return {name: with_code(value, code) for name, value in content.items()}
    if not (isinstance(content, str) and content.startswith(_CUSTOM)):
        return content
    name = content.removeprefix(_CUSTOM)
    names = list(map(_name, code))
    if name not in names:
        raise InputError(f"This file was made with your own {name}. Pass it in `code=[...]`.")
    return code.pop(names.index(name))


def learner_settings_from(content: dict[str, Any]) -> LearnerSettings:
    # Version 0.1 stored `pallas`, which had no effect.
    tma = {name: value for name, value in content["tma"].items() if name != "pallas"}
    nested: dict[str, Any] = {"tma": TMASettings(**tma), "svm": SVMSettings(**content["svm"])}
    return LearnerSettings(**content | nested)
