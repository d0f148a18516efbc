"""The labelling page's server, for this machine's browser only."""

import contextlib
import errno
import logging
import mimetypes
import socket
import sqlite3
from collections.abc import Callable
from typing import Any

import flask
import waitress
from werkzeug.exceptions import HTTPException

from tma_jax.data.images import thumbnail
from tma_jax.errors import InputError, StaleError
from tma_jax.labelling.api import conflicts_of
from tma_jax.labelling.routes import api_routes
from tma_jax.labelling.updater import Updater
from tma_jax.workspace import Workspace
from tma_jax.workspace.corrections.conflicts import ConflictError

MAX_REQUEST_BYTES = 16_384
_SHOWN_PIXELS = 768
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'; base-uri 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def _remedy(error: Exception) -> str:
    """Blank where the error's own words are all that is known."""
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    number = getattr(error, "errno", None)
    if code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
        return "Another program, such as a database viewer or a backup, has locked it. Close that."
    if code == sqlite3.SQLITE_FULL or number == errno.ENOSPC:
        return "Free some disk space."
    if code in (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN) or number == errno.EACCES:
        return "Check that its folder is still there, and that you may write to it."
    return ""


def create_app(workspace: Workspace, updater: Updater) -> flask.Flask:
    # Windows takes these types from its registry, where other programs change them.
    mimetypes.add_type("text/javascript", ".js")
    mimetypes.add_type("text/css", ".css")
    app, token = flask.Flask(__name__), workspace.holdings().store.token()
    app.config.update(
        MAX_CONTENT_LENGTH=MAX_REQUEST_BYTES, TRUSTED_HOSTS=["127.0.0.1", "localhost"]
    )

    @app.before_request
    def refuse_other_sites() -> None:
        request = flask.request
        own = f"http://{request.host}"
        foreign = request.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin")
        # A link from elsewhere may open the page, which holds no data of its own.
        if request.headers.get("Origin", own) != own or (foreign and request.path != "/"):
            flask.abort(403, "Requests from other sites are refused.")

    @app.before_request
    def refuse_other_workspaces() -> None:
        """A tab may outlive its server, and another workspace numbers its images alike."""
        if flask.request.args.get("workspace", token) != token:
            flask.abort(410, "Another workspace now runs at this address. Reload the page.")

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
        if isinstance(error, ConflictError):
            return conflicts_of(workspace.holdings(), error), 409
        if isinstance(error, InputError):
            return {"error": str(error)}, 409 if isinstance(error, StaleError) else 400
        return {"error": f"The workspace cannot be used ({error}). {_remedy(error)}".strip()}, 507

    @app.get("/")
    def page() -> flask.Response:
        return app.send_static_file("index.html")

    @app.get("/api/workspace")
    def which_workspace() -> dict[str, str]:
        """It reads nothing, so it answers for as long as the server is up."""
        return {"workspace": token}

    @app.get("/images/<int:image_id>")
    def picture(image_id: int) -> flask.Response:
        try:
            content = thumbnail(workspace.picture(image_id), _SHOWN_PIXELS)
        except StaleError as error:
            flask.abort(404, str(error))
        return flask.Response(content, mimetype="image/jpeg")

    app.register_blueprint(api_routes(workspace, updater))
    return app


def _listener(port: int) -> socket.socket:
    """Waitress would set SO_REUSEADDR, which on Windows lets two servers share a port."""
    listener = socket.socket()
    listener.setsockopt(
        socket.SOL_SOCKET, getattr(socket, "SO_EXCLUSIVEADDRUSE", socket.SO_REUSEADDR), 1
    )
    listener.bind(("127.0.0.1", port))
    listener.listen()
    return listener


def serve(app: flask.Flask, port: int, announce: Callable[[str], None]) -> None:
    """Serves on loopback until interrupted. Port 0 takes any free one."""
    try:
        listener = _listener(port)
    except (OSError, ValueError, OverflowError) as error:
        raise InputError(
            f"Cannot listen on port {port} ({error}); choose another --port."
        ) from error
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # A page of pictures fills it.
    server: Any = waitress.create_server(
        app, sockets=[listener], threads=8, max_request_body_size=MAX_REQUEST_BYTES
    )
    with contextlib.suppress(KeyboardInterrupt):
        announce(f"http://127.0.0.1:{listener.getsockname()[1]}/")
        server.run()
    server.close()
