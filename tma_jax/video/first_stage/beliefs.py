"""What the first stage learns from a recording: how one person's looks vary, and how far its
tracker can be believed."""

from typing import NamedTuple

import jax
import numpy as np
import scipy.linalg
from scipy.special import expit, logit

# The kinds of place between two looks of a track: nothing happened, another box came near or its
# own jumped, it was lost briefly, or it was lost for long.
KINDS = 4
CLEAN, CROWDED, BRIEFLY_LOST, LONG_LOST = range(KINDS)
# Before a recording is seen: the log-odds of an ID switch at each, and that two boxes which overlap
# are on one person. These rates count as much as so many switches, and so many pairs of boxes.
_SWITCH, _DUPLICATE = np.array([-4.0, -1.4, 1.0, 1.3]), -2.4
_PRIOR_SWITCHES, _PRIOR_PAIRS = 2.0, 4.0
_PRIOR_RECORD = 3.0  # switches, with which every tracker's whole record starts
# In the mean of a camera, someone with looks of this weight counts half, and nobody over once.
# The mean of few people would be their own looks, so it is shrunk.
_HALF, _PRIOR_PEOPLE = 10.0, 2.0
_SHRINKAGE = 1.4
_MOST_WEIGHT = 8192.0  # Older looks fade beyond this, since the scene changes.


class TrackerCounts(NamedTuple):
    places: np.ndarray = np.zeros(KINDS)  # how many there are of each kind
    switches: np.ndarray = np.zeros(KINDS)  # at how many of them the track changed person
    overlaps: float = 0.0  # pairs of tracklets whose boxes overlap
    duplicates: float = 0.0  # how many of them showed one person


class Counts(NamedTuple):
    """Sufficient statistics, which add up over the windows of a recording."""

    weight: float  # of the looks
    scatter: np.ndarray  # (width, width): of the looks around each person's own mean
    freedom: float  # its degrees of freedom: the weight, less what the means took
    tracker: TrackerCounts = TrackerCounts()

    def plus(self, later: "Counts") -> "Counts":
        kept = min(_MOST_WEIGHT / (self.weight + 1), 1.0)
        return jax.tree.map(lambda old, new: kept * old + new, self, later)


def _whitening(counts: Counts) -> tuple[np.ndarray, float]:
    """The inverse root of the shrunk scatter, and the variance of a look that is left after it."""
    width = len(counts.scatter)
    identity = np.eye(width, dtype=np.float32)
    if (variance := np.trace(counts.scatter) / width) <= 0 or counts.freedom <= 0:
        return identity, 0.0
    ridge = _SHRINKAGE * (1 + width / counts.weight)
    root = scipy.linalg.cholesky(counts.scatter / variance + ridge * identity, check_finite=False)
    whitening = scipy.linalg.lapack.strtri(root)[0]
    left = variance * (width - ridge * np.vdot(whitening, whitening))
    return whitening, float(left / counts.freedom)


def _stays(tracker: TrackerCounts) -> np.ndarray:
    """Long gaps are too rare to learn from, so a good record elsewhere counts for them too."""
    expected = tracker.places @ expit(_SWITCH)
    record = (tracker.switches.sum() + _PRIOR_RECORD) / (expected + _PRIOR_RECORD)
    prior_switches = np.full(KINDS, _PRIOR_SWITCHES)
    prior_switches[LONG_LOST] *= min(record, 1)
    prior_places = _PRIOR_SWITCHES / expit(_SWITCH)
    return -logit((tracker.switches + prior_switches) / (tracker.places + prior_places))


class Beliefs(NamedTuple):
    centre: np.ndarray  # (width,): mostly the camera's background and light
    whitening: np.ndarray  # (width, width)
    signal: float  # the share of a whitened look's variance that lies between people
    crowd: int  # how many people there are to choose from
    stays: np.ndarray  # (kinds,): the log-odds against an ID switch at each kind of place
    duplicate: float  # the log-odds that two overlapping boxes are on one person

    @classmethod
    def of(cls, counts: Counts, sums: np.ndarray, weights: np.ndarray) -> "Beliefs":
        """`sums` (people, width) are the weighted sums of the recent people's looks."""
        sums, weights = sums[weights > 0], weights[weights > 0].astype(np.float32)
        means, shares = sums / weights[:, None], weights / (weights + _HALF)
        shares /= shares.sum() or 1
        centre = shares @ means * (len(means) / (len(means) + _PRIOR_PEOPLE))
        whitening, within = _whitening(counts)
        offsets = (means - centre) @ whitening
        spreads = np.vecdot(offsets, offsets) - within / weights
        between = max(float(shares @ spreads), 0.0)
        signal = between / (between + within + 1e-30)

        tracker = counts.tracker
        duplicates = tracker.duplicates + _PRIOR_PAIRS * expit(_DUPLICATE)
        duplicate = logit(duplicates / (tracker.overlaps + _PRIOR_PAIRS))
        return cls(centre, whitening, signal, max(len(means), 1), _stays(tracker), duplicate)

    def whitened(self, sums: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """`sums` (n, width) are weighted sums of vectors, and so is the result."""
        return (sums - weights[:, None].astype(np.float32) * self.centre) @ self.whitening
