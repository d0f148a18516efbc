"""Brings a workspace's images, answers and model into the adaptation loop."""

import dataclasses
import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from tma_jax.adaptation.loop import Loop, StreamSettings
from tma_jax.adaptation.memory import Memory
from tma_jax.data.samples import Samples, codes
from tma_jax.errors import InputError, require_choice
from tma_jax.features import FEATURES, sample_features
from tma_jax.features.span import Span, grow_span
from tma_jax.learners.methods import Learned, LearnerSettings
from tma_jax.learners.tma.matrices import carry_over, projections_of
from tma_jax.numerics.compiled import inner_products
from tma_jax.progress import Progress
from tma_jax.selection import SelectorSettings
from tma_jax.selection.knowledge import Knowledge
from tma_jax.storage import load_model
from tma_jax.storage.archive import read_archive, write_archive
from tma_jax.storage.workspace import Answer, Image, Workspace

_BASIS_KIND, _BASIS_VERSION = "tma_jax basis", 1


@dataclasses.dataclass(frozen=True)
class Options:
    """Attributes:
    features: the descriptor of images: lomo, lomo_plain, dinov2 or lomo+dinov2.
    selector: best_first or dominant_sets.
    one_to_one: you state that each person has at most one image per camera.
    label_noise: the share of your answers that you expect to be wrong. Above 0, every match is
        asked twice, and so are answers that the model doubts.
    give_up: pairs with a lower chance of matching are not asked about.
    """

    features: str = "lomo"
    selector: str = "best_first"
    one_to_one: bool = False
    label_noise: float = 0.0
    give_up: float = SelectorSettings.give_up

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


def answer_rows(images: Sequence[Image], answers: Sequence[Answer]) -> np.ndarray:
    """The answers about these images, by their places in the list."""
    place = {image.id: index for index, image in enumerate(images)}
    rows = [(place.get(a.first, -1), place.get(a.second, -1), a.vote) for a in answers]
    return np.array([row for row in rows if min(row[:2]) >= 0], int).reshape(-1, 3)


def people(workspace: Workspace) -> dict[str, list[Image]]:
    """Images by person. One without a given identity is named after their first image's id."""
    images, options = workspace.images(), stored_options(workspace)
    knowledge = Knowledge(one_to_one=options.one_to_one, label_noise=options.label_noise)
    cameras = codes(np.array([image.camera for image in images]))
    knowledge.add_samples(cameras, codes(np.array([image.identity for image in images])))
    knowledge.replace_answers(answer_rows(images, workspace.answers()))
    clusters: dict[int, list[Image]] = {}
    for image, cluster in zip(images, knowledge.cluster.tolist(), strict=True):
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
        stored = read_archive(workspace.basis_file, _BASIS_KIND, _BASIS_VERSION)
    except InputError:
        stored = {"key": None}
    if stored["key"] != key:
        blank, paths = np.full(len(images), ""), np.array([str(workspace.file(i)) for i in images])
        rows = sample_features(Samples(paths, blank, blank, blank, paths), features, progress)
        span, _ = grow_span(None, rows, LearnerSettings.max_dimensions, progress)
        stored = {"key": key, "span": span._asdict(), "coordinates": span.project(rows)}
        write_archive(workspace.basis_file, _BASIS_KIND, _BASIS_VERSION, stored)
    return Memory(
        Span(**stored["span"]), np.arange(len(images)), stored["coordinates"], len(images)
    )


def _current_model(workspace: Workspace, span: Span, features: str) -> Learned:
    file = workspace.current_model()
    matcher = load_model(file) if file else None
    if not matcher or matcher.features != features:
        return Learned((), None)
    ((old, heads),) = matcher.parts
    warm = projections_of(heads[0].metric)
    assert old.components is not None and span.components is not None
    if np.array_equal(old.components, span.components):
        return Learned(heads, warm)
    rotation = inner_products(span.components, old.components)
    return Learned((), carry_over(warm, rotation, LearnerSettings().tma))


def restore(workspace: Workspace, progress: Progress) -> tuple[list[Image], Loop]:
    """The images that are still in place, and a loop that numbers them in that order."""
    images = [i for i in progress(workspace.images(), "Finding images") if workspace.is_intact(i)]
    if len(images) < 2:
        raise InputError(
            f"Found {len(images)} of this workspace's images; pass --data with theirs."
        )
    options = stored_options(workspace)
    loop = Loop(LearnerSettings(), options.selection(), StreamSettings(), options.features)
    labels = loop.numbered([i.camera for i in images], [i.identity for i in images], len(images))
    memory = _memory(workspace, images, options.features, progress)
    learned = _current_model(workspace, memory.span, options.features)
    loop.resume(memory, labels, answer_rows(images, workspace.answers()), learned)
    return images, loop
