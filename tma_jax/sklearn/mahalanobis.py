"""What a fitted linear map offers, and the fit that the SVM estimators share."""

import functools
import warnings
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from tma_jax.learners.svm.fit import SVMSettings, Tuples, fit_svm
from tma_jax.learners.truncation import by_variance
from tma_jax.numerics.compiled import pad_to
from tma_jax.numerics.proximal import psd_factor
from tma_jax.sklearn.inputs import Estimator


def leading_rows(projection: np.ndarray, samples: np.ndarray, count: int | None) -> np.ndarray:
    """That many rows, along which the samples vary most. Zeros make up for a lower rank."""
    if count is None:
        return projection
    return pad_to(by_variance(projection, samples - samples.mean(axis=0))[:count], count)


def distance_after(
    embed: Callable[[np.ndarray], Any], u: Any, v: Any, squared: bool = False
) -> float:
    first, second = embed(np.array([np.ravel(u), np.ravel(v)], np.float64))
    return float(np.linalg.norm(first - second) ** (2 if squared else 1))


class Mahalanobis(Estimator):
    components_: np.ndarray

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def transform(self, X: Any) -> np.ndarray:
        """Maps samples by `components_`, to where Euclidean distance is the learned one."""
        return self._samples(X) @ self.components_.T

    def pair_distance(self, pairs: Any) -> np.ndarray:
        """The learned distance within each of `pairs` (n, 2, n_features)."""
        first, second = self._sides(pairs, 2)
        return np.linalg.norm((first - second) @ self.components_.T, axis=1)

    def pair_score(self, pairs: Any) -> np.ndarray:
        """Minus the distance: higher means more alike."""
        return -self.pair_distance(pairs)

    def get_mahalanobis_matrix(self) -> np.ndarray:
        """M, for which the squared distance is (x − x′)ᵀ M (x − x′)."""
        check_is_fitted(self)
        return self.components_.T @ self.components_

    def get_metric(self) -> Callable[..., float]:
        """`distance(u, v, squared=False)`, for scikit-learn's `metric`. It outlasts a new fit."""
        check_is_fitted(self)
        return functools.partial(
            distance_after, functools.partial(_mapped, self.components_.copy())
        )


def _mapped(components: np.ndarray, samples: np.ndarray) -> np.ndarray:
    return samples @ components.T


class SVM(Mahalanobis):
    _method: str
    C: float
    tol: float
    max_rounds: int

    def _solve(self, samples: np.ndarray, tuples: Tuples) -> Self:
        settings = SVMSettings(self.C, tol=self.tol, max_rounds=self.max_rounds)
        result = fit_svm(self._method, samples, tuples, settings)
        self.components_ = leading_rows(psd_factor(result.matrix), samples, self.n_components)
        self.bias_, self.objective_ = result.bias, result.objective
        self.duality_gaps_, self.stop_reason_ = np.array(result.gaps), result.stop_reason
        if result.stop_reason != "converged":
            message = "The duality gap is still above tol: scale the features, or lower C."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        return self
