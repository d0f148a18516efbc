"""Model files. Every key is spelt out here, so that renaming a field changes no file."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tma_jax.embedding.subspace import Subspace
from tma_jax.features.networks import Network, with_content
from tma_jax.files import user_path
from tma_jax.guard import require_free
from tma_jax.learners import Embedding, Metric, Model
from tma_jax.learners.calibration import Calibration
from tma_jax.learners.matcher import Matcher, Part
from tma_jax.numerics.compiled import converted
from tma_jax.numerics.platt import Platt
from tma_jax.storage.archive import read_archive, write_archive

KIND, VERSION = "tma_jax model", 3
# Stored keys, each with the field that it fills today.
Keys = dict[str, str]


def same_names(names: str) -> Keys:
    return {name: name for name in names.split()}


SUBSPACE = same_names("origin components energy seen")
_EMBEDDING = same_names("mean transform normalise")
_METRIC = same_names("projection cross own bias")
_PLATT = same_names("slope intercept")
_CALIBRATION_1 = same_names("matches_per_query false_match_rates thresholds")
_CALIBRATION = _CALIBRATION_1 | same_names("cosine_thresholds")


def content_of(value: Any, keys: Keys) -> Any:
    return value and {key: getattr(value, field) for key, field in keys.items()}


def built(kind: Any, content: Any, keys: Keys, **others: Any) -> Any:
    return content and kind(**{field: content[key] for key, field in keys.items()}, **others)


def network_content(descriptor: str | None) -> np.ndarray | None:
    return np.frombuffer(descriptor.content, np.uint8) if isinstance(descriptor, Network) else None


def descriptor_from(name: str | None, network: np.ndarray | None) -> str | None:
    return name if name is None or network is None else with_content(name, network.tobytes())


def subspace_content(subspace: Subspace, kind: Any = np.float32) -> dict[str, Any]:
    components = None if subspace.components is None else converted(subspace.components, kind)
    return content_of(subspace, SUBSPACE) | {"components": components}


def subspace_from(content: dict[str, Any]) -> Subspace:
    components = content["components"]
    components = None if components is None else converted(components)
    return built(Subspace, content | {"components": components}, SUBSPACE)


def model_content(model: Model) -> dict[str, Any]:
    return {
        "basis": content_of(model.embedding, _EMBEDDING),
        "metric": content_of(model.metric, _METRIC),
        "report": model.report,
    }


def model_from(content: dict[str, Any]) -> Model:
    embedding = built(Embedding, content["basis"], _EMBEDDING)
    return Model(embedding, built(Metric, content["metric"], _METRIC), content["report"])


def matcher_content(matcher: Matcher, kind: Any = np.float32) -> dict[str, Any]:
    """`kind` is the type in which the PCA components are stored."""
    calibration = matcher.calibration
    return {
        "method": matcher.method,
        "features": matcher.features,
        "network": network_content(matcher.features),
        "parts": [
            {"span": subspace_content(subspace, kind), "heads": list(map(model_content, models))}
            for subspace, models in matcher.parts
        ],
        "calibration": calibration
        and content_of(calibration, _CALIBRATION)
        | {"platt": content_of(calibration.platt, _PLATT)},
    }


def save_model(matcher: Matcher, path: str | Path) -> None:
    """Writes one file, atomically, under exactly this name."""
    require_free([file := user_path(path)])
    write_archive(file, KIND, VERSION, matcher_content(matcher))


def matcher_from(content: dict[str, Any], calibration_keys: Keys = _CALIBRATION) -> Matcher:
    parts = tuple(
        Part(subspace_from(part["span"]), tuple(map(model_from, part["heads"])))
        for part in content["parts"]
    )
    stored = content["calibration"]
    platt = stored and built(Platt, stored["platt"], _PLATT)
    calibration = built(Calibration, stored, calibration_keys, platt=platt)
    return Matcher(
        parts,
        content["method"],
        descriptor_from(content["features"], content.get("network")),
        calibration,
    )


def read_model_file(path: Path) -> Matcher:
    keys = {1: _CALIBRATION_1, 2: _CALIBRATION, 3: _CALIBRATION}  # 3 may hold tuned weights.
    readers = {version: partial(matcher_from, calibration_keys=keys[version]) for version in keys}
    return read_archive(path, KIND, readers)
