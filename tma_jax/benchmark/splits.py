"""A trial's plan as arrays of fixed shapes, which `jax.vmap` can stack."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tma_jax.benchmark.protocol import Plan, Protocol, plan_trial
from tma_jax.data.samples import Samples, codes
from tma_jax.errors import InputError
from tma_jax.numerics.compiled import pad_to

MAX_IMAGES = 4096
PADDING = -1


class Split(NamedTuple):
    """Rows of the features, in arrays of two columns that are padded with -1.

    If everyone is once in each of two cameras, each line is a person: their probe, then their
    gallery image. The last three fields can then be left out. Each of those has an entry for
    every row of the features.
    """

    batches: tuple[Any, ...]  # the first comes labelled
    test: Any  # the queries, and the gallery
    people: Any = None  # integers; -1 is unknown
    cameras: Any = None  # likewise
    arrival: Any = None  # orders the images within a batch


def require_size(training: int, test: int) -> None:
    if max(training, test) > MAX_IMAGES:
        raise InputError(
            f"A compiled trial takes up to {MAX_IMAGES:,} images for training, and as many for the "
            f"queries and for the gallery. This one has {training:,} and {test:,}."
        )


def _stacked(rows: Sequence[np.ndarray], length: int) -> np.ndarray:
    return np.stack([pad_to(one, length, fill=PADDING) for one in rows])


def stacked_splits(samples: Samples, plans: Sequence[Plan]) -> Split:
    people, cameras = codes(samples.identities), codes(samples.cameras)
    batches, arrival = [], np.zeros((len(plans), len(samples)), int)
    for batch in zip(*(plan.batches for plan in plans), strict=True):
        lines = -(-max(map(len, batch)) // 2)
        by_person = [rows[np.lexsort((cameras[rows], people[rows]))] for rows in batch]
        batches.append(_stacked(by_person, 2 * lines).reshape(len(plans), lines, 2))
        for trial, rows in enumerate(batch):
            arrival[trial, rows] = np.arange(len(rows))

    def beside_queries(plan: Plan) -> np.ndarray:
        places = np.zeros(people.max() + 2, int)
        places[people[plan.query]] = np.arange(len(plan.query))
        return plan.gallery[np.argsort(places[people[plan.gallery]], kind="stable")]

    sides = [plan.query for plan in plans], list(map(beside_queries, plans))
    longest = max(len(rows) for side in sides for rows in side)
    require_size(sum(batch[0].size for batch in batches), longest)
    test = np.stack([_stacked(side, longest) for side in sides], axis=-1)
    repeats = (len(plans), 1)
    return Split(tuple(batches), test, np.tile(people, repeats), np.tile(cameras, repeats), arrival)


def random_splits(samples: Samples, trials: int = 10, batches: int = 4, seed: int = 0) -> Split:
    """The splits of `tma benchmark`, stacked along a first axis. `paper_trial` has an example.

    People may have any number of images, in any number of cameras. A split holds up to 4,096
    images for training, and as many for the queries and for the gallery.
    """
    plans = [plan_trial(samples, Protocol(seed=seed), trial, batches) for trial in range(trials)]
    return stacked_splits(samples, plans)
