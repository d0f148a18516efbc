"""Finds the command, parses its flags, and turns a user's mistake into one line."""

import importlib
import io
import os
import sqlite3
import sys
import warnings
from collections.abc import Callable, Sequence

from absl import flags

from tma_jax import __version__
from tma_jax.errors import InputError

# Each is a module of this package with `define_flags` and `run`.
_COMMANDS = {
    "inspect": "Show what is understood of some data, without fitting.",
    "crops": "Cut a tracker's boxes out of a video.",
    "identify": "From a video or tracks to persistent IDs and visits.",
    "tune": "Adapt the network itself to a workspace.",
    "demo": "Show IDs and adaptation on generated pedestrians.",
    "benchmark": "Split the identities of labelled data, train and evaluate.",
    "fit": "Train a model on labelled data.",
    "evaluate": "Measure a model on a labelled query set and gallery.",
    "rank": "Rank a gallery for each query, with probabilities and a report.",
    "vectors": "Export vectors whose inner product is the score.",
    "label": "Label pairs in the browser while the model learns.",
    "workspace": "Show, export, import, roll back or erase what has been labelled.",
    "search": "Choose settings by cross-validation over training identities.",
}


def _usage() -> str:
    lines = (f"  {name:<10} {summary}" for name, summary in _COMMANDS.items())
    return "\n".join(["Usage: tma COMMAND [flags]", "", *lines, "", "See tma COMMAND --help."])


def _status_wanted_of(arguments: Sequence[str]) -> str | None:
    """The other actions' flags take seconds to define, and a status needs none of them."""
    values = flags.FlagValues()
    folder = flags.DEFINE_string("workspace", None, "", flag_values=values)
    return folder.value if values(arguments, known_only=True)[1:] in ([], ["status"]) else None


def quiet_idle_threads() -> None:
    """NumPy's threads spin for a tenth of a second after each product, on the cores that JAX
    needs next. This stops that, if it comes before NumPy is imported."""
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")


def _dispatch(arguments: Sequence[str]) -> None:
    name = arguments[0] if arguments else "--help"
    if name in ("--help", "-h", "help", "--version"):
        print(__version__ if name == "--version" else _usage())
        return
    if name not in _COMMANDS:
        raise InputError(f"Unknown command {name!r}; choose from {', '.join(_COMMANDS)}.")
    if name == "workspace" and (folder := _status_wanted_of(arguments)):
        from tma_jax.cli.status import print_status

        return print_status(folder)
    quiet_idle_threads()
    command = importlib.import_module(f"tma_jax.cli.{name}")
    values = flags.FlagValues()
    command.define_flags(values)
    if {"--help", "-h"} & set(arguments):
        print(f"tma {name}: {command.__doc__}")
        for heading, group in values.flags_by_module_dict().items():
            print(f"\n{heading}:")
            for flag in group:
                default = "" if flag.default is None else f" [{flag.default}]"
                print(f"  --{flag.name}{default}\n      {flag.help}")
        return
    words = values(arguments)[1:]
    if words and not getattr(command, "TAKES_WORDS", False):
        raise InputError(f"Unexpected argument {words[0]!r}; see tma {name} --help.")
    from tma_jax.cli.guarding import require_free_outputs
    from tma_jax.runtime import setup

    require_free_outputs(values)
    setup(distributed="distributed" in values and values.distributed)
    command.run(values, *words)


def guarded(action: Callable[[], None]) -> int:
    """Runs `action` and returns an exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # A pipe on Windows takes few characters.
        sys.stdout.reconfigure(errors="backslashreplace")
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    try:
        action()
    except (InputError, flags.Error, OSError, sqlite3.Error, MemoryError) as error:
        print("tma:", *(str(error) or "out of memory").splitlines(), file=sys.stderr)
        return 2
    except (RuntimeError, ValueError) as error:  # JAX raises either for a full device.
        if "RESOURCE_EXHAUSTED" not in str(error):
            raise
        advice = "Stop other jobs on it, or set JAX_PLATFORMS=cpu to use the main memory."
        print(f"tma: The device is out of memory. {advice}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0


def main(arguments: Sequence[str] | None = None) -> int:
    return guarded(lambda: _dispatch(sys.argv[1:] if arguments is None else arguments))
