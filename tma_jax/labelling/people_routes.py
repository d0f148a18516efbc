"""The routes of the People view, which shows the stored IDs. No edit here leads to linking."""

import functools
import time
import uuid
from typing import Any

import flask
import numpy as np

from tma_jax.data.pairs import DIFFERENT
from tma_jax.errors import InputError, StaleError
from tma_jax.evaluation.timeline import Timeline
from tma_jax.labelling import api, questions
from tma_jax.labelling.summary import Summary
from tma_jax.labelling.updater import Updater
from tma_jax.workspace import Workspace
from tma_jax.workspace.holdings import Holdings, grouped, person_id
from tma_jax.workspace.outputs.captions import Captions
from tma_jax.workspace.outputs.review import Person, review


def _timeline(timeline: Timeline) -> dict[str, Any]:
    lanes = [
        {"camera": camera, "marks": [mark._asdict() for mark in marks]}
        for camera, marks in timeline.lanes.items()
    ]
    return timeline._asdict() | {"lanes": lanes}


def _listing(held: Holdings) -> dict[str, Any]:
    found, people, captions = held.identities, review(held), Captions(held)
    shown, in_view = api.track_shower(held, api.FRAMES_IN_LISTS), held.in_view(time.time())

    @functools.cache
    def images_of() -> dict[int, list]:
        return grouped(held.images, held.ids[[held.places[x.tracklet] for x in held.images]])

    def terms(person: Person) -> list[str]:
        own = images_of()[int(held.ids[person.tracks[0]])]
        return [person.identity, person.name, *person.aliases, *api.search_terms(own)]

    def track(place: int, person: Person) -> dict[str, Any]:
        return shown(held.image(held.tracklets[place].id)) | {
            "status": str(found.status[place]),
            "probability": float(found.probability[place]),
            "doubtful": place in person.doubtful,
            "pictures": held.tracklets[place].images,
        }

    def described(person: Person) -> dict[str, Any]:
        tracks, match = captions.in_order(person.tracks), person.match
        return {
            "id": person.identity,
            "name": person.name,
            "aliases": person.aliases,
            "confirmed": bool(np.all(found.status[tracks] == "confirmed")),
            "in_view": bool(in_view[tracks].any()),
            "tracks": [track(place, person) for place in tracks],
            "finding": person.finding,
            "advice": person.advice,
            "match": match
            and {"id": match.identity, "track": shown(held.image(held.tracklets[match.track].id))},
            "timelines": list(map(_timeline, captions.timelines(tracks, person.doubtful))),
        }

    if (wanted := flask.request.args.get("track", type=int)) is not None:
        people = [one for one in people if held.places.get(wanted) in one.tracks]
    rows, paging = api.one_page(api.searched(people, terms))
    return paging | {"people": list(map(described, rows))}


def _ids(held: Holdings, tracks: list[int]) -> set[int]:
    return {int(held.ids[held.place(number)]) for number in tracks}


def _shown_tracks(held: Holdings, field: str, default: list[int] | None = None) -> list[int]:
    """An edit of what was shown as one person must not overwrite a split made since."""
    if not (tracks := api.field(field, list, default)) and default is None:
        raise InputError("Tick some tracks first.")
    if len(_ids(held, tracks)) > 1:
        raise StaleError("This person has been split since. Check the tracks and try again.")
    return tracks


def people_routes(workspace: Workspace, summary: Summary, updater: Updater) -> flask.Blueprint:
    routes = flask.Blueprint("people", __name__)

    @routes.get("/people")
    def people() -> dict[str, Any]:
        updater.hurry(wait="again" not in flask.request.args)
        return _listing(workspace.holdings())

    @routes.post("/people/<any(join, split, part, name):action>")
    def edit(action: str) -> dict[str, Any]:
        """Returns the IDs that the tracks have afterwards."""
        held = workspace.holdings()
        tracks, others = _shown_tracks(held, "tracks"), _shown_tracks(held, "others", [])
        person = held.image(tracks[0]).name  # An ID would not do, since a name may look like it.
        if action == "name" and (name := api.field("name", str)).strip():
            workspace.name(person, name)
        elif action == "name":
            workspace.remove_name(person)
        else:
            with summary.answering():
                if action == "part":
                    questions.answer(workspace, uuid.uuid4().hex, [tracks[0], *others], DIFFERENT)
                else:
                    (workspace.join if action == "join" else workspace.split)([*tracks, *others])
        return {"ids": list(map(person_id, sorted(_ids(workspace.holdings(), tracks))))}

    @routes.post("/people/erase")
    def erase() -> dict[str, Any]:
        tracks = _shown_tracks(held := workspace.holdings(), "tracks")
        if not api.field("whole", bool, False):
            return {"report": workspace.erase_tracks(tracks).report}
        if len(held.members[min(_ids(held, tracks))]) > len(tracks):
            raise StaleError("This person has gained tracks since. Check them and try again.")
        return {"report": workspace.erase(held.image(tracks[0]).name).report}

    return routes
