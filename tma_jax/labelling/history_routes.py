"""The routes of the History view."""

import collections
from collections.abc import Sequence
from typing import Any

import flask

from tma_jax.data.pairs import DIFFERENT, SAME
from tma_jax.errors import StaleError, require_choice
from tma_jax.labelling import api
from tma_jax.labelling.updater import Updater
from tma_jax.storage.edit_history import StoredEdit
from tma_jax.storage.rows import Answer
from tma_jax.workspace import Workspace
from tma_jax.workspace.corrections import edits, history
from tma_jax.workspace.corrections.exchange import VOTES, WORDS
from tma_jax.workspace.holdings import Holdings

_ANSWERS_NAMED, _TRACKS_SHOWN = 5, 6
_RULED_OUT = "they have different names, one camera saw both at once, or --one_to_one applies"


def _reason(vote: int, opposing: Sequence[Answer]) -> str:
    outcome = "have different IDs" if vote == SAME else "share one ID"
    if any(answer.firm for answer in opposing):
        return f"It contradicts one of your edits, so these tracks {outcome}."
    if opposing:
        latest = ", ".join(str(answer.number) for answer in opposing[-_ANSWERS_NAMED:])
        noun = "answers" if len(opposing) > 1 else "answer"
        return f"It contradicts {noun} {latest}, so these tracks {outcome}."
    cause = _RULED_OUT if vote == SAME else "they have one name, or are one track"
    return f"These tracks {outcome}, because {cause}."


def _overruled(held: Holdings) -> dict[int, str]:
    """For each answer that the IDs do not follow, by its number, the reason."""
    log, alike = held.answer_log(held.answers), collections.defaultdict(list)
    between = list(map(frozenset, zip(held.ids[log.first], held.ids[log.second], strict=True)))
    for answer, people in zip(held.answers, between, strict=True):
        alike[people, answer.vote].append(answer)
    return {
        answer.number: _reason(answer.vote, alike[people, -answer.vote])
        for answer, people in zip(held.answers, between, strict=True)
        if answer.vote == (DIFFERENT if len(people) == 1 else SAME)
    }


def _order(entry: Answer | StoredEdit) -> tuple[int, int]:
    return (entry.number, 0) if isinstance(entry, Answer) else (entry.last_answer, entry.number)


def _listing(held: Holdings, suspects: Sequence[Answer]) -> dict[str, Any]:
    """An edit stands for the firm answers that it added."""
    reasons, tracks = _overruled(held), api.Tracks(held, api.FRAMES_IN_LISTS)
    with held.store.reading() as records:
        stored = history.listed(records)
        contents = {edit.number: history.content_of(records, edit.number) for edit in stored}
        described = {edit.number: history.described(records, edit) for edit in stored}
    actions = {edit.action for edit in stored}
    answers = [one for one in held.answers if not (one.firm and one.action in actions)]

    def images(entry: Answer | StoredEdit) -> list[int]:
        if isinstance(entry, Answer):
            return [entry.first, entry.second]
        return contents[entry.number]["shown"][-_TRACKS_SHOWN:]

    def terms(entry: Answer | StoredEdit) -> list[str]:
        own = api.search_terms([held.image(n) for n in images(entry)])
        if isinstance(entry, Answer):
            return [f"answer {entry.number}", *own]
        return [f"edit {entry.number}", described[entry.number].description, *own]

    def row(entry: Answer | StoredEdit) -> dict[str, Any]:
        shown = [tracks.of(held.image(n)) for n in images(entry)]
        if isinstance(entry, StoredEdit):
            return described[entry.number]._asdict() | {"tracks": shown}
        return {
            "number": entry.number,
            "token": entry.token,
            "answer": WORDS[entry.vote],
            "pair": shown,
            "overruled": reasons.get(entry.number, ""),
            "suspect": entry in suspects,
        }

    filters: dict[str, Sequence[Answer | StoredEdit]] = {
        "": [*answers, *stored],
        "edits": stored,
        "overruled": [one for one in answers if one.number in reasons],
        **{word: [one for one in answers if one.vote == vote] for word, vote in VOTES.items()},
    }
    suspects, only = [x for x in suspects if x in answers], flask.request.args.get("only", "")
    entries = sorted(filters.get(only, []), key=_order, reverse=True)
    rows, paging = api.one_page(api.searched([*suspects] if only == "suspect" else entries, terms))
    return paging | {"entries": list(map(row, rows)), "suspects": len(suspects)}


def history_routes(workspace: Workspace, updater: Updater) -> flask.Blueprint:
    routes = flask.Blueprint("history", __name__)

    @routes.get("/history")
    def listing() -> dict[str, Any]:
        suspects = workspace.questions.suspect_answers()
        return _listing(workspace.holdings(), suspects)

    def aftermath(before: Holdings, changed: int = 0) -> dict[str, Any]:
        """Names the `changed` answer if it is overruled, and the others that now are."""
        if (now := workspace.holdings()).book.evidence != before.book.evidence:
            updater.note_answer()
        earlier = _overruled(before).keys() - {changed}
        news = (one for one in _overruled(now).items() if one[0] not in earlier)
        return {"contradictions": [f"Answer {n} is overruled. {reason}" for n, reason in news]}

    @routes.post("/history/correct")
    def correct() -> dict[str, Any]:
        token, word, held = api.field("token", str), api.field("answer", str), workspace.holdings()
        require_choice("answer", word, (*VOTES, "withdraw"))
        if not (answer := next((one for one in held.answers if one.token == token), None)):
            raise StaleError("That answer has been withdrawn.")
        if word == "withdraw":
            done = api.edited(workspace, edits.answer, [], {token: None})
        else:
            changed = answer._replace(vote=VOTES[word], firm=False)
            done = api.edited(workspace, edits.judge, [changed], api.decision())
        return done | aftermath(held, answer.number)

    @routes.post("/history/undo")
    def undo() -> dict[str, Any]:
        held, number = workspace.holdings(), api.field("edit", int)
        with held.store.writing() as records:
            said = edits.undo(held.store, records, number)
        return {"said": said} | aftermath(held)

    return routes
