"""What a stream keeps of its samples: a bounded PCA subspace and a bounded replay set."""

from typing import NamedTuple

import numpy as np

from tma_jax.data.pairs import SAME
from tma_jax.embedding.subspace import Subspace, grow_subspace, principal_subspace
from tma_jax.embedding.whitening import Variation
from tma_jax.errors import InputError
from tma_jax.features.cache import Rows
from tma_jax.features.compact import compact
from tma_jax.identity import People, Source
from tma_jax.identity.merging import connected
from tma_jax.learners import TrainingSet
from tma_jax.learners.methods import LearnerSettings
from tma_jax.numerics.compiled import inner_products
from tma_jax.progress import Progress

MAX_LEARNING = 16_384


class Memory(NamedTuple):
    subspace: Subspace
    numbers: np.ndarray  # of the samples kept, rising
    coordinates: np.ndarray
    batch_size: int  # the last samples are the latest batch
    forgotten: Variation | None = None

    def places(self, numbers: np.ndarray) -> np.ndarray:
        places = np.searchsorted(self.numbers, numbers).clip(max=len(self.numbers) - 1)
        if (missing := numbers[self.numbers[places] != numbers]).size:
            raise InputError(f"Sample {missing[0]} was never added, or has left the replay set.")
        return places

    def take(self, places: np.ndarray) -> "Memory":
        return self._replace(numbers=self.numbers[places], coordinates=self.coordinates[places])

    def leading(self, dimensions: int) -> np.ndarray:
        """The coordinates on the strongest principal components."""
        if self.coordinates.shape[1] <= dimensions or self.subspace.components is not None:
            return np.ascontiguousarray(self.coordinates[:, :dimensions])
        return principal_subspace(self.coordinates, dimensions).project(self.coordinates)

    def for_learning(self, people: People) -> "Memory":
        """At most MAX_LEARNING samples: whole people, those with answers first."""
        if len(self.numbers) <= MAX_LEARNING:
            return self
        lots = np.random.default_rng(0).random(len(people))
        lots[people.person[np.concatenate(people.answers[:2])]] -= 1
        return self.take(np.sort(np.argsort(lots[people.person[self.numbers]])[:MAX_LEARNING]))

    def training(self, people: People, presume_different: bool, since: int = 0) -> TrainingSet:
        """With `since`, only the labels of samples from that place on."""
        labelled, labels = people.labels(self.numbers[since:], presume_different)
        cameras = people.cameras[self.numbers]
        return TrainingSet(self.coordinates, cameras, labelled + since, labels, self.forgotten)


def compact_vectors(memory: Memory, descriptor: str | None) -> np.ndarray:
    """What the linker compares, as far as the subspace holds the samples' features."""
    origin, components = memory.subspace[:2]
    if components is None:
        return compact(memory.coordinates + origin, descriptor)
    # The projection is affine, so it need only be applied to the axes.
    centre, offset = compact(np.stack([origin, 0 * origin]), descriptor)
    return memory.coordinates @ (compact(components, descriptor) - offset) + centre


def retire(
    memory: Memory, people: People, groups: np.ndarray, limit: int, settings: LearnerSettings
) -> tuple[Memory, People]:
    """Keeps the `limit` samples of the `groups` that were seen last.

    The log keeps all that it says about those groups, and all that holds any other together.
    How the others' images varied stays in `forgotten`, for the whitening.
    """
    group, last_seen = groups[memory.numbers], np.zeros(len(people), int)
    np.maximum.at(last_seen, group, memory.numbers)
    leaving, staying = map(np.sort, np.split(np.argsort(last_seen[group], kind="stable"), [-limit]))
    kept = memory.take(staying)
    if memory.coordinates.shape[1] <= settings.max_dimensions:
        gone = TrainingSet.from_identities(memory.coordinates[leaving], group[leaving])
        gone = gone._replace(forgotten=memory.forgotten)
        kept = kept._replace(
            forgotten=(gone.evened() if settings.weigh_people else gone).variation()
        )
    log, remains = people.log, np.isin(groups, group[staying])
    inside = groups[log.first] == groups[log.second]
    joins = log.take((log.vote == SAME) & ((log.source != Source.GUESS) | inside))
    chain = connected(len(people), joins.first, joins.second)
    needed = (chain[log.first] == chain[log.second]) | (remains[log.first] & remains[log.second])
    return kept, people.with_log(log.take(needed))


def admit(
    memory: Memory | None, rows: Rows, numbers: np.ndarray, max_dimensions: int, progress: Progress
) -> tuple[Memory, np.ndarray | None]:
    """Grows the subspace by a batch and moves everything kept into it. Also returns that rotation.

    The old subspace is rounded as a workspace stores it, so a restart changes no result.
    """
    some = rows[:: -(-len(rows) // max(MAX_LEARNING, max_dimensions))]
    subspace, rotation = grow_subspace(
        memory.subspace.rounded() if memory else None, some, max_dimensions, progress
    )
    if memory is None:
        return Memory(subspace, numbers, subspace.project(rows), len(rows)), None
    earlier, forgotten = memory.coordinates, memory.forgotten
    if rotation is not None:
        earlier = inner_products(earlier, rotation)
        forgotten = forgotten.rotated(rotation) if forgotten else None
    coordinates = np.vstack([earlier, subspace.project(rows)])
    grown = Memory(subspace, np.r_[memory.numbers, numbers], coordinates, len(rows), forgotten)
    in_order = numbers[0] > memory.numbers[-1]
    return grown if in_order else grown.take(np.argsort(grown.numbers)), rotation
