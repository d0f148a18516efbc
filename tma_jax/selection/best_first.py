"""Ask about the pair most likely to match, and never about one that answers already settle.

The chance of a match comes from a small logistic model over `_cues`. It learns from the outcome
of each question, so it finds out for itself whether people have one image per camera or many,
and how soon a probe's chance runs out.
"""

import numpy as np
from scipy.special import expit, logit

from tma_jax.selection.base import Pool, Selector, SelectorSettings, Shortlist, around_probe
from tma_jax.selection.knowledge import Evidence, Knowledge, pair_keys

# Constant, standard score, share of the open candidates, rejections, camera overlap, support.
_PRIOR_WEIGHTS = np.array([-1.0, 0.4, 0.4, -0.2, 0.0, 0.5])
_PRIOR_PRECISION = np.array([1.0, 10.0, 10.0, 10.0, 0.3, 3.0])
_SHARPNESS = 1.5
_REMEMBERED = 4000
_SHORTLIST_ENTRIES = 100_000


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


def _cues(pairs: Shortlist, evidence: Evidence, knowledge: Knowledge) -> np.ndarray:
    first, second, standard = pairs[:3]
    # Doubted answers keep a little weight, so that they come back once their rivals are gone.
    appeal = np.exp(_SHARPNESS * standard.clip(-20, 20))
    weighted = appeal * np.exp(np.minimum(evidence.net, 0) * knowledge.answer_weight)
    totals = np.bincount(np.r_[first, second], np.tile(weighted, 2), len(knowledge))
    share = sum(np.log(appeal / (totals[side] - weighted + appeal)) for side in (first, second))
    rejections = knowledge.rejections()
    _, link, links = np.unique(
        pair_keys(knowledge.cluster[first], knowledge.cluster[second]),
        return_inverse=True,
        return_counts=True,
    )
    return np.column_stack(
        [
            np.ones(len(first)),
            np.minimum(standard, 8),
            share,
            np.log1p(rejections[first]) + np.log1p(rejections[second]),
            knowledge.share_camera(first, second),
            np.log(links[link]),
        ]
    )


class BestFirst(Selector):
    follows_updates = True

    def __init__(self, settings: SelectorSettings, experience: np.ndarray | None = None):
        super().__init__(settings)
        self._asked: dict[tuple[int, int], np.ndarray] = {}  # cues when first proposed
        self._earlier = np.zeros((0, len(_PRIOR_WEIGHTS) + 1)) if experience is None else experience

    def shortlist(self, pool: Pool) -> Shortlist:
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
            eligible &= ~pool.knowledge.closed_block(pool.members[rows], pool.members)
            best = np.argpartition(np.where(eligible, -scores, np.inf), width - 1, axis=1)
            row, place = np.nonzero(np.take_along_axis(eligible, best[:, :width], 1))
            found.append((rows[row], best[row, place], scores[row, best[row, place]]))
        first, second, scores = map(np.concatenate, zip(*found, strict=True))
        _, unique = np.unique(pair_keys(first, second), return_index=True)
        first, second = np.sort([first[unique], second[unique]], axis=0)
        standard = (2 * scores[unique] - means[first] - means[second]) / (
            spreads[first] + spreads[second]
        )
        return Shortlist(pool.members[first], pool.members[second], standard)

    def experience(self, knowledge: Knowledge) -> np.ndarray:
        """Cues of past questions, then the outcome as it stands after any undo or second look."""
        recent = list(self._asked)[-_REMEMBERED:]
        if not recent:
            return self._earlier
        first, second = np.array(recent).T
        matched = knowledge.cluster[first] == knowledge.cluster[second]
        evidence = knowledge.evidence(first, second)
        decided = knowledge.answered(first, second) & (matched | (evidence.net < 0))
        examples = np.column_stack([[self._asked[pair] for pair in recent], matched])[decided]
        return np.vstack([self._earlier, examples])[-_REMEMBERED:]

    def _ranked(self, shortlist: Shortlist, knowledge: Knowledge) -> tuple[np.ndarray, np.ndarray]:
        """Rows of (first, second, row of cues or -1 if asked before), disputes first; and cues."""
        evidence = knowledge.evidence(shortlist.first, shortlist.second)
        still_open = ~evidence.closed
        pairs = shortlist.take(still_open)
        evidence = Evidence(*(column[still_open] for column in evidence))
        cues, examples = _cues(pairs, evidence, knowledge), self.experience(knowledge)
        odds = cues @ _fit_weights(examples[:, :-1], examples[:, -1])
        odds += knowledge.answer_weight * evidence.net
        # A second look at two clusters tells more through two other images of them.
        again = np.flatnonzero(evidence.asked > 0)
        fresh = again[~knowledge.answered(pairs.first[again], pairs.second[again])]
        odds[fresh[evidence.net[fresh] >= 0]] = np.inf
        worthwhile = np.flatnonzero(odds >= logit(self.settings.give_up))
        best = worthwhile[np.argsort(-odds[worthwhile], kind="stable")]
        rows = np.where(evidence.asked[best] > 0, -1, best)
        listed = np.column_stack([pairs.first[best], pairs.second[best], rows])
        disputed = np.pad(knowledge.disputed(), [(0, 0), (0, 1)], constant_values=-1)
        urgent = np.isinf(odds[best])
        return np.vstack([listed[urgent], disputed, listed[~urgent]]), cues

    def _remember(self, chosen: np.ndarray, cues: np.ndarray) -> np.ndarray:
        for first, second, row in chosen[chosen[:, 2] >= 0].tolist():
            self._asked[min(first, second), max(first, second)] = cues[row].copy()
        return chosen[:, :2]

    def choose(self, shortlist: Shortlist, knowledge: Knowledge, count: int) -> np.ndarray:
        """No two pairs share a cluster, so no answer can imply another."""
        ranked, cues = self._ranked(shortlist, knowledge)
        chosen: list[int] = []
        busy: set[int] = set()
        for index, clusters in enumerate(knowledge.cluster[ranked[: 200 * count, :2]].tolist()):
            if len(chosen) < count and busy.isdisjoint(clusters):
                busy.update(clusters)
                chosen.append(index)
        return self._remember(ranked[chosen], cues)

    def candidates(self, shortlist: Shortlist, knowledge: Knowledge, count: int) -> np.ndarray:
        ranked, cues = self._ranked(shortlist, knowledge)
        return self._remember(around_probe(ranked, knowledge, count), cues)
