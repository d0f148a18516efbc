"""An adapter's whole state in one file, so that a stream or a batch job can carry on."""

import functools
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from tma_jax.adaptation import Adapter, State
from tma_jax.files import user_path
from tma_jax.guard import require_free
from tma_jax.progress import Progress, silent
from tma_jax.storage.adapter_content import state_content, state_from
from tma_jax.storage.archive import read_archive, write_archive
from tma_jax.storage.earlier.adapters import READERS
from tma_jax.storage.settings import with_code

_KIND, _VERSION = "tma_jax adapter", 5
_SETTINGS = ("learner", "selection")


def save_adapter(adapter: Adapter, path: str | Path) -> None:
    """Writes one file, atomically. Of your own loss, selector or learner, it holds the name."""
    require_free([file := user_path(path)])
    write_archive(file, _KIND, _VERSION, state_content(adapter.state))


def load_adapter(
    path: str | Path, progress: Progress = silent, *, code: Iterable[Any] = ()
) -> Adapter:
    """Reads an adapter file of any released version.

    Files hold no code. Pass your own learner, loss and selector again in `code`. Each is found by
    its name, and those of one name in that order.
    """

    def read(reader: Callable[[dict[str, Any]], State], content: dict[str, Any]) -> State:
        return reader(content | with_code({key: content[key] for key in _SETTINGS}, list(code)))

    adapter = Adapter(progress=progress)
    readers = READERS | {_VERSION: state_from}
    readers = {version: functools.partial(read, reader) for version, reader in readers.items()}
    adapter.state = read_archive(user_path(path), _KIND, readers)
    return adapter
