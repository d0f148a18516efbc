"""Which samples show one person, as a function of the whole log and of nothing else."""

import collections

import numpy as np
import scipy.sparse
from scipy.cluster.hierarchy import DisjointSet

from tma_jax.data.pairs import SAME
from tma_jax.identity.log import OUTRIGHT, Log, Source


def connected(size: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For each sample, the lowest one that these links lead to."""
    links = scipy.sparse.coo_array((np.ones(len(first), bool), (first, second)), (size, size))
    component = scipy.sparse.csgraph.connected_components(links, directed=False)[1]
    return np.unique(component, return_index=True)[1][component]


def _has_a_conflict(exclusive: np.ndarray, person: np.ndarray, chain: np.ndarray) -> np.ndarray:
    """For each chain, by its lowest sample: whether two of its people share an exclusive trait."""
    (samples, trait), kinds = np.nonzero(exclusive), exclusive.shape[1]
    holder, trait = np.divmod(np.unique(person[samples] * kinds + trait), kinds)
    keys, counts = np.unique(chain[holder] * kinds + trait, return_counts=True)
    return np.isin(np.arange(len(exclusive)), keys[counts > 1] // kinds)


def merged(log: Log, exclusive: np.ndarray, confirmations: float) -> np.ndarray:
    """For each sample, the lowest sample of its person.

    Given identities, tracks and a "same" of OUTRIGHT weight always hold. Each other "same" answer
    then joins two people, if the votes between them lead by `confirmations` and they share none of
    the `exclusive` traits (samples, traits).
    """
    size, insisted = len(exclusive), log.vote * log.weight >= OUTRIGHT
    links = log.take(np.isin(log.source, [Source.GIVEN, Source.TRACK]) | insisted)
    start = connected(size, links.first, links.second)
    votes = log.by(Source.ANSWER, Source.TOGETHER)
    first, second, same = start[votes.first], start[votes.second], votes.vote == SAME
    # Only votes between people whom some chain of "same" could join have any effect.
    reach = connected(size, first[same], second[same])
    matter = (reach[first] == reach[second]) & (first != second)
    pairs = np.c_[first, second]
    # Most chains hold no weak vote and no conflict, and merge whole.
    in_doubt = _has_a_conflict(exclusive, start, reach)
    in_doubt[reach[first[matter & (votes.vote * votes.weight < confirmations)]]] = True
    start = np.where(in_doubt[reach[start]], start, reach[start])
    matter &= in_doubt[reach[first]]
    lead: dict[int, collections.Counter] = collections.defaultdict(collections.Counter)
    amounts = (votes.vote * votes.weight)[matter].tolist()
    for (a, b), amount in zip(pairs[matter].tolist(), amounts, strict=True):
        lead[a][b] += amount
        lead[b][a] += amount
    held = collections.defaultdict(set)
    for sample, kind in np.argwhere(exclusive & np.isin(start, list(lead))[:, None]).tolist():
        held[int(start[sample])].add(kind)
    people, before = DisjointSet(lead), None
    while before != people.n_subsets:  # A merge pools votes, which may carry an earlier answer.
        before = people.n_subsets
        for a, b in pairs[matter & same].tolist():
            a, b = people[a], people[b]
            if a == b or lead[a][b] < confirmations or held[a] & held[b]:
                continue
            people.merge(a, b)
            kept, gone = (a, b) if people[a] == a else (b, a)
            held[kept] |= held[gone]
            del lead[gone][kept], lead[kept][gone]
            for other, amount in lead.pop(gone).items():
                lead[other][kept] += lead[other].pop(gone)
                lead[kept][other] += amount
    joins = np.array([(person, people[person]) for person in people], int).reshape(-1, 2)
    return connected(size, *joins.T)[start]
