"""An adapter's whole state in one file, so that a stream or a batch job can carry on."""

import functools
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from tma_jax.adaptation import Adapter, State, StreamSettings, init
from tma_jax.adaptation.memory import Memory
from tma_jax.adaptation.state import Linked
from tma_jax.data.pairs import SAME
from tma_jax.embedding.whitening import Embedding, Variation
from tma_jax.identity import Log, People, Source
from tma_jax.identity.ids import Ledger
from tma_jax.learners import Model
from tma_jax.learners.tma import Projections
from tma_jax.learners.tma.learner import metric_of
from tma_jax.linking.sightings import Sightings
from tma_jax.progress import Progress, silent
from tma_jax.selection import SelectorSettings, Shortlist
from tma_jax.selection.best_first import Experience
from tma_jax.storage.archive import read_archive, write_archive
from tma_jax.storage.earlier.ids import RULES_BEFORE_VERSION_3, probabilities_of_links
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
from tma_jax.storage.settings import learner_settings_from, settings_content, with_code

_KIND, _VERSION = "tma_jax adapter", 4
_CONTINUES = 6  # Before version 4, the log held box continuity under this source.
_MEMORY = {"ids": "numbers"} | same_names("coordinates batch_size")
_SETTINGS = ("learner", "selection")
_VARIATION = same_names("scatter matches")
_LOG = same_names("first second vote source weight")
_SHORTLIST = same_names("first second scores")
_EXPERIENCE = same_names("keys cues earlier")
_COUNTS = same_names("updates merges_at_update answers_at_shortlist retired_answers batch_limit")
_LINKED = same_names("samples in_full descriptor answers min_probability")
_SIGHTINGS = same_names("tracks parts deliveries times boxes")


