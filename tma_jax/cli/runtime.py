from tma_jax.runtime import setup as start_jax

__all__ = ["start_jax"]
