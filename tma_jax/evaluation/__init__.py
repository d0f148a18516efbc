"""Measures and pictures of scores. Nothing here knows a learner."""

from tma_jax.evaluation.clustering import PairwiseScores, evaluate_identities
from tma_jax.evaluation.ranking import Ranking, evaluate_ranking, match_ranks
from tma_jax.evaluation.verification import Verification, evaluate_verification

__all__ = [
    "PairwiseScores",
    "Ranking",
    "Verification",
    "evaluate_identities",
    "evaluate_ranking",
    "evaluate_verification",
    "match_ranks",
]
