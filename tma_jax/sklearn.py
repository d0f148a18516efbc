"""The learners as scikit-learn estimators. Needs the `sklearn` extra."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from tma_jax.adaptation import Adapter
from tma_jax.data.pairs import PairLabels
from tma_jax.data.samples import checked_features, codes, identity_column, text_column
from tma_jax.errors import InputError
from tma_jax.learners import gaussian
from tma_jax.learners.methods import LearnerSettings
from tma_jax.learners.svm.fit import SVMSettings, Tuples, fit_svm, nearest_tuples
from tma_jax.learners.tma import TMASettings
from tma_jax.learners.training import TrainingSet
from tma_jax.numerics.proximal import psd_factor, unit_length

__all__ = ["KISSME", "NCML", "PCML", "TMA", "XQDA", "DoubletSVM", "TripletSVM"]


class _Learner(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def _checked(self, X: Any, y: Any, *, reset: bool = True) -> tuple[np.ndarray, np.ndarray]:
        X, y = validate_data(self, X, y, reset=reset, dtype=np.float64, ensure_all_finite=False)
        checked_features(X, "X")
        with warnings.catch_warnings():  # Many classes of few samples are normal here.
            warnings.filterwarnings("ignore", "The number of unique classes")
            check_classification_targets(y)
        return X, y

    def _samples(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, dtype=np.float64, ensure_all_finite=False)
        checked_features(X, "X")
        return X

    def _sides(self, tuples: Any, size: int, *, reset: bool = False) -> list[np.ndarray]:
        tuples = check_array(tuples, allow_nd=True, dtype=np.float64, ensure_all_finite=False)
        if tuples.ndim != 3 or tuples.shape[1] != size:
            raise InputError(f"Expected shape (n, {size}, n_features), not {tuples.shape}.")
        checked_features(tuples.reshape(len(tuples), -1), "The tuples")
        if reset:
            validate_data(self, tuples[:, 0])
        else:
            check_is_fitted(self)
        if tuples.shape[2] != self.n_features_in_:
            raise InputError(f"Got {tuples.shape[2]} features; fitted on {self.n_features_in_}.")
        return list(tuples.transpose(1, 0, 2))


def _identities(y: np.ndarray) -> np.ndarray:
    """-1 is unlabelled, as elsewhere in scikit-learn, but -1 and 1 alone are two classes."""
    labels = text_column(y, len(y), "y")
    return (
        np.where(labels == "1", "1", "0")
        if set(labels) == {"-1", "1"}
        else identity_column(y, len(y))
    )


def _labelled_only(X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, PairLabels]:
    training = TrainingSet.from_identities(X, codes(_identities(y)))
    if training.lacks():
        raise InputError(
            f"Cannot fit on {len(X)} sample(s) of {len(training.labels.relation)} class(es): there "
            "must be more than one class, and a class with two samples."
        )
    return training.samples, training.labels.evened()


class _Mahalanobis(_Learner):
    """`components_` is L, and the learned distance is ‖L x − L x′‖."""

    components_: np.ndarray

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def transform(self, X: Any) -> np.ndarray:
        """Maps samples to where Euclidean distance is the learned one."""
        return self._samples(X) @ self.components_.T

    def pair_distance(self, pairs: Any) -> np.ndarray:
        """The learned distance within each of `pairs` (n, 2, n_features)."""
        first, second = self._sides(pairs, 2)
        return np.linalg.norm((first - second) @ self.components_.T, axis=1)

    def pair_score(self, pairs: Any) -> np.ndarray:
        """Minus the distance: higher means more alike."""
        return -self.pair_distance(pairs)

    def get_mahalanobis_matrix(self) -> np.ndarray:
        check_is_fitted(self)
        return self.components_.T @ self.components_


class KISSME(_Mahalanobis):
    """KISSME. Reduce wide features by PCA first: it needs more matches than features."""

    def fit(self, X: Any, y: Any) -> Self:
        X, y = self._checked(X, y)
        self.components_ = gaussian.kissme(*_labelled_only(X, y))
        return self


class XQDA(_Mahalanobis):
    """XQDA. `regularization` is added to the diagonal of the matched covariance."""

    def __init__(self, regularization: float = 1e-3):
        self.regularization = regularization

    def fit(self, X: Any, y: Any) -> Self:
        X, labels = _labelled_only(*self._checked(X, y))
        if X.shape[1] <= len(X):
            self.components_ = gaussian.xqda(X, labels, self.regularization)
        else:  # The samples' span holds the whole solution.
            axes, coordinates = np.linalg.qr((X - X.mean(axis=0)).T)
            self.components_ = gaussian.xqda(coordinates.T, labels, self.regularization) @ axes.T
        return self


class _SVM(_Mahalanobis):
    _method: str

    def __init__(
        self, C: float = 1.0, n_neighbors: int = 1, tol: float = 1e-3, max_rounds: int = 1000
    ):
        self.C, self.n_neighbors, self.tol, self.max_rounds = C, n_neighbors, tol, max_rounds

    def fit(self, X: Any, y: Any) -> Self:
        """Learns from each sample's `n_neighbors` nearest samples of its own and other classes."""
        X, labels = _labelled_only(*self._checked(X, y))
        return self._solve(X, nearest_tuples(self._method, X, labels, self.n_neighbors))

    def _solve(self, X: np.ndarray, tuples: Tuples) -> Self:
        settings = SVMSettings(self.C, self.n_neighbors, self.tol, self.max_rounds)
        result = fit_svm(self._method, X, tuples, settings)
        self.components_, self.bias_ = psd_factor(result.matrix), result.bias
        self.objective_, self.duality_gaps_ = result.objective, np.array(result.gaps)
        self.stop_reason_ = result.stop_reason
        if result.stop_reason != "converged":
            message = "The duality gap is still above tol: scale the features, or lower C."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        return self

    def _fit_tuples(self, tuples: Any, size: int, same: np.ndarray | None = None) -> Self:
        samples = np.vstack(self._sides(tuples, size, reset=True))
        return self._solve(samples, Tuples(np.arange(len(samples)).reshape(size, -1).T, same))


