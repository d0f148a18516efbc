"""From a shortlist to the next questions. This runs between two answers, so it is quick."""

from typing import NamedTuple

import numpy as np

from tma_jax.linking.questions import chosen, probe_first
from tma_jax.selection.best_first import Experience


class Ranked(NamedTuple):
    pairs: np.ndarray  # (m, 2), the most useful question first
    groups: np.ndarray  # each sample's; one answer holds for a whole group
    cues: np.ndarray | None = None  # for `Experience`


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
    if one_probe or adaptive:
        rows = rows[chosen(pairs[rows], group, one_probe, count)]
    asked = pairs[rows[:count]]
    if cues is not None:
        experience = experience.asking(asked, cues[rows[:count]])
    return probe_first(asked) if one_probe else asked, experience
