"""A workspace's models, of which only one for each descriptor holds the large PCA subspace.

That one is `models/N.npz`, an ordinary model file. Earlier ones lie in `history/`, and are
expressed in its subspace.
"""

import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from tma_jax.embedding.subspace import Subspace
from tma_jax.errors import InputError
from tma_jax.files import user_path
from tma_jax.learners.matcher import Matcher, Part
from tma_jax.numerics.compiled import inner_products
from tma_jax.storage import models
from tma_jax.storage.archive import read_archive, write_archive
from tma_jax.storage.records import Records
from tma_jax.storage.store import NUMBERED_MODELS, Store, history_file

_KIND, _VERSION = "tma_jax earlier model", 1
Subspaces = dict[str, Subspace]


def _digest(subspace: Subspace) -> str:
    return hashlib.sha256(subspace.origin.tobytes() + subspace.energy.tobytes()).hexdigest()


def _whole_models(files: Iterable[Path]) -> dict[Path, Matcher]:
    """Without those that are missing or damaged."""
    found = {}
    for file in files:
        try:
            found[file] = models.read_model_file(file)
        except InputError:
            continue
    return found


def _subspaces(matchers: Iterable[Matcher]) -> Subspaces:
    return {_digest(matcher.parts[0].span): matcher.parts[0].span for matcher in matchers}


def _completed(content: dict[str, Any], subspace: Subspace) -> Matcher:
    part = content["parts"][0] | {"span": models.subspace_content(subspace)}
    return models.matcher_from(content | {"parts": [part]})


def _moved(matcher: Matcher, new: Subspace) -> Matcher:
    """It scores as before, apart from directions that the new subspace has dropped."""
    old, fitted = matcher.parts[0]
    if _digest(old) != _digest(new):
        assert old.components is not None and new.components is not None
        rotation = inner_products(new.components, old.components)
        shift = old.components @ (new.origin - old.origin)
        shifted = (one.embedding._replace(mean=one.embedding.mean - shift) for one in fitted)
        fitted = tuple(
            one._replace(embedding=embedding.rotated(rotation))
            for one, embedding in zip(fitted, shifted, strict=True)
        )
    return Matcher((Part(new, fitted),), matcher.method, matcher.features, matcher.calibration)


def save_whole(matcher: Matcher, file: Path) -> None:
    """For a matcher whose subspace is rounded."""
    write_archive(file, models.KIND, models.VERSION, models.matcher_content(matcher, np.float16))


def move_to_history(files: Iterable[Path], subspace: Subspace) -> None:
    """Rewrites these models without a subspace. A whole model must already hold `subspace`."""

    def write(matcher: Matcher, file: Path) -> None:
        content = models.matcher_content(_moved(matcher, subspace))
        content["parts"][0]["span"] = _digest(subspace)
        write_archive(history_file(file), _KIND, _VERSION, content)

    files = list(files)
    whole = _whole_models(files)
    outdated = _subspaces(whole.values())
    outdated.pop(_digest(subspace), None)
    for file in files if outdated else []:
        try:
            content = read_archive(history_file(file), _KIND, {_VERSION: dict})
        except InputError:
            continue
        if old := outdated.get(content["parts"][0]["span"]):
            write(_completed(content, old), file)
    for file, matcher in whole.items():  # Last, since the others needed their subspaces.
        write(matcher, file)
        file.unlink()


def load_model(path: str | Path) -> Matcher:
    """Reads a model file of any released version, or one of a workspace's earlier models."""
    file = user_path(path)
    if file.exists() or not history_file(file).is_file():
        return models.read_model_file(file)
    content = read_archive(history_file(file), _KIND, {_VERSION: dict})
    for holder in sorted(file.parent.parent.glob(NUMBERED_MODELS), reverse=True):
        held = _subspaces(_whole_models([holder]).values())
        if subspace := held.get(content["parts"][0]["span"]):
            return _completed(content, subspace)
    raise InputError(f"{file} is lost, since the model that held its PCA subspace is damaged.")


def hold_subspace(store: Store, records: Records, number: int, matcher: Matcher) -> None:
    """Leaves the whole model of that number as the only one with its descriptor's subspace."""
    sharing = [
        store.model_file(model.number)
        for model in records.models()
        if model.subspace_of == (matcher.features or "vectors") and model.number != number
    ]
    move_to_history(sharing, matcher.parts[0].span)
    history_file(store.model_file(number)).unlink(missing_ok=True)


def current_model(store: Store) -> Matcher | None:
    """None if there is none, or if its file is damaged."""
    try:
        return load_model(file) if (file := store.current_model()) else None
    except InputError:
        return None