class _DoubletLearner(_SVM):
    def fit_pairs(self, pairs: Any, same: Any) -> Self:
        """Learns from `pairs` (n, 2, n_features); `same` is true or 1 for matches."""
        return self._fit_tuples(pairs, 2, np.asarray(same))

    def predict_pairs(self, pairs: Any) -> np.ndarray:
        """1 for pairs classified as the same, -1 for the others."""
        return np.where(self.pair_distance(pairs) ** 2 + self.bias_ < 0, 1, -1)


class PCML(_DoubletLearner):
    """An SVM on doublets whose matrix is constrained to be positive semi-definite."""

    _method = "pcml"


class NCML(_DoubletLearner):
    """An SVM on doublets whose matrix is a non-negative mixture of their outer products."""

    _method = "ncml"


class DoubletSVM(_DoubletLearner):
    """An SVM on doublets whose matrix is projected onto the PSD cone afterwards."""

    _method = "doublet_svm"


class TripletSVM(_SVM):
    """An SVM on triplets whose matrix is projected onto the PSD cone afterwards."""

    _method = "triplet_svm"

    def fit_triplets(self, triplets: Any) -> Self:
        """Learns from `triplets` (n, 3, n_features): an anchor, its match, and a non-match."""
        return self._fit_tuples(triplets, 3)


class TMA(_Learner):
    """The similarity-dissimilarity learner, with `partial_fit`. `matcher_` is the model."""

    def __init__(
        self,
        solver: str = TMASettings.solver,
        alpha: float = TMASettings.alpha,
        beta: float = TMASettings.beta,
        epochs: int | None = None,
        rank: int | None = None,
        random_state: Any = 0,
    ):
        self.solver, self.alpha, self.beta = solver, alpha, beta
        self.epochs, self.rank, self.random_state = epochs, rank, random_state

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "matcher_")

    def fit(self, X: Any, y: Any) -> Self:
        X, y = self._checked(X, y)
        _labelled_only(X, y)
        return self._learn(self._new_adapter(), X, _identities(y))

    def partial_fit(self, X: Any, y: Any) -> Self:
        """Adds a batch, whose classes may be new, and restarts from the current model."""
        first = not self.__sklearn_is_fitted__()
        X, y = self._checked(X, y, reset=first)
        return self._learn(self._new_adapter() if first else self._adapter, X, y)

    def _new_adapter(self) -> Adapter:
        tma = TMASettings(self.solver, epochs=self.epochs, alpha=self.alpha, beta=self.beta)
        seed = int(check_random_state(self.random_state).randint(1 << 30))
        return Adapter(LearnerSettings(rank=self.rank, tma=tma), seed=seed)

    def _learn(self, adapter: Adapter, X: np.ndarray, y: np.ndarray) -> Self:
        adapter.add_batch(X, identities=y)
        adapter.update()
        self._adapter, self.matcher_ = adapter, adapter.matcher
        return self

    @property
    def _n_features_out(self) -> int:
        return len(self.matcher_.parts[0].models[0].metric.cross)

    def transform(self, X: Any) -> np.ndarray:
        """Kx and Px side by side. Distance between them approximates the score, which is not a
        distance; `pair_score` is exact."""
        samples = self._samples(X)
        # In float64, since the matcher's float32 products round differently for each batch size.
        ((span, ((embedding, metric, _),)),) = self.matcher_.parts
        assert embedding.transform is not None and metric.projection is not None
        centred = samples - span.origin
        coordinates = centred if span.components is None else centred @ span.components.T
        return (
            unit_length((coordinates - embedding.mean) @ embedding.transform.T)
            @ metric.projection.T
        )

    def pair_score(self, pairs: Any) -> np.ndarray:
        """The score of each of `pairs` (n, 2, n_features): higher means more alike."""
        first, second = self._sides(pairs, 2)
        return self.matcher_.pair_scores(first, second)
