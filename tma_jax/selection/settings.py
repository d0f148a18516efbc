"""Every selector by name, and their settings."""

import dataclasses
from collections.abc import Callable
from typing import Annotated

from tma_jax.errors import InputError, require_choice, require_positive, require_share
from tma_jax.identity import Rules
from tma_jax.identity.ids import (
    KEEP_IDS_HELP,
    MIN_PROBABILITY,
    MIN_PROBABILITY_HELP,
    require_min_probability,
)
from tma_jax.selection import baselines, best_first, dominant_sets
from tma_jax.selection.pool import Pool, Shortlist

Selector = Callable[[Pool], Shortlist]
SELECTORS: dict[str, Selector] = {
    "best_first": best_first.shortlist,
    "dominant_sets": dominant_sets.constrained_sets,
    "dominant_sets_peeling": dominant_sets.peeled_sets,
    "all": Pool.every_pair,
    "supervised": Pool.every_pair,
    "random": baselines.random_pairs,
    "uncertainty": baselines.uncertainty,
    "top_k": baselines.top_k,
    "unsupervised": baselines.unsupervised,
    "semi_supervised": baselines.semi_supervised,
}


@dataclasses.dataclass(frozen=True)
class SelectorSettings:
    """Active learning."""

    selector: Annotated[
        str | Selector,
        f"The query strategy: {', '.join(SELECTORS)}; from Python, any function of a Pool.",
    ] = "best_first"
    one_to_one: Annotated[bool, "You state that nobody has two images in one camera."] = False
    label_noise: Annotated[float, "The share of answers expected to be wrong."] = 0.0
    budget: Annotated[int | None, "The most answers to ask for in all."] = None
    give_up: Annotated[
        float, "best_first does not ask about pairs with a lower chance of matching."
    ] = 0.02
    per_probe: Annotated[
        int, "Questions per probe for top_k, random and uncertainty, without a budget."
    ] = 10
    epsilon: Annotated[
        float | None,
        "The gain at which replicator dynamics stop. Unset: 1e-5, or 0.1 with peeling.",
    ] = None
    self_link: Annotated[
        bool, "Cluster the samples, and learn from those pseudo-labels. Tracks turn this on."
    ] = False
    min_probability: Annotated[float, MIN_PROBABILITY_HELP] = MIN_PROBABILITY
    keep_ids: Annotated[bool, KEEP_IDS_HELP] = False
    trust_answers: Annotated[
        bool, "Train on every answer as given, as the paper does, also on a doubtful one."
    ] = False

    def __post_init__(self) -> None:
        if not callable(self.selector):
            require_choice("selector", self.selector, SELECTORS)
        require_positive(budget=self.budget or None, per_probe=self.per_probe, epsilon=self.epsilon)
        require_min_probability(self.min_probability)
        if self.self_link and self.selector in ("unsupervised", "semi_supervised"):
            raise InputError(
                f"self_link makes its own pseudo-labels, so it excludes {self.selector}."
            )
        require_share(label_noise=self.label_noise, give_up=self.give_up)

    @property
    def function(self) -> Selector:
        return self.selector if callable(self.selector) else SELECTORS[self.selector]

    @property
    def adaptive(self) -> bool:
        """Whether the questions follow the answers. Otherwise a batch has one list of them."""
        return self.selector == "best_first"

    @property
    def rules(self) -> Rules:
        return Rules(self.one_to_one, self.label_noise, asks_again=self.adaptive)
