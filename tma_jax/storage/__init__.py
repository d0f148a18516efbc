"""Model files, adapter files and the workspace."""

from typing import TYPE_CHECKING

import lazy_loader

if TYPE_CHECKING:
    from tma_jax.storage.adapters import load_adapter, save_adapter
    from tma_jax.storage.history import load_model
    from tma_jax.storage.models import save_model

__all__ = ["load_adapter", "load_model", "save_adapter", "save_model"]
__getattr__, __dir__, _ = lazy_loader.attach(
    __name__,
    submod_attrs={
        "adapters": ["load_adapter", "save_adapter"],
        "history": ["load_model"],
        "models": ["save_model"],
    },
)
