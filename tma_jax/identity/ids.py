"""Persistent IDs as a user reads them, with how sure each track is."""

from typing import NamedTuple

import numpy as np

from tma_jax.errors import InputError
from tma_jax.identity.log import Source
from tma_jax.identity.people import People

MIN_PROBABILITY, LEAST_LINK = 0.5, 0.2
SURELY_NEW = 0.75
MIN_PROBABILITY_HELP = (
    "Tracks are linked from this probability. Raise it for fewer wrong merges, and lower it for "
    "fewer people with several IDs."
)
KEEP_IDS_HELP = "Never move an earlier track out of its ID, unless an answer says so."


def require_min_probability(value: float) -> None:
    if not LEAST_LINK <= value <= 1:
        raise InputError(f"min_probability lies from {LEAST_LINK} to 1, not {value}.")


class Identities(NamedTuple):
    """One entry for each sample so far.

    An adapter's ID is the number of a sample, usually its person's first. An ID that was merged
    away leads to `identity[id]`.
    """

    identity: np.ndarray
    track: np.ndarray  # the first sample of its track, after any cut
    status: np.ndarray  # confirmed, match, unsure or new
    probability: np.ndarray  # that the track belongs with the rest of its ID; if alone, with none


def identities(people: People, ids: np.ndarray, probabilities: np.ndarray) -> Identities:
    """The IDs with their statuses."""
    firsts, person = np.unique(people.track), people.person
    group = np.unique(ids, return_inverse=True)[1]
    tracks, tied = np.bincount(group[firsts])[group], people.track_counts()[person]
    # A track that answers tie to most of its ID is as sure as it can be.
    confirmed = (tied > 1) & (2 * tied > tracks)
    confirmed |= np.isin(person, person[people.log.by(Source.GIVEN).first])
    cases = [confirmed, tracks > 1, probabilities < SURELY_NEW]
    status = np.select(cases, ["confirmed", "match", "unsure"], "new")
    return Identities(ids, people.track, status, np.where(confirmed, 1, probabilities))
