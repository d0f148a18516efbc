"""Seeded splits by identity. Identities are integer codes; -1 is unknown."""

import numpy as np


def deal(identities: np.ndarray, piles: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Sample indices in `piles` sets of disjoint identities. Unknown samples are in none."""
    people = rng.permutation(np.unique(identities[identities >= 0]))
    return [np.flatnonzero(np.isin(identities, pile)) for pile in np.array_split(people, piles)]


def split_identities(
    identities: np.ndarray, seed: int, trial: int
) -> tuple[np.ndarray, np.ndarray]:
    """Training and test samples of one trial: half of the identities each."""
    train, test = deal(identities, 2, np.random.default_rng([seed, trial]))
    return train, test
