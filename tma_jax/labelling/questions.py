"""Questions for a person, and their answers. The page and the notebook share these."""

import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tma_jax.data.pairs import SAME
from tma_jax.errors import InputError, StaleError
from tma_jax.storage.rows import Answer, Image
from tma_jax.workspace import Workspace
from tma_jax.workspace.corrections import edits
from tma_jax.workspace.corrections.conflicts import ASK
from tma_jax.workspace.holdings import Holdings

CANDIDATES, FRAMES = 5, 4


class Question(NamedTuple):
    probe: Image
    candidates: list[Image]


def of_pairs(pairs: Sequence[tuple[Image, Image]]) -> Question | None:
    return Question(pairs[0][0], [second for _, second in pairs]) if pairs else None


def _still_open(held: Holdings, numbers: Sequence[int]) -> Question | None:
    with held.store.reading() as records:
        images = {x.id: x for x in records.images_with("id", numbers) if x.tracklet in held.places}
    shown = [images[n] for n in numbers if n in images and held.store.is_intact(images[n])]
    if len(shown) < 2 or shown[0].id != numbers[0]:
        return None
    probe, *others = (held.places[image.tracklet] for image in shown)
    evidence = held.people.evidence(np.full(len(others), probe), np.array(others))
    is_open = ~evidence.closed & (evidence.asked == 0)
    return of_pairs([(shown[0], image) for image in itertools.compress(shown[1:], is_open)])


def question(workspace: Workspace, showing: Sequence[int] = ()) -> Question | None:
    """What is still open of the probe and candidates on show, or else the best question."""
    if len((held := workspace.holdings()).tracklets) < 2:
        return None
    propose = workspace.questions.propose
    return _still_open(held, showing) or of_pairs(propose(CANDIDATES, one_probe=True))


def question_after(workspace: Workspace, current: Question) -> Question | None:
    """The best one without the probe, which the page can show before an answer is stored."""
    held = workspace.holdings()
    probe = held.ids[held.numbers == current.probe.tracklet]
    busy = held.numbers[np.isin(held.ids, probe)].tolist()
    return of_pairs(workspace.questions.propose(CANDIDATES, one_probe=True, without=busy))


def missing(workspace: Workspace, pairs: Sequence[Sequence[Image]] | None = None) -> str:
    """Why these pairs cannot be shown, or by default why no question can. Blank if none waits."""
    held = workspace.holdings()
    if pairs is None and len(held.tracklets) > 1:
        pairs = workspace.questions.propose(1, even_if_missing=True)
    for image in (image for pair in pairs or () for image in pair):
        if not held.store.is_intact(image):
            return (
                "The remaining questions wait for pictures that are missing or have changed, such "
                f"as {held.store.file(image)}. Put them back, or pass their new place as --data."
            )
    return ""


def _is_news(held: Holdings, answer: Answer) -> bool:
    """False if the same was said before, and has settled the matter."""
    first, second = (np.array([held.place(image)]) for image in (answer.first, answer.second))
    if held.people.person[first] == held.people.person[second]:
        if answer.vote != SAME:
            raise StaleError(
                "That pair has been called one person meanwhile, perhaps in another tab. "
                "History can change that."
            )
        return False
    pair = {answer.first, answer.second}
    if not any(x.vote == answer.vote and {x.first, x.second} == pair for x in held.answers):
        return True
    return not held.people.evidence(first, second).closed[0]


def answer(
    workspace: Workspace, action: str, probe: int, votes: Mapping[int, int], decided: str = ASK
) -> None:
    """Stores a vote on each candidate. Sending an `action` again changes nothing."""
    held = workspace.holdings()
    answers = [Answer(f"{action}-{n}", action, probe, n, vote) for n, vote in votes.items()]
    if earlier := [x for x in held.answers if x.action == action]:
        if not {x._replace(firm=False, number=0) for x in earlier} <= set(answers):
            raise InputError("This action was already recorded with other answers.")
    elif new := [answer for answer in answers if _is_news(held, answer)]:
        with held.store.writing() as records:
            edits.judge(held.store, records, new, decided)
    else:
        raise StaleError("That pair had been answered already in the same way, which counts once.")


def undo(workspace: Workspace, action: str = "") -> Question | None:
    """Takes back an action, by default the latest answer's, and returns its question."""
    held = workspace.holdings()
    action = action or (held.answers[-1].action if held.answers else "")
    undone = [answer for answer in held.answers if answer.action == action]
    with held.store.writing() as records:
        own = [x.number for x in records.history.edits() if x.action == action and not x.undone]
        if own:
            edits.undo(held.store, records, own[-1])
        else:  # Its edit went with someone who was erased, or it is older than the history.
            edits.answer(held.store, records, amended=dict.fromkeys(x.token for x in undone))
    return of_pairs([(held.image(x.first), held.image(x.second)) for x in undone])
