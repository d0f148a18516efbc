"""Platt scaling: a sigmoid from scores to match probabilities."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import expit

_NEWTON_STEPS = 25


class Platt(NamedTuple):
    """Log-odds of a match as a line in the score, with both classes equally likely."""

    slope: Any
    intercept: Any

    def probability(self, scores: np.ndarray, prior: float = 0.5) -> np.ndarray:
        """`prior` is the share of matches among the pairs being scored."""
        return expit(self.slope * scores + self.intercept + np.log(prior / (1 - prior)))


def fit_platt(scores: jax.Array, matches: jax.Array, others: jax.Array) -> Platt:
    """Fits with equal class weights. `matches` and `others` count the pairs with each score."""
    match_shares, other_shares = matches / matches.sum(), others / others.sum()
    weights = (match_shares + other_shares) / 2
    centre = weights @ scores
    scale = jnp.sqrt(weights @ (scores - centre) ** 2)
    terms = jnp.stack([(scores - centre) / scale, jnp.ones_like(scores)])
    # Platt's softened targets keep the slope finite when the classes do not overlap.
    missed, false = 1 / (matches.sum() + 2), 1 / (others.sum() + 2)
    targets = (match_shares * (1 - missed) + other_shares * false) / 2

    def newton_step(_: int, line: jax.Array) -> jax.Array:
        chance = jax.nn.sigmoid(line @ terms)
        curvature = (terms * weights * chance * (1 - chance)) @ terms.T + 1e-7 * jnp.eye(2)
        return line - jnp.linalg.solve(curvature, terms @ (weights * chance - targets))

    slope, intercept = jax.lax.fori_loop(0, _NEWTON_STEPS, newton_step, jnp.zeros(2, scores.dtype))
    return Platt(slope / scale, intercept - slope * centre / scale)
