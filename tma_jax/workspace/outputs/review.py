"""What is doubtful about each person, and how to correct it."""

from typing import NamedTuple

from tma_jax.storage.rows import FRAGMENT, OBJECT
from tma_jax.workspace.corrections.questions import duplicates
from tma_jax.workspace.holdings import DISMISSED, Holdings, person_id

DOUBTFUL = 0.8  # A track under this probability puts its ID in doubt.
_LIKELY_DUPLICATE = 0.15  # So does another ID that is this likely to be the same person.
_MIXED = (
    "This may be more than one person. If a dashed track shows someone else, tick it and press "
    "“Split off ticked”. Otherwise press “Confirm all”."
)
_REPEATED = "If the two are one person, choose both in People and press “Merge”."
_FINDINGS = {
    "confirmed": "Confirmed by answers or by a name.",
    "unsure": "Unlinked, but not surely someone new.",
    "new": "Unlinked.",
    FRAGMENT: "Not counted, since it was seen too briefly to identify. A name makes it count.",
    DISMISSED: "Not counted, since you marked it as not a person.",
    OBJECT: "Not counted, since it seems to be an object. A name makes it count.",
}
_UNCOUNTED = {FRAGMENT: "Fragment", OBJECT: "Object", DISMISSED: "Not a person"}


class Person(NamedTuple):
    """Tracks are given by their places."""

    number: int
    name: str
    aliases: list[str]
    tracks: list[int]
    weakest: list[int]  # the least sure tracks, if the model linked them with little confidence
    status: str  # of the least sure track, like the probability
    probability: float
    duplicate: int | None  # another ID that is likely to be this person

    @property
    def identity(self) -> str:
        return person_id(self.number)

    @property
    def is_counted(self) -> bool:
        return self.status not in _UNCOUNTED

    @property
    def is_doubtful(self) -> bool:
        return bool(self.weakest) or self.duplicate is not None

    @property
    def remark(self) -> str:
        """The finding in a few words, or blank."""
        if self.duplicate is not None:
            return f"May be {person_id(self.duplicate)}"
        return "May be mixed" if self.weakest else _UNCOUNTED.get(self.status, "")

    @property
    def finding(self) -> str:
        least = f"The least sure track has a probability of {self.probability:.0%}."
        sentence = _FINDINGS.get(self.status, f"Linked by the model. {least}")
        return sentence if self.duplicate is None else f"{sentence} {self.remark}."

    @property
    def advice(self) -> str:
        """What to do in the page's People view."""
        if self.weakest:
            return _MIXED
        return "" if self.duplicate is None else _REPEATED

    @property
    def urgency(self) -> tuple:
        """Likely mixed groups lead, and likely duplicates follow."""
        doubts = not self.weakest, self.duplicate is None
        return not self.is_counted, *doubts, self.status == "new", self.probability


class Review:
    """Everyone in a workspace, with their doubts.

    Attributes:
        duplicates: two counted IDs that may be one person, and their probability. Best first.
        people: by their IDs.
    """

    def __init__(self, held: Holdings):
        self._held = held
        self.duplicates = duplicates(held)
        self._likeliest: dict[int, int] = {}
        for first, second, chance in reversed(self.duplicates):
            if chance >= _LIKELY_DUPLICATE:
                self._likeliest |= {first: second, second: first}
        self.people = {number: self._person(number) for number in held.members}

    def _person(self, number: int) -> Person:
        held, found, tracks = self._held, self._held.identities, self._held.members[number]
        least = min(tracks, key=lambda n: (found.probability[n], found.status[n] == "confirmed"))
        status, lowest = str(found.status[least]), float(found.probability[least])
        is_mixed = status == "match" and lowest < DOUBTFUL
        return Person(
            number=number,
            name=held.names.get(number, ""),
            aliases=held.aliases.get(number, []),
            tracks=tracks,
            weakest=[n for n in tracks if is_mixed and found.probability[n] == lowest],
            status=status,
            probability=lowest,
            duplicate=self._likeliest.get(number),
        )
