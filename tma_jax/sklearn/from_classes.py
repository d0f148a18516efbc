"""Linear metrics that learn from samples and their classes."""

from typing import Any, Self

import numpy as np

from tma_jax.errors import require_positive
from tma_jax.learners import gaussian
from tma_jax.learners.svm.fit import nearest_tuples
from tma_jax.sklearn.inputs import FromClasses, labelled_only
from tma_jax.sklearn.mahalanobis import SVM, Mahalanobis, leading_rows


class _Transformer(FromClasses, Mahalanobis):
    def transform(self, X: Any) -> np.ndarray:
        """Maps samples by `components_`, to where Euclidean distance is the learned one."""
        # `set_output` wraps only a method that a transformer defines itself.
        return super().transform(X)


class KISSME(_Transformer):
    """KISSME. Reduce wide features by PCA first: it needs more matches than features."""

    def __init__(self, n_components: int | None = None, preprocessor: Any = None):
        self.n_components, self.preprocessor = n_components, preprocessor

    def fit(self, X: Any, y: Any) -> Self:
        """Learns from all pairs of labelled samples."""
        X, labels = labelled_only(*self._checked(X, y))
        self.components_ = leading_rows(gaussian.kissme(X, labels), X, self.n_components)
        return self


class XQDA(_Transformer):
    """XQDA. `regularization` is added to the diagonal of the matched covariance.

    Its authors' value is 0.001. Unset, it follows the overall scale of the features.
    """

    def __init__(
        self,
        regularization: float | None = None,
        n_components: int | None = None,
        preprocessor: Any = None,
    ):
        self.regularization = regularization
        self.n_components, self.preprocessor = n_components, preprocessor

    def fit(self, X: Any, y: Any) -> Self:
        """Learns from all pairs of labelled samples."""
        X, labels = labelled_only(*self._checked(X, y))
        if X.shape[1] <= len(X):
            factor = gaussian.xqda(X, labels, self.regularization)
        else:  # The samples' span holds the whole solution.
            axes, coordinates = np.linalg.qr((X - X.mean(axis=0)).T)
            factor = gaussian.xqda(coordinates.T, labels, self.regularization) @ axes.T
        self.components_ = leading_rows(factor, X, self.n_components)
        return self


class _NeighbourSVM(_Transformer, SVM):
    def __init__(
        self,
        C: float = 1.0,
        n_neighbors: int = 1,
        tol: float = 1e-3,
        max_rounds: int = 1000,
        n_components: int | None = None,
        preprocessor: Any = None,
    ):
        self.C, self.n_neighbors, self.tol, self.max_rounds = C, n_neighbors, tol, max_rounds
        self.n_components, self.preprocessor = n_components, preprocessor

    def fit(self, X: Any, y: Any) -> Self:
        """Learns from each sample's `n_neighbors` nearest samples of its own and other classes."""
        require_positive(n_neighbors=self.n_neighbors)
        X, labels = labelled_only(*self._checked(X, y))
        return self._solve(X, nearest_tuples(self._method, X, labels, self.n_neighbors))


class PCML(_NeighbourSVM):
    """An SVM on doublets whose matrix is constrained to be positive semi-definite."""

    _method = "pcml"


class NCML(_NeighbourSVM):
    """An SVM on doublets whose matrix is a non-negative mixture of their outer products."""

    _method = "ncml"


class DoubletSVM(_NeighbourSVM):
    """An SVM on doublets whose matrix is projected onto the PSD cone afterwards."""

    _method = "doublet_svm"


class TripletSVM(_NeighbourSVM):
    """An SVM on triplets whose matrix is projected onto the PSD cone afterwards."""

    _method = "triplet_svm"
