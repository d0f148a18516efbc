"""The settings of the TMA learner."""

import copy
import dataclasses
import math
from typing import Annotated, Any

import jax

from tma_jax.embedding.whitening import WHITENINGS
from tma_jax.errors import InputError, require_choice, require_positive
from tma_jax.learners.tma.objective import Loss, as_loss
from tma_jax.numerics.compiled import namespace

# The most epochs of a first fit and of an update.
_EPOCHS = {"batch": (40, 30), "stochastic": (120, 90), "paper": (200, 150), "adaptive": (400, 400)}
STEPS_PER_SAMPLE, EPOCHS_PER_CHECK = 8, 5
# A fit has converged at this share of its first dual residual; the second is for an adaptive ρ.
_CONVERGED, _CONVERGED_ADAPTIVE = 0.03, 0.01
_STRONG_PENALTY = 5e-4
_LEAVES = ("alpha", "beta", "eta", "rho", "start_scale", "temper")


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
        if self.eta is None or self.rho is None:
            return "stochastic"
        # The dense steps are the same iterates, and hold for whatever ηρ turns out to be.
        if any(isinstance(rate, jax.core.Tracer) for rate in (self.eta, self.rho)):
            return "dense"
        is_one = math.isclose(float(self.eta) * float(self.rho), 1, rel_tol=1e-6)
        return "stochastic" if is_one else "dense"

    def unchecked(self, **changes: Any) -> "TMASettings":
        """`dataclasses.replace` for values that may be traced, and so cannot be checked."""
        changed = copy.copy(self)
        vars(changed).update(changes)
        return changed

    @property
    def balances(self) -> bool:
        """Matched whitening has learned from the matches already; else the loss must."""
        return self.whitening in ("total", "none") if self.balanced is None else self.balanced

    def rates(self) -> tuple[float | None, ...]:
        """α, β, η and ρ, without an η that ρ already fixes."""
        eta = self.eta if self._variant() == "dense" or self.rho is None else None
        return self.alpha, self.beta, eta, self.rho

    @property
    def prunes(self) -> Any:
        """Whether the ℓ2,1 term is strong enough to choose the rank."""
        return (self.alpha >= _STRONG_PENALTY) | (self.beta >= _STRONG_PENALTY)

    @property
    def adapts(self) -> Any:
        """Such a term needs `admm.adapt` to converge, if ρ is ours to choose."""
        return self.eta is None and self.rho is None and self.schedule != "paper" and self.prunes

    @property
    def stops_early(self) -> bool:
        return self.epochs is None and self.schedule != "paper"

    def has_converged(self, first: Any, latest: Any) -> Any:
        """Judged by the dual residuals of a fit's first and latest epoch."""
        share = namespace(self).where(self.adapts, _CONVERGED_ADAPTIVE, _CONVERGED)
        return latest <= first * share

    def most_epochs(self, *, warm: bool) -> Any:
        """S, of an update if `warm`, or else of a first fit."""
        usual = _EPOCHS["paper" if self.schedule == "paper" else self.solver][warm]
        return self.epochs or namespace(self).where(self.adapts, _EPOCHS["adaptive"][warm], usual)

    def solve_options(self, samples: int, pairs: int) -> dict[str, Any]:
        """The options of `solve`, for so many labelled samples and cross-camera pairs."""
        usual = 2 * pairs if self.schedule == "paper" else STEPS_PER_SAMPLE * samples
        return {
            "solver": self._variant(),
            "loss": as_loss(self.loss),
            "steps": None if self.solver == "batch" else self.steps or usual,
        }


def _flatten(settings: TMASettings) -> tuple[list[Any], TMASettings]:
    leaves = [getattr(settings, name) for name in _LEAVES]
    return leaves, settings.unchecked(**dict.fromkeys(_LEAVES))


def _unflatten(rest: TMASettings, leaves: Any) -> TMASettings:
    return rest.unchecked(**dict(zip(_LEAVES, leaves, strict=True)))


# The numbers that change no shape can be traced, so that one program serves a whole sweep.
jax.tree_util.register_pytree_node(TMASettings, _flatten, _unflatten)


def has_diverged(first: Any, latest: Any) -> Any:
    """Judged by the objectives of a fit's first and latest epoch."""
    return latest > 10 * (first + 1)
