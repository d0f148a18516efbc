"""What the estimators take: samples or tuples of them, as features or as indices."""

import numbers
import warnings
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_array, check_scalar
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from tma_jax.data.pairs import PairLabels
from tma_jax.data.samples import checked_features, codes, identity_column, text_column
from tma_jax.errors import InputError
from tma_jax.learners.training import TrainingSet


class Estimator(BaseEstimator):
    # Estimators that were pickled without these parameters find them here.
    n_components: int | None = None
    preprocessor: Any = None

    def _looked_up(self, given: Any, dimensions: int) -> Any:
        """Features in place of indices, which have that many dimensions."""
        if self.preprocessor is None or np.ndim(given) != dimensions:
            return given
        indices = np.asarray(given)
        if callable(self.preprocessor):
            rows = self.preprocessor(indices.ravel())
        else:
            table = np.asarray(self.preprocessor)
            if indices.dtype.kind not in "iu" or not np.isin(indices, np.arange(len(table))).all():
                raise InputError(f"Indices must be whole numbers from 0 to {len(table) - 1}.")
            rows = table[indices.ravel()]
        return np.reshape(rows, (*indices.shape, -1))

    def _check_n_components(self) -> None:
        if self.n_components is not None:
            limits = {"min_val": 1, "max_val": self.n_features_in_}
            check_scalar(self.n_components, "n_components", numbers.Integral, **limits)

    def _samples(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        X = self._looked_up(X, 1)
        X = validate_data(self, X, reset=False, dtype=np.float64, ensure_all_finite=False)
        checked_features(X, "X")
        return X

    def _sides(self, tuples: Any, size: int, *, reset: bool = False) -> list[np.ndarray]:
        """The tuples' first samples, their second ones, and so on."""
        if not reset:
            check_is_fitted(self)
        tuples = self._looked_up(tuples, 2)
        tuples = check_array(tuples, allow_nd=True, dtype=np.float64, ensure_all_finite=False)
        if tuples.ndim != 3 or tuples.shape[1] != size:
            raise InputError(
                f"Expected shape (n, {size}, n_features), or (n, {size}) indices with a "
                f"preprocessor, not {tuples.shape}."
            )
        checked_features(tuples.reshape(len(tuples), -1), "The tuples")
        if reset:
            validate_data(self, tuples[:, 0])
            self._check_n_components()
        if tuples.shape[2] != self.n_features_in_:
            raise InputError(f"Got {tuples.shape[2]} features; fitted on {self.n_features_in_}.")
        return list(tuples.transpose(1, 0, 2))


class FromClasses(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def _checked(self, X: Any, y: Any, *, reset: bool = True) -> tuple[np.ndarray, np.ndarray]:
        X = self._looked_up(X, 1)
        X, y = validate_data(self, X, y, reset=reset, dtype=np.float64, ensure_all_finite=False)
        checked_features(X, "X")
        self._check_n_components()
        with warnings.catch_warnings():  # Many classes of few samples are normal here.
            warnings.filterwarnings("ignore", "The number of unique classes")
            check_classification_targets(y)
        return X, y


def identities_of(y: np.ndarray) -> np.ndarray:
    """-1 is unlabelled, as elsewhere in scikit-learn, but -1 and 1 alone are two classes."""
    labels = text_column(y, len(y), "y")
    return (
        np.where(labels == "1", "1", "0")
        if set(labels) == {"-1", "1"}
        else identity_column(y, len(y))
    )


def labelled_only(X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, PairLabels]:
    training = TrainingSet.from_identities(X, codes(identities_of(y)))
    if training.lacks():
        raise InputError(
            f"Cannot fit on {len(X)} sample(s) of {len(training.labels.relation)} class(es): there "
            "must be more than one class, and a class with two samples."
        )
    return training.samples, training.labels.evened()
