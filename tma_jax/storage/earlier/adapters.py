"""Readers for adapter files of earlier versions."""

from typing import Any

import numpy as np

from tma_jax.adaptation import State
from tma_jax.adaptation.state import Linked
from tma_jax.data.pairs import SAME
from tma_jax.embedding.whitening import Embedding
from tma_jax.identity import Log, People, Source
from tma_jax.learners import Model
from tma_jax.learners.tma import Projections
from tma_jax.learners.tma.learner import metric_of
from tma_jax.linking.assignment import Assignment
from tma_jax.linking.sightings import Sightings
from tma_jax.selection.best_first import Experience
from tma_jax.storage.adapter_content import log_and_models, settings_and_memory, state_from
from tma_jax.storage.earlier.ids import RULES_BEFORE_VERSION_3, probabilities_of_links
from tma_jax.storage.models import model_from

_CONTINUES = 6  # Before version 4, the log held box continuity under this source.


def _with_settings_of_version_4(content: dict[str, Any], **rules: Any) -> dict[str, Any]:
    selection = {key: value for key, value in content["selection"].items() if key != "link_fits"}
    return content | {"selection": rules | selection}


def _with_ledger_of_version_4(state: State) -> State:
    log = state.people.log
    people = state.people.with_log(log.take(log.source != _CONTINUES))
    chances = probabilities_of_links(people, state.selection.min_probability)
    return state.replace(people=people, ledger=state.ledger._replace(probabilities=chances))


def _read_version_4(content: dict[str, Any]) -> State:
    seen = Sightings.unweighed(*(content["sightings"][x] for x in ("deliveries", "times", "boxes")))
    return state_from(content | {"sightings": seen._asdict()})


def _read_version_3(content: dict[str, Any]) -> State:
    content = _with_settings_of_version_4(content) | {"probabilities": None}
    return _with_ledger_of_version_4(_read_version_4(content))


def _with_tracks_of_the_log(state: State) -> State:
    """Before version 3, times were not kept, and IDs followed from the log alone."""
    seen = Sightings.unweighed(np.zeros(size := len(state.people), int), np.full(size, np.nan))
    ledger = Assignment().plus(np.arange(size))
    return _with_ledger_of_version_4(state.replace(sightings=seen, ledger=ledger))


def _read_version_2(content: dict[str, Any]) -> State:
    content = _with_settings_of_version_4(content, **RULES_BEFORE_VERSION_3)
    state = _with_tracks_of_the_log(log_and_models(content))
    if (answers := content["counts"]["linked_at"]) is None:
        return state
    size, least = len(state.people), state.selection.min_probability
    linked = Linked(size, state.descriptor, max(answers, 0), least, answers != state.answers)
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
    state, known, counts = settings_and_memory(content), content["knowledge"], content["counts"]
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


READERS = {1: _read_version_1, 2: _read_version_2, 3: _read_version_3, 4: _read_version_4}
