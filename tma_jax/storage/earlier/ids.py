"""What adapters and workspaces before format version 4 left unstored, for their migration."""

from typing import Any

import numpy as np

from tma_jax.identity import People, Source

# Earlier files keep the rules that gave their IDs, so that the IDs stay.
RULES_BEFORE_VERSION_3: dict[str, Any] = {"keep_ids": True, "min_probability": 0.6}


def probabilities_of_links(people: People, least: float) -> np.ndarray:
    """For each sample, that of its surest link; or if it is alone, that its best candidate is
    someone else."""
    links, believed = people.log.by(Source.GUESS, Source.REPORTED), people.believing(least)
    groups = believed.person
    inside = groups[links.first] == groups[links.second]
    links = links.take(inside | ~believed.evidence(links.first, links.second).closed)
    ends, weights = people.person[np.r_[links.first, links.second]], np.tile(links.weight, 2)
    inside = np.tile(groups[links.first] == groups[links.second], 2)
    surest, rival = np.zeros((2, len(people)))
    np.maximum.at(surest, ends[inside], weights[inside])
    np.maximum.at(rival, ends[~inside], weights[~inside])
    return np.where(surest > 0, surest, 1 - rival)[people.person]
