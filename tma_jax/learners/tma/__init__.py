"""The low-rank similarity-dissimilarity learner (Martinel et al., section 3.2)."""

from tma_jax.learners.tma.objective import Projections, dissimilarity, hinge_loss, score, similarity
from tma_jax.learners.tma.settings import TMASettings

__all__ = ["Projections", "TMASettings", "dissimilarity", "hinge_loss", "score", "similarity"]
