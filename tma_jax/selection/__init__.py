"""Which pairs to ask about. Selectors see scores and the answers given, and know no learner."""

from tma_jax.selection.base import Selector, SelectorSettings
from tma_jax.selection.best_first import BestFirst
from tma_jax.selection.dominant_sets import ConstrainedSets, PeeledSets
from tma_jax.selection.yardsticks import (
    Everything,
    RandomPairs,
    SemiSupervised,
    TopK,
    Uncertainty,
    Unsupervised,
)

SELECTORS: dict[str, type[Selector]] = {
    "best_first": BestFirst,
    "dominant_sets": ConstrainedSets,
    "dominant_sets_peeling": PeeledSets,
    "all": Everything,
    "supervised": Everything,
    "random": RandomPairs,
    "uncertainty": Uncertainty,
    "top_k": TopK,
    "unsupervised": Unsupervised,
    "semi_supervised": SemiSupervised,
}

__all__ = ["SelectorSettings"]
