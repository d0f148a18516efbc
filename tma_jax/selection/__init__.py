"""Which pairs to ask about. Selectors see scores and the log, and know no learner."""

from tma_jax.selection.dominant_sets import dominant_set
from tma_jax.selection.pool import Pool, Shortlist
from tma_jax.selection.settings import SELECTORS, SelectorSettings
from tma_jax.selection.strategies import STRATEGIES, Candidates

__all__ = [
    "SELECTORS",
    "STRATEGIES",
    "Candidates",
    "Pool",
    "SelectorSettings",
    "Shortlist",
    "dominant_set",
]
