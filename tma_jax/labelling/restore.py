"""Brings a workspace's images and answers into the adaptation loop."""

import dataclasses
import hashlib
from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np

from tma_jax.adaptation import State, init
from tma_jax.adaptation.memory import Memory
from tma_jax.adaptation.state import with_samples
from tma_jax.data.samples import Samples
from tma_jax.embedding.span import Span, grow_span
from tma_jax.errors import InputError, require_choice
from tma_jax.features import FEATURES, sample_features
from tma_jax.identity import Log, Source
from tma_jax.learners.methods import LearnerSettings
from tma_jax.progress import Progress
from tma_jax.selection import SelectorSettings
from tma_jax.storage.archive import read_archive, write_archive
from tma_jax.storage.models import SPAN, built, content_of
from tma_jax.storage.workspace import Answer, Image, Workspace

_SPAN_KIND = "tma_jax basis"


@dataclasses.dataclass(frozen=True)
class Options:
    """What the workspace remembers."""

    features: Annotated[str, f"The descriptor of images: {', '.join(FEATURES)}."] = "lomo"
    selector: Annotated[str, "best_first or dominant_sets."] = "best_first"
    one_to_one: Annotated[bool, "You state that nobody has two images in one camera."] = False
    label_noise: Annotated[
        float,
        "The share of your answers that you expect to be wrong. Above 0, every match is asked "
        "twice, and so are answers that the model doubts.",
    ] = 0.0
    give_up: Annotated[float, "Pairs with a lower chance of matching are not asked about."] = 0.02

    def __post_init__(self) -> None:
        require_choice("features", self.features, FEATURES)
        require_choice("selector", self.selector, ("best_first", "dominant_sets"))
        if self.selection().label_noise and self.selector != "best_first":
            raise InputError("Only best_first asks again, so --label_noise needs it.")

    def selection(self) -> SelectorSettings:
        return SelectorSettings(
            self.selector, self.one_to_one, self.label_noise, give_up=self.give_up
        )


def stored_options(workspace: Workspace, **changes: Any) -> Options:
    return Options(**workspace.setting("options", {}) | changes)


def add_data(
    workspace: Workspace,
    samples: Samples | None,
    changes: dict[str, Any],
    *,
    use_identities: bool = False,
    progress: Progress,
) -> int:
    """Stores changed options and new images, and returns how many images are new."""
    options, added = stored_options(workspace, **changes), 0
    if samples is not None:
        if not use_identities:
            samples = dataclasses.replace(samples, identities=np.full(len(samples), ""))
        added = workspace.add_images(samples, progress)
    if options.one_to_one and not all(image.camera for image in workspace.images()):
        raise InputError("--one_to_one needs a camera for every image; pass --noone_to_one.")
    workspace.set_options(dataclasses.asdict(options))
    return added


def answer_log(images: Sequence[Image], answers: Sequence[Answer]) -> Log:
    """The answers about these images, which are numbered by their places in the list."""
    place = {image.id: index for index, image in enumerate(images)}
    rows = [(place.get(a.first, -1), place.get(a.second, -1), a.vote) for a in answers]
    first, second, vote = np.reshape([row for row in rows if min(row[:2]) >= 0], (-1, 3)).T
    return Log.of(first, second, vote, Source.ANSWER)


def _logged(workspace: Workspace, images: Sequence[Image]) -> State:
    options = stored_options(workspace)
    state = init(selection=options.selection(), descriptor=options.features)
    cameras, identities = [i.camera for i in images], [i.identity for i in images]
    state = with_samples(state, len(images), cameras, identities)
    return state.appended(answer_log(images, workspace.answers()))


def people(workspace: Workspace) -> dict[str, list[Image]]:
    """Images by person. One without a given identity is named after their first image's id."""
    images = workspace.images()
    clusters: dict[int, list[Image]] = {}
    for image, cluster in zip(
        images, _logged(workspace, images).people.person.tolist(), strict=True
    ):
        clusters.setdefault(cluster, []).append(image)
    named: dict[str, list[Image]] = {}
    for members in sorted(clusters.values(), key=lambda m: not any(i.identity for i in m)):
        name = max(image.identity for image in members) or f"person_{members[0].id}"
        while name in named:
            name += "_"
        named[name] = members
    return named


def _memory(
    workspace: Workspace, images: Sequence[Image], features: str, progress: Progress
) -> Memory:
    """The span of many images takes minutes, so it is kept until the images change."""
    key = hashlib.sha256(" ".join([features, *(i.digest for i in images)]).encode()).hexdigest()
    try:
        stored = read_archive(workspace.span_file, _SPAN_KIND, {1: dict})
    except InputError:
        stored = {"key": None}
    if stored["key"] != key:
        blank, paths = np.full(len(images), ""), np.array([str(workspace.file(i)) for i in images])
        rows = sample_features(Samples(paths, blank, blank, blank, paths), features, progress)
        span, _ = grow_span(None, rows, LearnerSettings.max_dimensions, progress)
        stored = {"key": key, "span": content_of(span, SPAN), "coordinates": span.project(rows)}
        write_archive(workspace.span_file, _SPAN_KIND, 1, stored)
    return Memory(
        built(Span, stored["span"], SPAN),
        np.arange(len(images)),
        stored["coordinates"],
        len(images),
    )


def restore(workspace: Workspace, progress: Progress) -> tuple[list[Image], State]:
    """The images that are still in place, and a state that numbers them in that order."""
    images = [i for i in progress(workspace.images(), "Finding images") if workspace.is_intact(i)]
    if len(images) < 2:
        raise InputError(
            f"Found {len(images)} of this workspace's images; pass --data with theirs."
        )
    state = _logged(workspace, images)
    memory = _memory(workspace, images, stored_options(workspace).features, progress)
    return images, state.replace(kept=memory, merges_at_update=state.people.merges())
