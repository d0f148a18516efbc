"""A workspace's folder: the way into its database, and where its other files lie."""

import contextlib
import hashlib
import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path

from tma_jax.errors import InputError
from tma_jax.files import content_digest, relative_path, user_path
from tma_jax.guard import DATABASE
from tma_jax.storage import database
from tma_jax.storage.records import Records
from tma_jax.storage.rows import Bookkeeping, Image

OWN_CROPS = "live"
NUMBERED_MODELS = "models/[0-9][0-9][0-9][0-9]*.npz"


def history_file(model_file: Path) -> Path:
    return model_file.parent.parent / "history" / model_file.name


class Store:
    """Any number of threads and programs may use it. SQLite alone coordinates them.

    Files in the folder are only written or deleted inside `writing`.
    """

    def __init__(self, folder: str | Path, *, create: bool = False):
        self.folder = user_path(folder).resolve()
        self._file, self._open = self.folder / DATABASE, threading.local()
        self.tuning_file = self.folder / "tuning.npz"
        self.progress_file = self.folder / "progress.npz"
        self.coordinates_file = self.folder / "basis.npz"
        if not self._file.is_file():
            if any(self.folder.glob(NUMBERED_MODELS)):
                raise InputError(
                    f"{self._file} is missing beside its models; restore it from a backup."
                )
            if not create:
                raise InputError(
                    f"{folder} is not a workspace; `tma identify --data ...` makes one."
                )
        database.prepare(self._file)
        self._earlier_homes = [Path(home) for home in reversed(self.book().homes)]

    @contextlib.contextmanager
    def _transaction(self, kind: str, wait: float) -> Iterator[Records]:
        with database.transaction(self._file, kind, wait) as connection:
            self._open.records = records = Records(connection)
            try:
                yield records
                if records.has_written:
                    records.note(homes=list(dict.fromkeys([*records.book.homes, str(self.folder)])))
                records.finish()
            finally:
                self._open.records = None

    def reading(self, wait: float = database.WAIT) -> AbstractContextManager[Records]:
        """Inside another transaction of this thread, it is part of that one."""
        if records := getattr(self._open, "records", None):
            return contextlib.nullcontext(records)
        return self._transaction("DEFERRED", wait)

    def writing(self, wait: float = database.WAIT) -> AbstractContextManager[Records]:
        """With a short `wait`, the readers must be gone too, or the commit would wait for them."""
        return self._transaction("IMMEDIATE" if wait == database.WAIT else "EXCLUSIVE", wait)

    def vacuum(self) -> None:
        database.vacuum(self._file)

    def book(self) -> Bookkeeping:
        with self.reading() as records:
            return records.book

    def token(self, home: Path | None = None) -> str:
        """Tells this workspace from any other, also from a copy or a later one in its place."""
        about = self.book().token, home or self.folder
        return hashlib.sha256(repr(about).encode()).hexdigest()[:16]

    def homes(self) -> list[Path]:
        """Its folder, and then those from which it has been moved or copied."""
        return list(dict.fromkeys([self.folder, *self._earlier_homes]))

    def relative(self, file: Path, home: Path | None = None) -> str:
        return relative_path(file.parent.resolve() / file.name, home or self.folder)

    def places(self, path: str) -> list[Path]:
        """Where a stored path may lead: the workspace may have moved with the file or without."""
        homes = [self.folder] if path.startswith(f"{OWN_CROPS}/") else self.homes()
        return list(dict.fromkeys(Path(os.path.normpath(home / path)) for home in homes))

    def locate(self, path: str) -> Path:
        first, *others = places = self.places(path)
        return next(filter(Path.exists, places), first) if others else first

    def file(self, image: Image) -> Path:
        return self.locate(image.path)

    def is_intact(self, image: Image) -> bool:
        return self.file(image).is_file() and content_digest(self.file(image)) == image.digest

    def model_file(self, number: int) -> Path:
        return self.folder / "models" / f"{number:04d}.npz"

    def current_model(self) -> Path | None:
        return self.model_file(number) if (number := self.book().model) else None
