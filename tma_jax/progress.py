"""How long work reports progress without printing anything itself."""

from collections.abc import Callable, Iterable
from typing import Any

Progress = Callable[[Iterable[Any], str], Iterable[Any]]


def silent(items: Iterable[Any], description: str) -> Iterable[Any]:
    return items


def progress_bar(items: Iterable[Any], description: str) -> Iterable[Any]:
    from tqdm.auto import tqdm

    return tqdm(items, desc=description, leave=False, delay=0.5, mininterval=0.5)
