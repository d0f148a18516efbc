"""The workspace's SQLite file: its schema, its version and its transactions."""

import contextlib
import sqlite3
import urllib.parse
from collections.abc import Iterator
from pathlib import Path

from tma_jax.errors import InputError

_VERSION_1 = """
CREATE TABLE images (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL UNIQUE,
    path TEXT NOT NULL,  -- relative to the workspace
    digest TEXT NOT NULL,  -- SHA-256 of the file
    camera TEXT NOT NULL,
    identity TEXT NOT NULL
);
CREATE TABLE answers (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    token TEXT NOT NULL UNIQUE,  -- makes a repeated delivery harmless
    action TEXT NOT NULL,  -- what one undo takes back
    first INTEGER NOT NULL REFERENCES images ON DELETE CASCADE,
    second INTEGER NOT NULL REFERENCES images ON DELETE CASCADE,
    vote INTEGER NOT NULL CHECK (vote IN (1, -1, 0)),  -- same, different, unsure
    created TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP
);
CREATE TABLE models (
    number INTEGER PRIMARY KEY,
    answers INTEGER NOT NULL,
    last_image INTEGER NOT NULL,  -- it was fitted on no image with a higher id
    created TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP
);
CREATE TABLE erased (digest TEXT PRIMARY KEY);
CREATE TABLE settings (key TEXT PRIMARY KEY, value TEXT NOT NULL);  -- values are JSON
"""
# Adds tracks. The identity -1 means unlabelled, so a model that took it for a person is stale.
_VERSION_2 = """
DELETE FROM settings WHERE key = 'fitted_revision' AND '-1' IN (SELECT identity FROM images);
UPDATE images SET identity = '' WHERE identity = '-1';
CREATE TABLE deliveries (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL,
    created REAL NOT NULL DEFAULT (strftime('%s', 'now'))  -- seconds since 1970
);
INSERT INTO deliveries (id, name) VALUES (0, '');
-- Images with one delivery, camera, track and part are one track. Without a track, each is one.
ALTER TABLE images ADD delivery INTEGER NOT NULL DEFAULT 0;
ALTER TABLE images ADD track TEXT NOT NULL DEFAULT '';
ALTER TABLE images ADD part INTEGER NOT NULL DEFAULT 0;  -- differs across a cut
ALTER TABLE images ADD time REAL;
ALTER TABLE images ADD box TEXT NOT NULL DEFAULT '';  -- left, top, width and height
CREATE TABLE guesses (
    first INTEGER NOT NULL REFERENCES images ON DELETE CASCADE,
    second INTEGER NOT NULL REFERENCES images ON DELETE CASCADE,
    probability REAL NOT NULL,
    reported INTEGER NOT NULL  -- ids were handed out on it
);
CREATE INDEX guesses_by_first ON guesses (first);
CREATE INDEX guesses_by_second ON guesses (second);
CREATE TABLE vectors (  -- the user's own, as little-endian float32
    image INTEGER PRIMARY KEY REFERENCES images ON DELETE CASCADE,
    vector BLOB NOT NULL
);
CREATE TABLE ids (image INTEGER PRIMARY KEY REFERENCES images ON DELETE CASCADE);  -- handed out
"""
# Keeps IDs apart from the links, since an ID may outlast the link that first gave it.
_VERSION_3 = """
ALTER TABLE images ADD arrived REAL NOT NULL DEFAULT 0;  -- seconds since 1970
UPDATE images SET arrived = (SELECT created FROM deliveries WHERE id = delivery);
ALTER TABLE images ADD person INTEGER;  -- the N of the person_N that it was last given
CREATE TABLE issued (  -- every ID so far, and an image that had it
    id INTEGER PRIMARY KEY,
    image INTEGER REFERENCES images ON DELETE SET NULL
);
CREATE INDEX issued_by_image ON issued (image);
INSERT INTO issued SELECT image, image FROM ids;
DROP TABLE ids;
ALTER TABLE erased ADD expired_time REAL;  -- the date for which it was forgotten, if any
ALTER TABLE models ADD subspace_of TEXT;  -- models of one descriptor share a PCA subspace
INSERT INTO settings SELECT 'made_before_repair', 'true' FROM images LIMIT 1;
"""
# Stores who is who by tracklet, with a log of changes. `earlier.workspaces` completes this step.
_VERSION_4 = """
CREATE TABLE tracklets (  -- a stretch of one track that shows one person
    id INTEGER PRIMARY KEY,  -- that of its first image
    person INTEGER,  -- the N of person_N; unset until it has been linked
    probability REAL NOT NULL DEFAULT 1,
    kind TEXT NOT NULL DEFAULT '',  -- or 'object', or 'photo' for an enrolled one
    start REAL,  -- this and the next two are set where all its boxes are known
    end REAL,
    path BLOB,  -- rows of seconds, left, top, width and height, as little-endian float64
    in_view_until REAL NOT NULL DEFAULT 0  -- seconds since 1970; a live stream renews it
);
CREATE INDEX tracklets_by_person ON tracklets (person);
CREATE TEMP TABLE firsts (image INTEGER PRIMARY KEY, first INTEGER);
INSERT INTO firsts SELECT id, iif(track = '', id, min(id) OVER (
    PARTITION BY delivery, camera, track, part)) FROM images;
ALTER TABLE images RENAME part TO tracklet;
UPDATE images SET tracklet = (SELECT first FROM firsts WHERE image = id);
INSERT INTO tracklets (id, person, kind)
    SELECT id, person, iif(identity != '' AND camera || track = '' AND time IS NULL, 'photo', '')
    FROM images WHERE id = tracklet;
UPDATE images SET person = NULL;  -- no longer used
CREATE INDEX images_by_tracklet ON images (tracklet);
CREATE INDEX answers_by_first ON answers (first);
CREATE INDEX answers_by_second ON answers (second);
CREATE TABLE descriptions (  -- what the linker compares
    image INTEGER PRIMARY KEY REFERENCES images ON DELETE CASCADE,
    features TEXT NOT NULL,  -- a digest of the descriptor's name
    vector BLOB NOT NULL  -- little-endian float32
);
CREATE TABLE changes (  -- every transaction appends to it
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    tracklet INTEGER,  -- unset for a change to something else
    before INTEGER  -- its ID until then, if that is what changed
);
INSERT INTO settings SELECT 'migrating', 'true' FROM images LIMIT 1;
"""
# The tracklet's row is the only record of who is who. Links are only the model's evidence.
_VERSION_5 = """
ALTER TABLE tracklets ADD local_person INTEGER NOT NULL DEFAULT -1;  -- within its recording
ALTER TABLE tracklets ADD local_probability REAL NOT NULL DEFAULT 1;
ALTER TABLE tracklets ADD window INTEGER NOT NULL DEFAULT -1;  -- in which that was decided
ALTER TABLE tracklets ADD dismissed INTEGER NOT NULL DEFAULT 0;  -- the user said "not a person"
ALTER TABLE answers ADD firm INTEGER NOT NULL DEFAULT 0;  -- nothing outranks it
CREATE TABLE links (
    first INTEGER NOT NULL REFERENCES tracklets ON DELETE CASCADE,
    second INTEGER NOT NULL REFERENCES tracklets ON DELETE CASCADE,
    probability REAL NOT NULL,
    UNIQUE (first, second)
);
CREATE INDEX links_by_second ON links (second);
REPLACE INTO links SELECT a.tracklet, b.tracklet, probability FROM guesses
    JOIN images a ON a.id = first JOIN images b ON b.id = second ORDER BY guesses.rowid;
DELETE FROM guesses WHERE 'true' NOT IN (SELECT value FROM settings WHERE key = 'migrating');
INSERT INTO settings
    SELECT 'linked_features', json_quote(json_extract(value, '$[0]')) FROM settings
    WHERE key = 'wholly_linked';
CREATE TABLE edits (  -- the user's corrections, so that they can be undone
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    action TEXT NOT NULL,  -- that of the answers that it added
    kind TEXT NOT NULL,
    created REAL NOT NULL,  -- seconds since 1970
    last_answer INTEGER NOT NULL,  -- places it among the answers
    moved INTEGER NOT NULL,  -- tracklets that changed their ID
    new_ids INTEGER NOT NULL,  -- negative for a merge
    undone INTEGER NOT NULL DEFAULT 0,
    content TEXT NOT NULL  -- JSON: the rows that it changed, before and after
);
CREATE TABLE edit_subjects (  -- each tracklet and each name that an edit mentions
    edit INTEGER NOT NULL REFERENCES edits ON DELETE CASCADE,
    tracklet INTEGER,
    name TEXT
);
CREATE INDEX edit_subjects_by_edit ON edit_subjects (edit);
CREATE TABLE erased_tracks (  -- a live tracker may still be following these
    camera TEXT NOT NULL,
    track TEXT NOT NULL,
    UNIQUE (camera, track)
);
ALTER TABLE deliveries ADD live INTEGER NOT NULL DEFAULT 0;
CREATE INDEX images_by_digest ON images (digest);
CREATE TABLE recordings (
    id INTEGER PRIMARY KEY,
    stored INTEGER NOT NULL,  -- rises with each delivery
    delivery INTEGER,  -- unset once all of it has been erased
    camera TEXT NOT NULL,
    first_mark TEXT NOT NULL,
    digest TEXT NOT NULL,
    start REAL,
    fps REAL,
    video TEXT NOT NULL,
    mot_offset INTEGER NOT NULL,
    marks TEXT NOT NULL
);
CREATE INDEX recordings_by_mark ON recordings (first_mark);
CREATE TABLE boxes (
    tracklet INTEGER PRIMARY KEY REFERENCES tracklets ON DELETE CASCADE,
    recording INTEGER NOT NULL,
    content BLOB NOT NULL  -- compressed JSON
);
CREATE INDEX boxes_by_recording ON boxes (recording);
CREATE TABLE erased_places (
    recording INTEGER NOT NULL,
    expired_start REAL,  -- the recording's date, if that is why it was forgotten
    places BLOB NOT NULL  -- rows of frame, left, top, width and height, as little-endian float32
);
CREATE INDEX erased_places_by_recording ON erased_places (recording);
CREATE TABLE inputs (  -- the user's files that no output may replace
    delivery INTEGER NOT NULL REFERENCES deliveries ON DELETE CASCADE,
    path TEXT NOT NULL,
    UNIQUE (delivery, path)
);
CREATE TABLE outputs (  -- files with names or pictures
    path TEXT NOT NULL UNIQUE,
    recording INTEGER,  -- if it shows only that one
    last_tracklet INTEGER NOT NULL DEFAULT 0,
    digest TEXT NOT NULL DEFAULT ''  -- of who was who; blank if that is unknown
);
INSERT OR IGNORE INTO outputs (path)
    SELECT one.value FROM settings, json_each(settings.value) one WHERE settings.key = 'outputs';
DELETE FROM settings WHERE key = 'outputs';
-- Two boxes that had one ID in one view stay one person.
CREATE TEMP TABLE views AS
    SELECT t.id, min(t.id) OVER (PARTITION BY t.person, delivery, camera) AS first
    FROM tracklets t JOIN images i ON i.id = t.id WHERE t.person NOT NULL AND box != '';
CREATE INDEX views_by_id ON views (id);
UPDATE tracklets SET local_person = (SELECT first FROM views WHERE views.id = tracklets.id)
    WHERE id IN (SELECT id FROM views);
INSERT INTO settings SELECT 'fragments_unmarked', 'true' FROM tracklets WHERE path NOT NULL LIMIT 1;
"""
# Each script leads from the version before it. A released script never changes.
_MIGRATIONS = (_VERSION_1, _VERSION_2, _VERSION_3, _VERSION_4, _VERSION_5)
WAIT = 60.0  # for another program's transaction, in seconds
_PRAGMAS = """PRAGMA synchronous = EXTRA; PRAGMA fullfsync = ON;
    PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON;"""


