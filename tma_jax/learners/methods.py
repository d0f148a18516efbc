"""Every learner by name, and the fusion of several. No other generic code names one."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Annotated

import jax
import numpy as np

from tma_jax.embedding.subspace import MAX_DIMENSIONS
from tma_jax.errors import require_choice, require_positive
from tma_jax.learners import baselines
from tma_jax.learners.interface import Learner, Model
from tma_jax.learners.svm.fit import SVM_METHODS, SVMSettings
from tma_jax.learners.tma import TMASettings
from tma_jax.learners.tma.learner import tma_learner, whitening_learner
from tma_jax.learners.training import TrainingSet
from tma_jax.learners.truncation import cut_to_rank

METHODS = ("tma", "xqda", "kissme", "mlapg", "ladf", *SVM_METHODS, "whitening", "euclidean")
ON_PRINCIPAL_COMPONENTS = ("kissme", "ladf", *SVM_METHODS)
_TAKE_WEIGHTS = ("xqda", "kissme")
_FUSION_SAMPLES = 1000


@dataclasses.dataclass(frozen=True)
class LearnerSettings:
    """The learner."""

    method: Annotated[
        str | Learner, f"{', '.join(METHODS)}; or several joined by +, to add their scores."
    ] = "tma"
    rank: Annotated[int | None, "Cut the model's projections to this many rows."] = None
    max_dimensions: Annotated[int, "The most directions that the PCA subspace keeps."] = (
        MAX_DIMENSIONS
    )
    pca_dimensions: Annotated[int, "The principal components for KISSME, LADF and the SVMs."] = 100
    tma: TMASettings = dataclasses.field(default_factory=TMASettings)
    svm: SVMSettings = dataclasses.field(default_factory=SVMSettings)
    weigh_people: Annotated[
        bool, "Keep a person with many images from outweighing the rest. Off in the papers."
    ] = True
    xqda_regularization: Annotated[
        float | None, "XQDA's ridge; its authors' is 0.001. Unset, it follows the features' scale."
    ] = None

    def __post_init__(self) -> None:
        self.learners()
        require_positive(
            rank=self.rank,
            max_dimensions=self.max_dimensions,
            pca_dimensions=self.pca_dimensions,
            xqda_regularization=self.xqda_regularization,
        )

    @property
    def name(self) -> str:
        return self.method if isinstance(self.method, str) else self.method.name

    @property
    def subspace_limit(self) -> int:
        """Euclidean distance is that of the whole features, so its subspace drops nothing."""
        return 1 << 62 if self.method == "euclidean" else self.max_dimensions

    def for_self_linking(self) -> "LearnerSettings":
        """Tracks give many images of each person, which shows along which axes people differ."""
        whitening = "discriminant" if self.tma.whitening == "matched" else self.tma.whitening
        return dataclasses.replace(self, tma=dataclasses.replace(self.tma, whitening=whitening))

    def learners(self) -> list[Learner]:
        """Those whose scores add up. The first also steers the questions."""
        if isinstance(self.method, Learner):
            return [self.method]
        return [_learner(name, self) for name in self.method.split("+")]


def _learner(name: str, settings: LearnerSettings) -> Learner:
    require_choice("method", name, METHODS)
    if name == "tma":
        return tma_learner(settings.tma, settings.weigh_people)
    if name == "whitening":
        return whitening_learner(settings.tma)
    dimensions = settings.pca_dimensions
    fits: dict[str, Callable[[TrainingSet, np.random.Generator], Model]] = {
        "xqda": functools.partial(baselines.xqda, settings.xqda_regularization),
        "kissme": functools.partial(baselines.kissme, dimensions),
        "mlapg": baselines.fit_mlapg,
        "ladf": functools.partial(baselines.fit_ladf, dimensions),
        "euclidean": baselines.euclidean,
    }
    fit = fits.get(name, functools.partial(baselines.svm, name, dimensions, settings.svm))

    def fit_anew(training: TrainingSet, key: jax.Array, *_: object) -> Model:
        return fit(training if name in _TAKE_WEIGHTS else training.thinned(), training.rng(key))

    learner = Learner(name, fit_anew)
    return learner._replace(refresh=baselines.euclidean) if name == "euclidean" else learner


def for_use(
    models: Sequence[Model], settings: LearnerSettings, coordinates: np.ndarray
) -> tuple[Model, ...]:
    """Cuts the models to the settings' rank, and gives fused scores equal spread."""

    def finish(model: Model) -> Model:
        embedding, metric, report = model
        if settings.rank and (metric.projection is not None or embedding.transform is not None):
            metric = cut_to_rank(metric, settings.rank, embedding(coordinates))
        if len(models) > 1:
            some = embedding(coordinates[:: len(coordinates) // _FUSION_SAMPLES + 1])
            metric = metric.scaled(1 / metric.scores(some, some).std())
        return Model(embedding, metric, report)

    return tuple(map(finish, models))
