"""The benchmark of the whole job: tracks in, IDs out, first with no answers and then with some."""

import dataclasses
from typing import NamedTuple

import numpy as np

from tma_jax.adaptation import Adapter, Oracle, answer_batch
from tma_jax.benchmark.made_tracks import with_short_tracks, with_switches
from tma_jax.benchmark.protocol import Protocol
from tma_jax.data.samples import Samples
from tma_jax.data.times import time_column
from tma_jax.data.tracks import few_frames
from tma_jax.evaluation import evaluate_identities
from tma_jax.features.cache import Rows


class Delivery(NamedTuple):
    samples: Samples
    kept: np.ndarray  # their places among those that they were taken from
    true_tracks: np.ndarray


def as_delivered(samples: Samples, protocol: Protocol, seed: int) -> Delivery:
    """A few frames of each track that the protocol makes."""
    samples = (
        with_short_tracks(samples)
        if protocol.tracks
        else dataclasses.replace(samples, tracks=None, times=None)
    )
    true_tracks = samples.track_numbers()
    if protocol.switching:
        samples = with_switches(samples, protocol.switching, np.random.default_rng(seed))
    kept = few_frames(samples.track_numbers(), time_column(samples.times, len(samples)))
    return Delivery(samples.take(kept), kept, true_tracks[kept])


def identify_stage(adapter: Adapter, delivery: Delivery, rows: Rows, stage: int) -> None:
    """Delivers the samples at stage 0, and answers at stage 1. Either way IDs are handed out."""
    samples, state = delivery.samples, adapter.state
    if stage:
        answer_batch(adapter, Oracle(samples.identities, state.selection.label_noise, state.seed))
    else:
        adapter.add_batch(
            rows[delivery.kept],
            samples.cameras,
            tracks=samples.tracks,
            times=samples.times,
            boxes=samples.boxes,
        )
    adapter.identify()


def id_figures(adapter: Adapter, delivery: Delivery) -> dict[str, float]:
    firsts = np.unique(delivery.true_tracks, return_index=True)[1]
    found, truth = adapter.identify().identity[firsts], delivery.samples.identities[firsts]
    counts = {"tracks": len(firsts), "ids": len(np.unique(found)), "people": len(np.unique(truth))}
    return evaluate_identities(found, truth)._asdict() | counts
