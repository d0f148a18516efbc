"""How far the labelling has come, in plain words. It states only what has happened."""

from collections.abc import Sequence
from typing import Any

from tma_jax.storage.edit_history import StoredEdit
from tma_jax.wording import counted
from tma_jax.workspace.corrections.history import QUESTION
from tma_jax.workspace.holdings import Holdings

ASKED = "questions"  # The action of a question that was chosen as useful begins with this.
# The advice rests on a question for every second person, within these limits.
_FEWEST_RECENT, _MOST_RECENT = 10, 50
_STILL_HELPS = 0.1  # The experiment `stopping` measures how much of the gain is in by then.


def answers_are_linked(held: Holdings) -> bool:
    """This ignores the tracks that a camera keeps adding."""
    return held.book.evidence == held.book.linked_evidence


def _advice(edits: Sequence[StoredEdit], people: int) -> tuple[str, bool]:
    """A sentence, and whether the user could stop."""
    wanted = min(max(people // 2, _FEWEST_RECENT), _MOST_RECENT)
    recent = [edit for edit in edits if edit.action.startswith(ASKED)][-wanted:]
    changed = [edit.moved > 0 or edit.kind != QUESTION for edit in recent]
    if not changed:
        return "", False
    sentence = f"{sum(changed)} of your last {counted(len(changed), 'question')} changed an ID."
    return sentence, len(changed) == wanted and sum(changed) < _STILL_HELPS * wanted


def status(held: Holdings) -> dict[str, Any]:
    with held.store.reading() as records:
        edits = [edit for edit in records.history.edits() if not edit.undone]
    people = len(held.members) - len(held.not_people)
    answers = sum(not answer.firm for answer in held.answers)
    corrections = sum(edit.kind != QUESTION for edit in edits)
    merges = sum(-edit.new_ids for edit in edits if edit.new_ids < 0)
    splits = sum(edit.new_ids for edit in edits if edit.new_ids > 0)
    payoff, could_stop = _advice(edits, people)
    notice = ""
    if held.answers and not held.options.self_link and len(held.members) == len(held.ids):
        notice = "There is no model until two images are confirmed as the same person."
    return {
        "answers": answers,
        "people": people,
        "payoff": payoff,
        "could_stop": could_stop,
        "gained": (
            f"Your {counted(answers, 'answer')} and {counted(corrections, 'edit')} led to "
            f"{counted(merges, 'merge')} and {counted(splits, 'split')}. "
            f"The count is now {counted(people, 'person')}."
        ),
        "notice": notice,
        "model": held.book.model,
        "self_link": held.options.self_link,
    }