def _connection(file: Path, wait: float, mode: str) -> contextlib.closing[sqlite3.Connection]:
    address = f"file:{urllib.parse.quote(str(file))}?mode={mode}"
    return contextlib.closing(sqlite3.connect(address, timeout=wait, uri=True))


@contextlib.contextmanager
def transaction(
    file: Path, kind: str = "DEFERRED", wait: float = WAIT, *, mode: str = "rw"
) -> Iterator[sqlite3.Connection]:
    """All or nothing, and on disk when the block ends. `kind` is that of SQLite's BEGIN.

    A write-ahead log would keep erased rows, so this uses the rollback journal.
    """
    with _connection(file, wait, mode) as connection:
        connection.executescript(f"{_PRAGMAS} BEGIN {kind};")
        with connection:
            yield connection


def _use_rollback_journal(file: Path) -> None:
    """Another program may have switched it. While that one stays open, it cannot be undone."""
    with _connection(file, 0, "rw") as connection, contextlib.suppress(sqlite3.OperationalError):
        connection.execute("PRAGMA journal_mode = DELETE")


def vacuum(file: Path) -> None:
    """`secure_delete` clears a row, but not the copies that SQLite left when it moved the row."""
    _use_rollback_journal(file)
    with _connection(file, WAIT, "rw") as connection:
        connection.executescript(f"{_PRAGMAS} VACUUM;")
        if connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
            raise sqlite3.OperationalError("another program is reading its write-ahead log")


