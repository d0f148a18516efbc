"""Arrays in, arrays out: proximal operators, replicator dynamics, Platt scaling, a box QP."""

from tma_jax.numerics.proximal import group_soft_threshold, project_psd
from tma_jax.numerics.replicator import ReplicatorState, replicate

__all__ = ["ReplicatorState", "group_soft_threshold", "project_psd", "replicate"]
