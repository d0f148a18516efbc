"""The loop: propose, record, update."""

from tma_jax.adaptation.adapter import Adapter
from tma_jax.adaptation.loop import StreamSettings
from tma_jax.adaptation.oracle import Oracle, answer_batch

__all__ = ["Adapter", "Oracle", "StreamSettings", "answer_batch"]
