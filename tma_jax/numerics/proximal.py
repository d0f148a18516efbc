"""Proximal operators and matrix factors."""

import jax
import jax.numpy as jnp
import numpy as np

from tma_jax.numerics.compiled import Array


def group_soft_threshold(matrix: jax.Array, threshold: jax.Array | float) -> jax.Array:
    """The prox of `threshold`·‖·‖₂,₁ (eq. 10-11): shortens each row, down to exactly zero."""
    norms = jnp.linalg.norm(matrix, axis=-1, keepdims=True)
    return matrix * jnp.maximum(0, 1 - threshold / jnp.where(norms > 0, norms, 1))


def project_psd(matrix: jax.Array) -> jax.Array:
    """The positive semi-definite matrix nearest to a symmetric one."""
    values, vectors = jnp.linalg.eigh(matrix)
    return (vectors * jnp.maximum(values, 0)) @ vectors.T


def psd_factor(matrix: Array) -> np.ndarray:
    """A square L, longest row first, such that LᵀL is the PSD projection of `matrix`."""
    values, vectors = np.linalg.eigh(np.asarray(matrix, np.float64))
    return (vectors * np.sqrt(np.maximum(values, 0))).T[::-1]


def unit_length(rows: np.ndarray) -> np.ndarray:
    """Scales each row to length 1; a zero row stays zero."""
    norms = np.linalg.norm(rows, axis=-1, keepdims=True)
    return rows / np.where(norms > 0, norms, 1)
