"""How long tuning runs, and what it trains."""

import dataclasses
from typing import Annotated

import jax

from tma_jax.errors import InputError, require_positive
from tma_jax.features.dinov2 import BLOCKS

_BLOCKS_ON_A_CPU = 4
_RATE_FOR_ALL_BLOCKS, _RATE_FOR_LAST_BLOCKS = 5e-5, 2e-4
_MIN_LINK_FOR_IDS = 0.8


@dataclasses.dataclass(frozen=True)
class TuningSettings:
    """Tuning the network."""

    minutes: Annotated[float | None, "How long to tune, after the first pass over the images."] = (
        None
    )
    steps: Annotated[
        int | None,
        "Train for this many steps, in place of the minutes. A CPU run then repeats exactly.",
    ] = None
    blocks: Annotated[
        int | None, "How many of the last blocks learn. Unset: 4 on a CPU, else all 12."
    ] = None
    learning_rate: Annotated[
        float | None, "The peak learning rate of AdamW. Unset: 5e-5 for all 12 blocks, else 2e-4."
    ] = None
    min_link: Annotated[
        float | None,
        "Learn only from links of at least this probability. Unset: 0.8 in a workspace, which "
        "gives better IDs, and otherwise all links, which rank better.",
    ] = None

    def __post_init__(self) -> None:
        require_positive(minutes=self.minutes, steps=self.steps, blocks=self.blocks)
        if (self.minutes is None) == (self.steps is None):
            raise InputError("Tuning takes either minutes or steps.")
        if (self.blocks or 0) > BLOCKS or not 0 <= (self.learning_rate or 0) < 1:
            raise InputError(f"Tuning takes up to {BLOCKS} blocks, and a rate from 0 to below 1.")
        if not 0 <= (self.min_link or 0) <= 1:
            raise InputError(f"min_link is a probability, from 0 to 1, not {self.min_link}.")

    def for_ids(self) -> "TuningSettings":
        """With the defaults of a workspace."""
        if self.min_link is not None:
            return self
        return dataclasses.replace(self, min_link=_MIN_LINK_FOR_IDS)

    def shared_among(self, parts: int) -> "TuningSettings":
        minutes, steps = (
            self.minutes and self.minutes / parts,
            self.steps and -(-self.steps // parts),
        )
        return dataclasses.replace(self, minutes=minutes, steps=steps)

    def with_rate(self, first_block: int) -> "TuningSettings":
        """With the learning rate set, for a network that learns from `first_block` on."""
        if self.learning_rate is not None:
            return self
        rate = _RATE_FOR_LAST_BLOCKS if first_block else _RATE_FOR_ALL_BLOCKS
        return dataclasses.replace(self, learning_rate=rate)

    @property
    def first_block(self) -> int:
        usual = _BLOCKS_ON_A_CPU if jax.default_backend() == "cpu" else BLOCKS
        return BLOCKS - (self.blocks or usual)
