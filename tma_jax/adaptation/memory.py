"""What a stream keeps of its samples: a bounded span and a bounded replay set."""

import dataclasses

import numpy as np

from tma_jax.errors import InputError
from tma_jax.features.cache import Rows
from tma_jax.features.span import Span, grow_span
from tma_jax.features.whitening import Variation, matched_variation
from tma_jax.learners.training import TrainingSet
from tma_jax.numerics.compiled import inner_products
from tma_jax.progress import Progress
from tma_jax.selection.knowledge import Knowledge


@dataclasses.dataclass(frozen=True)
class Memory:
    span: Span
    ids: np.ndarray  # the callers' numbers of the samples kept, rising
    coordinates: np.ndarray
    batch_size: int  # the last samples are the latest batch
    forgotten: Variation | None = None

    def places(self, ids: np.ndarray) -> np.ndarray:
        places = np.searchsorted(self.ids, ids).clip(max=len(self.ids) - 1)
        if (missing := ids[self.ids[places] != ids]).size:
            raise InputError(f"Sample {missing[0]} was never added, or has left the replay set.")
        return places

    def training(self, knowledge: Knowledge, since: int = 0) -> TrainingSet:
        """With `since`, only the labels of samples from that place on."""
        labelled, labels = knowledge.labels()
        recent = np.flatnonzero(labelled >= since)
        return TrainingSet(
            self.coordinates,
            knowledge.cameras,
            labelled[recent],
            labels.take(recent),
            self.forgotten,
        )


def retire(
    memory: Memory, knowledge: Knowledge, limit: int, *, remember: bool
) -> tuple[Memory, np.ndarray]:
    """Keeps the `limit` samples of the people seen last, and says which those are.

    With `remember`, how the others' images varied stays in `forgotten` for the whitening.
    """
    last_seen = np.zeros(len(knowledge), int)
    np.maximum.at(last_seen, knowledge.cluster, np.arange(len(knowledge)))
    order = np.argsort(last_seen[knowledge.cluster], kind="stable")
    if len(order) <= limit:
        return memory, np.arange(len(order))
    kept = np.sort(order[len(order) - limit :])
    smaller = dataclasses.replace(
        memory, ids=memory.ids[kept], coordinates=memory.coordinates[kept]
    )
    if remember:
        labelled, labels = knowledge.labels()
        leaving = np.flatnonzero(~np.isin(labelled, kept))
        variation = matched_variation(memory.coordinates[labelled[leaving]], labels.take(leaving))
        smaller = dataclasses.replace(smaller, forgotten=variation.plus(memory.forgotten))
    return smaller, kept


def admit(
    memory: Memory | None, rows: Rows, ids: np.ndarray, max_dimensions: int, progress: Progress
) -> tuple[Memory, np.ndarray | None]:
    """Grows the span by a batch and moves everything kept into it; also returns that rotation."""
    span, rotation = grow_span(memory.span if memory else None, rows, max_dimensions, progress)
    if memory is None:
        return Memory(span, ids, span.project(rows), len(ids)), None
    earlier, forgotten = memory.coordinates, memory.forgotten
    if rotation is not None:
        earlier = inner_products(earlier, rotation)
        forgotten = forgotten.rotated(rotation) if forgotten else None
    coordinates = np.vstack([earlier, span.project(rows)])
    return Memory(span, np.r_[memory.ids, ids], coordinates, len(ids), forgotten), rotation
