"""From a shortlist to the next questions. This runs between two answers, so it is quick."""

from typing import NamedTuple

import numpy as np

from tma_jax.linking.rounds import disjoint
from tma_jax.selection.best_first import Experience


class Ranked(NamedTuple):
    pairs: np.ndarray  # (m, 2), the most useful question first
    groups: np.ndarray  # each sample's; one answer holds for a whole group
    cues: np.ndarray | None = None  # for `Experience`


def _around_probe(pairs: np.ndarray, group: np.ndarray) -> np.ndarray:
    """The rows that hold the top row's first sample, one for each other group."""
    rows = np.flatnonzero((pairs == pairs[:1, :1]).any(axis=1))
    others = pairs[rows].sum(axis=1) - pairs[:1, 0]
    return rows[np.sort(np.unique(group[others], return_index=True)[1])]


def next_questions(
    ranked: Ranked,
    askable: np.ndarray,
    experience: Experience,
    count: int,
    one_probe: bool,
    adaptive: bool,
) -> tuple[np.ndarray, Experience]:
    """Up to `count` pairs (m, 2) of `askable` samples. With `one_probe`, all start with one."""
    pairs, group, cues = ranked
    rows = np.flatnonzero(np.isin(pairs, askable).all(axis=1))
    if one_probe:
        rows = rows[_around_probe(pairs[rows], group)]
    elif adaptive:  # No two share a group, so that no answer can imply another.
        rows = rows[disjoint(group[pairs[rows[: 200 * count]]])]
    chosen = pairs[rows[:count]]
    if cues is not None:
        experience = experience.asking(chosen, cues[rows[:count]])
    if one_probe:
        chosen = np.where(chosen[:, :1] == chosen[:1, :1], chosen, chosen[:, ::-1])
    return chosen, experience
