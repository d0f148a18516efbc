"""Runs and measures a program under this checkout's package, or under a release's."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from experiments.common import RELEASED

_OURS = Path(__file__).parents[2]
# A child's peak memory starts from its parent's, so a small process has to launch it.
_LAUNCH = """import resource, subprocess, sys
subprocess.run([sys.executable, "-P", *sys.argv[1:]], check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print("\\n", usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 2**20)"""


def checkouts() -> dict[str, Path]:
    return {"ours": _OURS} | (
        {"released": Path(RELEASED.value).resolve()} if RELEASED.value else {}
    )


def run_python(
    *words: object, checkout: Path = _OURS, folder: Path | None = None
) -> tuple[str, dict[str, float]]:
    """The output and the cost of Python, with that `tma_jax` and with our experiments."""
    with tempfile.TemporaryDirectory() as packages:
        Path(packages, "tma_jax").symlink_to(checkout / "tma_jax")
        environment = os.environ | {"PYTHONPATH": os.pathsep.join([packages, str(_OURS)])}
        started, command = time.perf_counter(), [sys.executable, "-c", _LAUNCH, *map(str, words)]
        printed = subprocess.check_output(command, cwd=folder, env=environment, text=True)
    text, cpu_seconds, gibibytes = printed.rsplit(" ", 2)
    cost = {"cpu_seconds": float(cpu_seconds), "gibibytes": float(gibibytes)}
    return text, {"seconds": time.perf_counter() - started} | cost
