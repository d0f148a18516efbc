"""The settings of the TMA learner."""

import dataclasses
import math

from tma_jax.errors import InputError, require_choice, require_positive
from tma_jax.features.whitening import WHITENINGS

SOLVERS = ("batch", "stochastic")
# Epochs of a first fit and of an update.
_EPOCHS = {"batch": (40, 30), "stochastic": (120, 90), "paper": (200, 150)}
_STEPS_PER_SAMPLE = 8


@dataclasses.dataclass(frozen=True)
class TMASettings:
    """Attributes:
    solver: batch (linearised ADMM on the full gradient) or stochastic (eq. 7-9).
    schedule: default, or paper for S = 200 (150 in updates) and T = twice the labelled pairs.
    epochs: S, in place of the schedule's.
    steps: T, in place of the schedule's.
    alpha: strength of the ℓ2,1 term on K.
    beta: strength of the ℓ2,1 term on P.
    eta: stochastic step size. Unset, it is 1/ρ.
    rho: ADMM penalty. Unset, it is 1/η, or follows from the data if both are unset.
    terms: both, similarity or dissimilarity.
    start: identity, or random as in the paper.
    start_scale: length of the rows that K and P start with.
    temper: the power to which the fitted K's and P's singular values are raised; below 1 it
        curbs overfitting, and 1 is the paper's model.
    balanced: weigh matches and other pairs equally, in place of the paper's plain mean. Unset,
        it is off with matched whitening, which has learned from the matches already, else on.
    whitening: matched, total, or none as in the paper.
    max_samples: the most labelled samples in one epoch. With more, each epoch draws its own.
    pallas: run the stochastic steps as one Pallas kernel.
    """

    solver: str = "batch"
    schedule: str = "default"
    epochs: int | None = None
    steps: int | None = None
    alpha: float = 1e-5
    beta: float = 1e-5
    eta: float | None = None
    rho: float | None = None
    terms: str = "both"
    start: str = "identity"
    start_scale: float = 0.55
    temper: float = 0.7
    balanced: bool | None = None
    whitening: str = "matched"
    max_samples: int = 1024
    pallas: bool = False

    def __post_init__(self) -> None:
        require_choice("solver", self.solver, SOLVERS)
        require_choice("schedule", self.schedule, ("default", "paper"))
        require_choice("terms", self.terms, ("both", "similarity", "dissimilarity"))
        require_choice("start", self.start, ("identity", "random"))
        require_choice("whitening", self.whitening, WHITENINGS)
        positive = ("epochs", "steps", "eta", "rho", "start_scale", "temper", "max_samples")
        require_positive(**{name: getattr(self, name) for name in positive})
        if not (self.alpha >= 0 and self.beta >= 0):
            raise InputError("alpha and beta must be 0 or more.")
        if self.pallas and self.update != "pallas":
            raise InputError("pallas needs the stochastic solver and eta * rho = 1.")

    @property
    def update(self) -> str:
        if self.solver == "batch":
            return "batch"
        if self.eta and self.rho and not math.isclose(self.eta * self.rho, 1):
            return "dense"
        return "pallas" if self.pallas else "low_rank"

    @property
    def balances(self) -> bool:
        return self.whitening != "matched" if self.balanced is None else self.balanced

    def epoch_count(self, *, warm: bool) -> int:
        return self.epochs or _EPOCHS["paper" if self.schedule == "paper" else self.solver][warm]

    def step_count(self, samples: int, pairs: int) -> int:
        if self.solver == "batch":
            return 0
        usual = 2 * pairs if self.schedule == "paper" else _STEPS_PER_SAMPLE * samples
        return max(self.steps or usual, 2)
