"""Doublets or triplets as the solver takes them."""

from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp

MAX_KERNEL_SIZE = 6000


class Tuples(NamedTuple):
    """Doublets (m, 2) with which are the same class, or triplets (anchor, hit, miss)."""

    indices: Any
    same: Any = None


class Constraints(NamedTuple):
    """The matrices X of doublets (δδᵀ) and triplets (δδᵀ of the miss less that of the hit)."""

    gaps: jax.Array  # (m, d) δ of each doublet, or of each triplet's miss
    hit_gaps: jax.Array | None = None  # (m, d) for triplets

    def _terms(self) -> list[tuple[int, jax.Array]]:
        return [(1, self.gaps)] + ([] if self.hit_gaps is None else [(-1, self.hit_gaps)])

    def combine(self, weights: jax.Array) -> jax.Array:
        """Σ w X."""
        return jnp.asarray(sum((g.T * (sign * weights)) @ g for sign, g in self._terms()))

    def measure(self, matrix: jax.Array) -> jax.Array:
        """⟨X, M⟩ for each X."""
        return jnp.asarray(sum(s * jnp.sum((g @ matrix) * g, axis=1) for s, g in self._terms()))

    def diagonal(self) -> jax.Array:
        """⟨X, X⟩ for each X."""
        terms = self._terms()
        return jnp.asarray(sum(s * t * jnp.sum(g * h, 1) ** 2 for s, g in terms for t, h in terms))

    def kernel(self) -> jax.Array | None:
        """All ⟨X, X′⟩, where that is small and beats going through a d x d matrix."""
        size, width = self.gaps.shape
        terms = self._terms()
        if size > min(MAX_KERNEL_SIZE, len(terms) * width**2 // 2):
            return None
        return jnp.asarray(sum(s * t * (g @ h.T) ** 2 for s, g in terms for t, h in terms))


class Problem(NamedTuple):
    """The margin constraints of an SVM, h (⟨M, X⟩ + b) ≥ 1 − ξ, as a pytree."""

    constraints: Constraints  # X, held as differences of samples
    signs: jax.Array  # h: -1 for the same class, 1 for different classes and for every triplet


def make_problem(samples: Any, tuples: Tuples) -> Problem:
    """The constraints of `tuples` on the rows of `samples`. It runs under `jax.jit`.

    Traced values cannot be checked, so the indices must be in range, and doublets must hold both
    kinds of pair. `fit_svm` checks both.

    >>> make_problem(jnp.eye(3), Tuples([[0, 1], [0, 2]], [True, False])).signs.tolist()
    [-1.0, 1.0]
    """
    samples, indices = jnp.asarray(samples), jnp.asarray(tuples.indices)
    chex.assert_rank(samples, 2)
    chex.assert_shape(indices, (None, {2, 3}))
    anchors, *others = samples.astype(jnp.result_type(samples, float))[indices.T]
    ones = jnp.ones(len(indices), anchors.dtype)
    if len(others) == 2:
        return Problem(Constraints(anchors - others[1], anchors - others[0]), ones)
    chex.assert_shape(same := jnp.asarray(tuples.same), ones.shape)
    return Problem(Constraints(anchors - others[0]), jnp.where(same > 0, -ones, ones))
