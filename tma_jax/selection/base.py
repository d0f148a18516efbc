"""What a selector is given, and what it must do."""

import abc
import dataclasses
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from tma_jax.errors import require_positive, require_share
from tma_jax.numerics.compiled import blocks
from tma_jax.numerics.platt import Platt
from tma_jax.selection.knowledge import Knowledge

_BLOCK_ENTRIES = 1 << 22


@dataclasses.dataclass(frozen=True)
class SelectorSettings:
    """Attributes:
    selector: a name in `SELECTORS`.
    one_to_one: you state that each person has at most one image per camera.
    label_noise: the share of answers expected to be wrong.
    budget: the most answers to ask for in all.
    give_up: `best_first` leaves pairs whose chance of matching is below this.
    per_probe: questions a probe for `top_k`, `random` and `uncertainty`, without a budget.
    epsilon: where replicator dynamics stop; None takes the variant's own default.
    """

    selector: str = "best_first"
    one_to_one: bool = False
    label_noise: float = 0.0
    budget: int | None = None
    give_up: float = 0.02
    per_probe: int = 10
    epsilon: float | None = None

    def __post_init__(self) -> None:
        require_positive(budget=self.budget, per_probe=self.per_probe, epsilon=self.epsilon)
        require_share(label_noise=self.label_noise, give_up=self.give_up)


class Pool(NamedTuple):
    """The samples open to questions, under one model."""

    members: np.ndarray  # sample numbers, as in `knowledge`
    scores: Callable[[np.ndarray], np.ndarray]  # places in `members` -> those rows of scores
    knowledge: Knowledge
    platt: Platt | None
    allowance: int | None  # answers that the budget leaves for this pool
    rng: np.random.Generator

    def sides(self) -> np.ndarray:
        """A pair is asked about only if its sides differ: cameras, or with one camera, samples."""
        cameras = self.knowledge.cameras[self.members]
        alone = cameras.max() + 1 + np.arange(len(cameras))
        return alone if len(np.unique(cameras)) == 1 else np.where(cameras < 0, alone, cameras)

    def row_blocks(self) -> Iterator[np.ndarray]:
        size = len(self.members)
        return (np.arange(size)[rows] for rows in blocks(size, max(1, _BLOCK_ENTRIES // size)))

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        """Until both classes have been seen, a fixed sigmoid keeps the order of the scores."""
        if self.platt is None:
            return Platt(2 / (scores.std() + 1e-12), 0).probability(scores - scores.mean(), 0.05)
        return self.platt.probability(scores)


class Shortlist(NamedTuple):
    """Pairs worth a look under one model."""

    first: np.ndarray
    second: np.ndarray
    scores: np.ndarray
    guesses: np.ndarray | None = None  # (m, 3) answers that the selector gives itself

    def take(self, index: np.ndarray) -> "Shortlist":
        return Shortlist(self.first[index], self.second[index], self.scores[index])


def around_probe(ranked: np.ndarray, knowledge: Knowledge, count: int) -> np.ndarray:
    """The first rows that share the top row's first sample, one for each other cluster."""
    if not len(ranked):
        return ranked
    rows = ranked[(ranked[:, :2] == ranked[0, 0]).any(axis=1)]
    rows[:, 0], rows[:, 1] = ranked[0, 0], rows[:, :2].sum(axis=1) - ranked[0, 0]
    return rows[np.sort(np.unique(knowledge.cluster[rows[:, 1]], return_index=True)[1])[:count]]


class Selector(abc.ABC):
    """`shortlist` may be slow and must change nothing; `choose` runs between two answers."""

    needs_platt = False
    follows_updates = False  # wants a new shortlist after each update, not only for each batch
    infers = True  # its labels are good enough to merge clusters on

    def __init__(self, settings: SelectorSettings, experience: np.ndarray | None = None):
        self.settings = settings

    @abc.abstractmethod
    def shortlist(self, pool: Pool) -> Shortlist: ...

    def choose(self, shortlist: Shortlist, knowledge: Knowledge, count: int) -> np.ndarray:
        """Up to `count` pairs (m, 2) to ask about next: by default the next unanswered ones."""
        pairs = np.column_stack([shortlist.first, shortlist.second])
        return pairs[~knowledge.answered(*pairs.T)][:count]

    def candidates(self, shortlist: Shortlist, knowledge: Knowledge, count: int) -> np.ndarray:
        """The next pair, then further ones for its first sample, to show side by side."""
        return around_probe(
            self.choose(shortlist, knowledge, len(shortlist.first)), knowledge, count
        )

    def experience(self, knowledge: Knowledge) -> np.ndarray | None:
        """What the selector has learned, free of sample numbers, for its successor."""
        return None
