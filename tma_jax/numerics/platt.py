"""Platt scaling: a sigmoid from scores to match probabilities."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from scipy.special import expit

from tma_jax.numerics.compiled import precise_jit

# Scores are binned, so that one compiled shape serves any number of pairs.
_BINS = 2048
_STEPS = 40


class Platt(NamedTuple):
    """Log-odds of a match as a line in the score, with both classes equally likely."""

    slope: float
    intercept: float

    def probability(self, scores: np.ndarray, prior: float = 0.5) -> np.ndarray:
        """`prior` is the share of matches among the pairs being scored."""
        return expit(self.slope * scores + self.intercept + np.log(prior / (1 - prior)))


@precise_jit
def _fit_line(centres: jax.Array, positive: jax.Array, negative: jax.Array) -> jax.Array:
    def loss(line: jax.Array) -> jax.Array:
        logits = line[0] * centres + line[1]
        return positive @ jax.nn.softplus(-logits) + negative @ jax.nn.softplus(logits)

    solver = optax.lbfgs()

    def step(_: int, carry: tuple[jax.Array, Any]) -> tuple[jax.Array, Any]:
        line, state = carry
        value, grad = jax.value_and_grad(loss)(line)
        change, state = solver.update(grad, state, line, value=value, grad=grad, value_fn=loss)
        return jnp.where(loss(line + change) <= value, line + change, line), state

    start = jnp.zeros(2, centres.dtype)
    return jax.lax.fori_loop(0, _STEPS, step, (start, solver.init(start)))[0]


def fit_platt(scores: np.ndarray, same: np.ndarray) -> Platt | None:
    """Fits with equal class weights. None until both classes and two scores have been seen."""
    same = np.asarray(same, bool)
    if same.all() or not same.any() or np.ptp(scores) == 0:
        return None
    scores = np.asarray(scores, np.float64)
    centre = (scores[same].mean() + scores[~same].mean()) / 2
    scale = np.ptp(scores) / 4
    standard = (scores - centre) / scale
    edges = np.histogram_bin_edges(standard, _BINS)
    matches, others = (np.histogram(standard[m], edges)[0] / m.sum() for m in (same, ~same))
    # Platt's softened targets keep the slope finite when the classes do not overlap.
    missed, false = 1 / (same.sum() + 2), 1 / ((~same).sum() + 2)
    slope, intercept = np.asarray(
        _fit_line(
            (edges[1:] + edges[:-1]) / 2,
            matches * (1 - missed) + others * false,
            matches * missed + others * (1 - false),
        )
    )
    return Platt(float(slope / scale), float(intercept - slope * centre / scale))
