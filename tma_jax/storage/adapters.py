"""An adapter's whole state in one file, so that a stream or a batch job can carry on."""

import dataclasses
from pathlib import Path
from typing import Any

from tma_jax.adaptation.adapter import Adapter, loop_of
from tma_jax.adaptation.loop import Counts, StreamSettings
from tma_jax.adaptation.memory import Memory
from tma_jax.features.span import Span
from tma_jax.features.whitening import Variation
from tma_jax.learners.methods import Learned, LearnerSettings
from tma_jax.learners.svm import SVMSettings
from tma_jax.learners.tma import Projections, TMASettings
from tma_jax.progress import Progress, silent
from tma_jax.selection import SelectorSettings
from tma_jax.storage.archive import read_archive, write_archive
from tma_jax.storage.models import head_content, head_from

_KIND, _VERSION = "tma_jax adapter", 1


def _fields(named_tuple: Any) -> dict[str, Any] | None:
    return named_tuple and named_tuple._asdict()


def save_adapter(adapter: Adapter, path: str | Path) -> None:
    loop = loop_of(adapter)
    memory, knowledge = loop.memory, loop.knowledge
    content = {
        "learner": dataclasses.asdict(loop.learner),
        "selection": dataclasses.asdict(loop.selection),
        "stream": dataclasses.asdict(loop.stream),
        "descriptor": loop.descriptor,
        "seed": loop.seed,
        # As lists, so that no user's label becomes a key of the document.
        "labels": {kind: list(numbers) for kind, numbers in loop.numbers.items()},
        "counts": _fields(loop.counts),
        "memory": vars(memory) | {k: _fields(getattr(memory, k)) for k in ("span", "forgotten")},
        "knowledge": {name: getattr(knowledge, name) for name in ("cameras", "names", "answers")},
        "experience": loop.selector.experience(knowledge),
        "heads": [head_content(head) for head in loop.learned.heads],
        "warm": _fields(loop.learned.warm),
        "merges_at_update": loop.merges_at_update,
    }
    write_archive(Path(path), _KIND, _VERSION, content)


def load_adapter(path: str | Path, progress: Progress = silent) -> Adapter:
    content = read_archive(Path(path), _KIND, _VERSION)
    learner, memory, knowledge = content["learner"], content["memory"], content["knowledge"]
    nested = {"tma": TMASettings(**learner["tma"]), "svm": SVMSettings(**learner["svm"])}
    adapter = Adapter(
        LearnerSettings(**learner | nested),
        SelectorSettings(**content["selection"]),
        StreamSettings(**content["stream"]),
        descriptor=content["descriptor"],
        seed=content["seed"],
        progress=progress,
    )
    loop = loop_of(adapter)
    forgotten = memory["forgotten"] and Variation(**memory["forgotten"])
    warm = content["warm"] and Projections(**content["warm"])
    loop.resume(
        Memory(**memory | {"span": Span(**memory["span"]), "forgotten": forgotten}),
        [knowledge["cameras"], knowledge["names"]],
        knowledge["answers"],
        Learned(tuple(map(head_from, content["heads"])), warm),
    )
    for kind, labels in content["labels"].items():
        loop.numbers[kind] = {label: number for number, label in enumerate(labels)}
    loop.selector = type(loop.selector)(loop.selection, content["experience"])
    loop.counts, loop.merges_at_update = Counts(**content["counts"]), content["merges_at_update"]
    return adapter
