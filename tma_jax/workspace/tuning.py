"""Tuning a workspace's network."""

from tma_jax.errors import InputError
from tma_jax.features import cache
from tma_jax.storage.rows import Tuning
from tma_jax.tuning import Tuned, TuningSettings, tune
from tma_jax.workspace.holdings import OpenStore
from tma_jax.workspace.intake.descriptions import forget_unheld
from tma_jax.workspace.models import learning_state, require_nobody_erased
from tma_jax.workspace.options import change_options

_MOST_MISSING = 0.1


def tune_network(store: OpenStore, settings: TuningSettings) -> Tuned:
    """If the tuned network is better, the workspace takes it."""
    held = store.holdings()
    paths = [store.file(image) if store.is_intact(image) else None for image in held.images]
    if paths.count(None) > _MOST_MISSING * len(paths):
        raise InputError(
            f"{paths.count(None)} of {len(paths)} images are missing, and a tuned network would "
            "not recognise their people. Put them back, or pass their new place to "
            "`tma identify --data`."
        )
    state, tuned = learning_state(store, held, store.progress), None
    try:
        tuned = tune(state, paths, settings, checkpoint=store.tuning_file, progress=store.progress)
        with store.writing() as records:
            require_nobody_erased(records, held)
            if tuned.verdict.better:
                record = Tuning(before=held.options.features, last_image=held.images[-1].id)
                records.note(tunings=records.book.tunings | {tuned.descriptor: record})
                change_options(store, records, features=tuned.descriptor)
        return tuned
    finally:
        if (book := store.book()).erasures != held.book.erasures:
            store.tuning_file.unlink(missing_ok=True)
            forget_unheld(store, (image.digest for image in held.images))
            if tuned and tuned.verdict.better and tuned.descriptor not in book.tunings:
                cache.forget_descriptor(tuned.descriptor)
