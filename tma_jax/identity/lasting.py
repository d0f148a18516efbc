"""Lasting ids. A person's id is their first sample, so the older id survives every merge."""

from typing import NamedTuple

import numpy as np

from tma_jax.identity.linking import BOLD, CAUTIOUS
from tma_jax.identity.log import Source
from tma_jax.identity.people import People


class Identities(NamedTuple):
    """One entry for each sample so far. An id that was merged away leads to `identity[id]`."""

    identity: np.ndarray
    track: np.ndarray  # the first sample of its track, after any cut
    status: np.ndarray  # confirmed, match, unsure or new
    probability: np.ndarray  # that the track belongs with the others of its id; if alone, with none


def handed_over(people: People) -> People:
    """Marks the cautious guesses as reported, so that no later model takes them back."""
    log, group = people.log, people.believing(CAUTIOUS).person
    used = (
        (log.source == Source.GUESS)
        & (log.weight >= CAUTIOUS)
        & (group[log.first] == group[log.second])
    )
    return people.with_log(
        log._replace(source=np.where(used, Source.REPORTED, log.source).astype(np.int8))
    )


def identities(people: People) -> Identities:
    """By the answers and the reported guesses."""
    log, person = people.log, people.person
    reported = people.with_log(log.take(log.source != Source.GUESS)).believing(CAUTIOUS)
    group, guesses = reported.person, log.by(Source.GUESS, Source.REPORTED)
    inside = (group[guesses.first] == group[guesses.second]) & (
        person[guesses.first] != person[guesses.second]
    )
    is_open = ~reported.evidence(guesses.first, guesses.second).closed

    def surest(among: np.ndarray) -> np.ndarray:
        weights, (first, second, _, _, weight) = np.zeros(len(people)), guesses.take(among)
        np.maximum.at(weights, person[np.r_[first, second]], np.tile(weight, 2))
        return weights[person]

    def several_tracks(label: np.ndarray) -> np.ndarray:
        return np.bincount(label[np.unique(people.track)], minlength=len(people))[label] > 1

    named = np.isin(person, person[log.by(Source.GIVEN).first])
    confirmed = named | several_tracks(person) & (person == group)
    linked, rival = several_tracks(group), surest(is_open)
    # A single "same" that awaits its confirmation has no guess behind it.
    support = np.where(surest(inside) > 0, surest(inside), 1 - people.rules.label_noise)
    status = np.select([confirmed, linked, rival >= BOLD], ["confirmed", "match", "unsure"], "new")
    return Identities(
        group, people.track, status, np.select([confirmed, linked], [1, support], 1 - rival)
    )
