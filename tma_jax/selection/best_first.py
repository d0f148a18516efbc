"""Ask about the pair most likely to match, and never about one that answers already settle.

The chance of a match comes from a small logistic model over `_cues`. It learns from the outcome
of each question, so it finds out for itself whether people have one image per camera or many,
and how soon a probe's chance runs out.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from tma_jax.data.pairs import key_pairs, pair_keys
from tma_jax.identity.people import Evidence, People
from tma_jax.selection.pool import Pool, Shortlist

# Constant, standard score, share of the open candidates, rejections, camera overlap, support.
_PRIOR_WEIGHTS = np.array([-1.0, 0.4, 0.4, -0.2, 0.0, 0.5])
_PRIOR_PRECISION = np.array([1.0, 10.0, 10.0, 10.0, 0.3, 3.0])
_SHARPNESS = 1.5
_REMEMBERED = 4000
_SHORTLIST_ENTRIES = 100_000


class Experience(NamedTuple):
    """The questions so far, with their cues at the time."""

    keys: np.ndarray = np.zeros(0, np.int64)  # of this batch's pairs, whose outcome may yet change
    cues: np.ndarray = np.zeros((0, len(_PRIOR_WEIGHTS)))
    earlier: np.ndarray = np.zeros((0, len(_PRIOR_WEIGHTS) + 1))  # cues, then 1 for a match

    def asking(self, pairs: np.ndarray, cues: np.ndarray) -> "Experience":
        """Notes the first looks among these pairs."""
        first_look = ~np.isnan(cues[:, 0])
        keys = pair_keys(*pairs[first_look].T)
        rest = ~np.isin(self.keys, keys)
        keys, cues = np.r_[self.keys[rest], keys], np.vstack([self.cues[rest], cues[first_look]])
        return Experience(keys[-_REMEMBERED:], cues[-_REMEMBERED:], self.earlier)

    def examples(self, people: People) -> np.ndarray:
        """Cues, then the outcome as it stands after any undo or second look."""
        first, second = key_pairs(self.keys)
        matched = people.person[first] == people.person[second]
        decided = people.answered(first, second) & (
            matched | (people.evidence(first, second).lead < 0)
        )
        return np.vstack([self.earlier, np.c_[self.cues, matched][decided]])[-_REMEMBERED:]


def _fit_weights(cues: np.ndarray, matched: np.ndarray) -> np.ndarray:
    """Bayesian logistic regression by damped Newton steps."""
    weights = _PRIOR_WEIGHTS.copy()
    for _ in range(25):
        chance = expit(cues @ weights)
        gradient = cues.T @ (chance - matched) + _PRIOR_PRECISION * (weights - _PRIOR_WEIGHTS)
        curvature = (cues.T * chance * (1 - chance)) @ cues + np.diag(_PRIOR_PRECISION)
        step = np.linalg.solve(curvature, gradient)
        reach = np.abs(cues @ step).max(initial=0)
        weights -= step / max(1, reach / 2)
        if reach < 1e-2:
            break
    return weights


def _cues(pairs: Shortlist, evidence: Evidence, people: People) -> np.ndarray:
    first, second, standard = pairs[:3]
    # Doubted answers keep a little weight, so that they come back once the other pairs are gone.
    appeal = np.exp(_SHARPNESS * standard.clip(-20, 20))
    weighted = appeal * np.exp(np.minimum(evidence.lead, 0) * people.rules.answer_odds)
    totals = np.bincount(np.r_[first, second], np.tile(weighted, 2), len(people))
    share = sum(np.log(appeal / (totals[side] - weighted + appeal)) for side in (first, second))
    rejections = people.rejections()
    _, link, links = np.unique(
        pair_keys(people.person[first], people.person[second]),
        return_inverse=True,
        return_counts=True,
    )
    return np.column_stack(
        [
            np.ones(len(first)),
            np.minimum(standard, 8),
            share,
            np.log1p(rejections[first]) + np.log1p(rejections[second]),
            people.share_camera(first, second),
            np.log(links[link]),
        ]
    )


def shortlist(pool: Pool) -> Shortlist:
    """Each sample's best open candidates, with scores standardised by both samples' rows."""
    size, sides = len(pool.members), pool.sides()
    width = min(max(_SHORTLIST_ENTRIES // size, 10), 64, size)
    means, spreads, found = np.zeros(size), np.ones(size), []
    for rows in pool.row_blocks():
        scores, eligible = pool.scores(rows), sides[rows, None] != sides
        counts = np.maximum(eligible.sum(axis=1), 1)
        means[rows] = np.sum(scores * eligible, axis=1) / counts
        deviations = (scores - means[rows, None].astype(np.float32)) * eligible
        spreads[rows] = np.sqrt(np.sum(deviations**2, axis=1) / counts) + 1e-12
        eligible &= ~pool.people.closed_block(pool.members[rows], pool.members)
        best = np.argpartition(np.where(eligible, -scores, np.inf), width - 1, axis=1)
        row, place = np.nonzero(np.take_along_axis(eligible, best[:, :width], 1))
        found.append((rows[row], best[row, place], scores[row, best[row, place]]))
    first, second, scores = map(np.concatenate, zip(*found, strict=True))
    keys, unique = np.unique(pair_keys(first, second), return_index=True)
    first, second = key_pairs(keys)
    # A fitted model scores some samples high with everyone, which says nothing about a pair.
    centred = scores[unique] - means[first] - means[second] + means.mean()
    spreads = np.sqrt(np.maximum(spreads**2 - means.var(), spreads**2 / 50))
    standard = (
        2 * centred / np.maximum(spreads[first] + spreads[second], np.sqrt(np.mean(spreads**2)))
    )
    return Shortlist(pool.members[first], pool.members[second], standard)


def ranked(
    shortlist: Shortlist, people: People, experience: Experience, give_up: float
) -> tuple[np.ndarray, np.ndarray]:
    """The pairs worth asking, disputes first, and their cues, which are NaN for a second look."""
    evidence = people.evidence(shortlist.first, shortlist.second)
    pairs = shortlist.take(~evidence.closed)
    evidence = Evidence._make(column[~evidence.closed] for column in evidence)
    cues, examples = _cues(pairs, evidence, people), experience.examples(people)
    odds = cues @ _fit_weights(examples[:, :-1], examples[:, -1])
    odds += people.rules.answer_odds * evidence.lead
    # A second look at two people tells more through two other images of them.
    again = np.flatnonzero(evidence.asked > 0)
    fresh = again[~people.answered(pairs.first[again], pairs.second[again])]
    odds[fresh[evidence.lead[fresh] >= 0]], cues[again] = np.inf, np.nan
    worthwhile = np.flatnonzero(odds >= logit(give_up))
    best = worthwhile[np.argsort(-odds[worthwhile], kind="stable")]
    disputed = people.disputed()
    places = np.full(len(disputed), np.isinf(odds[best]).sum())
    listed = np.insert(np.column_stack(pairs[:2])[best], places, disputed, axis=0)
    return listed, np.insert(cues[best], places, np.nan, axis=0)
