"""From a shortlist to the next questions. This runs between two answers, so it is quick."""

import numpy as np

from tma_jax.identity import People
from tma_jax.identity.linking import disjoint
from tma_jax.selection import best_first, links
from tma_jax.selection.best_first import Experience
from tma_jax.selection.pool import Shortlist
from tma_jax.selection.settings import SelectorSettings


def _around_probe(pairs: np.ndarray, group: np.ndarray) -> np.ndarray:
    """The rows that hold the top row's first sample, one for each other group."""
    rows = np.flatnonzero((pairs == pairs[:1, :1]).any(axis=1))
    others = pairs[rows].sum(axis=1) - pairs[:1, 0]
    return rows[np.sort(np.unique(group[others], return_index=True)[1])]


def next_questions(
    shortlist: Shortlist,
    people: People,
    askable: np.ndarray,
    experience: Experience,
    settings: SelectorSettings,
    count: int,
    one_probe: bool,
) -> tuple[np.ndarray, Experience]:
    """Up to `count` pairs (m, 2) of `askable` samples. With `one_probe`, all start with one."""
    group, cues = people.person, None
    if settings.self_link:
        pairs, group = links.ranked(people, settings.give_up)
    elif settings.adaptive:
        pairs, cues = best_first.ranked(shortlist, people, experience, settings.give_up)
    else:
        known = people.evidence(*shortlist[:2]).closed | people.answered(*shortlist[:2])
        pairs = np.column_stack(shortlist[:2])[~known]
    rows = np.flatnonzero(np.isin(pairs, askable).all(axis=1))
    if one_probe:
        rows = rows[_around_probe(pairs[rows], group)]
    elif settings.adaptive:  # No two share a group, so that no answer can imply another.
        rows = rows[disjoint(group[pairs[rows[: 200 * count]]])]
    chosen = pairs[rows[:count]]
    if cues is not None:
        experience = experience.asking(chosen, cues[rows[:count]])
    if one_probe:
        chosen = np.where(chosen[:, :1] == chosen[:1, :1], chosen, chosen[:, ::-1])
    return chosen, experience
