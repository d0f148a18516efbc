"""Runs a program under this checkout's package, and under a release's."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from experiments.common import RELEASED

_OURS = Path(__file__).parents[2]


def checkouts() -> dict[str, Path]:
    return {"ours": _OURS} | (
        {"released": Path(RELEASED.value).resolve()} if RELEASED.value else {}
    )


def run_under(checkout: Path, *words: object, folder: Path | None = None) -> tuple[str, float]:
    """The output and the CPU seconds of Python, with that `tma_jax` and with our experiments."""
    with tempfile.TemporaryDirectory() as packages:
        Path(packages, "tma_jax").symlink_to(checkout / "tma_jax")
        environment = os.environ | {"PYTHONPATH": os.pathsep.join([packages, str(_OURS)])}
        before, command = os.times(), [sys.executable, "-P", *map(str, words)]
        done = subprocess.run(
            command, cwd=folder, env=environment, check=True, stdout=subprocess.PIPE, text=True
        )
    return done.stdout, sum(os.times()[2:4]) - sum(before[2:4])
