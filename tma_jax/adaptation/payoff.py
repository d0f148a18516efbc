"""Whether labelling still pays: what the latest answers add, for people held out of training."""

from typing import NamedTuple

import numpy as np

from tma_jax.features.whitening import matched_variation, whitened_basis
from tma_jax.numerics.compiled import inner_products
from tma_jax.selection.knowledge import Knowledge

MIN_PEOPLE = 20
_FOLDS, _PROBES_PER_FOLD = 3, 200


class Gain(NamedTuple):
    recent_answers: int
    before: float  # held-out rank-1 in percent, without the recent answers
    after: float


def _hits(
    coordinates: np.ndarray, taught: Knowledge, truth: Knowledge, held: np.ndarray
) -> np.ndarray:
    """Whether each held-out probe's best candidate in the whole pool is its own person."""
    labelled, labels = taught.labels()
    kept = np.flatnonzero(~np.isin(labelled, held))
    variation = matched_variation(coordinates[labelled[kept]], labels.take(kept))
    mapped = whitened_basis(coordinates, truth.cameras, variation)(coordinates)
    probes = held[:: len(held) // _PROBES_PER_FOLD + 1]
    scores = inner_products(mapped[probes], mapped)
    scores[np.arange(len(probes)), probes] = -np.inf
    if len(np.unique(truth.cameras)) > 1:
        scores[(truth.cameras[probes, None] == truth.cameras) & (truth.cameras >= 0)] = -np.inf
    return truth.cluster[scores.argmax(axis=1)] == truth.cluster[probes]


def recent_gain(coordinates: np.ndarray, knowledge: Knowledge) -> Gain | None:
    """Compares the whitened basis with and without the latest third of the answers."""
    matched = knowledge.matched()
    recent = len(knowledge.answers) // 3
    if len(matched) < MIN_PEOPLE or not recent:
        return None
    earlier = knowledge.copy()
    earlier.replace_answers(knowledge.answers[:-recent])
    folds = [np.flatnonzero(np.isin(knowledge.cluster, matched[f::_FOLDS])) for f in range(_FOLDS)]
    before, after = (
        100
        * float(np.concatenate([_hits(coordinates, taught, knowledge, f) for f in folds]).mean())
        for taught in (earlier, knowledge)
    )
    return Gain(recent, before, after)
