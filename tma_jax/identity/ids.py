"""Persistent IDs: which group gets which, and how sure each track is."""

import collections
import itertools
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from tma_jax.identity.log import Log, Source
from tma_jax.identity.merging import connected
from tma_jax.identity.people import People

MIN_PROBABILITY, LEAST_LINK = 0.5, 0.2
SURELY_NEW = 0.75


class Identities(NamedTuple):
    """One entry for each sample so far.

    An adapter's ID is the number of a sample, usually its person's first. An ID that was merged
    away leads to `identity[id]`.
    """

    identity: np.ndarray
    track: np.ndarray  # the first sample of its track, after any cut
    status: np.ndarray  # confirmed, match, unsure or new
    probability: np.ndarray  # that the track belongs with the rest of its ID; if alone, with none


class Ledger(NamedTuple):
    """The IDs that have been handed out."""

    numbers: np.ndarray = np.zeros(0, int)  # each sample's; erasing others does not change it
    ids: np.ndarray = np.zeros(0, int)  # each sample's last ID, or -1
    probabilities: np.ndarray = np.zeros(0)  # each sample's, as in `Identities`
    anchors: Mapping[int, int] = {}  # for every ID so far, the sample that it stays with

    def plus(self, numbers: np.ndarray) -> "Ledger":
        ones = np.ones(len(numbers), int)
        ids, chances = np.r_[self.ids, -ones], np.r_[self.probabilities, ones]
        return Ledger(np.r_[self.numbers, numbers], ids, chances, self.anchors)

    def aliases(self) -> dict[int, int]:
        """For each ID that was merged away, the ID that it leads to."""
        in_use, anchors = set(self.ids.tolist()), sorted(self.anchors.items())
        return {old: int(self.ids[sample]) for old, sample in anchors if old not in in_use}

    def reanchored(self, times: np.ndarray) -> "Ledger":
        """An ID whose anchor has gone stays with the earliest of its samples."""
        order = np.argsort(times, kind="stable")
        ids, firsts = np.unique(self.ids[order], return_index=True)
        earliest = dict(zip(ids.tolist(), order[firsts].tolist(), strict=True))
        held = {old for old, sample in self.anchors.items() if self.ids[sample] == old}
        lost = {old: sample for old, sample in earliest.items() if old >= 0 and old not in held}
        return self._replace(anchors={**self.anchors, **lost})


def held(people: People, least: float) -> tuple[People, np.ndarray]:
    """Each sample's group by answers, names and links, and the people with those links reported."""
    log, groups = people.log, people.believing(least).person
    used = (log.source == Source.GUESS) & (log.weight >= least)
    used &= groups[log.first] == groups[log.second]
    source = np.where(used, Source.REPORTED, log.source).astype(np.int8)
    return people.with_log(log._replace(source=source)), groups


def missing_links(people: People, groups: np.ndarray, chances: np.ndarray) -> Log:
    """Reported links that keep each group whole by itself, as when the track that joined two parts
    of it has gone. A negative group is left out."""
    log = people.log.by(Source.REPORTED, Source.ANSWER, Source.GIVEN, Source.TRACK)
    inside = log.take((log.vote > 0) & (groups[log.first] == groups[log.second]))
    parts = connected(len(groups), inside.first, inside.second)
    _, firsts, group = np.unique(groups, return_index=True, return_inverse=True)
    loose = np.unique(parts[(parts != firsts[group]) & (groups >= 0)])
    return Log.of(firsts[group][loose], loose, 1, Source.REPORTED, chances[loose])


def assign_ids(
    people: People,
    groups: np.ndarray,
    ledger: Ledger,
    *,
    by_size: bool,
    times: np.ndarray | None = None,
    next_id: int | None = None,
) -> Ledger:
    """Gives each group an ID. No ID is ever used for anyone else.

    An ID stays with its named track, or else with the one that was earliest when it was given.
    Of two that merge, a named one survives, or else the larger if `by_size`, or else the older.
    A new ID is the next unused number from `next_id`, or from its first sample.
    """
    ids, anchors = ledger.ids, dict(ledger.anchors)
    given = np.unique(people.log.by(Source.GIVEN).second)
    named = dict(zip(ids[given][::-1].tolist(), given[::-1].tolist(), strict=True))
    anchors |= {old: sample for old, sample in named.items() if old >= 0}
    sizes = collections.Counter(ids[np.unique(people.track)].tolist())
    chosen: dict[int, int] = {}
    for old in sorted(
        anchors, key=lambda n: (not sizes[n], n not in named, -sizes[n] * by_size, n)
    ):
        chosen.setdefault(int(groups[anchors[old]]), old)
    order = np.arange(len(groups)) if times is None else np.argsort(times, kind="stable")
    for sample in order[np.sort(np.unique(groups[order], return_index=True)[1])].tolist():
        if (group := int(groups[sample])) not in chosen:
            numbers = itertools.count(next_id or int(ledger.numbers[sample]))
            chosen[group] = new = next(number for number in numbers if number not in anchors)
            anchors[new], next_id = int(people.track[sample]), next_id and new + 1
    return ledger._replace(ids=np.array([chosen[n] for n in groups.tolist()], int), anchors=anchors)


def identities(people: People, ledger: Ledger) -> Identities:
    """The IDs of the ledger, with their statuses."""
    firsts, person = np.unique(people.track), people.person
    group = np.unique(ledger.ids, return_inverse=True)[1]
    tracks, tied = np.bincount(group[firsts])[group], people.track_counts()[person]
    # A track that answers tie to most of its ID is as sure as it can be.
    confirmed = (tied > 1) & (2 * tied > tracks)
    confirmed |= np.isin(person, person[people.log.by(Source.GIVEN).first])
    cases = [confirmed, tracks > 1, ledger.probabilities < SURELY_NEW]
    status = np.select(cases, ["confirmed", "match", "unsure"], "new")
    return Identities(
        ledger.ids, people.track, status, np.where(confirmed, 1, ledger.probabilities)
    )
