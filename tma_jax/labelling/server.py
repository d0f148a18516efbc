"""The labelling page and its JSON routes, for this machine's browser only."""

import contextlib
import re
import sqlite3
from collections.abc import Callable
from typing import Any

import flask
import waitress
from werkzeug.exceptions import HTTPException

from tma_jax.data.images import thumbnail
from tma_jax.errors import InputError
from tma_jax.labelling.session import VOTES, Question, Session
from tma_jax.labelling.updater import Updater
from tma_jax.storage.workspace import Image

MAX_REQUEST_BYTES = 16_384
_SHOWN_PIXELS = 768
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'; base-uri 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def _field(name: str, kind: Any, default: Any = None) -> Any:
    body = flask.request.get_json()
    value: Any = body.get(name, default) if isinstance(body, dict) else None
    if type(value) is not kind or (kind is list and any(type(x) is not int for x in value)):
        raise InputError(f"The request needs {name!r}, of type {kind.__name__}.")
    return value


def _shown(image: Image) -> dict[str, Any]:
    return {"id": image.id, "name": image.name, "camera": image.camera}


def create_app(session: Session) -> flask.Flask:
    app = flask.Flask(__name__)
    app.config.update(
        MAX_CONTENT_LENGTH=MAX_REQUEST_BYTES, TRUSTED_HOSTS=["127.0.0.1", "localhost"]
    )

    def state(question: Question | None) -> dict[str, Any]:
        shown = question and {
            "probe": _shown(question.probe),
            "candidates": [_shown(image) for image in question.candidates],
        }
        return {"question": shown, "status": session.status()}

    @app.before_request
    def refuse_other_sites() -> None:
        request = flask.request
        own = f"http://{request.host}"
        foreign = request.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin")
        # A link from elsewhere may open the page, which holds no data of its own.
        if request.headers.get("Origin", own) != own or (foreign and request.path != "/"):
            flask.abort(403, "Requests from other sites are refused.")

    @app.after_request
    def add_headers(response: flask.Response) -> flask.Response:
        response.headers.update(_HEADERS)
        return response

    @app.errorhandler(HTTPException)
    @app.errorhandler(InputError)
    @app.errorhandler(OSError)
    @app.errorhandler(sqlite3.Error)
    def explain(error: Exception) -> tuple[dict[str, Any], int]:
        if isinstance(error, HTTPException):
            return {"error": error.description}, error.code or 500
        if isinstance(error, InputError):
            return {"error": str(error)}, 400
        return {"error": f"The workspace cannot be written ({error}). Free some disk space."}, 507

    @app.get("/")
    def page() -> flask.Response:
        return app.send_static_file("index.html")

    @app.get("/images/<int:image_id>")
    def picture(image_id: int) -> flask.Response:
        try:
            content = thumbnail(session.workspace.file(session.image(image_id)), _SHOWN_PIXELS)
        except InputError as error:
            flask.abort(404, str(error))
        return flask.Response(content, mimetype="image/jpeg")

    @app.get("/api/status")
    def status() -> dict[str, Any]:
        return session.status()

    @app.get("/api/question")
    def question() -> dict[str, Any]:
        return state(session.question())

    @app.post("/api/answer")
    def answer() -> dict[str, Any]:
        action, vote = _field("action", str), VOTES.get(_field("answer", str))
        if vote is None or not re.fullmatch(r"[\w-]{1,64}", action, re.ASCII):
            raise InputError("An answer is same, different or unsure, with a short action name.")
        probe = session.image(_field("probe", int))
        candidates = [session.image(number) for number in _field("candidates", list)]
        rest = [session.image(number) for number in _field("rest", list, [])]
        session.answer(action, probe, candidates, vote)
        return state(session.question(Question(probe, rest) if vote < 1 else None))

    @app.post("/api/undo")
    def undo() -> dict[str, Any]:
        return state(session.undo(_field("action", str, "")) or session.question())

    return app


def serve(session: Session, port: int, announce: Callable[[str], None]) -> None:
    """Serves on loopback until interrupted. Port 0 takes any free one."""
    try:
        server: Any = waitress.create_server(
            create_app(session),
            host="127.0.0.1",
            port=port,
            threads=8,
            max_request_body_size=MAX_REQUEST_BYTES,
        )
    except (OSError, ValueError, OverflowError) as error:
        raise InputError(
            f"Cannot listen on port {port} ({error}); choose another --port."
        ) from error
    session.question()  # The first one is the slow one.
    updater = Updater(session)
    updater.start()
    with contextlib.suppress(KeyboardInterrupt):
        announce(f"http://127.0.0.1:{server.effective_port}/")
        server.run()
    server.close()
    updater.stop()
