"""The low-rank similarity-dissimilarity learner (Martinel et al., section 3.2).

Its functions are pure, and run under `jax.jit` and `jax.vmap`.
"""

from tma_jax.learners.tma.admm import History, Rates, State, epoch, init, solve
from tma_jax.learners.tma.matrices import finish
from tma_jax.learners.tma.objective import Projections, dissimilarity, hinge_loss, score, similarity
from tma_jax.learners.tma.problem import Problem, make_problem
from tma_jax.learners.tma.settings import TMASettings

__all__ = [
    "History",
    "Problem",
    "Projections",
    "Rates",
    "State",
    "TMASettings",
    "dissimilarity",
    "epoch",
    "finish",
    "hinge_loss",
    "init",
    "make_problem",
    "score",
    "similarity",
    "solve",
]
