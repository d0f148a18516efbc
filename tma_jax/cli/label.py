"""Serves the labelling page. The workspace remembers its images and options."""

import gc
import os
import signal
import sys
from collections.abc import Callable

from absl import flags

from tma_jax.cli import options, workspaces
from tma_jax.errors import InputError
from tma_jax.labelling.questions import question
from tma_jax.labelling.summary import answers_are_linked, status
from tma_jax.labelling.updater import Updater
from tma_jax.workspace import Workspace
from tma_jax.workspace.options import Options
from tma_jax.workspace.outputs.writing import next_command


def define_flags(values: flags.FlagValues) -> None:
    options.require(values, "workspace", "The folder for answers and models.")
    workspaces.define_intake(values)
    options.define(values, "port", 8765, "The port on 127.0.0.1; 0 takes any free one.")


def _on_stop(handler: Callable[..., None]) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, handler)


def _exit_now(*_: object) -> None:
    """Python aborts if it shuts down while a thread is in JAX. A workspace survives any exit."""
    os._exit(0)


def _stop(*_: object) -> None:
    _on_stop(_exit_now)
    print("Stopping. Your answers are saved.", file=sys.stderr, flush=True)
    raise KeyboardInterrupt


def _announce(address: str) -> None:
    _on_stop(_stop)
    print(f"Open {address} (Ctrl-C stops)", flush=True)


def _print_what_is_left(workspace: Workspace) -> None:
    if not answers_are_linked(held := workspace.holdings()):
        print("The links have not taken in your latest answers, so some IDs may still change.")
    if held.book.model_is_stale:
        print("The next command that needs the model will fit it to your answers.")
    elif model := workspace.model_file:
        print(f"Current model: {model}")


def run(values: flags.FlagValues) -> None:
    try:
        from tma_jax.labelling.server import create_app, serve
    except ImportError as error:
        raise InputError(
            "The page needs the label extra: in the checkout, pip install '.[label]'."
        ) from error
    if not 0 <= values.port < 65536:
        raise InputError("--port must lie between 0 and 65535.")
    workspace = workspaces.with_data(values)
    if any(values[name].present for name in options.described_fields(Options)):
        workspace.link()  # Like new data, a new option such as --self_link calls for it.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    updater = Updater(workspace)
    question(workspace)  # The first one is the slow one.
    gc.freeze()  # Collecting among the rows of a large workspace would hold up a reply.
    with updater:
        serve(create_app(workspace, updater), values.port, _announce)
    print(status(workspace.holdings())["gained"], flush=True)
    _print_what_is_left(workspace)
    print(f"To bring the outputs up to date: {next_command(workspace.holdings())}", flush=True)
    if updater.is_alive():
        _exit_now()
