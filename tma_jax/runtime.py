"""Process-wide JAX set-up. Programs call it, and the library never does."""

import os
import warnings

import jax

from tma_jax.errors import InputError
from tma_jax.files import cache_folder

_TRITON_FLAG = "xla_gpu_enable_triton_gemm"


def setup(*, distributed: bool = False) -> None:
    """Sets JAX up as the commands do. Call it before JAX's first computation.

    Compiled programs are kept on disk. A GPU leaves matrix products to cuBLAS, which compiles
    much faster, and its memory is taken as it is needed. Your own choices of these are kept.

    Args:
        distributed: also join the other processes of a Slurm job, a TPU pod or a launcher.
    """
    flags = os.environ.get("XLA_FLAGS", "").strip()
    names_a_file = flags and not flags.startswith("-")
    # XLA would time many Triton kernels for each new shape.
    if _TRITON_FLAG not in flags and not names_a_file:
        os.environ["XLA_FLAGS"] = f"{flags} --{_TRITON_FLAG}=false".strip()
    # JAX would take 75% of a GPU at once, and `tma label` would hold that for hours.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if not jax.config.values["jax_compilation_cache_dir"]:
        jax.config.update("jax_compilation_cache_dir", str(cache_folder() / "compiled"))
        # JAX compiles the program again, so the user need do nothing.
        warnings.filterwarnings("ignore", "Error reading persistent compilation cache entry")
    if "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS" not in os.environ:
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    if distributed:
        _join_hosts()


def _own_gpus() -> list[int] | None:
    """The GPUs that this process alone can see, or None to leave the choice to JAX.

    JAX gives a node's n-th task its n-th GPU. But under Slurm's --gpus-per-task, each task sees
    only its own GPUs, numbered from 0.
    """
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if not visible or "JAX_LOCAL_DEVICE_IDS" in os.environ:
        return None
    count = len(visible.split(","))
    return list(range(count)) if count == 1 or "SLURM_GPUS_PER_TASK" in os.environ else None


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
            local_device_ids=_own_gpus(),
            coordinator_bind_address=address if local else None,
        )
    except ValueError as error:
        raise InputError(
            "--distributed needs Slurm, a TPU pod, or TMA_COORDINATOR, TMA_PROCESS_COUNT and "
            f"TMA_PROCESS_INDEX ({error})"
        ) from error
