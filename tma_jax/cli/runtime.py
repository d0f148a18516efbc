"""Process-wide JAX set-up, which only programs may do and never the library."""

import os
import warnings

import jax

from tma_jax.errors import InputError
from tma_jax.files import cache_folder


def start_jax(*, distributed: bool = False) -> None:
    """Turns on the persistent compilation cache, and joins the other hosts if asked to."""
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    # JAX would take 75% of a GPU at once, and `tma label` would hold that for hours.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if not os.environ.get("JAX_COMPILATION_CACHE_DIR"):
        jax.config.update("jax_compilation_cache_dir", str(cache_folder() / "compiled"))
        # JAX compiles the program again, so the user need do nothing.
        warnings.filterwarnings("ignore", "Error reading persistent compilation cache entry")
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    if distributed:
        _join_hosts()


def _join_hosts() -> None:
    # Its handler would swallow the SIGTERM by which a scheduler ends a job.
    if "jax_enable_preemption_service" in jax.config.values:
        jax.config.update("jax_enable_preemption_service", False)
    # Slurm and TPU pods describe themselves; elsewhere the launcher sets these.
    count, index = os.environ.get("TMA_PROCESS_COUNT"), os.environ.get("TMA_PROCESS_INDEX")
    address = os.environ.get("TMA_COORDINATOR")
    # A host's own name may lead to its loopback, where the others cannot reach it.
    local = address and address.startswith(("localhost:", "127.", "[::1]"))
    try:
        jax.distributed.initialize(
            address,
            int(count) if count else None,
            int(index) if index else None,
            coordinator_bind_address=address if local else None,
        )
    except ValueError as error:
        raise InputError(
            "--distributed needs Slurm, a TPU pod, or TMA_COORDINATOR, TMA_PROCESS_COUNT and "
            f"TMA_PROCESS_INDEX ({error})"
        ) from error
