"""The files of `identify`, and the list of what changed since each was last written."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from tma_jax.errors import InputError
from tma_jax.files import relative_path, user_path
from tma_jax.workspace.holdings import Holdings, OpenStore
from tma_jax.workspace.intake.recordings import Recording
from tma_jax.workspace.outputs import report, tables, visits
from tma_jax.workspace.outputs.tables import Change, Track
from tma_jax.workspace.outputs.tracker_files import write_tracker_file

_OUTPUTS_REMEMBERED = 100


def checked_table(out: str | Path) -> Path:
    if (table := user_path(out)).is_dir() or table.suffix.lower() in (".png", ".html"):
        raise InputError(f"The IDs need a CSV file, and {table} is not free for that.")
    return table


def _name(store: OpenStore, file: Path | None) -> str:
    return relative_path(file.resolve(), store.folder) if file else ""


def changes_since_written(store: OpenStore, table: Path | None) -> tuple[Holdings, list[Change]]:
    """For a table that is new, they are those since the last `identify`."""
    with store.reading() as records:
        held, reported = store.holdings_in(records), records.book.reported
        since = reported.get(
            _name(store, table) if table and table.exists() else "", reported.get("", 0)
        )
        earlier = records.ids_as_of(since)
    return held, tables.changes(held, earlier)


def remember_outputs(store: OpenStore, files: Sequence[Path]) -> None:
    """Before they are written, so that erasing can always name them."""
    with store.writing() as records:
        names = list(
            dict.fromkeys([*records.book.outputs, *(_name(store, file) for file in files)])
        )
        records.note(outputs=names[-_OUTPUTS_REMEMBERED:])


def note_reported(store: OpenStore, held: Holdings, table: Path | None) -> None:
    with store.writing() as records:
        book, names = records.book, {"", _name(store, table)}
        kept = {
            name: change for name, change in book.reported.items() if name in (*book.outputs, "")
        }
        # Without a change to any track, it stays as it is, and so does the log.
        due = [name for name in names if name not in kept or records.changed_since(kept[name])]
        records.note(reported=kept | dict.fromkeys(due, held.last_change))


def write_ids(
    store: OpenStore,
    held: Holdings,
    tracks: Sequence[Track],
    changes: Sequence[Change],
    recordings: Sequence[Recording],
    table: Path,
    visit_gap: float,
) -> list[Path]:
    endings = ".people.csv", ".visits.csv", ".png", ".html", ".changes.csv"
    people, stays, picture, page, changed = beside = [table.with_suffix(end) for end in endings]
    tracker_files = {table.with_name(f"{table.stem}.{one.camera}.txt"): one for one in recordings}
    remember_outputs(store, written := [table, *beside, *tracker_files])
    pictures, everyone = report.track_pictures(held), visits.all_visits(held, visit_gap)
    visits.write_people(held, everyone, people)
    visits.write_visits(held, everyone, stays)
    # Drawing takes most of the time of a run in which nothing is new.
    shown = (
        page.resolve(),
        tracks,
        changes,
        visit_gap,
        pictures,
        held.answers,
        held.book.audit,
        held.options,
    )
    digest = hashlib.sha256(repr(shown).encode()).hexdigest()
    if digest != held.book.last_report or not (page.exists() and picture.exists()):
        report.write_picture(held, pictures, picture)
        report.write_people_report(held, everyone, pictures, changes, page, store.progress)
        with store.writing() as records:
            records.note(last_report=digest)
    for file, recording in tracker_files.items():
        write_tracker_file(held, recording, file)
    tables.write_records(Change, changes, changed)
    tables.write_records(Track, tracks, table)
    return written
