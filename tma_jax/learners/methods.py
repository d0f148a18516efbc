"""Every learner by name, and the fusion of several."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import numpy as np

from tma_jax.errors import require_choice, require_positive
from tma_jax.learners import baselines
from tma_jax.learners.svm.fit import SVM_METHODS, SVMSettings
from tma_jax.learners.tma import Projections, TMASettings
from tma_jax.learners.tma.fit import Job, fit_tma, refit_basis
from tma_jax.learners.tma.matrices import projections_of
from tma_jax.learners.training import Fitted, TrainingSet
from tma_jax.learners.truncation import cut_to_rank
from tma_jax.progress import Progress, silent

_FUSION_SAMPLES = 1000


@dataclasses.dataclass(frozen=True)
class LearnerSettings:
    """Attributes:
    method: tma, xqda, kissme, mlapg, ladf, pcml, ncml, doublet_svm, triplet_svm or euclidean;
        or several joined by +, to add their scores.
    rank: cut the model's projections to this many rows.
    max_dimensions: the most directions that the span of the training samples keeps.
    pca_dimensions: the principal components that KISSME, LADF and the SVM learners see.
    """

    method: str = "tma"
    rank: int | None = None
    max_dimensions: int = 1024
    pca_dimensions: int = 100
    tma: TMASettings = dataclasses.field(default_factory=TMASettings)
    svm: SVMSettings = dataclasses.field(default_factory=SVMSettings)

    def __post_init__(self) -> None:
        for name in self.method.split("+"):
            require_choice("method", name, METHODS)
        require_positive(
            rank=self.rank, max_dimensions=self.max_dimensions, pca_dimensions=self.pca_dimensions
        )

    @property
    def span_limit(self) -> int:
        """Euclidean distance is that of the whole features, so its span drops nothing."""
        return 1 << 62 if self.method == "euclidean" else self.max_dimensions


class Request(NamedTuple):
    training: TrainingSet
    settings: LearnerSettings
    key: jax.Array
    warm: Projections | None = None

    def job(self) -> Job:
        return Job(self.training, self.settings.tma, self.key, self.warm)


class Learned(NamedTuple):
    heads: tuple[Fitted, ...]  # their scores add up
    warm: Projections | None  # TMA's K and P before any cut, for the next fit

    def vectors(self, coordinates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        queries, gallery = zip(*(head.vectors(coordinates) for head in self.heads), strict=True)
        return np.hstack(queries), np.hstack(gallery)


def _svm(method: str, request: Request) -> Fitted:
    settings = request.settings
    return baselines.svm(method, request.training, settings.pca_dimensions, settings.svm)


_LEARNERS: dict[str, Callable[[Request], Fitted]] = {
    "xqda": lambda r: baselines.xqda(r.training),
    "kissme": lambda r: baselines.kissme(r.training, r.settings.pca_dimensions),
    "mlapg": lambda r: baselines.fit_mlapg(r.training, r.job().rng()),
    "ladf": lambda r: baselines.fit_ladf(r.training, r.settings.pca_dimensions, r.job().rng()),
    **{method: functools.partial(_svm, method) for method in SVM_METHODS},
    "euclidean": lambda r: baselines.euclidean(r.training),
}
METHODS = ("tma", *_LEARNERS)


def _finished(head: Fitted, request: Request) -> Fitted:
    coordinates, settings = request.training.coordinates, request.settings
    if settings.rank and head.metric.projection is not None:
        head = head._replace(
            metric=cut_to_rank(head.metric, settings.rank, head.basis(coordinates))
        )
    if "+" in settings.method:  # Fused scores get equal spread, so that neither drowns the other.
        some = head.basis(coordinates[:: len(coordinates) // _FUSION_SAMPLES + 1])
        head = head._replace(metric=head.metric.scaled(1 / head.metric.scores(some, some).std()))
    return head


def learn(requests: Sequence[Request], progress: Progress = silent) -> list[Learned]:
    """Fits each request; TMA fits of one shape run side by side."""
    names = [request.settings.method.split("+") for request in requests]
    with_tma = [index for index, methods in enumerate(names) if "tma" in methods]
    tma = dict(zip(with_tma, fit_tma([requests[i].job() for i in with_tma], progress), strict=True))
    results = []
    for index, request in enumerate(requests):
        heads = [tma[index] if n == "tma" else _LEARNERS[n](request) for n in names[index]]
        warm = projections_of(tma[index].metric) if index in tma else None
        results.append(Learned(tuple(_finished(head, request) for head in heads), warm))
    return results


def learn_quickly(request: Request) -> Learned:
    """A stand-in between fits, whatever the method: new whitening around the last K and P."""
    if request.settings.method == "euclidean":
        return Learned((baselines.euclidean(request.training),), None)
    return Learned((refit_basis(request.job()),), request.warm)
