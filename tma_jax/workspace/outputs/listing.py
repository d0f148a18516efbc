"""The list of all that was written from a workspace, so that none is forgotten when IDs change."""

import contextlib
import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np

from tma_jax.errors import InputError
from tma_jax.files import cache_folder
from tma_jax.guard import require_free
from tma_jax.storage.records import Records
from tma_jax.storage.store import Store
from tma_jax.workspace.holdings import Holdings

Result = TypeVar("Result")


def _readers_lists(store: Store) -> list[Path]:
    """They lie in the cache, since a search or an export changes nothing in the workspace."""
    return [cache_folder() / "outputs" / store.token(home) for home in store.homes()]


def _by_readers(store: Store) -> list[Path]:
    lists = filter(Path.exists, _readers_lists(store))
    names = (json.loads(line) for file in lists for line in file.read_text().splitlines())
    return [place for name in names for place in store.places(name)]


def _marker(file: Path) -> Path:
    return file.with_name(f".{file.name[:200]}.writing")


def all_outputs(store: Store) -> list[Path]:
    """Those that exist, or are being written."""
    with store.reading() as records:
        files = [place for one in records.outputs() for place in store.places(one.path)]
    files = list(dict.fromkeys([*files, *_by_readers(store)]))
    return [file for file in files if file.exists() or _marker(file).exists()]


def require_writable(store: Store, files: Sequence[Path]) -> None:
    """The guard, with all that the workspace has taken in. An export may replace an export."""
    with store.reading() as records:
        names = [store.relative(file, home) for file in files for home in store.homes()]
        names = [image.path for image in records.images_with("path", names)] + records.inputs()
    inputs = {place for name in names for place in store.places(name)}
    require_free(files, inputs - set(_by_readers(store)))


@contextlib.contextmanager
def being_written(store: Store, files: Sequence[Path], *, reader: bool) -> Iterator[None]:
    """Guards the files and lists them first, so that an erasure can name them at any moment."""
    require_writable(store, files)
    names = list(map(store.relative, files))
    if reader:
        with contextlib.suppress(OSError):
            (listing := _readers_lists(store)[0]).parent.mkdir(parents=True, exist_ok=True)
            with listing.open("a") as stream:
                stream.writelines(f"{json.dumps(name)}\n" for name in names)
    else:
        with store.writing() as records:
            records.list_outputs(names)
    try:
        for file in files:
            file.parent.mkdir(parents=True, exist_ok=True)
            _marker(file).touch()
        yield
    finally:
        for file in files:
            _marker(file).unlink(missing_ok=True)


def without_the_erased(store: Store, write: Callable[[], Result]) -> Result:
    """Calls `write` again if someone was erased meanwhile, whom it may have shown or missed."""
    while True:
        erasures = store.book().erasures
        try:
            result = write()
        except (InputError, FileNotFoundError):
            if store.book().erasures == erasures:
                raise
        else:
            if store.book().erasures == erasures:
                return result


def shown(records: Records, held: Holdings, recording: int | None, last_tracklet: int) -> str:
    """A digest of who is who among the tracklets up to that one, or among those of a recording."""
    own = held.numbers <= last_tracklet
    if recording is not None:
        own &= np.isin(held.numbers, records.recordings.tracklets(recording))
    ids = set(held.ids[own].tolist())
    names = sorted((person, name) for person, name in held.names.items() if person in ids)
    table = np.c_[held.numbers, held.ids, held.counted][own].astype("<i8")
    return hashlib.sha256(table.tobytes() + repr(names).encode()).hexdigest()


def stale_outputs(records: Records, held: Holdings) -> list[Path]:
    """The files of `identify` that show IDs or names which have changed since."""
    outputs = [one for one in records.outputs() if one.digest]
    scopes = {(one.recording, one.last_tracklet) for one in outputs}
    now = {scope: shown(records, held, *scope) for scope in scopes}
    stale = (one.path for one in outputs if one.digest != now[one.recording, one.last_tracklet])
    return list(filter(Path.exists, map(held.store.locate, stale)))
