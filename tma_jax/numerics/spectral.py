"""Eigenvectors that are safe under `vmap`, and whose derivatives hold where eigenvalues repeat."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp


def in_turn_on_cpu(decompose: Callable[[jax.Array], Any], matrix: jax.Array) -> Any:
    """`decompose(matrix)`. Under `vmap`, a CPU takes the matrices one at a time.

    A batched LAPACK call shares its matrices out to XLA's threads and waits for them. With as
    many such calls as cores, no thread is left to do the work, and the program hangs.
    """
    in_turn = jax.custom_batching.sequential_vmap(decompose)
    return jax.lax.platform_dependent(matrix, cpu=in_turn, default=decompose)


@jax.custom_jvp
@jax.jit
def eigh(matrix: jax.Array) -> tuple[jax.Array, jax.Array]:
    """A symmetric matrix's eigenvalues, smallest first, and its eigenvectors as columns."""
    values, axes = in_turn_on_cpu(lambda x: jnp.linalg.eigh(x), matrix)
    return values, axes


@eigh.defjvp
def _eigh_jvp(primals: Any, tangents: Any) -> Any:
    """First-order perturbation. JAX cannot differentiate `sequential_vmap` in reverse."""
    values, axes = eigh(*primals)
    change = axes.T @ (tangents[0] + tangents[0].T) @ axes / 2
    gaps = values - values[:, None]
    turns = change / jnp.where(gaps == 0, jnp.inf, gaps)
    return (values, axes), (change.diagonal(), axes @ turns)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def scaled_eigenvectors(
    scale: Callable[..., jax.Array], matrix: jax.Array, *parameters: Any
) -> tuple[jax.Array, jax.Array]:
    """A symmetric matrix's eigenvalues λ, largest first, and rows R = diag(scale(λ)) Vᵀ.

    `scale(values, *parameters)` acts element by element. Equal eigenvalues leave their axes free
    to turn, and the derivative holds those axes still. It is exact for whatever depends only on
    RᵀR = V scale(λ)² Vᵀ, as distances between mapped samples do.
    """
    values, axes = eigh(matrix)
    return values[::-1], (axes * scale(values, *parameters)).T[::-1]


@scaled_eigenvectors.defjvp
def _scaled_eigenvectors_jvp(scale: Callable[..., jax.Array], primals: Any, tangents: Any) -> Any:
    (matrix, *parameters), (change, *parameter_changes) = primals, tangents
    values, axes = eigh(matrix)
    change = axes.T @ (change + change.T) @ axes / 2
    scales, slopes = jax.jvp(lambda x: scale(x, *parameters), [values], [jnp.ones_like(values)])
    _, rescaled = jax.jvp(lambda *given: scale(values, *given), parameters, parameter_changes)

    gaps = values[:, None] - values
    distinct = jnp.abs(gaps) > 100 * jnp.finfo(gaps.dtype).eps * jnp.abs(values).max()
    rates = jnp.where(distinct, scales[:, None] / jnp.where(distinct, gaps, 1), slopes[:, None])
    row_changes = (rates * change + jnp.diag(rescaled)) @ axes.T
    return (values[::-1], (axes * scales).T[::-1]), (change.diagonal()[::-1], row_changes[::-1])
