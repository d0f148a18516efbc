"""What a stream keeps of its samples: a bounded span and a bounded replay set."""

from typing import NamedTuple

import numpy as np

from tma_jax.embedding.span import Span, grow_span
from tma_jax.embedding.whitening import Variation
from tma_jax.errors import InputError
from tma_jax.features.cache import Rows
from tma_jax.identity import People
from tma_jax.learners import TrainingSet
from tma_jax.learners.methods import LearnerSettings
from tma_jax.numerics.compiled import inner_products
from tma_jax.progress import Progress

MAX_LEARNING = 16_384


class Memory(NamedTuple):
    span: Span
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

    def reduced(self, max_dimensions: int) -> "Memory":
        """To be whitened, not stored. Only Euclidean distance keeps more dimensions than that."""
        if self.coordinates.shape[1] <= max_dimensions:
            return self
        span = grow_span(None, self.coordinates, max_dimensions)[0]
        return self._replace(coordinates=span.project(self.coordinates), forgotten=None)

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


def retire(
    memory: Memory, people: People, limit: int, settings: LearnerSettings
) -> tuple[Memory, People]:
    """Keeps the `limit` samples of the people seen last, and all that the log says about those.

    How the others' images varied stays in `forgotten`, for the whitening.
    """
    if len(memory.numbers) <= limit:
        return memory, people
    person, last_seen = people.person[memory.numbers], np.zeros(len(people), int)
    np.maximum.at(last_seen, person, memory.numbers)
    leaving, staying = map(
        np.sort, np.split(np.argsort(last_seen[person], kind="stable"), [-limit])
    )
    kept = memory.take(staying)
    if memory.coordinates.shape[1] <= settings.max_dimensions:
        gone = memory.take(leaving).training(people, presume_different=False)
        kept = kept._replace(
            forgotten=(gone.evened() if settings.weigh_people else gone).variation()
        )
    remains = np.isin(people.person, person[staying])
    return kept, people.with_log(
        people.log.take(remains[people.log.first] & remains[people.log.second])
    )


def admit(
    memory: Memory | None, rows: Rows, numbers: np.ndarray, max_dimensions: int, progress: Progress
) -> tuple[Memory, np.ndarray | None]:
    """Grows the span by a batch and moves everything kept into it; also returns that rotation."""
    span, rotation = grow_span(memory.span if memory else None, rows, max_dimensions, progress)
    if memory is None:
        return Memory(span, numbers, span.project(rows), len(rows)), None
    earlier, forgotten = memory.coordinates, memory.forgotten
    if rotation is not None:
        earlier = inner_products(earlier, rotation)
        forgotten = forgotten.rotated(rotation) if forgotten else None
    coordinates = np.vstack([earlier, span.project(rows)])
    return Memory(span, np.r_[memory.numbers, numbers], coordinates, len(rows), forgotten), rotation
