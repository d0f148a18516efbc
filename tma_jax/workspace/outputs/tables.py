"""What `identify` gives: a record for each track, and for each ID that changed."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from tma_jax.data.tables import write_table
from tma_jax.data.tracks import date_cell
from tma_jax.workspace.holdings import Holdings, person_id


class Track(NamedTuple):
    """A row of ids.csv: a track, or one part of a track that was cut.

    Attributes:
        camera: its name.
        track: the tracker's name for it.
        identity: the person's persistent ID, `person_N`.
        status: confirmed, match, unsure or new; or fragment or object if it is not counted.
        probability: that it belongs with the rest of its ID. For an unlinked track, that it
            shows someone new.
        name: the person's, or "".
        aliases: the IDs that were merged into this one, with spaces between them.
        delivery: the name of the data that it came with.
        start: its first frame number or time, if known.
        end: its last.
        start_date: `start` as text in UTC, if it is a date, and otherwise "".
        end_date: likewise for `end`.
    """

    camera: str
    track: str
    identity: str
    status: str
    probability: float
    name: str
    aliases: str
    delivery: str
    start: float | None
    end: float | None
    start_date: str
    end_date: str


class Change(NamedTuple):
    """A row of ids.changes.csv: a track whose ID is not the one that it had before.

    Attributes:
        camera: as in `Track`.
        track: likewise.
        delivery: likewise.
        before: its earlier ID.
        identity: its ID now.
        change: "merged" if the earlier ID is now an alias, or "moved" if other tracks keep it.
        start: as in `Track`. It tells the parts of a track apart.
    """

    camera: str
    track: str
    delivery: str
    before: str
    identity: str
    change: str
    start: float | None


def track_record(held: Holdings, place: int) -> Track:
    row, person, found = held.tracklets[place], int(held.ids[place]), held.identities
    start, end = row.start, row.end
    return Track(
        camera=row.camera,
        track=row.track or row.first_image,
        identity=person_id(person),
        status=str(found.status[place]),
        probability=round(float(found.probability[place]), 3),
        name=held.names.get(person, ""),
        aliases=" ".join(held.aliases.get(person, [])),
        delivery=held.deliveries[row.delivery],
        start=start,
        end=end,
        start_date=date_cell(start),
        end_date=date_cell(end),
    )


def changes(held: Holdings, earlier: Mapping[int, int]) -> list[Change]:
    """`earlier` has the IDs that some tracklets had before."""
    found = []
    for number in sorted(earlier.keys() & held.places.keys()):
        track, old = track_record(held, held.places[number]), earlier[number]
        if person_id(old) != track.identity:
            kind = "moved" if old in held.members else "merged"
            where = track.camera, track.track, track.delivery
            found.append(Change(*where, person_id(old), track.identity, kind, track.start))
    return found


def write_records(kind: type[Track | Change], records: Sequence[tuple], path: Path) -> None:
    def cell(field: str, value: object) -> object:
        return f"{value:.15g}" if field in ("start", "end") and value is not None else value

    write_table(path, kind._fields, (list(map(cell, kind._fields, row)) for row in records))
