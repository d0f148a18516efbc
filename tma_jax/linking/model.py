"""The model of who is who, as pure functions of its weights. This is ours, not the papers'.

For a group of crops q and each candidate c,

    log-likelihood ratio(q, c) = appearance(q, c) + transit time(q, c) + box continuity(q, c)
    P(c | q) = exp ratio(q, c) / (exp new + Σ exp ratio(q, c′))

where `new` is the prior for someone new. `docs/method.md` explains each term. The functions take
JAX arrays, for fitting, or NumPy arrays, which need no compiling for each size of gallery.
"""

import functools
import io
from importlib import resources
from typing import Any, NamedTuple

import numpy as np

from tma_jax.numerics.compiled import namespace


class Weights(NamedTuple):
    """`experiments.link_weights` fits them by `jax.grad` through `log_ratios` and `decide`."""

    mean: Any  # (cues + 3,) of the training data, for the cues, continuity and `Evidence.gallery`
    spread: Any  # likewise
    linear: Any  # (cues,)
    hidden: Any  # (cues + 3, units)
    bias: Any  # (units,)
    output: Any  # (units,)
    trust: Any  # (2,) in the ratios of transit and of continuity
    new: Any  # (3,) a constant, and the weights of `Evidence.gallery`
    member: Any = (1.0, 0.0)  # (2,) of `as_member`


class Evidence(NamedTuple):
    """About some queries, each with the same number of candidates."""

    cues: Any  # (queries, candidates, cues) of appearance
    transit: Any  # (queries, candidates): a log-likelihood ratio, or 0 where it is unknown
    continuity: Any  # likewise
    allowed: Any  # (queries, candidates): false for a cannot-link, and for padding
    gallery: Any  # (queries, 2): the logs of the number of known groups and of their mean size


@functools.cache
def shipped_weights() -> Weights:
    stored = np.load(io.BytesIO(resources.files(__package__).joinpath("weights.npz").read_bytes()))
    return Weights._make(stored[name] for name in Weights._fields)


def log_ratios(weights: Weights, evidence: Evidence) -> Any:
    """(queries, candidates): how much likelier the evidence is for one person than for two."""
    arrays = namespace(weights, evidence)
    gallery = arrays.broadcast_to(evidence.gallery[:, None], (*evidence.allowed.shape, 2))
    # How much it says that one box continues another depends on how clear the pictures are.
    inputs = arrays.concatenate([evidence.cues, evidence.continuity[..., None], gallery], axis=-1)
    inputs = (inputs - weights.mean) / weights.spread
    hidden = arrays.tanh(inputs @ weights.hidden + weights.bias)
    appearance = inputs[..., :-3] @ weights.linear + hidden @ weights.output
    total = (
        appearance + weights.trust[0] * evidence.transit + weights.trust[1] * evidence.continuity
    )
    return arrays.where(evidence.allowed, total, -arrays.inf)


def log_odds(weights: Weights, evidence: Evidence) -> Any:
    """Of each candidate against someone new."""
    new = weights.new[0] + evidence.gallery @ weights.new[1:]
    return log_ratios(weights, evidence) - new[:, None]


def as_member(weights: Weights, odds: Any, own: Any) -> Any:
    """`log_odds` for a tracklet that linking has put into the candidate marked as its `own`.

    That it was linked is evidence too, since the other tracklets had their say in it.
    """
    scale, gain = weights.member
    return scale * odds + gain * own


def decide(odds: Any) -> Any:
    """From `log_odds` to probabilities. What a row lacks to a sum of one is for someone new.

    >>> decide(np.log([[3.0, 1.0]])).round(2).tolist()
    [[0.6, 0.2]]
    """
    arrays = namespace(odds)
    highest = arrays.maximum(odds.max(axis=-1, keepdims=True), 0)
    shares = arrays.exp(odds - highest)
    return shares / (arrays.exp(-highest) + shares.sum(axis=-1, keepdims=True))
