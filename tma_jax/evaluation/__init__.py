"""Measures and pictures of scores. Nothing here knows a learner."""

from tma_jax.evaluation.ranking import Ranking, evaluate_ranking
from tma_jax.evaluation.verification import Verification, evaluate_verification

__all__ = ["Ranking", "Verification", "evaluate_ranking", "evaluate_verification"]
