"""A workspace's audit: its stored questions, and their result in words."""

import time
from typing import NamedTuple

import numpy as np

from tma_jax.data.tracks import date_text
from tma_jax.errors import InputError
from tma_jax.evaluation.audit import Estimate
from tma_jax.linking import audit as auditing
from tma_jax.storage.rows import Image, StoredAudit
from tma_jax.wording import counted
from tma_jax.workspace.holdings import Holdings, OpenStore
from tma_jax.workspace.known_people import KnownPeople
from tma_jax.workspace.outputs.portraits import Portraits

QUESTIONS, _FEWEST_QUESTIONS, _MOST_QUESTIONS = 60, 20, 600
LIMITS = (
    "The audit cannot see people whom the tracker missed, a track that shows two people, or a "
    "wrong answer. It can only guess how often one person has two IDs that look unalike."
)


class Audit(NamedTuple):
    """How good the IDs were when the audit's questions were drawn.

    Attributes:
        precision: the share of the pairs of tracks with one ID that show one person.
        people: how many different people the tracks show.
        tracks: how many there were.
        ids: likewise.
        answers: how many pairs were judged, without the unsure ones.
        date: when the questions were drawn, in UTC.
    """

    precision: Estimate
    people: Estimate
    tracks: int
    ids: int
    answers: int
    date: str

    def __str__(self) -> str:
        share, count = self.precision, self.people
        linked = ""
        if self.ids < self.tracks:
            linked = (
                f"{share.value:.0%} of the pairs of tracks with one ID show one person "
                f"(90% interval: {share.low:.0%} to {share.high:.0%}), and "
            )
        return (
            f"On {self.date}, {self.tracks} tracks had {self.ids} IDs. By {self.answers} sampled "
            f"answers, {linked}there are about {count.value:.0f} people ({count.low:.0f} to "
            f"{count.high:.0f})."
        )


def start(store: OpenStore, count: int) -> None:
    """Draws new questions about the people as they are now. The last result stays until then."""
    if not _FEWEST_QUESTIONS <= count <= _MOST_QUESTIONS:
        raise InputError(f"An audit has {_FEWEST_QUESTIONS} to {_MOST_QUESTIONS} questions.")
    everyone = store.holdings()
    with store.reading() as records:
        held = Holdings(store, records, everyone.members.keys() - everyone.not_people.keys())
        gallery = KnownPeople(store, records)
    if not (known := gallery.fit()) or not held.tracklets:
        raise InputError("An audit needs some tracks; pass --data.")
    rng, found = np.random.default_rng(held.last_change), held.identities
    plan = auditing.plan(found, auditing.candidates(held.people, found, known, rng), count, rng)
    stored = StoredAudit(
        tracks=plan.tracks,
        ids=plan.ids,
        linked_pairs=plan.linked_pairs,
        linked=held.numbers[plan.linked].tolist(),
        candidates=held.numbers[plan.candidates].tolist(),
        probabilities=plan.probabilities.round(5).tolist(),
        date=date_text(time.time())[:10],
        settled_links=int(np.count_nonzero(auditing.votes(held.people, plan.linked)[0])),
    )
    book = everyone.book
    earlier = book.audit if _result(everyone, book.audit) else book.earlier_audit
    with store.writing() as records:
        records.note(audit=stored, earlier_audit=earlier)


def _votes(held: Holdings, pairs: list[list[int]]) -> tuple[np.ndarray, np.ndarray]:
    """A pair that has been erased counts as unsure."""
    with held.store.reading() as records:
        owners = records.owners(image for pair in pairs for image in pair)
    ends = [held.places.get(owners.get(image, 0), -1) for pair in pairs for image in pair]
    places = np.array(ends, int).reshape(-1, 2)
    votes, is_open = auditing.votes(held.people, places)
    present = (places >= 0).all(axis=1)
    return votes * present, is_open & present


def open_questions(held: Holdings) -> list[tuple[Image, Image]]:
    """In an order that does not tell which pairs the model has linked."""
    if not (stored := held.book.audit) or not held.tracklets:
        return []
    pairs = stored["linked"] + stored["candidates"]
    is_open, order = _votes(held, pairs)[1], np.random.default_rng(0).permutation(len(pairs))
    unique = {frozenset(pairs[n]): pairs[n] for n in order if is_open[n]}
    places, portraits = [list(map(held.place, pair)) for pair in unique.values()], Portraits(held)
    portraits.read(place for pair in places for place in pair)
    clearest = (map(portraits.clearest, pair) for pair in places)
    return [(first, second) for first, second in clearest if first and second]


def _result(held: Holdings, stored: StoredAudit | None) -> Audit | None:
    """None until every question has an answer, since the easy ones may have been taken first.
    Nor is there one if every answer about its links was "unsure"."""
    if not stored or not held.tracklets:
        return None
    (linked, open_links), (repeated, open_repeats) = (
        _votes(held, stored[x]) for x in ("linked", "candidates")
    )
    answers = int(np.count_nonzero(np.r_[linked, repeated]))
    unjudged = np.count_nonzero(linked) <= stored.get("settled_links", 0) and not linked.all()
    if open_links.any() or open_repeats.any() or not answers or unjudged:
        return None
    sizes, nothing = (stored["tracks"], stored["ids"]), np.zeros((0, 2), int)
    chances = np.array(stored["probabilities"])
    plan = auditing.Draw(*sizes, stored["linked_pairs"], nothing, nothing, chances)
    return Audit(*auditing.estimates(plan, linked, repeated), *sizes, answers, stored["date"])


def result(held: Holdings) -> Audit | None:
    """Of the last audit that has one."""
    return _result(held, held.book.audit) or _result(held, held.book.earlier_audit)


def summary(held: Holdings) -> str:
    found, left = result(held), len(open_questions(held))
    sentences = [f"The audit needs {counted(left, 'more answer')}."] if left else []
    if held.book.audit and not left and not _result(held, held.book.audit):
        sentences = ["The latest audit gives no figure, as too little of it was judged."]
    sentences += [f"{found} {LIMITS}"] if found else []
    return (
        " ".join(sentences) or "There has been no audit, so the precision of these IDs is unknown."
    )