def save_adapter(adapter: Adapter, path: str | Path) -> None:
    """Writes one file, atomically. Of your own loss, selector or learner, it holds the name."""
    state, memory = adapter.state, adapter.state.memory
    content = {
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
    write_archive(Path(path), _KIND, _VERSION, content)


def _settings_and_memory(content: dict[str, Any]) -> State:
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


def _log_and_models(content: dict[str, Any]) -> State:
    state = _settings_and_memory(content)
    return built(state.replace, content["counts"], _COUNTS).replace(
        people=People(content["cameras"], built(Log, content["log"], _LOG), state.people.rules),
        camera_names=tuple(content["camera_names"]),
        first_with_identity=dict(content["first_with_identity"]),
        fitted=tuple(model and model_from(model) for model in content["fitted"]),
        models=tuple(map(model_from, content["models"])),
        shortlist=built(Shortlist, content["shortlist"], _SHORTLIST),
        experience=built(Experience, content["experience"], _EXPERIENCE),
    )


def _read_version_4(content: dict[str, Any]) -> State:
    state = _log_and_models(content)
    numbers, anchors = np.arange(len(state.people)), dict(content["issued"].tolist())
    return state.replace(
        linked=built(Linked, content["linked"], _LINKED),
        sightings=built(Sightings, content["sightings"], _SIGHTINGS),
        ledger=Ledger(numbers, content["ids"], content["probabilities"], anchors),
    )


def _with_settings_of_version_4(content: dict[str, Any], **rules: Any) -> dict[str, Any]:
    selection = {key: value for key, value in content["selection"].items() if key != "link_fits"}
    return content | {"selection": rules | selection}


def _with_ledger_of_version_4(state: State) -> State:
    log = state.people.log
    people = state.people.with_log(log.take(log.source != _CONTINUES))
    chances = probabilities_of_links(people, state.selection.min_probability)
    return state.replace(people=people, ledger=state.ledger._replace(probabilities=chances))


def _read_version_3(content: dict[str, Any]) -> State:
    content = _with_settings_of_version_4(content) | {"probabilities": None}
    return _with_ledger_of_version_4(_read_version_4(content))


def _with_tracks_of_the_log(state: State) -> State:
    """Before version 3, times were not kept, and IDs followed from the log alone."""
    seen = Sightings.unknown(state.people.track)
    ledger = Ledger().plus(np.arange(len(state.people)))
    return _with_ledger_of_version_4(state.replace(sightings=seen, ledger=ledger))


def _read_version_2(content: dict[str, Any]) -> State:
    content = _with_settings_of_version_4(content, **RULES_BEFORE_VERSION_3)
    state = _with_tracks_of_the_log(_log_and_models(content))
    if (answers := content["counts"]["linked_at"]) is None:
        return state
    size, least = len(state.people), state.selection.min_probability
    linked = Linked(size, size, state.descriptor, max(answers, 0), least, answers != state.answers)
    return state.replace(linked=linked)


def _guessed_in_version_1(rows: np.ndarray, selector: str, answers: int) -> np.ndarray:
    """Version 1 listed pseudo-labels as answers. A semi-supervised batch began with a run of
    20 of each vote; the count of answers tells how many rows can be left."""
    guessed = np.full(len(rows), selector == "unsupervised")
    if selector == "unsupervised":
        guessed[max(len(rows) - answers, 0) :] = False
    for start in range(len(rows) - 39 if selector == "semi_supervised" else 0):
        run = slice(start, start + 40)
        in_order = (np.diff(rows[run, 0].astype(np.int64) << 32 | rows[run, 1]) > 0).all()
        if in_order and rows[run, 2].all() and not rows[run, 2].sum() and not guessed[run].any():
            guessed[run] = True
    return guessed


def _read_version_1(content: dict[str, Any]) -> State:
    """It spoke of samples by their places in the replay set, and kept K and P apart."""
    content = _with_settings_of_version_4(content, **RULES_BEFORE_VERSION_3)
    state, known, counts = _settings_and_memory(content), content["knowledge"], content["counts"]
    numbers, rows, cameras = state.memory.numbers, known["answers"], np.full(counts["samples"], -1)
    cameras[numbers] = known["cameras"]
    firsts: dict[str, int] = {}
    names = [*content["labels"]["identity"], "-1"]
    given = [
        (firsts.setdefault(names[name], number), number)
        for number, name in zip(numbers.tolist(), known["names"], strict=True)
        if names[name] != "-1"
    ]
    guessed = _guessed_in_version_1(rows, content["selection"]["selector"], counts["answers"])
    log = Log.of_pairs(given, SAME, Source.GIVEN).plus(
        Log.of_pairs(
            numbers[rows[:, :2]], rows[:, 2], np.where(guessed, Source.GUESS, Source.ANSWER)
        )
    )
    models = tuple(map(model_from, content["heads"]))
    fitted = list(models if len(models) == len(state.fitted) else state.fitted)
    if "tma" in (methods := content["learner"]["method"].split("+")):
        warm, origin = content["warm"], Embedding(np.zeros(state.memory.coordinates.shape[1]))
        metric = warm and metric_of(Projections(warm["similarity"], warm["dissimilarity"]))
        fitted[methods.index("tma")] = metric and Model(origin, metric, {})
    earlier = content["experience"]
    state = state.replace(
        people=People(cameras, log, state.people.rules),
        camera_names=tuple(content["labels"]["camera"]),
        first_with_identity=firsts,
        fitted=tuple(fitted),
        models=models,
        experience=Experience() if earlier is None else Experience(earlier=earlier),
        updates=counts["updates"],
        merges_at_update=content["merges_at_update"],
        retired_answers=counts["answers"] - int(np.sum(~guessed)),
        batch_limit=counts["batch_limit"],
    )
    return _with_tracks_of_the_log(state)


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
    readers = {1: _read_version_1, 2: _read_version_2, 3: _read_version_3, 4: _read_version_4}
    readers = {version: functools.partial(read, reader) for version, reader in readers.items()}
    adapter.state = read_archive(Path(path), _KIND, readers)
    return adapter
