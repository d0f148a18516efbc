"""What the page's routes share: reading a request, searching and paging, and showing a track."""

import unicodedata
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import flask

from tma_jax.errors import InputError
from tma_jax.labelling import questions
from tma_jax.storage.rows import Image
from tma_jax.workspace.holdings import Holdings
from tma_jax.workspace.outputs.captions import Captions, track_terms

FRAMES_IN_LISTS = 2
_PAGE = 20

Item = TypeVar("Item")


def field(name: str, kind: Any, default: Any = None) -> Any:
    body = flask.request.get_json()
    value: Any = body.get(name, default) if isinstance(body, dict) else None
    if type(value) is not kind or (kind is list and any(type(x) is not int for x in value)):
        raise InputError(f"The request needs {name!r}, of type {kind.__name__}.")
    return value


def one_page(items: list[Item]) -> tuple[list[Item], dict[str, Any]]:
    last = max(len(items) - 1, 0) // _PAGE
    number = min(max(flask.request.args.get("page", 0, int), 0), last)
    shown = items[number * _PAGE : (number + 1) * _PAGE]
    return shown, {"page": number, "pages": last + 1, "total": len(items)}


def _folded(text: str) -> str:
    """Without case, accents and spare spaces. macOS stores an accent apart from its letter."""
    if not text.isascii():
        letters = unicodedata.normalize("NFKD", text)
        text = "".join(letter for letter in letters if not unicodedata.combining(letter))
    return " ".join(text.casefold().split())


def searched(items: list[Item], terms_of: Callable[[Item], Sequence[str]]) -> list[Item]:
    """Those that match the request's search. An exact match leads, and so does an earlier term."""
    if not (wanted := _folded(flask.request.args.get("search", ""))):
        return items
    exact, partial = [], []
    for item in items:
        terms = list(map(_folded, terms_of(item)))
        if wanted in terms:
            exact.append((terms.index(wanted), item))
        elif any(wanted in term for term in terms):
            partial.append(item)
    return [item for _, item in sorted(exact, key=lambda found: found[0])] + partial


def search_terms(images: Sequence[Image]) -> list[str]:
    files = [image.name for image in images]
    return [*track_terms(images), *files, *(name.rpartition("/")[2] for name in files)]


def track_shower(held: Holdings, frames: int) -> Callable[[Image], dict[str, Any]]:
    """Gives the JSON of an image's track, with at most that many frames."""
    captions = Captions(held)

    def shown(image: Image) -> dict[str, Any]:
        pictures = [frame.id for frame in questions.frames(held, image, frames)]
        labels = {"id": image.id, "name": image.name, "track": image.track, "frames": pictures}
        return labels | captions.of(held.places[image.tracklet])._asdict()

    return shown
