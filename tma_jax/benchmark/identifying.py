"""The benchmark of the whole job: tracks in, ids out, first with no answers and then with some."""

import dataclasses

import numpy as np

from tma_jax.adaptation import Adapter, Oracle, answer_batch
from tma_jax.benchmark.made_tracks import with_short_tracks, with_switches
from tma_jax.benchmark.protocol import Protocol
from tma_jax.data.samples import Samples
from tma_jax.data.tracks import few_frames, time_column
from tma_jax.evaluation import evaluate_identities
from tma_jax.features.cache import Rows


def identify_stage(
    adapter: Adapter, samples: Samples, rows: Rows, protocol: Protocol, stage: int
) -> dict[str, float]:
    """Delivers the samples at stage 0, and answers at stage 1. Returns how good the ids are."""
    samples = (
        with_short_tracks(samples)
        if protocol.tracks
        else dataclasses.replace(samples, tracks=None, times=None)
    )
    seed, true_tracks = adapter.state.seed, samples.track_numbers()
    if protocol.switching:
        samples = with_switches(samples, protocol.switching, np.random.default_rng(seed))
    kept = few_frames(samples.track_numbers(), time_column(samples.times, len(samples)))
    samples = samples.take(kept)
    if stage:
        answer_batch(adapter, Oracle(samples.identities, adapter.state.selection.label_noise, seed))
    else:
        adapter.add_batch(
            rows[kept],
            samples.cameras,
            tracks=samples.tracks,
            times=samples.times,
            boxes=samples.boxes,
        )
    firsts = np.unique(true_tracks[kept], return_index=True)[1]
    found, truth = adapter.identify().identity[firsts], samples.identities[firsts]
    counts = {"tracks": len(firsts), "ids": len(np.unique(found)), "people": len(np.unique(truth))}
    return evaluate_identities(found, truth)._asdict() | counts
