"""The crops that a workspace keeps in its own folder: of live streams, videos and enrolments."""

import contextlib
import hashlib
import os
import shutil
import sqlite3
import uuid
from collections.abc import Iterator
from pathlib import Path

from tma_jax.storage.records import Records
from tma_jax.storage.store import OWN_CROPS, Store

_INCOMING = "incoming"


def crop_path(digest: str) -> str:
    """Relative to the workspace."""
    return f"{OWN_CROPS}/{digest[:2]}/{digest}.jpg"


def is_own(path: str) -> bool:
    return path.startswith(f"{OWN_CROPS}/")


def put_crop(store: Store, content: bytes) -> tuple[str, str]:
    """Returns its path and its digest."""
    digest = hashlib.sha256(content).hexdigest()
    (file := store.folder / crop_path(digest)).parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content)
    return crop_path(digest), digest


def _claimed(folder: Path) -> sqlite3.Connection:
    """SQLite's lock is portable, and ends with the process."""
    connection = sqlite3.connect(folder / ".in_use", timeout=0)
    connection.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE;")
    return connection


@contextlib.contextmanager
def incoming_folder(store: Store) -> Iterator[Path]:
    """For crops on their way in. If the program is killed, the next sweep deletes them."""
    with store.writing():
        (folder := store.folder / _INCOMING / uuid.uuid4().hex).mkdir(parents=True)
        claim = _claimed(folder)
    try:
        yield folder
    finally:
        claim.close()
        shutil.rmtree(folder, ignore_errors=True)


def sweep_crops(store: Store, records: Records) -> None:
    """Deletes those that the database does not name."""
    for folder in store.folder.glob(f"{_INCOMING}/*"):
        with contextlib.suppress(sqlite3.OperationalError):
            _claimed(folder).close()
            shutil.rmtree(folder, ignore_errors=True)
    named = records.paths_in(OWN_CROPS)
    for parent, _, names in os.walk(store.folder / OWN_CROPS):
        inside = Path(parent).relative_to(store.folder).as_posix()
        for name in names:
            if f"{inside}/{name}" not in named:
                Path(parent, name).unlink()
