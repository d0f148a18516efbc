"""Replicator dynamics (eq. 14-15): a local maximum of hᵀWh on the simplex."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp


class ReplicatorState(NamedTuple):
    participation: jax.Array  # h
    payoffs: jax.Array  # W h
    objective: jax.Array  # hᵀ W h
    gain: jax.Array  # of the objective, in the last step
    steps: jax.Array


def replicate(
    payoff: Callable[[jax.Array], jax.Array],
    start: jax.Array,
    epsilon: jax.Array | float,
    max_steps: int = 1000,
    shift: jax.Array | float = 0.0,
) -> ReplicatorState:
    """Iterates eq. 15 until the objective gains no more than `epsilon`.

    `payoff` maps h to Wh for a symmetric, non-negative W. As a function, it lets many graphs
    share their common part under `vmap`. Vertices that start at zero stay out. `shift` is added to
    every entry of W, which makes a signed W non-negative and moves no maximum.
    """

    def step(state: ReplicatorState) -> ReplicatorState:
        shares = state.participation * (state.payoffs + shift)
        shares /= shares.sum()
        payoffs = payoff(shares)
        objective = shares @ payoffs
        return ReplicatorState(
            shares, payoffs, objective, objective - state.objective, state.steps + 1
        )

    def gaining(state: ReplicatorState) -> jax.Array:
        return (state.gain > epsilon) & (state.objective + shift > 0) & (state.steps < max_steps)

    payoffs = payoff(start)
    first = ReplicatorState(
        start, payoffs, start @ payoffs, jnp.array(jnp.inf, start.dtype), jnp.array(0)
    )
    return jax.lax.while_loop(gaining, step, first)
