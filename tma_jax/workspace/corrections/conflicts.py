"""What speaks against merging some IDs. The user sees it, and decides."""

import itertools
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from tma_jax.data.pairs import DIFFERENT
from tma_jax.errors import InputError
from tma_jax.workspace.holdings import Holdings

# What to do about a conflict.
ASK, MERGE, LEAVE_OUT = "ask", "merge", "leave_out"


class Conflict(NamedTuple):
    """Tracklets are given by their numbers."""

    reason: str
    first: int
    second: int
    leaving: int = 0  # the one of the two that a merge can leave out, if any


class ConflictError(InputError):
    """Nothing was stored. The edit can be sent again with a decision."""

    def __init__(self, conflicts: Sequence[Conflict]):
        super().__init__(conflicts[0].reason)
        self.conflicts = conflicts


def in_one_camera(held: Holdings, places: Sequence[int]) -> list[tuple[int, int]]:
    """The pairs of these tracklets that --one_to_one rules out."""
    pairs = itertools.combinations(places, 2) if held.options.one_to_one else ()
    return [(a, b) for a, b in pairs if held.cameras[a] == held.cameras[b] >= 0]


def conflicts(held: Holdings, joined: Sequence[int], replaced: Collection[str]) -> list[Conflict]:
    """For a merge of the IDs of the places `joined`. The first name among them is the one to stay.

    The answers with the tokens `replaced` are about to go, so they do not count.
    """
    ids, found = held.ids, []
    merging = np.isin(ids, ids[list(joined)])

    def note(reason: str, first: int, second: int) -> None:
        if merging[first] and merging[second] and ids[first] != ids[second]:
            by_size = sorted((first, second), key=lambda n: (len(held.members[ids[n]]), -ids[n]))
            leaving = next((int(held.numbers[n]) for n in by_size if n not in joined), 0)
            pair = held.tracklets[first].id, held.tracklets[second].id
            found.append(Conflict(reason, *pair, leaving))

    named = {held.names[ids[n]]: n for n in joined if ids[n] in held.names}
    for name, place in list(named.items())[1:]:
        kept = next(iter(named))
        reason = f"These two are named {kept} and {name}. The name {kept} would stay."
        found.append(Conflict(reason, *held.numbers[[named[kept], place]].tolist()))
    for first, second in held.cannot_links.tolist():
        note("One camera saw these two tracks at the same time.", first, second)
    for first, second in in_one_camera(held, np.flatnonzero(merging).tolist()):
        note("These two are from one camera, which --one_to_one rules out.", first, second)
    denials = [x for x in held.answers if x.vote == DIFFERENT and x.token not in replaced]
    log = held.answer_log(denials)
    settled = held.people.evidence(log.first, log.second).closed
    for first, second in np.c_[log.first, log.second][settled].tolist():
        note("You have said that these two are different people.", first, second)
    return found
