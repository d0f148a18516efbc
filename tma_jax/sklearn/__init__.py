"""The learners as scikit-learn estimators, by metric-learn's conventions.

Needs the `sklearn` extra.
"""

from tma_jax.sklearn.from_classes import KISSME, NCML, PCML, XQDA, DoubletSVM, TripletSVM
from tma_jax.sklearn.from_tuples import DoubletSVMPairs, NCMLPairs, PCMLPairs, TripletSVMTriplets
from tma_jax.sklearn.tma import TMA

__all__ = [
    "KISSME",
    "NCML",
    "PCML",
    "TMA",
    "XQDA",
    "DoubletSVM",
    "DoubletSVMPairs",
    "NCMLPairs",
    "PCMLPairs",
    "TripletSVM",
    "TripletSVMTriplets",
]
