"""A consistent copy of a workspace, made while other programs use it."""

import contextlib
import shutil
from pathlib import Path

from tma_jax.errors import InputError
from tma_jax.files import staging_folder
from tma_jax.guard import DATABASE
from tma_jax.progress import Progress
from tma_jax.storage import database
from tma_jax.storage.model_files import sweep_models
from tma_jax.storage.own_crops import sweep_crops
from tma_jax.storage.store import Store

_FOLDERS = ("live", "models", "history", "networks")


def _copy_changed_files(source: Path, target: Path, progress: Progress) -> None:
    files = [file for name in _FOLDERS for file in (source / name).rglob("*") if file.is_file()]
    for file in progress(files, "Copying"):
        copy = target / file.relative_to(source)
        with contextlib.suppress(FileNotFoundError):  # It was erased or replaced meanwhile.
            if not copy.exists() or copy.stat().st_mtime_ns != file.stat().st_mtime_ns:
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(file, copy)


def back_up(store: Store, target: Path, progress: Progress) -> None:
    """Most files are copied first, so writers wait only for the database and the latest files."""
    if target.resolve().is_relative_to(store.folder):
        raise InputError(f"{target} lies inside the workspace; choose a folder outside it.")
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise InputError(f"{target} is not an empty folder; choose another --out.")
    with staging_folder(target) as staging:
        _copy_changed_files(store.folder, staging, progress)
        with store.writing():
            database.back_up(store.folder / DATABASE, staging / DATABASE)
            _copy_changed_files(store.folder, staging, progress)
        with (copy := Store(staging)).writing() as records:
            sweep_crops(copy, records)
            sweep_models(copy, records)
            records.note(homes=list(dict.fromkeys([*records.book.homes, str(store.folder)])))
        if target.exists():
            target.rmdir()
        staging.replace(target)
