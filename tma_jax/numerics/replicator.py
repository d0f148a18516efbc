"""Replicator dynamics (eq. 14-15): a local maximum of hᵀWh on the simplex."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp


class ReplicatorState(NamedTuple):
    """Where the dynamics stopped."""

    participation: jax.Array  # h
    payoffs: jax.Array  # W h
    objective: jax.Array  # hᵀ W h
    gain: jax.Array  # of the objective, in the last step
    steps: jax.Array


def replicate(
    payoff: Callable[[jax.Array], jax.Array],
    start: jax.Array,
    epsilon: jax.Array | float,
    max_steps: jax.Array | int = 1000,
    shift: jax.Array | float = 0.0,
) -> ReplicatorState:
    """Iterates h ← h ∘ Wh / hᵀWh (eq. 15) in a `lax.while_loop`.

    Args:
        payoff: maps h to Wh, for a symmetric, non-negative W. As a function, it lets many graphs
            share their common part under `vmap`.
        start: the first h, which sums to 1. Vertices that start at zero stay out.
        epsilon: the loop stops once hᵀWh gains no more than this in a step.
        max_steps: or after this many.
        shift: is added to every entry of W. It makes a signed W non-negative, and moves no maximum.

    Returns:
        The last state.

    >>> edge = jnp.array([[0.0, 1, 0], [1, 0, 0], [0, 0, 0]])
    >>> replicate(lambda h: edge @ h, jnp.full(3, 1 / 3), 1e-6).participation.tolist()
    [0.5, 0.5, 0.0]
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
