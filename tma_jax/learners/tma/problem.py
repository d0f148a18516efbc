"""Pads labelled samples into the fixed shapes that the solver is compiled for."""

from typing import Any

import numpy as np

from tma_jax.data.pairs import DIFFERENT, SAME, PairLabels
from tma_jax.learners.tma.objective import Problem
from tma_jax.numerics.compiled import pad_to

# With more pairs of one class, stochastic steps draw from a uniform sample of this size.
_MAX_LISTED = 1 << 19


def make_problem(
    samples: np.ndarray,
    labels: PairLabels,
    capacity: int,
    rng: np.random.Generator | None,
    *,
    balanced: bool = True,
) -> Problem:
    """Shapes depend on `capacity` alone. Without `rng`, no pairs are listed for drawing.

    `balanced` gives each class half of the weight; otherwise it is eq. 5's plain mean.
    """
    counts = np.array([labels.count(SAME), labels.count(DIFFERENT)])
    masses = counts > 0 if balanced else counts
    shares = masses / max(masses.sum(), 1)  # A drawn subset may hold no labelled pair.
    room = 1 if rng is None else min(capacity * (capacity - 1) // 2, _MAX_LISTED)
    lists = [
        np.zeros((0, 2), int) if rng is None else labels.pairs(label, room, rng)
        for label in (SAME, DIFFERENT)
    ]
    fields: dict[str, Any] = {
        "samples": pad_to(samples, capacity),
        "groups": pad_to(labels.groups, capacity, fill=capacity - 1).astype(np.int32),
        "relation": pad_to(labels.relation, capacity, capacity),
        "weights": (shares / np.maximum(counts, 1)).astype(samples.dtype),
        "pairs": np.stack([pad_to(pairs, room) for pairs in lists]).astype(np.int32),
        "counts": np.array([len(pairs) for pairs in lists], np.int32),
        "match_share": shares[0].astype(samples.dtype),
    }
    return Problem(**fields)
