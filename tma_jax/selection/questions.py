"""From a shortlist to the next questions. This runs between two answers, so it is quick."""

import numpy as np

from tma_jax.identity import People
from tma_jax.selection import best_first
from tma_jax.selection.best_first import Experience
from tma_jax.selection.pool import Shortlist
from tma_jax.selection.settings import SelectorSettings


def _around_probe(pairs: np.ndarray, people: People, count: int) -> np.ndarray:
    """The first rows that hold the top row's first sample, one for each other person."""
    rows = np.flatnonzero((pairs == pairs[:1, :1]).any(axis=1))
    others = pairs[rows].sum(axis=1) - pairs[:1, 0]
    return rows[np.sort(np.unique(people.person[others], return_index=True)[1])[:count]]


def _independent(pairs: np.ndarray, people: People, count: int) -> np.ndarray:
    """The first rows of which no two share a person, so that no answer can imply another."""
    rows: list[int] = []
    busy: set[int] = set()
    for row, both in enumerate(people.person[pairs[: 200 * count]].tolist()):
        if len(rows) < count and busy.isdisjoint(both):
            busy.update(both)
            rows.append(row)
    return np.array(rows, int)


def next_questions(
    shortlist: Shortlist,
    people: People,
    experience: Experience,
    settings: SelectorSettings,
    count: int,
    one_probe: bool,
) -> tuple[np.ndarray, Experience]:
    """Up to `count` pairs (m, 2). With `one_probe`, all have the same first sample."""
    if settings.adaptive:
        pairs, cues = best_first.ranked(shortlist, people, experience, settings.give_up)
        rows = (_around_probe if one_probe else _independent)(pairs, people, count)
        experience = experience.asking(pairs[rows], cues[rows])
    else:
        known = people.evidence(*shortlist[:2]).closed | people.answered(*shortlist[:2])
        pairs = np.column_stack(shortlist[:2])[~known]
        rows = _around_probe(pairs, people, count) if one_probe else np.arange(len(pairs))[:count]
    chosen = pairs[rows]
    if one_probe:
        chosen = np.where(chosen[:, :1] == pairs[:1, :1], chosen, chosen[:, ::-1])
    return chosen, experience
