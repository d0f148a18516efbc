"""From features to the coordinates that a learner works in: the subspace, then its whitening.

Both fits are pure. On JAX arrays they run under `jax.jit`, `jax.vmap` and `jax.grad`.
"""

from tma_jax.embedding.subspace import Subspace, fit_subspace
from tma_jax.embedding.whitening import Embedding, fit_whitening

__all__ = ["Embedding", "Subspace", "fit_subspace", "fit_whitening"]
