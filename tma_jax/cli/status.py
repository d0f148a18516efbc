"""`tma workspace status`, which stands apart so that it imports next to nothing."""

import tma_jax
from tma_jax.storage.store import Store


def print_status(folder: str) -> None:
    store = Store(folder)
    if store.book().migrating:
        tma_jax.open_workspace(folder, create=False)
    with store.reading() as records:
        print("{} images, {} cameras, {} answers, {} people matched".format(*records.counts()))
        models, book = records.models(), records.book
    for model in models:
        current = " (current)" if model.number == book.model else ""
        print(f"Model {model.number}: {model.answers} answers, {model.created} UTC{current}")
