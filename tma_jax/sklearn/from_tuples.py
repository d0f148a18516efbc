"""The SVM learners as classifiers of pairs and triplets, which is how their paper uses them."""

import numbers
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import check_scalar, column_or_1d
from sklearn.utils.validation import check_is_fitted

from tma_jax.errors import InputError, require_choice
from tma_jax.evaluation import evaluate_verification
from tma_jax.learners.svm import Tuples
from tma_jax.sklearn.mahalanobis import SVM

_STRATEGIES = ("accuracy", "f_beta", "max_tpr", "max_tnr")


def _matches(y: Any) -> np.ndarray:
    # 0 and 1 are refused, since a scorer would count every predicted -1 as a mistake.
    if not np.isin(y := column_or_1d(y), [-1, 1]).all():
        raise InputError("Label each pair 1 for the same class, or -1 for different ones.")
    return y == 1


def _check_strategy(strategy: str = "accuracy", min_rate: Any = None, beta: Any = 1.0) -> None:
    require_choice("strategy", strategy, _STRATEGIES)
    if strategy.startswith("max") and not (
        isinstance(min_rate, numbers.Real) and 0 <= float(min_rate) <= 1
    ):
        raise InputError(f"The strategy {strategy} needs a min_rate from 0 to 1, not {min_rate!r}.")
    if strategy == "f_beta":
        check_scalar(beta, "beta", numbers.Real, min_val=0)


class _TupleSVM(ClassifierMixin, SVM):
    def __init__(
        self,
        C: float = 1.0,
        tol: float = 1e-3,
        max_rounds: int = 1000,
        n_components: int | None = None,
        preprocessor: Any = None,
    ):
        self.C, self.tol, self.max_rounds = C, tol, max_rounds
        self.n_components, self.preprocessor = n_components, preprocessor

    def _fit_tuples(self, tuples: Any, size: int, same: np.ndarray | None = None) -> None:
        samples = np.vstack(self._sides(tuples, size, reset=True))
        self._solve(samples, Tuples(np.arange(len(samples)).reshape(size, -1).T, same))


class _PairClassifier(_TupleSVM):
    def fit(self, pairs: Any, y: Any, calibration_params: Mapping[str, Any] | None = None) -> Self:
        """Learns from `pairs` (n, 2, n_features), with `y` 1 for a match and -1 otherwise.

        It ends with `calibrate_threshold` on the same pairs, with `calibration_params`.
        """
        _check_strategy(**calibration_params or {})
        self._fit_tuples(pairs, 2, _matches(y))
        self.classes_ = np.array([-1, 1])
        return self.calibrate_threshold(pairs, y, **calibration_params or {})

    def decision_function(self, pairs: Any) -> np.ndarray:
        """Minus the distance within each pair."""
        return self.pair_score(pairs)

    def predict(self, pairs: Any) -> np.ndarray:
        """1 where the distance is at most `threshold_`, else -1."""
        return np.where(self.pair_distance(pairs) <= self.threshold_, 1, -1)

    def score(self, pairs: Any, y: Any) -> float:
        """The area under the ROC curve, which needs no threshold."""
        return evaluate_verification(self.decision_function(pairs), _matches(y)).auc

    def set_threshold(self, threshold: float) -> Self:
        """Sets the largest distance that `predict` calls a match."""
        check_is_fitted(self)
        self.threshold_ = float(check_scalar(threshold, "threshold", numbers.Real))
        return self

    def calibrate_threshold(
        self,
        pairs_valid: Any,
        y_valid: Any,
        strategy: str = "accuracy",
        min_rate: float | None = None,
        beta: float = 1.0,
    ) -> Self:
        """Sets the threshold that does best on these pairs.

        Args:
            strategy: accuracy; f_beta; max_tpr, which finds most matches while it rejects
                `min_rate` of the others; or max_tnr, which does the reverse.
            beta: how much more recall counts than precision, for f_beta.
        """
        _check_strategy(strategy, min_rate, beta)
        scores, same = self.decision_function(pairs_valid), _matches(y_valid)
        curve, matches, others = evaluate_verification(scores, same), same.sum(), np.sum(~same)
        found = np.rint(curve.true_match_rates * matches)
        wrong = np.rint(curve.false_match_rates * others)
        if strategy == "accuracy":
            merit = found - wrong
        elif strategy == "f_beta":
            merit = found / np.maximum(beta**2 * matches + found + wrong, 1e-12)
        elif strategy == "max_tpr":
            merit = np.where((others - wrong) / others >= min_rate, found, -np.inf)
        else:
            merit = np.where(found / matches >= min_rate, -wrong, -np.inf)
        # The curve's first threshold accepts nothing, and so does a distance of -1.
        return self.set_threshold(max(-curve.thresholds[merit.argmax()], -1))


class PCMLPairs(_PairClassifier):
    """PCML on given pairs.

    >>> samples = np.array([[0, 0], [0, 3], [1, 0], [1, 3]])
    >>> model = PCMLPairs(C=10, preprocessor=samples).fit([[0, 1], [0, 2], [1, 3]], [1, -1, -1])
    >>> model.predict([[0, 1], [0, 3]]).tolist()
    [1, -1]
    """

    _method = "pcml"


class NCMLPairs(_PairClassifier):
    """NCML on given pairs."""

    _method = "ncml"


class DoubletSVMPairs(_PairClassifier):
    """Doublet-SVM on given pairs."""

    _method = "doublet_svm"


class TripletSVMTriplets(_TupleSVM):
    """Triplet-SVM on given triplets: an anchor, its match, and a non-match."""

    _method = "triplet_svm"

    def fit(self, triplets: Any, y: Any = None) -> Self:
        """Learns from `triplets` (n, 3, n_features). `y` is not used."""
        self._fit_tuples(triplets, 3)
        self.classes_ = np.array([-1, 1])
        return self

    def decision_function(self, triplets: Any) -> np.ndarray:
        """How much nearer each anchor is to the second sample than to the third."""
        anchor, *others = self._sides(triplets, 3)
        near, far = np.linalg.norm((anchor - others) @ self.components_.T, axis=2)
        return far - near

    def predict(self, triplets: Any) -> np.ndarray:
        """1 where the second sample is the nearer, else -1."""
        return np.where(self.decision_function(triplets) > 0, 1, -1)

    def score(self, triplets: Any, y: Any = None) -> float:
        """The share of triplets that are in the right order."""
        return float(np.mean(self.predict(triplets) == 1))
