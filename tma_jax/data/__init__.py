"""Samples with identities and cameras: readers, splits, labelled pairs and a generated scene."""

from tma_jax.data.readers import read_samples
from tma_jax.data.samples import Samples
from tma_jax.data.scene import draw_scene

__all__ = ["Samples", "draw_scene", "read_samples"]
