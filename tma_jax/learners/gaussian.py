"""KISSME and XQDA: likelihood ratios between Gaussians of matched and other differences."""

import numpy as np
import scipy.linalg

from tma_jax.data.pairs import DIFFERENT, SAME, PairLabels
from tma_jax.errors import NOTHING_TO_LEARN, FitError
from tma_jax.numerics.proximal import psd_factor

_SHRINKAGE = 0.3


def _covariances(samples: np.ndarray, labels: PairLabels) -> tuple[np.ndarray, np.ndarray]:
    same, different = (labels.covariance(samples, y) for y in (SAME, DIFFERENT))
    if not np.trace(same + different) > 0:
        raise FitError(NOTHING_TO_LEARN)
    # Keeps both invertible when a feature is constant or the matches are few.
    floor = 1e-9 * np.trace(same + different) * np.eye(len(same))
    return same + floor, different + floor


def kissme(samples: np.ndarray, labels: PairLabels) -> np.ndarray:
    """L with LᵀL the PSD projection of Σ_same⁻¹ − Σ_different⁻¹ (Köstinger et al., 2012)."""
    same, different = _covariances(samples, labels)
    return psd_factor(np.linalg.inv(same) - np.linalg.inv(different))


def xqda(
    samples: np.ndarray, labels: PairLabels, regularization: float | None = None
) -> np.ndarray:
    """KISSME's L within the subspace where non-matches vary more (Liao et al., 2015).

    As in its authors' code, the subspace comes from the singular vectors of Σ_I⁻¹Σ_E.
    They add a `regularization` of 0.001 to Σ_I's diagonal, which suits only LOMO's scale. Unset, it
    follows the features' scale, and fades as the matches come to outnumber the dimensions.
    """
    same, different = _covariances(samples, labels)
    if regularization is None:
        degrees = labels.degrees(SAME)
        matches = labels.sample_weights() @ (degrees / (degrees + 1))
        regularization = _SHRINKAGE * np.trace(same) / matches
        # On Σ_I alone, a strong ridge would push weak but useful axes out of the subspace.
        different += regularization * np.eye(len(same))
    same += regularization * np.eye(len(same))
    vectors, ratios, _ = scipy.linalg.svd(np.linalg.solve(same, different))
    axes = vectors[:, : max(1, int(np.sum(ratios > 1)))]
    inverses = [np.linalg.inv(axes.T @ covariance @ axes) for covariance in (same, different)]
    return psd_factor(inverses[0] - inverses[1]) @ axes.T
