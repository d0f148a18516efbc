"""Whether labelling still pays: what the latest answers add, for people held out of training."""

from typing import NamedTuple

import numpy as np

from tma_jax.adaptation.memory import Memory
from tma_jax.identity import People, Source
from tma_jax.numerics.compiled import inner_products

MIN_PEOPLE = 20
_FOLDS, _PROBES_PER_FOLD = 3, 200


class Gain(NamedTuple):
    recent_answers: int
    before: float  # held-out rank-1 in percent, without the recent answers
    after: float


def _hits(memory: Memory, taught: People, truth: People, held: np.ndarray) -> np.ndarray:
    """Whether each held-out probe's best candidate in the whole pool is its own person."""
    training = memory.training(taught, presume_different=False)
    kept = np.flatnonzero(~np.isin(training.labelled, held))
    training = training._replace(
        labelled=training.labelled[kept], labels=training.labels.take(kept)
    )
    mapped, cameras = training.whitened()(memory.coordinates), training.cameras
    probes = held[:: len(held) // _PROBES_PER_FOLD + 1]
    scores = inner_products(mapped[probes], mapped)
    track = truth.track[memory.numbers]
    scores[track[probes, None] == track] = -np.inf
    if len(np.unique(cameras)) > 1:
        scores[(cameras[probes, None] == cameras) & (cameras >= 0)] = -np.inf
    person = truth.person[memory.numbers]
    return person[scores.argmax(axis=1)] == person[probes]


def recent_gain(memory: Memory, people: People) -> Gain | None:
    """Compares the whitening with and without the latest third of the answers."""
    matched, recent = people.matched(), people.answers.size // 3
    if len(matched) < MIN_PEOPLE or not recent:
        return None
    answers = np.cumsum(is_answer := people.log.source == Source.ANSWER)
    earlier = people.with_log(people.log.take(~is_answer | (answers <= answers[-1] - recent)))
    memory = memory.for_learning(people)
    person = people.person[memory.numbers]
    folds = [np.flatnonzero(np.isin(person, matched[fold::_FOLDS])) for fold in range(_FOLDS)]
    before, after = (
        np.concatenate([_hits(memory, taught, people, fold) for fold in folds]).mean()
        for taught in (earlier, people)
    )
    return Gain(recent, 100 * float(before), 100 * float(after))