def back_up(file: Path, target: Path) -> None:
    with _connection(file, WAIT, "rw") as source, _connection(target, WAIT, "rwc") as copy:
        source.backup(copy)


def is_busy(error: BaseException) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY


def _version(connection: sqlite3.Connection) -> int:
    return connection.execute("PRAGMA user_version").fetchone()[0]


def _migrate(connection: sqlite3.Connection) -> None:
    """Statement by statement, since `executescript` would end the transaction."""
    statement = ""
    for line in "".join(_MIGRATIONS[_version(connection) :]).splitlines(keepends=True):
        if sqlite3.complete_statement(statement := statement + line):
            connection.execute(statement)
            statement = ""
    connection.execute(f"PRAGMA user_version = {len(_MIGRATIONS)}")


def _checked_version(file: Path, being_made: Path) -> int:
    with transaction(file, mode="rwc") as connection:
        version = _version(connection)
        (page_size,) = connection.execute("PRAGMA page_size").fetchone()
        (finding,) = connection.execute("PRAGMA integrity_check(1)").fetchone()
        if file.stat().st_size % page_size:  # SQLite would fill the gap with zeros.
            finding = "its end is missing"
        if not version and not being_made.exists():
            finding = "it is empty"
    if finding != "ok":
        raise sqlite3.DatabaseError(finding)
    return version


def prepare(file: Path) -> None:
    """Makes or checks a database, and brings it to the newest version, all or nothing."""
    being_made = file.with_name(".new")  # Without it, an empty file can only be damage.
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        being_made.touch()
    try:
        if (version := _checked_version(file, being_made)) < len(_MIGRATIONS):
            with transaction(file, "IMMEDIATE") as connection:
                _migrate(connection)
    except sqlite3.OperationalError as error:
        raise InputError(f"Cannot open {file}: {error}.") from error
    except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
        raise InputError(
            f"{file} is damaged ({error}). Nothing was changed; restore it from a backup."
        ) from error
    if version > len(_MIGRATIONS):
        raise InputError(f"{file} has format version {version}; upgrade tma_jax to open it.")
    _use_rollback_journal(file)
    if being_made.exists():
        being_made.unlink(missing_ok=True)
