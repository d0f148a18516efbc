"""Questions for a person, and their answers. The page and the notebook share these."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tma_jax.errors import InputError, StaleError
from tma_jax.storage.rows import Answer, Image
from tma_jax.workspace import Workspace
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
    """The best one about other people, which the page can show before an answer is stored."""
    held = workspace.holdings()
    person = held.people.person
    on_show = np.isin(
        held.numbers, [image.tracklet for image in (current.probe, *current.candidates)]
    )
    busy = held.numbers[np.isin(person, person[on_show])].tolist()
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


def frames(held: Holdings, image: Image, most: int = FRAMES) -> list[Image]:
    """Pictures that are on disk, from along the track. At its ends the person is often hidden."""
    own = held.frames(held.place(image.id))
    intact = list(filter(held.store.is_intact, own))
    count = min(most, len(intact))
    return [intact[(2 * n + 1) * len(intact) // (2 * count)] for n in range(count)]


def _is_repeat(held: Holdings, answer: Answer) -> bool:
    """Whether the same was said of these two images before, and has settled the matter."""
    pair = {answer.first, answer.second}
    if not any(x.vote == answer.vote and {x.first, x.second} == pair for x in held.answers):
        return False
    return bool(held.people.evidence(*(np.array([held.place(n)]) for n in pair)).closed[0])


def answer(workspace: Workspace, action: str, numbers: Sequence[int], vote: int) -> None:
    """`numbers` are the probe and its candidates. Sending an `action` again changes nothing."""
    if len(numbers) < 2 or len(set(numbers)) < len(numbers):
        raise InputError("An answer needs a probe and other images, each named once.")
    held, (probe, *others) = workspace.holdings(), numbers
    answers = [Answer(f"{action}-{n}", action, probe, x, vote) for n, x in enumerate(others)]
    if earlier := {x._replace(number=0) for x in held.answers if x.action == action}:
        if not earlier <= set(answers):
            raise InputError("This action was already recorded with other answers.")
    elif new := [answer for answer in answers if not _is_repeat(held, answer)]:
        workspace.answer(new)
    else:
        raise StaleError("That pair had been answered already in the same way, which counts once.")


def undo(workspace: Workspace, action: str = "") -> Question | None:
    """Takes back an action, by default the latest, and returns its question."""
    held = workspace.holdings()
    action = action or (held.answers[-1].action if held.answers else "")
    undone = [answer for answer in held.answers if answer.action == action]
    workspace.answer(amended=dict.fromkeys(answer.token for answer in undone))
    return of_pairs([(held.image(x.first), held.image(x.second)) for x in undone])
