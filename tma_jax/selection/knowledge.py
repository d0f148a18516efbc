"""The answers so far, and what they imply about who is who."""

import copy
import math
from typing import NamedTuple

import numpy as np
import scipy.sparse

from tma_jax.data.pairs import DIFFERENT, SAME, PairLabels

# Two clusters merge once the answers alone put the odds of one person above this.
_MERGE_ODDS = 200
_MAX_CONFIRMATIONS = 4


class Evidence(NamedTuple):
    """About the clusters of each of some pairs."""

    net: np.ndarray  # "same" answers less "different" ones
    asked: np.ndarray
    closed: np.ndarray  # settled, so not worth a question


def pair_keys(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """One integer for each unordered pair."""
    return np.minimum(first, second).astype(np.int64) << 32 | np.maximum(first, second)


def key_pairs(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return keys >> 32, keys & 0xFFFFFFFF


class Knowledge:
    """Clusters of samples that show one person, derived from a log of answers.

    Two clusters merge when "same" outnumbers "different" between them by `confirmations`, and
    they are apart when "different" leads by as much. Anything between is open, so a
    contradiction reopens a question. With `infer` off, an answer labels its own pair only.
    """

    def __init__(self, *, one_to_one: bool = False, label_noise: float = 0, infer: bool = True):
        self.one_to_one, self.infer = one_to_one, infer
        noise = min(max(label_noise, 1e-9), 0.45)
        self.answer_weight = math.log((1 - noise) / noise)  # log-odds that one answer carries
        needed = math.ceil(math.log(_MERGE_ODDS) / self.answer_weight)
        self.confirmations = min(needed, _MAX_CONFIRMATIONS)
        self.cameras = np.zeros(0, int)  # -1 is unknown
        self.names = np.zeros(0, int)  # identities that came with the samples; -1 is none
        self.answers = np.zeros((0, 3), np.int32)  # first, second, and 1, -1 or 0 for unsure
        self._rebuild()

    def __len__(self) -> int:
        return len(self.cameras)

    def copy(self) -> "Knowledge":
        return copy.deepcopy(self)

    def add_samples(self, cameras: np.ndarray, names: np.ndarray) -> None:
        self.cameras, self.names = np.r_[self.cameras, cameras], np.r_[self.names, names]
        self._rebuild()

    def keep_samples(self, kept: np.ndarray) -> None:
        """Forgets all other samples and their answers, and renumbers the rest."""
        number = np.full(len(self), -1, np.int32)
        number[kept] = np.arange(len(kept))
        self.cameras, self.names = self.cameras[kept], self.names[kept]
        renumbered = np.column_stack([number[self.answers[:, :2]], self.answers[:, 2]])
        self.replace_answers(renumbered[(renumbered[:, :2] >= 0).all(axis=1)])

    def replace_answers(self, answers: np.ndarray) -> None:
        self.answers = np.asarray(answers, np.int32).reshape(-1, 3)
        self._rebuild()

    def add_answers(self, answers: np.ndarray) -> None:
        answers = np.asarray(answers, np.int32).reshape(-1, 3)
        self.answers = np.concatenate([self.answers, answers])
        inside = self.cluster[answers[:, 0]] == self.cluster[answers[:, 1]]
        if (inside & (answers[:, 2] == DIFFERENT)).any():
            self._rebuild()
        else:
            self._merge_along(answers)

    def _rebuild(self) -> None:
        _, first, index = np.unique(self.names, return_index=True, return_inverse=True)
        self.cluster = np.where(self.names >= 0, first[index], np.arange(len(self)))
        self._cluster_name = self.names.copy()
        # Which cameras saw each cluster, eight to a byte.
        seen = np.zeros((len(self), self.cameras.max(initial=0) + 1), bool)
        seen[self.cluster[self.cameras >= 0], self.cameras[self.cameras >= 0]] = True
        self._seen_by = np.packbits(seen, axis=1)
        self._merge_along(self.answers)

    def _merge_along(self, answers: np.ndarray) -> None:
        matches = answers[answers[:, 2] == SAME, :2]
        if not self.infer or not len(matches):
            return
        # Answers by cluster, so that each test reads only the answers about two clusters.
        about = scipy.sparse.coo_array(
            (np.tile(self.answers[:, 2], 2), self._both_ways(self.answers)), (len(self),) * 2
        ).tocsr()
        for first, second in matches:
            a, b = self.cluster[first], self.cluster[second]
            if a == b or self._excluded(a, b):
                continue
            members = np.flatnonzero(self.cluster == b)
            rows = [slice(about.indptr[m], about.indptr[m + 1]) for m in members]
            net = sum(about.data[r][self.cluster[about.indices[r]] == a].sum() for r in rows)
            if net >= self.confirmations:
                self.cluster[members] = a
                self._seen_by[a] |= self._seen_by[b]
                self._cluster_name[a] = max(self._cluster_name[a], self._cluster_name[b])

    @staticmethod
    def _both_ways(answers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.r_[answers[:, 0], answers[:, 1]], np.r_[answers[:, 1], answers[:, 0]]

    def _overlap(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return (self._seen_by[a] & self._seen_by[b]).any(axis=-1)

    def _excluded(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Whether two distinct clusters are different people whatever the answers say."""
        named = (self._cluster_name[a] >= 0) & (self._cluster_name[b] >= 0)
        return named | self._overlap(a, b) if self.one_to_one else named

    def share_camera(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Whether one camera has already seen both samples' clusters."""
        return self._overlap(self.cluster[first], self.cluster[second])

    def _tallies(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Sorted keys of the cluster pairs with answers, their net votes and their counts."""
        keys, index = np.unique(
            pair_keys(*self.cluster[self.answers[:, :2].T]), return_inverse=True
        )
        votes = self.answers[:, 2]
        return keys, np.bincount(index, votes, len(keys)), np.bincount(index, votes != 0, len(keys))

    def _settled(self, net: np.ndarray, asked: np.ndarray) -> np.ndarray:
        return (net <= -self.confirmations) | (asked >= 3 * self.confirmations + 2) & (net <= 0)

    def evidence(self, first: np.ndarray, second: np.ndarray) -> Evidence:
        a, b = self.cluster[first], self.cluster[second]
        keys, net, asked = (np.r_[column, 0] for column in self._tallies())
        wanted = pair_keys(a, b)
        found = np.searchsorted(keys[:-1], wanted)
        found[keys[found] != wanted] = -1
        unsure = pair_keys(*self.answers[self.answers[:, 2] == 0, :2].T)
        closed = (a == b) | self._excluded(a, b) | self._settled(net, asked)[found]
        return Evidence(
            net[found], asked[found], closed | np.isin(pair_keys(first, second), unsure)
        )

    def closed_block(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """`evidence(...).closed` for a whole grid, bar the pairs marked unsure."""
        keys, net, asked = self._tallies()
        apart = np.column_stack(key_pairs(keys[self._settled(net, asked)]))
        entries = (np.ones(2 * len(apart), bool), self._both_ways(apart))
        settled = scipy.sparse.csr_array(entries, (len(self),) * 2)
        a, b = self.cluster[rows], self.cluster[columns]
        return (a[:, None] == b) | self._excluded(a[:, None], b) | settled[a][:, b].toarray()

    def answered(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.isin(pair_keys(first, second), pair_keys(*self.answers[:, :2].T))

    def disputed(self) -> np.ndarray:
        """Pairs called "same" whose clusters have neither merged nor been settled as apart."""
        pairs = self.answers[self.answers[:, 2] == SAME, :2]
        evidence = self.evidence(*pairs.T)
        return pairs[~evidence.closed & (evidence.net >= 0)]

    def rejections(self) -> np.ndarray:
        """For each sample, how many "different" answers it is part of."""
        rejected = self.answers[self.answers[:, 2] == DIFFERENT, :2]
        return np.bincount(rejected.ravel(), minlength=len(self))

    def merges(self) -> int:
        """The number of samples that joined another's cluster."""
        return int(np.sum(self.cluster != np.arange(len(self))))

    def matched(self) -> np.ndarray:
        """The clusters with more than one sample."""
        return np.flatnonzero(np.bincount(self.cluster) > 1)

    def labels(self) -> tuple[np.ndarray, PairLabels]:
        """The samples about which something is known, and every label given or implied."""
        touched = self.names >= 0
        touched[self.answers[self.answers[:, 2] != 0, :2]] = True
        labelled = np.flatnonzero(touched)
        roots, groups = np.unique(self.cluster[labelled], return_inverse=True)
        keys, net, _ = self._tallies()
        decided = net < 0 if self.infer else net != 0  # An unconfirmed "same" teaches nothing.
        a, b = (np.searchsorted(roots, side) for side in key_pairs(keys[decided]))
        relation = np.zeros((len(roots),) * 2, np.int8)
        relation[a, b] = relation[b, a] = np.sign(net[decided])
        relation[self._excluded(roots[:, None], roots)] = DIFFERENT
        np.fill_diagonal(relation, SAME)
        return labelled, PairLabels(groups, relation)
