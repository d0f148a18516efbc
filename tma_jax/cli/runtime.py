"""Process-wide JAX set-up, which only programs may do and never the library."""

import os

import jax

from tma_jax.errors import InputError
from tma_jax.files import cache_folder


def start_jax(*, distributed: bool = False) -> None:
    """Turns on the persistent compilation cache, and joins the other hosts if asked to."""
    if not os.environ.get("JAX_COMPILATION_CACHE_DIR"):
        jax.config.update("jax_compilation_cache_dir", str(cache_folder() / "compiled"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    if not distributed:
        return
    # Slurm and TPU pods describe themselves; elsewhere the launcher sets these.
    count, index = os.environ.get("TMA_PROCESS_COUNT"), os.environ.get("TMA_PROCESS_INDEX")
    address = os.environ.get("TMA_COORDINATOR")
    try:
        jax.distributed.initialize(
            address,
            int(count) if count else None,
            int(index) if index else None,
            coordinator_bind_address=address,
        )
    except ValueError as error:
        raise InputError(
            "--distributed needs Slurm, a TPU pod, or TMA_COORDINATOR, TMA_PROCESS_COUNT and "
            f"TMA_PROCESS_INDEX ({error})"
        ) from error
