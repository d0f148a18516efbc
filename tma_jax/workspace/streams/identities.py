"""Gives a stream's tracklets their IDs: that of their local person, whom the second stage names."""

from collections.abc import Sequence

import numpy as np

from tma_jax.identity.ids import LEAST_LINK
from tma_jax.linking.known import Ranking
from tma_jax.linking.tracklets import Pairs
from tma_jax.storage.records import Records
from tma_jax.video.first_stage.local_people import WINDOW
from tma_jax.workspace.known_people import KnownPeople, Query
from tma_jax.workspace.streams.live_tracks import Camera, LiveTrack

_TO_SWITCH = 3  # Another ID must be this many times as likely as the one on the screen.
_GROWTH = 2.5  # The second stage is asked again when a tracklet's looks have grown so much.
_MATES_SHOWN = 3


def is_due(track: LiveTrack) -> bool:
    """Whether its ID is to be decided. That of a stored tracklet stays once it has ended."""
    if not track.looks or (track.has_ended and track.number):
        return False
    return track.look_count >= track.next_question or track.mates != track.decided_with


def _backing(track: LiveTrack) -> int:
    return track.inherited + track.look_count


def _holder(track: LiveTrack, taken: set[int]) -> LiveTrack | None:
    """The tracklet of its local person whose ID most looks bear out."""
    holders = [one for one in track.mates if one.number and one.person not in taken]
    left = {one.person for one in track.decided_with if one not in track.mates}
    if track.number and (track.is_founder or track.person not in left):
        if track.mates == track.decided_with:
            return track
        holders.insert(0, track)
    return max(holders, key=_backing, default=None)


def _choice(person: int | None, ranking: Ranking, least: float, *, alone: bool) -> int | None:
    """An ID, or None for someone new. `alone` says that no other local person has `person`.

    As in linking, an ID competes with someone new. Two IDs of one person would otherwise share
    the probability, and make way for a third.
    """
    best, chance = next(iter(ranking.items()), (None, 0.0))
    new = max(1 - sum(ranking.values()), 1e-9)
    own = new if alone else ranking.get(person or 0, 0.0)
    if own / (own + new) >= LEAST_LINK and chance < _TO_SWITCH * own:
        return person
    if chance / (chance + new) >= least:
        return best
    return person if alone else None


def choose(
    camera: Camera,
    records: Records,
    known: KnownPeople,
    track: LiveTrack,
    recent: Sequence[LiveTrack],
) -> tuple[int | None, float]:
    """An ID, or None for someone new, and its probability."""
    others = [one for one in recent if one.number and one is not track and one not in track.mates]
    holder = _holder(track, {one.person for one in others if not one.has_ended})
    is_time = track.look_count >= track.next_question
    track.decided_with = track.mates
    if is_time:
        track.next_question = int(_GROWTH * track.look_count) + 1
    if holder is not track:
        track.inherited = _backing(holder) if holder else 0
    if holder and holder is not track:
        return holder.person, track.local_probability
    if holder and not is_time:
        return track.person, track.probability

    person, own = track.person if holder else None, {one.number for one in (track, *track.mates)}
    alone = person is not None and own.issuperset(records.tracklets_of([person]))
    # It is none of those whom the first stage has weighed, if nothing else is known of them.
    apart = [
        one.number
        for one in others
        if (one.person != person and not one.has_ended)
        or (one.person != person and one.is_founder and track.start - one.end < WINDOW)
    ]
    apart += [one.number for one in track.mates if alone and one.person == person]
    vectors = [x for one in (*track.mates[-_MATES_SHOWN:], track) for x in one.vectors]
    path = np.array([track.path[0], track.path[-1]])
    query = Query(np.array(vectors), camera.name, camera.delivery, path, track.number)
    ranking = known.ranking(query, {}, apart)
    chosen = _choice(person, ranking, known.min_probability, alone=alone)
    if chosen not in (None, person):
        track.inherited = max(map(_backing, track.mates), default=0)
    if chosen in ranking:
        return chosen, ranking[chosen]
    has_borrowed = chosen is not None and not track.is_founder
    return chosen, track.local_probability if has_borrowed else 1 - sum(ranking.values())


def _is_settled(records: Records, track: LiveTrack) -> bool:
    """A person has said who it is, or other tracklets have their ID from it."""
    leads = (
        track.person in records.anchors([track.number])
        and len(records.tracklets_of([track.person])) > 1
    )
    named = any(image.identity for image in records.images([track.number]))
    return leads or named or records.is_answered(track.number)


def assign(records: Records, track: LiveTrack, person: int | None, chance: float) -> None:
    """For a tracklet that is stored."""
    if person != track.person and track.person > 0 and _is_settled(records, track):
        return
    anchors = {}
    if person is None:  # It may have had an ID of its own before.
        person = min(records.anchors([track.number]), default=records.next_id())
        anchors = {person: track.number}
    if person != track.person:
        track.is_founder = bool(anchors)
        others = [n for n in records.tracklets_of([person]) if n != track.number][-1:]
        pairs = np.array([(other, track.number) for other in others], int).reshape(-1, 2)
        links = Pairs(pairs, np.full(len(pairs), chance))
        records.replace_links(records.links([track.number]), links)
    if (person, chance) != (track.person, track.probability):
        records.assign([(track.number, person, chance)], anchors)
    track.person, track.probability = person, chance
