"""Any set of labelled pairs, stored by groups so that a full grid costs no list of pairs."""

from typing import NamedTuple

import numpy as np
import scipy.sparse

SAME, UNKNOWN, DIFFERENT = 1, 0, -1
TIMES_THE_TYPICAL = 2


def membership(groups: np.ndarray, weights: np.ndarray) -> scipy.sparse.csc_array:
    """(groups, members): each member's weight, in the row of its group."""
    shape = len(np.bincount(groups)), len(groups)  # Unlike SciPy here, it refuses a negative group.
    return scipy.sparse.csc_array((weights, groups, np.arange(len(groups) + 1)), shape)


def group_sums(rows: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The sum of the rows in each of the groups 0, 1, ..."""
    return membership(groups, np.ones(len(groups), rows.dtype)) @ rows


class PairLabels(NamedTuple):
    """The label of samples i ≠ j is `relation[groups[i], groups[j]]`.

    A group is a set of samples known to show one person, so the diagonal of `relation` is SAME.
    """

    groups: np.ndarray  # (samples,) integers
    relation: np.ndarray  # (groups, groups) int8, symmetric: 1 same, -1 different, 0 unknown
    weights: np.ndarray | None = None  # (groups,) what each sample counts for; None is 1

    @classmethod
    def from_identities(cls, identities: np.ndarray) -> "PairLabels":
        """Labels every pair."""
        people, groups = np.unique(identities, return_inverse=True)
        relation = np.full((len(people), len(people)), DIFFERENT, np.int8)
        np.fill_diagonal(relation, SAME)
        return cls(groups, relation)

    def take(self, index: np.ndarray) -> "PairLabels":
        kept, groups = np.unique(self.groups[index], return_inverse=True)
        weights = None if self.weights is None else self.weights[kept]
        return PairLabels(groups, self.relation[np.ix_(kept, kept)], weights)

    def evened(self) -> "PairLabels":
        """Weighs down whoever has over twice the images of the typical matched person."""
        images = np.einsum("ab,b->a", self.relation == SAME, self._sizes())
        most = TIMES_THE_TYPICAL * np.median(images[images > 1]) if (images > 1).any() else 1
        return self._replace(weights=np.minimum(1, most / images))

    def sample_weights(self) -> np.ndarray:
        return np.ones(len(self.groups)) if self.weights is None else self.weights[self.groups]

    def matrix(self) -> np.ndarray:
        """The label of every pair, with UNKNOWN on the diagonal."""
        labels = self.relation[np.ix_(self.groups, self.groups)]
        np.fill_diagonal(labels, UNKNOWN)
        return labels

    def _sizes(self) -> np.ndarray:
        return np.bincount(self.groups, minlength=len(self.relation))

    def degrees(self, label: int) -> np.ndarray:
        """How many pairs with this label each sample is in."""
        partners = np.einsum("ab,b->a", self.relation == label, self._sizes())
        return partners[self.groups] - (label == SAME)

    def count(self, label: int) -> int:
        return int(self.degrees(label).sum()) // 2

    def pairs(self, label: int, limit: int, rng: np.random.Generator) -> np.ndarray:
        """All pairs with this label, group by group, or `limit` uniform draws from more."""
        members = np.argsort(self.groups, kind="stable")
        pairs = members[np.argwhere(np.triu(self.take(members).matrix() == label))]
        pairs = pairs[np.lexsort(self.groups[pairs].T[::-1])]
        return (
            pairs if len(pairs) <= limit else pairs[np.sort(rng.integers(len(pairs), size=limit))]
        )

    def scatter(self, samples: np.ndarray, label: int, *, per_person: bool = False) -> np.ndarray:
        """Σ δδᵀ over the differences δ of all pairs with this label, by their samples' weights.

        `per_person` divides each term by its samples' numbers of images, which for whole people
        gives the within-person scatter.
        """
        samples = samples - samples.mean(axis=0, dtype=np.float64)
        sizes, links = self._sizes(), self.relation == label
        sparse = np.count_nonzero(links) < 0.02 * links.size
        weights = (scipy.sparse.csr_array(links) if sparse else links).astype(np.float64)
        scale = np.ones(len(sizes)) if self.weights is None else self.weights
        if per_person:
            scale = np.sqrt(scale / np.maximum(weights @ sizes, 1))
        weights, sums = weights * scale[:, None] * scale[None, :], group_sums(samples, self.groups)
        weighted = samples * np.sqrt(weights @ sizes)[self.groups, None]
        return weighted.T @ weighted - sums.T @ (weights @ sums)

    def covariance(self, samples: np.ndarray, label: int) -> np.ndarray:
        """`scatter`, divided by the pairs' total weight."""
        weights = self.sample_weights()
        totals = np.bincount(self.groups, weights, len(self.relation))
        both_ways = totals @ (self.relation == label) @ totals - (label == SAME) * weights @ weights
        return 2 * self.scatter(samples, label) / both_ways


def pair_keys(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """One integer for each unordered pair."""
    return np.minimum(first, second).astype(np.int64) << 32 | np.maximum(first, second)


def key_pairs(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return keys >> 32, keys & 0xFFFFFFFF
