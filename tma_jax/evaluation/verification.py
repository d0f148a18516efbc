"""Same-or-different decisions on pairs: ROC, its area, and the equal error rate."""

from typing import NamedTuple

import numpy as np

from tma_jax.errors import InputError


class Verification(NamedTuple):
    """Rates are shares, for calling a pair "same" when its score reaches each threshold."""

    thresholds: np.ndarray
    false_match_rates: np.ndarray
    true_match_rates: np.ndarray
    auc: float
    equal_error_rate: float


def evaluate_verification(scores: np.ndarray, same: np.ndarray) -> Verification:
    """`same` is true, or positive, for the matching pairs."""
    scores, same = np.ravel(scores), np.ravel(same) > 0
    if len(scores) != len(same) or not np.isfinite(scores).all():
        raise InputError("Verification needs one finite score for each label.")
    if same.all() or not same.any():
        raise InputError("Verification needs both matching and non-matching pairs.")
    thresholds = np.r_[np.inf, np.unique(scores)[::-1]]
    false, true = (
        1 - np.searchsorted(np.sort(scores[mask]), thresholds) / mask.sum()
        for mask in (~same, same)
    )
    equal_error = np.interp(0, false - (1 - true), false)
    return Verification(
        thresholds, false, true, float(np.trapezoid(true, false)), float(equal_error)
    )
