"""Eigenvectors whose derivatives hold where eigenvalues repeat, which `eigh`'s do not."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def scaled_eigenvectors(
    scale: Callable[..., jax.Array], matrix: jax.Array, *parameters: Any
) -> tuple[jax.Array, jax.Array]:
    """A symmetric matrix's eigenvalues λ, largest first, and rows R = diag(scale(λ)) Vᵀ.

    `scale(values, *parameters)` acts element by element. Equal eigenvalues leave their axes free
    to turn, and the derivative holds those axes still. It is exact for whatever depends only on
    RᵀR = V scale(λ)² Vᵀ, as distances between mapped samples do.
    """
    values, axes = jnp.linalg.eigh(matrix)
    return values[::-1], (axes * scale(values, *parameters)).T[::-1]


@scaled_eigenvectors.defjvp
def _scaled_eigenvectors_jvp(scale: Callable[..., jax.Array], primals: Any, tangents: Any) -> Any:
    (matrix, *parameters), (change, *parameter_changes) = primals, tangents
    values, axes = jnp.linalg.eigh(matrix)
    change = axes.T @ (change + change.T) @ axes / 2
    scales, slopes = jax.jvp(lambda x: scale(x, *parameters), [values], [jnp.ones_like(values)])
    _, rescaled = jax.jvp(lambda *given: scale(values, *given), parameters, parameter_changes)

    gaps = values[:, None] - values
    distinct = jnp.abs(gaps) > 100 * jnp.finfo(gaps.dtype).eps * jnp.abs(values).max()
    rates = jnp.where(distinct, scales[:, None] / jnp.where(distinct, gaps, 1), slopes[:, None])
    row_changes = (rates * change + jnp.diag(rescaled)) @ axes.T
    return (values[::-1], (axes * scales).T[::-1]), (change.diagonal()[::-1], row_changes[::-1])
