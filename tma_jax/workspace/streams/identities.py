"""Gives a stream's tracklets their IDs: that of their local person, whom the second stage names."""

from collections.abc import Sequence

import numpy as np

from tma_jax.identity.ids import LEAST_LINK
from tma_jax.linking.known import Ranking
from tma_jax.linking.tracklets import Pairs
from tma_jax.storage.records import Records
from tma_jax.video.first_stage.local_people import WINDOW
from tma_jax.workspace.known_people import KnownPeople, Query
from tma_jax.workspace.streams.live_tracks import UNDECIDED, Camera, LiveTrack

# Another ID must be so many times as likely as the one on the screen. The first is a guess from one
# crop, and so has no such lead until someone has more looks than these.
_TO_SWITCH, _FIRST_LOOKS = 3, 3
_GROWTH = 3  # The second stage is asked again when someone's looks have grown this many times.
_MATES_SHOWN = 3


def is_due(track: LiveTrack) -> bool:
    """Whether its ID is to be decided. That of a stored tracklet stays once it has ended."""
    if not track.looks or (track.has_ended and track.number):
        return False
    return track.local.looks >= track.local.next_question or track.local.person != track.offered


def _choice(
    person: int | None, ranking: Ranking, least: float, lead: float, *, is_new: bool
) -> int | None:
    """An ID, or None for someone new. `is_new` says that `person` was made for them.

    As in linking, an ID competes with someone new. Two IDs of one person would otherwise share
    the probability, and make way for a third.
    """
    best, chance = next(iter(ranking.items()), (None, 0.0))
    new = max(1 - sum(ranking.values()), 1e-9)
    own = new if is_new else ranking.get(person or 0, 0.0)
    if own / (own + new) >= LEAST_LINK and chance < lead * own:
        return person
    if chance / (chance + new) >= least:
        return best
    return person if is_new else None


def choose(
    camera: Camera,
    known: KnownPeople,
    track: LiveTrack,
    recent: Sequence[LiveTrack],
) -> tuple[int | None, float]:
    """An ID, or None for someone new, and its probability."""
    local = track.local
    others = [one for one in recent if one.number and one.local is not local]
    if local.person == track.person:  # The user may have made them one person with another.
        others = [one for one in others if one.person != track.person]
    in_view = [one for one in others if not one.has_ended]
    person = local.person if local.person not in {UNDECIDED, *(x.person for x in in_view)} else None
    if person and local.looks < local.next_question:
        return person, track.local_probability
    local.next_question = _GROWTH * max(local.looks, 1)

    # Someone whom the first stage has weighed is no candidate, if nothing else is known of them.
    weighed = [x for x in others if x.local.is_new and track.start - x.end < WINDOW]
    weighed = weighed if local.is_weighed else []
    apart = [one.number for one in in_view + weighed if one.person != person]
    # Nor is an ID that rests on the very crops that are shown.
    is_new, mates = bool(person) and local.is_new, [x for x in local.tracklets if x is not track]
    apart += [one.number for one in mates if one.number and (is_new or one.person != person)]
    vectors = np.array(
        [vector for one in (*mates[-_MATES_SHOWN:], track) for vector in one.vectors]
    )
    path = np.array([track.path[0], track.path[-1]])
    query = Query(vectors, camera.name, camera.delivery, path, track.number)
    ranking = known.ranking(query, apart)
    lead = _TO_SWITCH if local.looks > _FIRST_LOOKS else 1
    chosen = _choice(person, ranking, known.min_probability, lead, is_new=is_new)
    return chosen, ranking.get(chosen or 0, 1 - sum(ranking.values()))


def _is_settled(records: Records, track: LiveTrack) -> bool:
    """A person has said who it is, or other tracklets have their ID from it."""
    leads = (
        track.person in records.anchors([track.number])
        and len(records.tracklets_of([track.person])) > 1
    )
    named = any(image.identity for image in records.images([track.number]))
    return leads or named or records.is_answered(track.number)


def assign(records: Records, track: LiveTrack, person: int | None, chance: float) -> None:
    """For a tracklet that is stored, and for its local person."""
    local, anchors = track.local, {}
    if track.person not in (person, UNDECIDED) and _is_settled(records, track):
        local.person = track.person if local.person == UNDECIDED else local.person
        track.offered = local.person
        return
    if person is None:  # It may have had an ID of its own before.
        person = min(records.anchors([track.number]), default=records.next_id())
        anchors = {person: track.number}
    if person != local.person:
        local.person, local.is_new = person, bool(anchors)
    if person != track.person:
        others = [n for n in records.tracklets_of([person]) if n != track.number][-1:]
        pairs = np.array([(other, track.number) for other in others], int).reshape(-1, 2)
        links = Pairs(pairs, np.full(len(pairs), chance))
        records.replace_links(records.links([track.number]), links)
    records.assign([(track.number, person, chance)], anchors)
    track.person, track.offered, track.probability = person, person, chance
