"""The settings of the TMA learner."""

import dataclasses
import math
from typing import Annotated, Any

from tma_jax.embedding.whitening import WHITENINGS
from tma_jax.errors import InputError, require_choice, require_positive
from tma_jax.learners.tma.objective import LOSSES, Loss

# The most epochs of a first fit and of an update.
_EPOCHS = {"batch": (40, 30), "stochastic": (120, 90), "paper": (200, 150)}
STEPS_PER_SAMPLE, EPOCHS_PER_CHECK = 8, 5
_SETTLED = 0.03


@dataclasses.dataclass(frozen=True)
class TMASettings:
    """The TMA learner."""

    solver: Annotated[str, "batch (linearised ADMM) or stochastic (eq. 7-9)."] = "batch"
    schedule: Annotated[
        str, "default, or paper for S = 200 (150 in updates) and T = twice the labelled pairs."
    ] = "default"
    epochs: Annotated[int | None, "S, in place of the schedule's. Set, all of them run."] = None
    steps: Annotated[int | None, "T, in place of the schedule's."] = None
    alpha: Annotated[float, "Strength of the group-sparsity term on K."] = 1e-5
    beta: Annotated[float, "Strength of the group-sparsity term on P."] = 1e-5
    eta: Annotated[float | None, "Stochastic step size. Unset, it is 1 / rho."] = None
    rho: Annotated[float | None, "ADMM penalty. Unset, it is 1 / eta, or set by the data."] = None
    terms: Annotated[str, "both, similarity or dissimilarity."] = "both"
    start: Annotated[str, "identity, or random as in the paper."] = "identity"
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
        "matched, total, or none as in the paper. Self-linking turns matched into discriminant.",
    ] = "matched"
    max_samples: Annotated[
        int, "The most labelled samples in one epoch. With more, each epoch draws its own."
    ] = 1024
    pallas: Annotated[bool, "Run the stochastic steps as one GPU kernel, before JAX 0.12."] = False
    loss: Annotated[str | Loss, "hinge (eq. 4) or logistic; from Python, any function."] = "hinge"
    same_camera_pairs: Annotated[
        bool, "Train on pairs within one camera too. Off in the paper."
    ] = True

    def __post_init__(self) -> None:
        require_choice("solver", self.solver, ("batch", "stochastic"))
        require_choice("schedule", self.schedule, ("default", "paper"))
        require_choice("terms", self.terms, ("both", "similarity", "dissimilarity"))
        require_choice("start", self.start, ("identity", "random"))
        require_choice("whitening", self.whitening, WHITENINGS)
        if not callable(self.loss):
            require_choice("loss", self.loss, LOSSES)
        positive = ("epochs", "steps", "eta", "rho", "start_scale", "temper", "max_samples")
        require_positive(**{name: getattr(self, name) for name in positive})
        if not (self.alpha >= 0 and self.beta >= 0):
            raise InputError("alpha and beta must be 0 or more.")
        if self.pallas and self._variant() != "pallas":
            raise InputError("pallas needs the stochastic solver and eta * rho = 1.")

    def _variant(self) -> str:
        if self.solver == "batch":
            return "batch"
        if self.eta and self.rho and not math.isclose(self.eta * self.rho, 1):
            return "dense"
        return "pallas" if self.pallas else "stochastic"

    @property
    def balances(self) -> bool:
        """Matched whitening has learned from the matches already; else the loss must."""
        return self.whitening in ("total", "none") if self.balanced is None else self.balanced

    def rates(self) -> tuple[float | None, ...]:
        """α, β, η and ρ, without an η that ρ already fixes."""
        eta = self.eta if self._variant() == "dense" or not self.rho else None
        return self.alpha, self.beta, eta, self.rho

    def has_settled(self, first: Any, latest: Any) -> Any:
        """Whether a fit may stop early, by the dual residuals of its first and latest epoch."""
        return (latest <= _SETTLED * first) & (self.epochs is None and self.schedule != "paper")

    def solve_options(self, samples: int, pairs: int, *, warm: bool) -> dict[str, Any]:
        """The keyword arguments of `solve`, for so many labelled samples and pairs."""
        paper = self.schedule == "paper"
        steps = self.steps or (2 * pairs if paper else STEPS_PER_SAMPLE * samples)
        return {
            "epochs": self.epochs or _EPOCHS["paper" if paper else self.solver][warm],
            "solver": self._variant(),
            "loss": self.loss if callable(self.loss) else LOSSES[self.loss],
            "steps": None if self.solver == "batch" else steps,
        }
