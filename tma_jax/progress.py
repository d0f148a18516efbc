"""How long work reports progress without printing anything itself."""

import sys
from collections.abc import Iterable
from typing import Protocol, TypeVar

Item = TypeVar("Item")


class Progress(Protocol):
    def __call__(self, items: Iterable[Item], description: str, /) -> Iterable[Item]: ...


def silent(items: Iterable[Item], description: str) -> Iterable[Item]:
    return items


def progress_bar(items: Iterable[Item], description: str) -> Iterable[Item]:
    from tqdm.auto import tqdm

    if sys.stderr.isatty():
        return tqdm(items, desc=description, leave=False, delay=0.5)
    # A log cannot move its cursor, and needs fewer lines.
    return tqdm(items, desc=description, leave=False, delay=3, mininterval=3, position=0)
