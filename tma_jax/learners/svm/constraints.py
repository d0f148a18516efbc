"""The matrices X of doublets (δδᵀ) and triplets (δδᵀ of the miss less that of the hit)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

MAX_KERNEL_SIZE = 6000


class Constraints(NamedTuple):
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
