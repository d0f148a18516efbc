"""Descriptors of images, and their cache."""

from tma_jax.features.cache import sample_features
from tma_jax.features.extractors import FEATURES, describe_images
from tma_jax.features.networks import onnx_features

__all__ = ["FEATURES", "describe_images", "onnx_features", "sample_features"]
