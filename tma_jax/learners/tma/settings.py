"""The settings of the TMA learner."""

import dataclasses
import math
from typing import Annotated, Any

from tma_jax.embedding.whitening import WHITENINGS
from tma_jax.errors import InputError, require_choice, require_positive
from tma_jax.learners.tma.objective import Loss, as_loss

# The most epochs of a first fit and of an update.
_EPOCHS = {"batch": (40, 30), "stochastic": (120, 90), "paper": (200, 150), "adaptive": (400, 400)}
STEPS_PER_SAMPLE, EPOCHS_PER_CHECK = 8, 5
# A fit has converged at this share of its first dual residual; the second is for an adaptive ρ.
_CONVERGED, _CONVERGED_ADAPTIVE = 0.03, 0.01
_STRONG_PENALTY = 5e-4


@dataclasses.dataclass(frozen=True)
class TMASettings:
    """The TMA learner."""

    solver: Annotated[str, "batch (linearised ADMM) or stochastic (eq. 7-9)."] = "batch"
    schedule: Annotated[
        str, "default, or paper for S = 200 (150 in updates) and T = twice the cross-camera pairs."
    ] = "default"
    epochs: Annotated[
        int | None, "The number of epochs, S. If it is set, a fit never stops early."
    ] = None
    steps: Annotated[
        int | None, "The number of stochastic steps per epoch, T. Unset, the schedule chooses it."
    ] = None
    alpha: Annotated[float, "Strength of the ℓ2,1 penalty on K."] = 1e-5
    beta: Annotated[float, "Strength of the ℓ2,1 penalty on P."] = 1e-5
    eta: Annotated[float | None, "Stochastic step size. Unset, it is 1 / rho."] = None
    rho: Annotated[
        float | None,
        "ADMM penalty. Unset, it is 1 / eta, or set by the data; from alpha or beta = 0.0005 up, "
        "it then adapts until the fit converges.",
    ] = None
    terms: Annotated[str, "The terms of the score: both, similarity or dissimilarity."] = "both"
    start: Annotated[str, "How K and P start: identity, or random as in the paper."] = "identity"
    start_scale: Annotated[float, "Length of the rows that K and P start with."] = 0.55
    temper: Annotated[
        float,
        "The power of K's and P's singular values. Below 1, the paper's, it curbs overfitting.",
    ] = 0.7
    balanced: Annotated[
        bool | None, "Weigh matches and other pairs equally. Unset, on without matched whitening."
    ] = None
    whitening: Annotated[
        str,
        "matched, total, or none as in the paper. Clustering turns matched into discriminant.",
    ] = "matched"
    max_samples: Annotated[
        int, "The most labelled samples in one epoch. With more, each epoch draws its own."
    ] = 1024
    loss: Annotated[str | Loss, "hinge (eq. 4) or logistic; from Python, any function."] = "hinge"
    same_camera_pairs: Annotated[
        bool, "Train on pairs within one camera too. Off in the paper."
    ] = True
    normalize: Annotated[
        bool, "Scale each whitened sample to unit length. Off, only their mean square length is 1."
    ] = True

    def __post_init__(self) -> None:
        require_choice("solver", self.solver, ("batch", "stochastic"))
        require_choice("schedule", self.schedule, ("default", "paper"))
        require_choice("terms", self.terms, ("both", "similarity", "dissimilarity"))
        require_choice("start", self.start, ("identity", "random"))
        require_choice("whitening", self.whitening, WHITENINGS)
        as_loss(self.loss)
        positive = ("epochs", "steps", "eta", "rho", "start_scale", "temper", "max_samples")
        require_positive(**{name: getattr(self, name) for name in positive})
        if not (self.alpha >= 0 and self.beta >= 0):
            raise InputError("alpha and beta must be 0 or more.")

    def _variant(self) -> str:
        if self.solver == "batch":
            return "batch"
        if self.eta and self.rho and not math.isclose(self.eta * self.rho, 1):
            return "dense"
        return "stochastic"

    @property
    def balances(self) -> bool:
        """Matched whitening has learned from the matches already; else the loss must."""
        return self.whitening in ("total", "none") if self.balanced is None else self.balanced

    def rates(self) -> tuple[float | None, ...]:
        """α, β, η and ρ, without an η that ρ already fixes."""
        eta = self.eta if self._variant() == "dense" or not self.rho else None
        return self.alpha, self.beta, eta, self.rho

    @property
    def prunes(self) -> bool:
        """Whether the ℓ2,1 term is strong enough to choose the rank."""
        return max(self.alpha, self.beta) >= _STRONG_PENALTY

    @property
    def adapts(self) -> bool:
        """Such a term needs `admm.adapt` to converge, if ρ is ours to choose."""
        return self.prunes and self.eta is None and self.rho is None and self.schedule != "paper"

    @property
    def stops_early(self) -> bool:
        return self.epochs is None and self.schedule != "paper"

    def has_converged(self, first: Any, latest: Any) -> Any:
        """Judged by the dual residuals of a fit's first and latest epoch."""
        return latest <= first * (_CONVERGED_ADAPTIVE if self.adapts else _CONVERGED)

    def solve_options(self, samples: int, pairs: int, *, warm: bool) -> dict[str, Any]:
        """The keyword arguments of `solve`, for so many labelled samples and cross-camera pairs."""
        paper = self.schedule == "paper"
        steps = self.steps or (2 * pairs if paper else STEPS_PER_SAMPLE * samples)
        schedule = "paper" if paper else "adaptive" if self.adapts else self.solver
        return {
            "epochs": self.epochs or _EPOCHS[schedule][warm],
            "solver": self._variant(),
            "loss": as_loss(self.loss),
            "steps": None if self.solver == "batch" else steps,
        }
