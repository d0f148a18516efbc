"""Draws the questions of an audit, and reads its result from the answers."""

from typing import NamedTuple

import numpy as np

from tma_jax.data.pairs import pair_keys
from tma_jax.evaluation import audit
from tma_jax.identity import Identities, People
from tma_jax.linking.assignment import merge_order
from tma_jax.linking.known import Known, rankings
from tma_jax.linking.tracklets import Pairs

_LINKED_SHARE, _MOST_IDS = 0.65, 400


class LikelyRepeats(NamedTuple):
    """For all IDs or a random sample, the likeliest larger ID that may be the same person."""

    pairs: np.ndarray  # a tracklet of each of the two IDs
    probabilities: np.ndarray  # 0 where there is none


def candidates(
    people: People, found: Identities, known: Known, rng: np.random.Generator
) -> LikelyRepeats:
    """Only larger IDs count, so that a person with n IDs has n − 1 that repeat them."""
    ids, tracks = found.identity, np.unique(found.track)
    typical = tracks[np.argsort(-found.probability[tracks], kind="stable")]
    everyone, first, sizes = np.unique(ids[typical], return_index=True, return_counts=True)
    leader = dict(zip(everyone.tolist(), typical[first].tolist(), strict=True))
    rank = dict(zip(everyone.tolist(), zip(sizes.tolist(), -everyone, strict=True), strict=True))
    groups, pairs, chances = people.joined(merge_order(ids, Pairs())), [], []
    for person in rng.permutation(everyone)[:_MOST_IDS].tolist():
        own = np.flatnonzero(known.people == person)
        asking = known.put(known.numbers[own], np.full(len(own), -1), known.tracklets(own))
        ranking = next(iter(rankings(asking)), {})
        larger = [(p, leader[n]) for n, p in ranking.items() if rank.get(n, ()) > rank[person]]
        others = np.array([sample for _, sample in larger], int)
        ruled_out = groups.evidence(np.full(len(others), leader[person]), others).closed
        chance, other = next(
            (x for x, no in zip(larger, ruled_out, strict=True) if not no), (0.0, leader[person])
        )
        pairs.append((leader[person], other))
        chances.append(chance)
    return LikelyRepeats(np.array(pairs), np.array(chances))


class Draw(NamedTuple):
    """The IDs as they were when the questions were drawn. Pairs are of tracklets."""

    tracks: int
    ids: int
    linked_pairs: int  # how many pairs of tracks share an ID
    linked: np.ndarray  # a sample of those
    candidates: np.ndarray  # pairs that may repeat a person
    probabilities: np.ndarray  # of the candidates, followed by those that are not asked about


def plan(found: Identities, likely: LikelyRepeats, count: int, rng: np.random.Generator) -> Draw:
    tracks = np.unique(found.track)
    ids, wanted = found.identity[tracks], round(_LINKED_SHARE * count)
    linked = tracks[audit.linked_sample(ids, found.probability[tracks], wanted, rng)]
    asked = audit.candidate_sample(likely.probabilities, count - len(linked), rng)
    chances = np.r_[likely.probabilities[asked], np.delete(likely.probabilities, asked)]
    sizes = np.unique(ids, return_counts=True)[1]
    pairs = int(sizes @ (sizes - 1) // 2)
    return Draw(len(tracks), len(sizes), pairs, linked, likely.pairs[asked], chances)


def votes(people: People, pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What answers and names say of each pair (1, -1 or 0), and whether it is still to be asked."""
    first, second = pairs.T
    evidence, same = people.evidence(first, second), people.person[first] == people.person[second]
    tracks = people.track[np.array(people.answers[:2])]
    answered = np.isin(pair_keys(people.track[first], people.track[second]), pair_keys(*tracks))
    said = np.where(same, 1, np.sign(evidence.lead)).astype(int)
    return np.where(evidence.closed & ~answered & ~same, -1, said), ~evidence.closed & (said == 0)


def estimates(
    drawn: Draw, linked: np.ndarray, repeated: np.ndarray
) -> tuple[audit.Estimate, audit.Estimate]:
    """The precision and the number of people, from the votes on the plan's two lists."""
    right, asked = int(np.sum(linked > 0)), int(np.count_nonzero(linked))
    repeated = np.pad(repeated, (0, len(drawn.probabilities) - len(repeated)))
    count = audit.people(drawn.tracks, drawn.ids, right, asked, drawn.probabilities, repeated)
    return audit.precision(right, asked, drawn.linked_pairs), count
