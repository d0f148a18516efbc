"""Metric learners behind one interface."""

from tma_jax.embedding.whitening import Embedding
from tma_jax.learners.interface import Learner, Model
from tma_jax.learners.metric import Metric
from tma_jax.learners.training import TrainingSet

__all__ = ["Embedding", "Learner", "Metric", "Model", "TrainingSet"]
