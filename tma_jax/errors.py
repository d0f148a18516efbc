"""Errors that a user can act on. The command line prints each as one line."""

from collections.abc import Collection, Iterable
from pathlib import Path

NOTHING_TO_LEARN = "The samples are all identical, so there is nothing to learn from."
_MOST_NAMED = 20


class InputError(ValueError):
    """The data or the settings cannot be used as given."""


class FitError(InputError):
    """Training diverged or collapsed."""


class NoDataError(InputError):
    """A folder or a manifest holds no samples."""


class FullError(InputError):
    """A workspace would hold more tracks than its limit."""


class StaleError(InputError):
    """A request speaks of something that has changed since it was shown."""


def several_recordings(source: Path, names: Iterable[str], advice: str = "") -> InputError:
    first = sorted(set(names))
    listed = ", ".join(first[:_MOST_NAMED])
    if len(first) > _MOST_NAMED:
        listed += f" and {len(first) - _MOST_NAMED} more"
    advice = advice or "Pass one at a time."
    return InputError(f"{source} holds several recordings: {listed}. {advice}")


def require_choice(name: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise InputError(f"Unknown {name} {value!r}; choose from {', '.join(choices)}.")


def require_positive(**values: float | None) -> None:
    """Checks settings; None stands for a value chosen automatically."""
    for name, value in values.items():
        if value is not None and not 0 < value < float("inf"):
            raise InputError(f"{name} must be a number above 0, not {value}.")


def require_share(**values: float) -> None:
    for name, value in values.items():
        if not 0 <= value < 1:
            raise InputError(f"{name} must be at least 0 and below 1, not {value}.")
