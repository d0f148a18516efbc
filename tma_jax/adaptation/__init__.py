"""The loop, as pure steps over one frozen state: add a batch, propose, record, update."""

from tma_jax.adaptation.adapter import Adapter
from tma_jax.adaptation.intake import add_batch
from tma_jax.adaptation.learning import matcher, update
from tma_jax.adaptation.linking import identify
from tma_jax.adaptation.oracle import Oracle, answer_batch
from tma_jax.adaptation.querying import propose, record
from tma_jax.adaptation.state import State, StreamSettings, init
from tma_jax.adaptation.wrong_answers import suspect_answers

__all__ = [
    "Adapter",
    "Oracle",
    "State",
    "StreamSettings",
    "add_batch",
    "answer_batch",
    "identify",
    "init",
    "matcher",
    "propose",
    "record",
    "suspect_answers",
    "update",
]
