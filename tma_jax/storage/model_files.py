"""Where a workspace's networks lie, and clearing away the files that it no longer names."""

from pathlib import Path

from tma_jax.features.networks import about
from tma_jax.features.tuned import is_tuned
from tma_jax.files import PARTIAL_SUFFIX
from tma_jax.storage.records import Records
from tma_jax.storage.store import NUMBERED_MODELS, Store, history_file


def network_file(store: Store, features: str) -> Path:
    suffix = "safetensors" if is_tuned(features) else "onnx"
    return store.folder / "networks" / f"{about(features)['sha256']}.{suffix}"


def sweep_models(store: Store, records: Records) -> None:
    """Deletes what an interruption left, and what the database no longer names."""
    folder = store.folder
    named = {store.model_file(model.number) for model in records.models()}
    named |= set(map(history_file, named))
    named |= {network_file(store, name) for name in records.book.tunings}
    ours = {file for file in folder.glob(NUMBERED_MODELS) if file.stem.isdigit()}
    ours |= {*folder.glob("history/[0-9]*.npz"), *folder.glob("networks/*.safetensors")}
    for place in ("", "models/", "history/", "networks/"):
        ours |= set(filter(Path.is_file, folder.glob(f"{place}.*{PARTIAL_SUFFIX}")))
    for file in ours - named:
        file.unlink(missing_ok=True)
