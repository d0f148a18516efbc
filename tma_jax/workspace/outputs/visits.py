"""Who came, when, and for how long."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tma_jax.data.tables import write_table
from tma_jax.data.tracks import date_cell, is_date
from tma_jax.wording import counted
from tma_jax.workspace.holdings import Holdings, person_id

_PEOPLE = (
    *("identity", "name", "first_seen", "last_seen", "first_delivery", "last_delivery"),
    *("cameras", "tracks", "visits", "status", "seconds"),
)
_VISITS = ("identity", "name", "camera", "start", "end", "seconds", "delivery")


class Stay(NamedTuple):
    """The time from a first sighting to a last one, in one camera. NaN is unknown."""

    start: float
    end: float
    in_seconds: bool  # otherwise they may be frame numbers
    camera: str
    delivery: int


Visit = list[Stay]  # one for each camera


def _stay(held: Holdings, place: int) -> Stay:
    row = held.tracklets[place]
    if row.seconds:
        start, end = np.round(row.seconds, 2).tolist()
    else:
        start, end = held.span(place) or (math.nan, math.nan)
    return Stay(start, end, bool(row.seconds or is_date(start)), row.camera, row.delivery)


def visits_of(held: Holdings, person: int, gap: float) -> list[Visit]:
    """Dates share one clock. Without them, each delivery begins a new visit."""
    stays = [_stay(held, n) for n in held.members[person] if not held.tracklets[n].is_photo]
    dated = {stay.delivery for stay in stays if is_date(stay.start)}
    visits: list[dict[str, Stay]] = []
    latest: dict[int, float] = {}
    clocks = [-1 if stay.delivery in dated else stay.delivery for stay in stays]
    in_order = sorted(zip(clocks, stays, strict=True), key=lambda x: (x[0], not x[1].in_seconds, x))
    for clock, stay in in_order:
        if clock not in latest or (stay.in_seconds and stay.start - latest[clock] > gap):
            visits.append({})
        latest[clock] = np.fmax(latest.get(clock, -math.inf), stay.end)
        first = visits[-1].setdefault(stay.camera, stay)
        if stay.in_seconds == first.in_seconds:
            visits[-1][stay.camera] = first._replace(end=float(np.fmax(first.end, stay.end)))
    return [list(visit.values()) for visit in visits]


def all_visits(held: Holdings, gap: float) -> dict[int, list[Visit]]:
    """Of the IDs that count as people."""
    return {
        n: visits_of(held, n, gap) for n in sorted(held.members.keys() - held.not_people.keys())
    }


def headline(visits: Mapping[int, list[Visit]]) -> str:
    counts = [len(own) for own in visits.values() if own]
    returning = sum(count > 1 for count in counts)
    people, in_all = counted(len(counts), "person"), counted(sum(counts), "visit")
    return f"{people}, {returning} of them returning, in {in_all}"


def seconds_on_site(visits: Sequence[Visit]) -> float | None:
    """Each visit lasts from its first sighting to its last, in any camera. None is unknown."""
    timed = [[stay for stay in visit if stay.in_seconds] for visit in visits]
    lengths = [max(x.end for x in own) - min(x.start for x in own) for own in timed if own]
    return round(sum(lengths), 2) if lengths else None


def _time_cell(time: float) -> str:
    return "" if math.isnan(time) else date_cell(time) or f"{round(time, 2):.15g}"


def write_visits(held: Holdings, visits: Mapping[int, list[Visit]], path: Path) -> None:
    rows = [
        [
            *(
                person_id(person),
                held.names.get(person, ""),
                camera,
                _time_cell(start),
                _time_cell(end),
            ),
            *(round(end - start, 2) if in_seconds else "", held.deliveries[delivery]),
        ]
        for person, own in visits.items()
        for visit in own
        for start, end, in_seconds, camera, delivery in visit
    ]
    write_table(path, _VISITS, rows)


def _person_row(held: Holdings, person: int, visits: Sequence[Visit]) -> list:
    stays = [stay for visit in visits for stay in visit]
    dates = sorted(time for stay in stays for time in stay[:2] if is_date(time)) or [math.nan]
    tracks = [held.tracklets[n] for n in held.members[person] if not held.tracklets[n].is_photo]
    came = [held.deliveries[n] for n in sorted(row.delivery for row in tracks)] or [""]
    cameras = " | ".join(sorted({stay.camera for stay in stays} - {""}))
    status = ("enrolled", "new", "returning")[min(len(visits), 2)]
    who = person_id(person), held.names.get(person, "")
    when = date_cell(dates[0]), date_cell(dates[-1]), came[0], came[-1]
    return [*who, *when, cameras, len(tracks), len(visits), status, seconds_on_site(visits)]


def write_people(held: Holdings, visits: Mapping[int, list[Visit]], path: Path) -> None:
    write_table(path, _PEOPLE, (_person_row(held, *one) for one in visits.items()))


class Count(NamedTuple):
    delivery: str
    people: int
    new: int  # those who are in no earlier delivery


def delivery_counts(held: Holdings) -> list[Count]:
    present: dict[int, set[int]] = {}
    for row, person in zip(held.tracklets, held.ids.tolist(), strict=True):
        if not row.is_photo and person not in held.not_people:
            present.setdefault(row.delivery, set()).add(person)
    counts, earlier = [], set[int]()
    for number, people in sorted(present.items()):
        counts.append(Count(held.deliveries[number], len(people), len(people - earlier)))
        earlier |= people
    return counts
