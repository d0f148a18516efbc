"""Whether the tuned model is the better one, on people whom tuning never saw.

A model's own links favour it (confirmation bias). So both models are scored against the links of
each, in equal parts; tracks, answers and given identities are in both.
"""

from typing import NamedTuple

import numpy as np

from tma_jax.adaptation import State
from tma_jax.adaptation.learning import training_people, training_set
from tma_jax.evaluation.ranking import rank_queries
from tma_jax.identity import Source
from tma_jax.numerics.compiled import inner_products

MIN_PEOPLE = 10
_SHARE, _USUAL, _MOST_SHARE = 0.05, 80, 0.3
_MOST_QUERIES, _MOST_KNOWN = 2000, 0.25
_MOST_NEAR, _LEAST_CONFIDENCE = 0.25, 0.7


class Verdict(NamedTuple):
    """Mean average precisions, in percent, over the held-out `people` who have a match."""

    people: int
    before: float
    after: float
    margin: float  # the standard error of the gain, which the gain must exceed

    @property
    def better(self) -> bool:
        return self.people >= MIN_PEOPLE and self.after - self.before > self.margin

    def __str__(self) -> str:
        if self.people < MIN_PEOPLE:
            return (
                f"Kept the old model: {self.people} held-out people have a match, and it takes "
                f"{MIN_PEOPLE} to tell which model is better."
            )
        return (
            f"Kept the {'tuned' if self.better else 'old'} model: on {self.people} held-out people "
            f"it scores {self.after if self.better else self.before:.1f} against "
            f"{self.before if self.better else self.after:.1f}, and the tuned one had to gain "
            f"over {self.margin:.1f}."
        )


def believed_people(state: State) -> np.ndarray:
    """The person of each kept sample, by the links that are learned from."""
    return training_people(state).person[state.memory.numbers]


def held_out(state: State, learned: np.ndarray) -> np.ndarray:
    """A mask over the kept samples, of whole people.

    `learned` marks the samples that an earlier tuning trained on. Their people would flatter the
    old model, so they are taken only to make up a bare minimum.
    """
    _, person, sizes = np.unique(believed_people(state), return_inverse=True, return_counts=True)
    several, known = np.flatnonzero(sizes > 1), np.bincount(person, learned) / sizes
    count = round(min(max(_SHARE * len(several), _USUAL), _MOST_SHARE * len(several)))
    count = min(count, max(int(np.sum(known[several] <= _MOST_KNOWN)), 3 * MIN_PEOPLE))
    lots = np.random.default_rng(state.seed).random(len(several))
    return np.isin(person, several[np.lexsort((lots, known[several]))[:count]])


def near_held_out(state: State, held: np.ndarray) -> np.ndarray:
    """A mask of the other samples that may show a held-out person, and so must not be trained on.

    A group is only a guess at a person, who often has others. These are the groups with a listed
    link to a held-out one, the likeliest first, up to a share of the samples.
    """
    groups = training_people(state).person
    kept, links = groups[state.memory.numbers], state.people.log.by(Source.GUESS, Source.REPORTED)
    pairs = groups[np.c_[links[:2]]][np.argsort(-links.weight, kind="stable")]
    is_held = np.isin(pairs, kept[held])
    near = np.array(list(dict.fromkeys(pairs[is_held[:, ::-1] & ~is_held].tolist())), int)
    sizes = np.bincount(kept, minlength=len(groups))[near]
    return np.isin(kept, near[np.cumsum(sizes) <= _MOST_NEAR * len(kept)])


def confirmed_share(old: State, new: State, held: np.ndarray) -> float:
    """Of the held-out tracks that the old model linked, the share that the new one keeps with most
    of their group. The new one never saw them, so this says how good its training links were."""
    tracks = np.unique(old.people.track[old.memory.numbers[held]], return_index=True)[1]
    before, after = (believed_people(state)[held][tracks] for state in (old, new))
    rest = np.sum(before[:, None] == before, axis=1) - 1
    agreeing = np.sum((before[:, None] == before) & (after[:, None] == after), axis=1) - 1
    confirmed = (2 * agreeing >= rest)[rest > 0]
    return float(max((confirmed.sum() + 1) / (len(confirmed) + 1), _LEAST_CONFIDENCE))


def _scores(state: State, queries: np.ndarray, shown: np.ndarray) -> np.ndarray:
    """By the learner's quick fit, made without the `shown` samples."""
    training = training_set(state)._replace(forgotten=None)
    training, coordinates = training.holding_out(shown, new_subspace=True)
    model = state.learner.learners()[0].refresh(training, None)
    return inner_products(
        model.vectors(coordinates[queries])[0], model.vectors(coordinates[shown])[1]
    )


def compare(old: State, new: State, held: np.ndarray) -> Verdict:
    """The two states keep the same samples, of which `held` marks those that were held out."""
    readings = believed_people(old), believed_people(new)
    shown = np.flatnonzero(np.any([np.isin(who, who[held]) for who in readings], axis=0))
    if not 0 < len(shown) < len(held) - 1:
        return Verdict(0, 0.0, 0.0, 0.0)
    queries = np.flatnonzero(held)[:: held.sum() // _MOST_QUERIES + 1]
    views, tracks = (x[old.memory.numbers] for x in (old.people.cameras, old.people.track))

    def has_match(who: np.ndarray, views: np.ndarray) -> np.ndarray:
        return np.any(
            (who[queries, None] == who[shown]) & (views[queries, None] != views[shown]), 1
        )

    # Matches in one camera are easy, so they count only where there are few others.
    if len(np.unique(readings[0][queries[has_match(readings[0], views)]])) < MIN_PEOPLE:
        views = tracks
    queries = queries[has_match(readings[0], views) & has_match(readings[1], views)]
    everyone, person = np.unique(readings[0][queries], return_inverse=True)
    if len(everyone) < MIN_PEOPLE:
        return Verdict(len(everyone), 0.0, 0.0, 0.0)

    def by_person(state: State) -> np.ndarray:
        scores, seen_by = _scores(state, queries, shown), (views[queries], views[shown])
        found = [rank_queries(scores, who[queries], who[shown], *seen_by) for who in readings]
        precisions = np.mean([one.average_precisions for one in found], axis=0)
        return 100 * np.bincount(person, precisions) / np.bincount(person)

    before, after = by_person(old), by_person(new)
    margin = np.std(after - before, ddof=1) / len(everyone) ** 0.5
    return Verdict(len(everyone), float(before.mean()), float(after.mean()), float(margin))
