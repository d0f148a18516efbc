"""Work in blocks of rows, on one device or spread over a mesh."""

import contextlib
import contextvars
import functools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, PartitionSpec

from tma_jax.numerics.compiled import precise_jit

AXIS = "devices"
_ACROSS_HOSTS = contextvars.ContextVar("across_hosts", default=False)


@contextlib.contextmanager
def across_hosts() -> Iterator[None]:
    """Inside, meshes span all processes, which must then make the same calls on the same data."""
    token = _ACROSS_HOSTS.set(True)
    try:
        yield
    finally:
        _ACROSS_HOSTS.reset(token)


def device_mesh() -> Mesh | None:
    """A one-axis mesh, or None where there is a single device."""
    devices = jax.devices() if _ACROSS_HOSTS.get() else jax.local_devices()
    return Mesh(np.array(devices), (AXIS,)) if len(devices) > 1 else None


def map_rows(
    function: Callable[..., Any], rows: Any, block: int, mesh: Mesh | None, *shared: Any
) -> Any:
    """`function(rows, *shared)`, a block of rows at a time. Every device gets the whole result.

    `rows` is a pytree with one leading size, and so is the result.
    """
    size = len(jax.tree.leaves(rows)[0])

    def local(rows: Any, *shared: Any) -> Any:
        count = len(jax.tree.leaves(rows)[0])
        if count <= block:
            return function(rows, *shared)
        stacked = jax.tree.map(lambda x: _pad(x, block).reshape(-1, block, *x.shape[1:]), rows)
        results = jax.lax.map(lambda part: function(part, *shared), stacked)
        return jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:])[:count], results)

    if mesh is None:
        return local(rows, *shared)
    sharded = jax.shard_map(
        lambda *args: jax.lax.all_gather(local(*args), AXIS, tiled=True),
        mesh=mesh,
        in_specs=(PartitionSpec(AXIS), *[PartitionSpec()] * len(shared)),
        out_specs=PartitionSpec(),
        check_vma=False,
    )
    padded = jax.tree.map(lambda x: _pad(x, mesh.size), rows)
    return jax.tree.map(lambda x: x[:size], sharded(padded, *shared))


@functools.partial(precise_jit, static_argnums=(0, 1, 2))
def _over_mesh(function: Any, mesh: Mesh | None, options: tuple, shared: list, rows: Any) -> Any:
    def local(rows: Any, *shared: Any) -> Any:
        return function(*shared, rows, **dict(options))

    return map_rows(local, rows, len(rows), mesh, *shared)


def over_devices(function: Callable[..., Any], *arguments: Any, **static: Any) -> jax.Array:
    """`function(*arguments, **static)`, compiled, with the last argument's rows shared out.

    It returns while the devices still compute. Reading the result waits for them.
    """
    *shared, rows = arguments
    return _over_mesh(function, device_mesh(), tuple(static.items()), shared, rows)


def one_ahead(started: Iterable[Any]) -> Iterator[Any]:
    """Gives each item once the next has started, so that the device works while the host does."""
    running: list[Any] = []
    for item in started:
        yield from running
        running = [item]
    yield from running


def pictures_at_once() -> int:
    mesh = device_mesh()
    return (16 if jax.default_backend() == "cpu" else 128) * (mesh.size if mesh else 1)


def agreed(value: Any) -> Any:
    """Across hosts, the largest of their values, so that all take the same branch."""
    if not _ACROSS_HOSTS.get() or jax.process_count() == 1:
        return value
    return multihost_utils.process_allgather(np.asarray(value)).max(axis=0).tolist()


def _pad(array: jax.Array, multiple: int) -> jax.Array:
    extra = math.ceil(len(array) / multiple) * multiple - len(array)
    return jax.numpy.pad(array, [(0, extra)] + [(0, 0)] * (array.ndim - 1), mode="edge")
