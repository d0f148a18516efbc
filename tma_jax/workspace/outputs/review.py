"""The people in the order in which to check them, each with its doubt and the way to correct it."""

from typing import NamedTuple

import numpy as np

from tma_jax.linking.assignment import merge_order
from tma_jax.storage.rows import FRAGMENT, OBJECT
from tma_jax.workspace.holdings import DISMISSED, Holdings, person_id

DOUBTFUL = 0.8
_MIXED = (
    "This may be more than one person. If a dashed track shows someone else, tick it and press "
    "“Split off ticked”. Otherwise press “Confirm all”."
)
_FINDINGS = {
    "confirmed": "Confirmed by answers or by a name.",
    "unsure": "Unlinked, but it may be someone who has an ID.",
    "new": "Unlinked, with no likely match.",
    FRAGMENT: "Not counted, since it was seen too briefly to identify. A name makes it count.",
    DISMISSED: "Not counted, since you marked it as not a person.",
    OBJECT: "Not counted, since it seems to be an object. A name makes it count.",
}
_UNLINKED = "Compare the two, and press “Same person” or “Different people”."


class LikelyMatch(NamedTuple):
    track: int
    identity: str
    name: str


class Person(NamedTuple):
    """Tracks are given by their places."""

    identity: str
    name: str
    aliases: list[str]
    tracks: list[int]
    doubtful: list[int]  # the least sure ones, if the model linked them with little confidence
    status: str  # of the least sure track, like the probability
    probability: float
    match: LikelyMatch | None

    @property
    def finding(self) -> str:
        if self.match:
            who = " ".join(filter(None, self.match[1:]))
            return f"Unlinked, but may be {who}, with a probability of {1 - self.probability:.0%}."
        if self.status == "match":
            least = f"{self.probability:.0%}"
            return f"Linked by the model. The least sure track has a probability of {least}."
        return _FINDINGS[self.status]

    @property
    def advice(self) -> str:
        """What to do in the page's People view."""
        if self.doubtful:
            return _MIXED
        return _UNLINKED if self.match else ""


def _likeliest_matches(held: Holdings) -> dict[int, int]:
    """For each track with a candidate that is still possible, the likeliest one."""
    links = held.assignment.links
    believed = held.people.joined(merge_order(held.ids, links))
    links = links.take(~believed.evidence(*links.pairs.T).closed)
    best = {}
    for first, second in links.pairs[np.argsort(links.values, kind="stable")].tolist():
        best[first], best[second] = second, first
    return best


def _urgency(person: Person) -> tuple:
    uncounted = person.status in (FRAGMENT, OBJECT)
    return (
        uncounted,
        not person.doubtful,
        not person.match,
        person.status == "new",
        person.probability,
    )


def review(held: Holdings) -> list[Person]:
    """Likely mixed groups lead, and unlinked tracks with a likely match follow."""
    found, candidates = held.identities, _likeliest_matches(held)
    is_doubtful = (found.status == "match") & (found.probability < DOUBTFUL)

    def likely_match(track: int) -> LikelyMatch:
        other = int(held.ids[candidates[track]])
        return LikelyMatch(candidates[track], person_id(other), held.names.get(other, ""))

    def person(number: int, tracks: list[int]) -> Person:
        weakest = min(tracks, key=lambda n: (found.probability[n], found.status[n] == "confirmed"))
        status, lowest = str(found.status[weakest]), found.probability[weakest]
        return Person(
            identity=person_id(number),
            name=held.names.get(number, ""),
            aliases=held.aliases.get(number, []),
            tracks=tracks,
            doubtful=[n for n in tracks if is_doubtful[n] and found.probability[n] == lowest],
            status=status,
            probability=float(lowest),
            match=likely_match(weakest) if status == "unsure" and weakest in candidates else None,
        )

    return sorted((person(*one) for one in held.members.items()), key=_urgency)
