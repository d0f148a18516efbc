"""What the page asks of a workspace, as JSON: the status, the questions and the audit."""

import re
from typing import Any

import flask

from tma_jax.data.pairs import DIFFERENT
from tma_jax.errors import InputError, require_choice
from tma_jax.labelling import questions, summary
from tma_jax.labelling.api import Tracks, decision, edited, field
from tma_jax.labelling.history_routes import history_routes
from tma_jax.labelling.people_routes import people_routes
from tma_jax.labelling.questions import Question
from tma_jax.labelling.updater import Updater
from tma_jax.workspace import Workspace
from tma_jax.workspace.corrections import audits, edits
from tma_jax.workspace.corrections.exchange import VOTES
from tma_jax.workspace.outputs.portraits import Portraits
from tma_jax.workspace.outputs.writing import next_command


def api_routes(workspace: Workspace, updater: Updater) -> flask.Blueprint:
    api = flask.Blueprint("api", __name__, url_prefix="/api")
    api.register_blueprint(people_routes(workspace, updater))
    api.register_blueprint(history_routes(workspace, updater))

    @api.get("/status")
    def status() -> dict[str, Any]:
        """`erased` says whether any of the images that the page is `showing` has gone."""
        linking, held = updater.is_linking, workspace.holdings()
        found, showing = summary.status(held), flask.request.args.get("showing", "")
        return found | {
            "notice": updater.notice or found["notice"],
            "next_command": next_command(held),
            "linking": linking,
            "change": held.last_change,
            "erased": not workspace.has_images(set(map(int, re.findall(r"\d{1,18}", showing)))),
        }

    def state(question: Question | None, after: Question | None, missing: str) -> dict[str, Any]:
        shown = Tracks(workspace.holdings(), questions.FRAMES).of
        found = {
            key: one and {"probe": shown(one.probe), "candidates": list(map(shown, one.candidates))}
            for key, one in (("question", question), ("after", after))
        }
        return found | {"missing": missing, "status": status()}

    def asking(question: Question | None) -> dict[str, Any]:
        if question:
            return state(question, questions.question_after(workspace, question), "")
        updater.hurry()
        return state(None, None, questions.missing(workspace))

    @api.get("/question")
    def question() -> dict[str, Any]:
        linked = not updater.is_linking
        found = asking(questions.question(workspace))
        found["status"]["linking"] |= not linked  # The question may be older than the links.
        return found

    def action_name() -> str:
        if not re.fullmatch(r"[\w-]{1,64}", action := field("action", str), re.ASCII):
            raise InputError("An answer needs a short action name.")
        return action

    def store_answer() -> None:
        """The `answer` is about the `candidates`. Those `rejected` beside them are different."""
        action, probe, word = action_name(), field("probe", int), field("answer", str)
        require_choice("answer", word, VOTES)
        said = [(n, VOTES[word]) for n in field("candidates", list)]
        said += [(n, DIFFERENT) for n in field("rejected", list, [])]
        if not said or len(dict(said).keys() - {probe}) < len(said):
            raise InputError("An answer needs a probe and other images, each named once.")
        questions.answer(workspace, action, probe, dict(said), decision())
        updater.note_answer()

    def take_back() -> Question | None:
        undone = questions.undo(workspace, field("action", str, ""))
        updater.note_answer()
        return undone

    @api.post("/answer")
    def answer() -> dict[str, Any]:
        """`showing` is the probe and candidates that the page has moved on to."""
        showing = field("showing", list, [])
        store_answer()
        return asking(questions.question(workspace, showing))

    @api.post("/dismiss")
    def dismiss() -> dict[str, Any]:
        edited(workspace, edits.dismiss, field("tracks", list), True, action_name())
        return asking(questions.question(workspace))

    @api.post("/undo")
    def undo() -> dict[str, Any]:
        showing, undone = field("showing", list, []), take_back()
        if undone and not showing:
            return asking(undone)
        return asking(questions.question(workspace, showing if undone else ()))

    @api.get("/audit")
    def audit() -> dict[str, Any]:
        held = workspace.holdings()
        return {"summary": audits.summary(held), "open": len(audits.open_questions(held))}

    @api.post("/audit")
    def start_audit() -> dict[str, Any]:
        workspace.start_audit()
        return audit()

    @api.get("/audit/question")
    def audit_question() -> dict[str, Any]:
        pairs = audits.open_questions(held := workspace.holdings())
        frames = Portraits(held).frames
        visible = (pair for pair in pairs if all(frames(held.place(x.id), 1) for x in pair))
        first = next((Question(probe, [other]) for probe, other in visible), None)
        missing = "" if first else questions.missing(workspace, pairs)
        return state(first, None, missing) | {"left": len(pairs)}

    @api.post("/audit/answer")
    def audit_answer() -> dict[str, Any]:
        store_answer()
        return audit_question()

    @api.post("/audit/undo")
    def audit_undo() -> dict[str, Any]:
        take_back()
        return audit_question()

    return api
