"""The one guard for outputs: none replaces an input, or a file of a workspace."""

from collections.abc import Iterable
from pathlib import Path

from tma_jax.errors import InputError

DATABASE = "workspace.sqlite"
_OWN_FILES = (f"{DATABASE}*", "basis.npz", "tuning.npz", "progress.npz")
_OWN_FOLDERS = ("live", "incoming", "models", "history", "networks")


def _is_of_a_workspace(file: Path) -> bool:
    for folder in file.parents:
        if (folder / DATABASE).is_file():
            # Some file systems ignore letter case.
            first = Path(file.relative_to(folder).parts[0].lower())
            if first.name in _OWN_FOLDERS or any(map(first.match, _OWN_FILES)):
                return True
    return file.name.lower().startswith(DATABASE)


def require_free(outputs: Iterable[Path], inputs: Iterable[str | Path] = ()) -> None:
    """Refuses before anything is written. Links and other spellings of a path are seen through."""
    sources = list(filter(Path.exists, map(Path, inputs)))
    for file in outputs:
        if _is_of_a_workspace(file.resolve()):
            raise InputError(f"{file} belongs to a workspace; choose another name for the output.")
        if file.is_file() and any(map(file.samefile, sources)):
            raise InputError(f"The output would overwrite the input {file}; choose another name.")
