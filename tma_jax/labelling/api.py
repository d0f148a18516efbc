"""What the page's routes share: reading a request, searching, paging, editing and showing."""

import unicodedata
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import flask

from tma_jax.errors import InputError, require_choice
from tma_jax.storage.rows import Image
from tma_jax.workspace import Workspace
from tma_jax.workspace.corrections import history
from tma_jax.workspace.corrections.conflicts import ASK, LEAVE_OUT, MERGE, ConflictError
from tma_jax.workspace.holdings import Holdings, person_id
from tma_jax.workspace.outputs.captions import Captions, track_terms
from tma_jax.workspace.outputs.portraits import Portraits

FRAMES_IN_LISTS = 2
_PAGE, _CONFLICTS_SHOWN = 20, 10

Item = TypeVar("Item")


def field(name: str, kind: Any, default: Any = None) -> Any:
    body = flask.request.get_json()
    value: Any = body.get(name, default) if isinstance(body, dict) else None
    if type(value) is not kind or (kind is list and any(type(x) is not int for x in value)):
        raise InputError(f"The request needs {name!r}, of type {kind.__name__}.")
    return value


def decision() -> str:
    """What the user has chosen to do about a conflict."""
    require_choice("decided", decided := field("decided", str, ASK), (ASK, MERGE, LEAVE_OUT))
    return decided


def one_page(items: list[Item], size: int = _PAGE) -> tuple[list[Item], dict[str, Any]]:
    last = max(len(items) - 1, 0) // size
    number = min(max(flask.request.args.get("page", 0, int), 0), last)
    shown = items[number * size : (number + 1) * size]
    return shown, {"page": number, "pages": last + 1, "total": len(items)}


def folded(text: str) -> str:
    """Without case, accents and spare spaces. macOS stores an accent apart from its letter."""
    if not text.isascii():
        letters = unicodedata.normalize("NFKD", text)
        text = "".join(letter for letter in letters if not unicodedata.combining(letter))
    return " ".join(text.casefold().split())


def searched(items: list[Item], terms_of: Callable[[Item], Sequence[str]]) -> list[Item]:
    """Those that match the request's search. An exact match leads, and so does an earlier term."""
    if not (wanted := folded(flask.request.args.get("search", ""))):
        return items
    exact, partial = [], []
    for item in items:
        terms = list(map(folded, terms_of(item)))
        if wanted in terms:
            exact.append((terms.index(wanted), item))
        elif any(wanted in term for term in terms):
            partial.append(item)
    return [item for _, item in sorted(exact, key=lambda found: found[0])] + partial


def search_terms(images: Sequence[Image]) -> list[str]:
    files = [image.name for image in images]
    return [*track_terms(images), *files, *(name.rpartition("/")[2] for name in files)]


def edited(workspace: Workspace, edit: Callable[..., object], *arguments: Any) -> dict[str, Any]:
    """Runs a function of `edits`, and says what it did."""
    store = workspace.holdings().store
    with store.writing() as records:
        before = records.history.latest()
        edit(store, records, *arguments)
        if (number := records.history.latest()) == before:
            return {"said": "Nothing has changed.", "number": None}
        return {"said": history.content_of(records, number)["description"], "number": number}


class Tracks:
    """Gives tracks as JSON, each with at most that many of its clearest frames."""

    def __init__(self, held: Holdings, frames: int):
        self._held, self._frames = held, frames
        self.captions, self.portraits = Captions(held), Portraits(held)

    def at(self, place: int) -> dict[str, Any]:
        row = self._held.tracklets[place]
        return self.captions.of(place)._asdict() | {
            "id": row.id,
            "name": row.first_image,
            "track": row.track,
            "person": person_id(self._held.ids[place]),
            "unclear": not self.portraits.is_clear(place),
            "frames": [image.id for image in self.portraits.frames(place, self._frames)],
        }

    def of(self, image: Image) -> dict[str, Any]:
        return self.at(self._held.place(image.id)) | {"id": image.id, "name": image.name}


def conflicts_of(held: Holdings, error: ConflictError) -> dict[str, Any]:
    tracks = Tracks(held, FRAMES_IN_LISTS)
    shown = [
        {"reason": reason, "pair": [tracks.at(held.place(n)) for n in pair], "leaving": leaving}
        for reason, *pair, leaving in error.conflicts[:_CONFLICTS_SHOWN]
    ]
    return {"error": str(error), "conflicts": shown, "more": len(error.conflicts) - len(shown)}
