"""Descriptors of images, and their cache."""

from tma_jax.features.cache import sample_features
from tma_jax.features.extractors import FEATURES, describe_images

__all__ = ["FEATURES", "describe_images", "sample_features"]
