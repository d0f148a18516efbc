"""Model files, adapter files and the workspace."""

from tma_jax.storage.adapters import load_adapter, save_adapter
from tma_jax.storage.models import load_model, save_model

__all__ = ["load_adapter", "load_model", "save_adapter", "save_model"]
