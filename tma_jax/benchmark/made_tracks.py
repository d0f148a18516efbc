"""Tracks made from labels, for data that has none. They lean on the truth."""

import dataclasses
import re
from pathlib import Path

import numpy as np

from tma_jax.data.samples import Samples, codes
from tma_jax.data.times import time_column

_MARKET_MOMENT = re.compile(r"_c\d+s(\d+)_(\d+)_", re.IGNORECASE)
_LONGEST_GAP, _SEQUENCE_LENGTH = 250, 10**7


def with_short_tracks(samples: Samples) -> Samples:
    """In Market-1501, an image continues a track if its person was in that camera and sequence
    at most 250 frames before. Data without such names is returned as it is."""
    moments = [_MARKET_MOMENT.search(Path(name).name) for name in samples.names.tolist()]
    if samples.tracks is not None or not all(moments):
        return samples
    times = np.array([int(m[1]) * _SEQUENCE_LENGTH + int(m[2]) for m in moments if m], float)
    views = np.c_[codes(samples.parts), codes(samples.identities), codes(samples.cameras)]
    order = np.lexsort((times, *views.T))
    starts = np.diff(views[order], axis=0).any(axis=1) | (np.diff(times[order]) > _LONGEST_GAP)
    tracks = np.r_[0, np.cumsum(starts)][np.argsort(order)]
    return dataclasses.replace(samples, tracks=tracks.astype(str), times=times)


def with_switches(samples: Samples, share: float, rng: np.random.Generator) -> Samples:
    """Lets that share of the tracks go on with another person's track of the same camera."""
    tracks = samples.track_numbers()
    people = codes(samples.identities)
    cameras = codes(samples.cameras)
    times = time_column(samples.times, len(samples))
    waiting = rng.permutation(np.unique(tracks)).tolist()
    for _ in range(round(share / (1 + share) * len(waiting))):
        track = waiting.pop()
        others = (x for x in waiting if cameras[x] == cameras[track] and people[x] != people[track])
        if (other := next(others, None)) is not None:
            waiting.remove(other)
            own, later = tracks == track, tracks == other
            # It takes no time, so that it overlaps none of its own person's other tracks.
            times[later] = times[own].max() + 1e-3 * (1 + np.arange(later.sum()))
            tracks[later] = track
    return dataclasses.replace(samples, tracks=tracks.astype(str), times=times)
