"""The model of who is who, as pure functions of its weights. This is ours, not the papers'.

A small network turns the cues of two groups of tracklets into the log-odds that they are one
person. Every path from a piece of evidence to the output has weights of at least zero, and tanh
rises, so more evidence never lowers the odds, also far from anything that was fitted. The context
says how much the evidence is worth, and its weights are free.

The functions take JAX arrays, for fitting, or NumPy arrays, which need no compiling for each size.
"""

import functools
import io
from importlib import resources
from typing import Any, NamedTuple

import numpy as np

from tma_jax.numerics.compiled import namespace


class Weights(NamedTuple):
    """`experiments.persistent_ids.link_weights` fits them by `jax.grad` through `log_odds`."""

    lowest: Any  # (cues,): the context is clipped to the range on which it was fitted
    highest: Any  # (cues,)
    first: Any  # (cues, units); at least 0 in the rows of the evidence
    first_bias: Any  # (units,)
    second: Any  # (units, units), at least 0
    second_bias: Any  # (units,)
    output: Any  # (units,), at least 0
    linear: Any  # (cues,); at least 0 for the evidence
    bias: Any  # ()
    member: Any = (1.0, 0.0)  # (2,) of `as_member`


@functools.cache
def shipped_weights() -> Weights:
    stored = np.load(io.BytesIO(resources.files(__package__).joinpath("weights.npz").read_bytes()))
    return Weights._make(stored[name] for name in Weights._fields)


def log_odds(weights: Weights, cues: Any) -> Any:
    """From cues (..., cues) to the log-odds (...) of one person against two."""
    arrays = namespace(weights, cues)
    rows = arrays.clip(cues.reshape(-1, cues.shape[-1]), weights.lowest, weights.highest)
    hidden = arrays.tanh(rows @ weights.first + weights.first_bias)
    hidden = arrays.tanh(hidden @ weights.second + weights.second_bias)
    odds = hidden @ weights.output + rows @ weights.linear + weights.bias
    return odds.reshape(cues.shape[:-1])


def as_member(weights: Weights, odds: Any, own: Any) -> Any:
    """`log_odds` for a tracklet that linking has put into the candidate marked as its `own`.

    That it was linked is evidence too, since the other tracklets had their say in it.
    """
    scale, gain = weights.member
    return scale * odds + gain * own


def posterior(odds: Any) -> Any:
    """From the log-odds (queries, candidates) to the probability of each candidate.

    What a row lacks to a sum of one is the probability of someone new.

    >>> posterior(np.log([[3.0, 1.0]])).round(2).tolist()
    [[0.6, 0.2]]
    """
    arrays = namespace(odds)
    highest = arrays.maximum(odds.max(axis=-1, keepdims=True), 0)
    shares = arrays.exp(odds - highest)
    return shares / (arrays.exp(-highest) + shares.sum(axis=-1, keepdims=True))
