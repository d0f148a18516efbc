"""Compilation at a fixed matrix precision, and padding that keeps compiled shapes few."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.experimental
import jax.numpy as jnp
import numpy as np

Array = jax.Array | np.ndarray
_WORTH_COMPILING = 1 << 30  # multiplications
_CONVERTED_AT_ONCE = 1 << 18


def precise(function: Callable[..., Any]) -> Any:
    """With true float32 products: GPUs and TPUs default to 10 or 7 mantissa bits."""

    @functools.wraps(function)
    def traced(*args: Any, **kwargs: Any) -> Any:
        with jax.default_matmul_precision("highest"):
            return function(*args, **kwargs)

    return traced


def precise_jit(function: Callable[..., Any], **options: Any) -> Any:
    return jax.jit(precise(function), **options)


def opaque(arrays: Any) -> Any:
    """The same pytree. XLA would otherwise compute, very slowly, with the arrays of a closure
    while it compiles."""
    return jax.lax.optimization_barrier(arrays)


def namespace(*trees: Any) -> Any:
    """`jax.numpy` if the pytrees hold a JAX array. Else NumPy, which compiles for no shape."""
    return jnp if any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(trees)) else np


def side_by_side(matrices: Sequence[Array]) -> Any:
    return namespace(matrices).hstack(matrices)


@precise_jit
def _inner_products(left: jax.Array, right: jax.Array) -> jax.Array:
    return left @ right.T


def inner_products(left: Array, right: Array) -> Any:
    """`left @ right.T`. Host arrays visit an accelerator where that repays the copies."""
    if namespace(left, right) is jnp:
        return jnp.matmul(left, right.T, precision="highest")
    if left.size * len(right) < _WORTH_COMPILING or jax.default_backend() == "cpu":
        return left @ right.T
    padded = (pad_to(side, *map(bucket, side.shape)) for side in (left, right))
    return np.asarray(_inner_products(*padded))[: len(left), : len(right)]


def converted(array: np.ndarray, kind: Any = np.float32) -> np.ndarray:
    """`astype`. Between float16 and float32, XLA is many times faster than NumPy."""
    if array.dtype == kind:
        return array
    values, result = array.ravel(), np.empty(array.size, kind)
    for block in blocks(array.size, _CONVERTED_AT_ONCE):
        piece = values[block]
        if len(piece) == _CONVERTED_AT_ONCE:  # So XLA compiles for one shape only.
            piece = np.asarray(jnp.asarray(piece).astype(kind))
        result[block] = piece
    return result.reshape(array.shape)


def bucket(size: int) -> int:
    """The padded size for `size`: in steps of 32 up to 512, then four to each doubling."""
    step = 32 if size <= 512 else 1 << (size.bit_length() - 3)
    return max(1, -(-size // step)) * step


def pad_to(array: Array, *shape: int, fill: float = 0) -> np.ndarray:
    """Pads the leading axes at their ends."""
    target = (*shape, *array.shape[len(shape) :])
    widths = [(0, want - have) for want, have in zip(target, array.shape, strict=True)]
    return np.pad(np.asarray(array), widths, constant_values=fill)


def blocks(size: int, block: int) -> list[slice]:
    return [slice(start, min(start + block, size)) for start in range(0, size, block)]


def double_precision() -> contextlib.AbstractContextManager:
    """float64 inside, where the hardware has it; small duality gaps drown in float32."""
    # JAX 0.7, which Colab has, keeps it under `experimental`.
    home: Any = jax if hasattr(jax, "enable_x64") else jax.experimental
    return home.enable_x64(jax.default_backend() != "tpu")
