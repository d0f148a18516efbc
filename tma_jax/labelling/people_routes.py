"""The routes of the People view, which shows the stored IDs. No edit here leads to linking."""

import functools
import itertools
import time
from typing import Any

import flask
import numpy as np

from tma_jax.errors import InputError, StaleError
from tma_jax.evaluation.timeline import Timeline
from tma_jax.labelling import api
from tma_jax.labelling.updater import Updater
from tma_jax.workspace import Workspace
from tma_jax.workspace.corrections import edits
from tma_jax.workspace.corrections.conflicts import ASK, Conflict, ConflictError, conflicts
from tma_jax.workspace.holdings import DISMISSED, Holdings, grouped, person_id
from tma_jax.workspace.outputs.portraits import Portraits
from tma_jax.workspace.outputs.review import Person, Review

_CARDS_PER_PAGE, _DUPLICATES_SHOWN = 60, 8


def _timeline(timeline: Timeline) -> dict[str, Any]:
    lanes = [
        {"camera": camera, "marks": [mark._asdict() for mark in marks]}
        for camera, marks in timeline.lanes.items()
    ]
    return timeline._asdict() | {"lanes": lanes}


class _Listing:
    """The overview, or for a search the people with all their tracks."""

    def __init__(self, held: Holdings):
        self._held, self._review = held, Review(held)
        self._tracks = api.Tracks(held, api.FRAMES_IN_LISTS)
        self._in_view = set(held.ids[held.in_view(time.time())].tolist())

    @functools.cached_property
    def _images(self) -> dict[int, list]:
        held = self._held
        return grouped(held.images, held.ids[[held.places[x.tracklet] for x in held.images]])

    def _terms(self, person: Person) -> list[str]:
        own = api.search_terms(self._images.get(person.number, []))
        return [person.identity, person.name, *person.aliases, *own]

    def _cards(self, people: list[Person]) -> list[dict[str, Any]]:
        portraits = self._tracks.portraits.of_people([person.number for person in people])
        return [
            {
                "id": person.identity,
                "name": person.name,
                "portrait": self._tracks.at(portrait),
                "size": len(person.tracks),
                "in_view": person.number in self._in_view,
                "counted": person.is_counted,
                "doubtful": person.is_doubtful,
                "remark": person.remark,
            }
            for person, portrait in zip(people, portraits, strict=True)
        ]

    def _details(self, person: Person) -> dict[str, Any]:
        found, captions = self._held.identities, self._tracks.captions
        places = captions.in_order(person.tracks)
        self._tracks.portraits.read(places)
        tracks = [
            self._tracks.at(place)
            | {
                "status": str(found.status[place]),
                "probability": float(found.probability[place]),
                "doubtful": place in person.weakest,
                "pictures": self._held.tracklets[place].images,
            }
            for place in places
        ]
        return {
            "aliases": person.aliases,
            "confirmed": bool(np.all(found.status[places] == "confirmed")),
            "dismissed": person.status == DISMISSED,
            "tracks": tracks,
            "finding": person.finding,
            "advice": person.advice,
            "timelines": list(map(_timeline, captions.timelines(places, person.weakest))),
        }

    def _duplicates(self) -> list[list[dict[str, Any]]]:
        """The likeliest pairs that can be judged by their pictures."""
        people = self._review.people
        pairs = (self._cards([people[a], people[b]]) for a, b, _ in self._review.duplicates)
        clear = (pair for pair in pairs if not any(card["portrait"]["unclear"] for card in pair))
        return list(itertools.islice(clear, _DUPLICATES_SHOWN))

    def reply(self, search: str, only: str) -> dict[str, Any]:
        everyone = self._review.people
        people = sorted(
            everyone.values(),
            key=lambda one: (one.number not in self._in_view, not one.is_counted, one.number),
        )
        if only:
            people = [
                x for x in people if (x.is_doubtful if only == "doubtful" else not x.is_counted)
            ]
        found = {"searched": bool(search), "newest": int(self._held.numbers.max(initial=0))}
        if search:
            rows, paging = api.one_page(api.searched(people, self._terms))
            cards = zip(self._cards(rows), map(self._details, rows), strict=True)
            return found | paging | {"people": [card | details for card, details in cards]}
        rows, paging = api.one_page(people, _CARDS_PER_PAGE)
        duplicates = [] if only == "uncounted" or paging["page"] else self._duplicates()
        return found | paging | {"people": self._cards(rows), "duplicates": duplicates}


def _ticked() -> list[int]:
    if not (tracks := api.field("tracks", list)):
        raise InputError("Tick some tracks first.")
    return tracks


def _name(workspace: Workspace, track: int, text: str) -> dict[str, Any]:
    """A name that is in use, in any spelling, merges two people. So the user is asked first."""
    held = workspace.holdings()
    person, name = int(held.ids[held.place(track)]), edits.checked_name(text) if text else ""
    alike = [n for n, other in held.names.items() if api.folded(other) == api.folded(name)]
    if not (namesakes := sorted(set(alike) - {person}, key=lambda n: held.names[n] != name)):
        return api.edited(workspace, edits.name, person, name)
    places = [*Portraits(held).of_people(namesakes[:1]), held.place(track)]
    pair = held.numbers[places].tolist()
    if api.decision() == ASK:
        reason = f"{held.names[namesakes[0]]} is the name of {person_id(namesakes[0])}."
        in_use = Conflict(f"{reason} One name makes the two one person.", *pair)
        raise ConflictError([in_use, *conflicts(held, places, ())])
    return api.edited(workspace, edits.merge, pair, api.decision())


def _erase(workspace: Workspace, tracks: list[int]) -> list[str]:
    """A whole person goes with the tracks that a camera has added since they were listed."""
    held = workspace.holdings()
    places = list(map(held.place, tracks))
    if len(set(held.ids[places].tolist())) > 1:
        raise StaleError("This person has been split since. Check the tracks and try again.")
    if not api.field("whole", bool, False):
        return workspace.erase_tracks(tracks).report
    unseen = held.ids == held.ids[places[0]]
    unseen[places] = False
    if (unseen & (held.numbers <= api.field("newest", int)) & ~held.in_view(time.time())).any():
        raise StaleError("Other tracks have joined this person since. Check them and try again.")
    # An ID would not do, since a name may look like it.
    return workspace.erase(held.image(tracks[0]).name).report


def people_routes(workspace: Workspace, updater: Updater) -> flask.Blueprint:
    routes = flask.Blueprint("people", __name__, url_prefix="/people")

    @routes.get("")
    def people() -> dict[str, Any]:
        wanted = flask.request.args
        updater.hurry(wait="again" not in wanted)
        listing = _Listing(workspace.holdings())
        return listing.reply(wanted.get("search", "").strip(), wanted.get("only", ""))

    @routes.post("/merge")
    def merge() -> dict[str, Any]:
        return api.edited(workspace, edits.merge, _ticked(), api.decision())

    @routes.post("/<any(split, part, confirm, dismiss):action>")
    def edit(action: str) -> dict[str, Any]:
        return api.edited(workspace, getattr(edits, action), _ticked())

    @routes.post("/count")
    def count_again() -> dict[str, Any]:
        return api.edited(workspace, edits.dismiss, _ticked(), False)

    @routes.post("/name")
    def name() -> dict[str, Any]:
        return _name(workspace, _ticked()[0], api.field("name", str).strip())

    @routes.post("/erase")
    def erase() -> dict[str, Any]:
        return {"report": _erase(workspace, _ticked())}

    return routes
