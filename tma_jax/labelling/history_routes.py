"""The routes of the History view."""

import collections
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import flask

from tma_jax.data.pairs import DIFFERENT, SAME
from tma_jax.errors import InputError, StaleError
from tma_jax.labelling import api
from tma_jax.storage.rows import Answer, Image
from tma_jax.workspace import Workspace
from tma_jax.workspace.corrections.exchange import VOTES, WORDS
from tma_jax.workspace.holdings import Holdings

_ANSWERS_NAMED = 5
_RULED_OUT = "they have different names, one camera saw both at once, or --one_to_one applies"


def _reason(vote: int, opposing: Sequence[int]) -> str:
    outcome = "have different IDs" if vote == SAME else "share one ID"
    if opposing:
        latest, plural = ", ".join(map(str, opposing[-_ANSWERS_NAMED:])), "s" * (len(opposing) > 1)
        return f"It contradicts answer{plural} {latest}, so these tracks {outcome}."
    cause = _RULED_OUT if vote == SAME else "they have one name, or are one track"
    return f"These tracks {outcome}, because {cause}."


def _overruled(held: Holdings) -> dict[str, str]:
    """For each answer that the IDs do not follow, by its token, the reason."""
    log, numbers = held.answer_log(held.answers), collections.defaultdict(list)
    between = list(map(frozenset, zip(held.ids[log.first], held.ids[log.second], strict=True)))
    for number, (answer, people) in enumerate(zip(held.answers, between, strict=True), 1):
        numbers[people, answer.vote].append(number)
    return {
        answer.token: _reason(answer.vote, numbers[people, -answer.vote])
        for answer, people in zip(held.answers, between, strict=True)
        if answer.vote == (DIFFERENT if len(people) == 1 else SAME)
    }


def history_routes(
    workspace: Workspace, answering: Callable[[], AbstractContextManager]
) -> flask.Blueprint:
    routes = flask.Blueprint("history", __name__)
    withdrawn: dict[str, Answer] = {}

    @routes.get("/history")
    def history() -> dict[str, Any]:
        held, only = workspace.holdings(), flask.request.args.get("only", "")
        reasons, shown = _overruled(held), api.track_shower(held, api.FRAMES_IN_LISTS)
        suspects = workspace.questions.suspect_answers()
        numbers = {answer: number for number, answer in enumerate(held.answers, 1)}

        def pair(answer: Answer) -> list[Image]:
            return [held.image(answer.first), held.image(answer.second)]

        listed = [
            answer
            for answer in (suspects if only == "suspect" else held.answers[::-1])
            if only in ("", "suspect", WORDS[answer.vote], "overruled" * (answer.token in reasons))
            and answer in numbers
        ]
        rows, paging = api.one_page(
            api.searched(listed, lambda x: [f"answer {numbers[x]}", *api.search_terms(pair(x))])
        )
        answers = [
            {
                "number": numbers[answer],
                "id": answer.token,
                "answer": WORDS[answer.vote],
                "pair": list(map(shown, pair(answer))),
                "overruled": reasons.get(answer.token, ""),
                "suspect": answer in suspects,
            }
            for answer in rows
        ]
        return paging | {"answers": answers, "suspects": len(suspects)}

    @routes.post("/correct")
    def correct() -> dict[str, Any]:
        """Names the changed answer if it is overruled, and the others that it has overruled."""
        token, word, held = api.field("token", str), api.field("answer", str), workspace.holdings()
        if word not in (*VOTES, "withdraw", "restore"):
            raise InputError("Send same, different, unsure, withdraw or restore as the answer.")
        answer = next((one for one in held.answers if one.token == token), None)
        with answering():
            if word == "restore" and token in withdrawn:  # It returns as the latest one.
                workspace.answer([answer or withdrawn[token]])
            elif word != "restore" and answer:
                workspace.answer(amended={token: VOTES.get(word)})
                withdrawn[token] = answer
            else:
                raise StaleError("That answer has been withdrawn.")
        before, now = _overruled(held), _overruled(held := workspace.holdings())
        sentences = [
            f"Answer {number} is overruled. {now[one.token]}"
            for number, one in enumerate(held.answers, 1)
            if one.token in now and (one.token == token or one.token not in before)
        ]
        return {"contradictions": sentences}

    return routes
