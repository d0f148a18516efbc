"""A workspace's folder: the way into its database, and where its other files lie."""

import contextlib
import hashlib
import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path

from tma_jax.errors import InputError
from tma_jax.files import content_digest, user_path
from tma_jax.storage import database
from tma_jax.storage.records import Records
from tma_jax.storage.rows import Bookkeeping, Image

NUMBERED_MODELS = "models/[0-9][0-9][0-9][0-9]*.npz"


def history_file(model_file: Path) -> Path:
    return model_file.parent.parent / "history" / model_file.name


class Store:
    """Any number of threads and programs may use it. SQLite alone coordinates them.

    Files in the folder are only written or deleted inside `writing`.
    """

    def __init__(self, folder: str | Path, *, create: bool = False):
        self.folder = user_path(folder).resolve()
        self._file, self._open = self.folder / "workspace.sqlite", threading.local()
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

    @contextlib.contextmanager
    def _transaction(self, kind: str, wait: float) -> Iterator[Records]:
        with database.transaction(self._file, kind, wait) as connection:
            self._open.records = records = Records(connection)
            try:
                yield records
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

    def token(self) -> str:
        """Tells this workspace from any other, also from a copy or a later one in its place."""
        return hashlib.sha256(repr((self.book().token, self.folder)).encode()).hexdigest()[:16]

    def file(self, image: Image) -> Path:
        return Path(os.path.normpath(self.folder / image.path))

    def is_intact(self, image: Image) -> bool:
        return self.file(image).is_file() and content_digest(self.file(image)) == image.digest

    def model_file(self, number: int) -> Path:
        return self.folder / "models" / f"{number:04d}.npz"

    def current_model(self) -> Path | None:
        return self.model_file(number) if (number := self.book().model) else None
