"""The files of `identify`, and the list of what changed since each was last written."""

import hashlib
import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from tma_jax.errors import InputError
from tma_jax.storage.recordings import StoredRecording
from tma_jax.storage.rows import StoredOutput
from tma_jax.workspace.holdings import Holdings, OpenStore
from tma_jax.workspace.outputs import listing, rendering, report, tables, visits
from tma_jax.workspace.outputs.tables import Change, Track
from tma_jax.workspace.outputs.tracker_files import write_tracker_file

_BESIDE = ".people.csv", ".visits.csv", ".png", ".html", ".changes.csv"
Rows = tuple[list[Track], list[Change]]


class Outputs(NamedTuple):
    tables: list[Path]  # as `files_of` gives them, or none
    recordings: list[StoredRecording]  # one for each tracker's file
    video: Path | None
    filmed: StoredRecording | None

    @property
    def files(self) -> list[Path]:
        return [*self.tables, self.video] if self.video else self.tables


def files_of(table: Path, cameras: Iterable[str]) -> list[Path]:
    """The table, the files beside it, and then each camera's tracker's file."""
    if table.is_dir() or table.suffix.lower() in (".png", ".html"):
        raise InputError(f"The IDs need a CSV file, and {table} is not free for that.")
    trackers = (table.with_name(f"{table.stem}.{camera}.txt") for camera in cameras)
    return [table, *map(table.with_suffix, _BESIDE), *trackers]


def planned(store: OpenStore, table: Path | None, video: Path | None, camera: str) -> Outputs:
    """Refuses a mistake before any work is done."""
    with store.reading() as records:
        recordings = records.recordings.latest()
    files = files_of(table, (one.camera for one in recordings)) if table else []
    filmed = rendering.recording_for(store, recordings, camera, video) if video else None
    outputs = Outputs(files, recordings, video, filmed)
    listing.require_writable(store, outputs.files)
    return outputs


def _note_written(
    held: Holdings, files: Sequence[Path], recording: StoredRecording | None = None
) -> None:
    number, last = recording.id if recording else None, int(held.numbers.max(initial=0))
    with held.store.writing() as records:
        digest = listing.shown(records, held, number, last)
        for file in files:
            records.put_output(StoredOutput(held.store.relative(file), number, last, digest))


def _videos(held: Holdings, *, current: bool) -> list[Path]:
    """Those that were rendered and still exist, the latest last."""
    with held.store.reading() as records:
        stale = listing.stale_outputs(records, held) if current else []
        files = [held.store.locate(one.path) for one in records.outputs() if one.recording]
    return [x for x in files if x.suffix.lower() == ".mp4" and x.exists() and x not in stale]


def _write_report(
    store: OpenStore, held: Holdings, rows: Rows, everyone: report.Visits, table: Path
) -> None:
    """Drawing takes most of the time of a run in which nothing is new, so it is then left out."""
    picture, page = table.with_suffix(".png"), table.with_suffix(".html")
    pictures, videos, book = report.track_pictures(held), _videos(held, current=True), held.book
    about = page.resolve(), book.visit_gap, book.audit, held.options, held.answers
    digest = hashlib.sha256(repr((about, rows, pictures, videos)).encode()).hexdigest()
    if digest != book.last_report or not (page.exists() and picture.exists()):
        report.write_picture(held, pictures, picture)
        report.write_people_report(
            held,
            everyone,
            pictures,
            rows[1],
            page,
            store.progress,
            visit_gap=book.visit_gap,
            videos=videos,
        )
        with store.writing() as records:
            records.note(last_report=digest)


def _write_tables(store: OpenStore, held: Holdings, rows: Rows, outputs: Outputs) -> None:
    table, people, stays, _, _, changes, *trackers = outputs.tables
    everyone = visits.all_visits(held, held.book.visit_gap)
    visits.write_people(held, everyone, people)
    visits.write_visits(held, everyone, stays)
    _write_report(store, held, rows, everyone, table)
    for file, recording in zip(trackers, outputs.recordings, strict=True):
        write_tracker_file(held, recording, file)
        _note_written(held, [file], recording)
    tables.write_records(Change, rows[1], changes)
    tables.write_records(Track, rows[0], table)
    _note_written(held, outputs.tables[: 1 + len(_BESIDE)])


def _note_reported(store: OpenStore, held: Holdings, table: Path | None) -> None:
    with store.writing() as records:
        reported, names = records.book.reported, {"", store.relative(table) if table else ""}
        # Without a change to any track, it stays as it is, and so does the log.
        due = [x for x in names if x not in reported or records.changed_since(reported[x])]
        records.note(reported=reported | dict.fromkeys(due, held.last_change))
        if table:
            records.note(last_table=store.relative(table))


def write_ids(store: OpenStore, outputs: Outputs) -> tuple[list[Track], list[Change], list[Path]]:
    """Returns the tracks, their changes, and the earlier outputs that are now stale.

    For a table that is new, the changes are those since the last `identify`.
    """
    table, reported = next(iter(outputs.tables), None), store.book().reported
    name = store.relative(table) if table and table.exists() else ""
    since = reported.get(name, reported.get("", 0))

    def write() -> tuple[Holdings, Rows]:
        with store.reading() as records:
            held, earlier = store.holdings_in(records), records.ids_as_of(since)
        tracks = [tables.track_record(held, place) for place in range(len(held.tracklets))]
        rows = tracks, tables.changes(held, earlier)
        if outputs.video and outputs.filmed:
            rendering.render(held, outputs.filmed, outputs.video, store.progress)
            _note_written(held, [outputs.video], outputs.filmed)
        if table:
            _write_tables(store, held, rows, outputs)
        return held, rows

    with listing.being_written(store, outputs.files, reader=False):
        held, rows = listing.without_the_erased(store, write)
    _note_reported(store, held, table)
    with store.reading() as records:
        return *rows, listing.stale_outputs(records, held)


def next_command(held: Holdings) -> str:
    """The one that writes the latest table and the latest video again."""
    store, last_table = held.store, held.book.last_table
    table = store.locate(last_table) if last_table else "ids.csv"
    words = ["--workspace", store.folder, "--out", table]
    if videos := _videos(held, current=False):
        words += ["--render", videos[-1]]
    return f"tma identify {shlex.join(map(str, words))}"
