"""An adapter's state as the content of a file. Every key is spelt out here."""

from typing import Any

import numpy as np

from tma_jax.adaptation import State, StreamSettings, init
from tma_jax.adaptation.memory import Memory
from tma_jax.adaptation.state import Linked
from tma_jax.embedding.whitening import Variation
from tma_jax.identity import Log, People
from tma_jax.linking.assignment import Assignment
from tma_jax.linking.sightings import Sightings
from tma_jax.selection import SelectorSettings, Shortlist
from tma_jax.selection.best_first import Experience
from tma_jax.storage.models import (
    built,
    content_of,
    descriptor_from,
    model_content,
    model_from,
    network_content,
    same_names,
    subspace_content,
    subspace_from,
)
from tma_jax.storage.settings import learner_settings_from, settings_content

_MEMORY = {"ids": "numbers"} | same_names("coordinates batch_size")
_VARIATION = same_names("scatter matches")
_LOG = same_names("first second vote source weight")
_SHORTLIST = same_names("first second scores")
_EXPERIENCE = same_names("keys cues earlier")
_COUNTS = same_names("updates merges_at_update answers_at_shortlist retired_answers batch_limit")
_LINKED = same_names("samples descriptor answers min_probability")
_SIGHTINGS = same_names("deliveries times boxes local_people local_probabilities windows")


def state_content(state: State) -> dict[str, Any]:
    memory = state.memory
    return {
        # The settings' field names are public, and so never change.
        "learner": settings_content(state.learner),
        "selection": settings_content(state.selection),
        "stream": settings_content(state.stream),
        "descriptor": state.descriptor,
        "network": network_content(state.descriptor),
        "seed": state.seed,
        "memory": content_of(memory, _MEMORY)
        | {
            "span": subspace_content(memory.subspace),
            "forgotten": content_of(memory.forgotten, _VARIATION),
        },
        "cameras": state.people.cameras,
        "camera_names": state.camera_names,
        # As a list, so that no user's label becomes a key of the document.
        "first_with_identity": list(state.first_with_identity.items()),
        "log": content_of(state.people.log, _LOG),
        "fitted": [model and model_content(model) for model in state.fitted],
        "models": list(map(model_content, state.models)),
        "shortlist": content_of(state.shortlist, _SHORTLIST),
        "experience": content_of(state.experience, _EXPERIENCE),
        "counts": content_of(state, _COUNTS),
        "linked": content_of(state.linked, _LINKED),
        "sightings": content_of(state.sightings, _SIGHTINGS),
        "ids": state.ledger.ids,
        "probabilities": state.ledger.probabilities,
        "issued": np.array(list(state.ledger.anchors.items()), int).reshape(-1, 2),
    }


def settings_and_memory(content: dict[str, Any]) -> State:
    memory = content["memory"]
    state = init(
        learner_settings_from(content["learner"]),
        SelectorSettings(**content["selection"]),
        StreamSettings(**content["stream"]),
        descriptor=descriptor_from(content["descriptor"], content.get("network")),
        seed=content["seed"],
    )
    subspace = subspace_from(memory["span"])
    forgotten = built(Variation, memory["forgotten"], _VARIATION)
    return state.replace(
        kept=built(Memory, memory, _MEMORY, subspace=subspace, forgotten=forgotten)
    )


def log_and_models(content: dict[str, Any]) -> State:
    state = settings_and_memory(content)
    return built(state.replace, content["counts"], _COUNTS).replace(
        people=People(content["cameras"], built(Log, content["log"], _LOG), state.people.rules),
        camera_names=tuple(content["camera_names"]),
        first_with_identity=dict(content["first_with_identity"]),
        fitted=tuple(model and model_from(model) for model in content["fitted"]),
        models=tuple(map(model_from, content["models"])),
        shortlist=built(Shortlist, content["shortlist"], _SHORTLIST),
        experience=built(Experience, content["experience"], _EXPERIENCE),
    )


def state_from(content: dict[str, Any]) -> State:
    state = log_and_models(content)
    numbers, anchors = np.arange(len(state.people)), dict(content["issued"].tolist())
    return state.replace(
        linked=built(Linked, content["linked"], _LINKED),
        sightings=built(Sightings, content["sightings"], _SIGHTINGS),
        ledger=Assignment(numbers, content["ids"], content["probabilities"], anchors),
    )
