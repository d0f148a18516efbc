"""Any set of labelled pairs, stored by groups so that a full grid costs no list of pairs."""

from typing import NamedTuple

import numpy as np
import scipy.sparse

from tma_jax.errors import InputError

SAME, UNKNOWN, DIFFERENT = 1, 0, -1


class PairLabels(NamedTuple):
    """The label of samples i ≠ j is `relation[groups[i], groups[j]]`.

    A group is a set of samples known to show one person, so the diagonal of `relation` is SAME.
    """

    groups: np.ndarray  # (samples,) integers
    relation: np.ndarray  # (groups, groups) int8, symmetric: 1 same, -1 different, 0 unknown

    @classmethod
    def from_identities(cls, identities: np.ndarray) -> "PairLabels":
        """Labels every pair."""
        people, groups = np.unique(identities, return_inverse=True)
        relation = np.full((len(people), len(people)), DIFFERENT, np.int8)
        np.fill_diagonal(relation, SAME)
        return cls(groups, relation)

    @classmethod
    def from_pairs(cls, size: int, pairs: np.ndarray, same: np.ndarray) -> "PairLabels":
        """Labels exactly the rows of `pairs` (m, 2), among `size` samples."""
        first, second = checked_indices(pairs, 2, size).T
        labels = np.where(np.asarray(same) > 0, SAME, DIFFERENT)
        relation = np.zeros((size, size), np.int8)
        relation[first, second] = relation[second, first] = labels
        if (relation[first, second] != labels).any() or (relation[second, first] != labels).any():
            raise InputError("A pair is labelled both same and different.")
        np.fill_diagonal(relation, SAME)
        return cls(np.arange(size), relation)

    def take(self, index: np.ndarray) -> "PairLabels":
        kept, groups = np.unique(self.groups[index], return_inverse=True)
        return PairLabels(groups, self.relation[np.ix_(kept, kept)])

    def completed(self) -> "PairLabels":
        """Calls every pair without a label different."""
        return self._replace(
            relation=np.where(self.relation == SAME, np.int8(SAME), np.int8(DIFFERENT))
        )

    def _sizes(self) -> np.ndarray:
        return np.bincount(self.groups, minlength=len(self.relation))

    def degrees(self, label: int) -> np.ndarray:
        """How many pairs with this label each sample is in."""
        partners = np.einsum("ab,b->a", self.relation == label, self._sizes())
        return partners[self.groups] - (label == SAME)

    def count(self, label: int) -> int:
        return int(self.degrees(label).sum()) // 2

    def pairs(self, label: int, limit: int, rng: np.random.Generator) -> np.ndarray:
        """All pairs with this label, or `limit` uniform draws where there are more."""
        sizes = self._sizes()
        left, right = np.nonzero(np.triu(self.relation == label))
        within = left == right
        counts = np.where(within, sizes[left] * (sizes[left] - 1) // 2, sizes[left] * sizes[right])
        total = int(counts.sum())
        numbers = np.arange(total) if total <= limit else np.sort(rng.integers(total, size=limit))
        ends = np.cumsum(counts)
        cell = np.searchsorted(ends, numbers, side="right")
        offset = numbers - (ends - counts)[cell]
        left, right = left[cell], right[cell]
        row, column = np.divmod(offset, sizes[right])
        # Inside one group, pair each member with the one `row + 1` places on, around a circle.
        row = np.where(within[cell], (column + row + 1) % sizes[left], row)
        members, starts = np.argsort(self.groups, kind="stable"), np.cumsum(sizes) - sizes
        return np.stack([members[starts[left] + row], members[starts[right] + column]], axis=1)

    def scatter(self, samples: np.ndarray, label: int, *, per_person: bool = False) -> np.ndarray:
        """Σ δδᵀ over the differences δ of all pairs with this label.

        `per_person` divides each term by the size of its cluster, which gives the within-class
        scatter: a person with many images then weighs linearly, not quadratically.
        """
        samples = samples - samples.mean(axis=0, dtype=np.float64)
        sizes, links = self._sizes(), (self.relation == label).astype(np.float32)
        weights = links.astype(np.float64) if links.mean() > 0.02 else scipy.sparse.csr_array(links)
        if per_person:
            scale = 1 / np.sqrt(np.maximum(weights @ sizes, 1))
            weights = weights * scale[:, None] * scale[None, :]
        sums = np.zeros((len(sizes), samples.shape[1]))
        np.add.at(sums, self.groups, samples)
        degrees = (weights @ sizes)[self.groups]
        return (samples.T * degrees) @ samples - sums.T @ (weights @ sums)


def checked_indices(tuples: np.ndarray, width: int, size: int) -> np.ndarray:
    tuples = np.asarray(tuples)
    if tuples.ndim != 2 or tuples.shape[1] != width or tuples.dtype.kind not in "iu":
        raise InputError(f"Expected integer sample indices of shape (m, {width}).")
    if tuples.size and not 0 <= tuples.min() <= tuples.max() < size:
        raise InputError(f"Sample indices must lie between 0 and {size - 1}.")
    return tuples
