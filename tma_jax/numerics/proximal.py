"""Proximal operators and matrix factors."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tma_jax.numerics.compiled import Array
from tma_jax.numerics.spectral import eigh


def row_norms(matrix: jax.Array) -> jax.Array:
    """The length of each row. Its gradient at a zero row is 0, where a plain norm's is NaN."""
    squares = jnp.sum(matrix**2, axis=-1)
    return jnp.where(squares == 0, 0, jnp.sqrt(jnp.where(squares == 0, 1, squares)))


def group_soft_threshold(matrix: jax.Array, threshold: jax.Array | float) -> jax.Array:
    """Shrinks each row toward zero: the proximal operator of the ℓ2,1 norm (eq. 10-11).

    Args:
        matrix: (rank, dimensions). K + Λ/ρ in the paper.
        threshold: α/ρ. A row shorter than this becomes exactly zero.

    Returns:
        The shrunk matrix, of the same shape.

    >>> group_soft_threshold(jnp.array([[3.0, 4.0], [0.3, 0.4]]), 2.5).tolist()
    [[1.5, 2.0], [0.0, 0.0]]
    """
    norms = row_norms(matrix)[..., None]
    kept = norms > threshold
    return jnp.where(kept, matrix * (1 - threshold / jnp.where(kept, norms, 1)), 0)


def project_psd(matrix: jax.Array) -> jax.Array:
    """The nearest positive semi-definite matrix: Q max(Λ, 0) Qᵀ for a symmetric Q Λ Qᵀ.

    >>> project_psd(jnp.diag(jnp.array([2.0, -1.0]))).diagonal().tolist()
    [2.0, 0.0]
    """
    values, vectors = eigh(matrix)
    return (vectors * jnp.maximum(values, 0)) @ vectors.T


def psd_factor(matrix: Array) -> np.ndarray:
    """A square L, longest row first, such that LᵀL is the PSD projection of `matrix`."""
    values, vectors = np.linalg.eigh(np.asarray(matrix, np.float64))
    return (vectors * np.sqrt(np.maximum(values, 0))).T[::-1]


def unit_length(rows: Any) -> Any:
    """Scales each row to length 1, on the host or the device; a zero row stays zero."""
    squares = (rows * rows).sum(axis=-1, keepdims=True)
    return rows / (squares + (squares == 0)) ** 0.5
