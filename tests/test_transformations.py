"""CI also runs this on the oldest and the newest JAX."""

import os
import subprocess
import sys
from pathlib import Path


def test_the_pure_functions_run_under_jit_vmap_and_grad(tmp_path):
    """With the compiler's flags as users have them, and with nothing compiled beforehand."""
    ours = ("XLA_FLAGS", "JAX_COMPILATION_CACHE_DIR")
    environment = {name: value for name, value in os.environ.items() if name not in ours}
    command = [sys.executable, "-P", Path(__file__).with_name("transformed_calls.py")]
    subprocess.run(command, env=environment | {"TMA_CACHE": str(tmp_path)}, check=True, timeout=580)
