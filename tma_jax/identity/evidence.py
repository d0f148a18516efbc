"""The evidence that two groups of tracks are one person, as pure JAX functions.

    log-odds = appearance + transit time + box continuity

Appearance carries the prior. The other two are log-likelihood ratios, and are 0 where unknown.
"""

import json
from importlib import resources
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

# Lengths are in box heights, and times in how long the camera's people take to walk one.
_USUAL_GAP, _BOX_ERROR, _DRIFT = 1.5, 0.2, (0.5, 0.25, 0.125)
# Nearby crops share their background, so appearance has counted some of their continuity already.
_CONTINUITY_WEIGHT = 0.5
_EM_STEPS = 100


class Weights(NamedTuple):
    """Of the appearance network, which `experiments.persistent_ids.link_weights` fits."""

    linear: Any  # (cues,)
    hidden: Any  # (cues, units)
    output: Any  # (units,)


class Evidence(NamedTuple):
    """Log-odds terms, with one entry for each pair of groups."""

    appearance: Any
    transit: Any
    continuity: Any

    @property
    def log_odds(self) -> Any:
        return self.appearance + self.transit + self.continuity


def shipped_weights() -> Weights:
    stored = json.loads(resources.files(__package__).joinpath("link_weights.json").read_text())
    return Weights._make(np.array(stored[name], np.float32) for name in Weights._fields)


def appearance_log_odds(cues: jax.Array, weights: Weights) -> jax.Array:
    """One hidden layer beside a linear term, on the cues (pairs, cues) of `identity.cues`."""
    hidden = cues @ weights.hidden
    return cues @ weights.linear + hidden * jax.lax.rsqrt(1 + hidden**2) @ weights.output


def mixture_weights(ratios: jax.Array, counts: jax.Array, prior: jax.Array) -> jax.Array:
    """The w on the simplex that maximises Σᵢ countsᵢ log(ratiosᵢ · w) + Σₖ priorₖ log wₖ, by EM.

    `ratios` (links, components) are likelihood ratios of links that no component was fitted on.
    """

    def step(_: int, weights: jax.Array) -> jax.Array:
        totals = prior + weights * ((counts / (ratios @ weights)) @ ratios)
        return totals / totals.sum()

    return jax.lax.fori_loop(0, _EM_STEPS, step, jnp.full_like(prior, 1 / len(prior)))


def continuity_log_odds(steps: jax.Array, anywhere: jax.Array, duration: jax.Array) -> jax.Array:
    """How much likelier it is for one person than for two that a track begins here and now.

    Args:
        steps: (pairs, 4): how far the later track's first box is from where the earlier one was
            heading, in x, y and log height; and the time between the two.
        anywhere: (3,) the spread of the places where tracks begin.
        duration: of the video. For two people, any moment of it is as likely.
    """
    miss, gap = steps[:, :3], steps[:, 3]
    spread = jnp.hypot(_BOX_ERROR, gap[:, None] * jnp.array(_DRIFT))
    in_place = jnp.log(jnp.hypot(anywhere, spread) / spread) - (miss / spread) ** 2 / 2
    in_time = jnp.log1p(duration / _USUAL_GAP) - gap / _USUAL_GAP
    return _CONTINUITY_WEIGHT * (in_place.sum(axis=1) + in_time)
