"""A recurrence that soon forgets its past, run in many segments side by side."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

SEGMENT, _LEAD = 32, 16  # steps


class _Sweep(NamedTuple):
    starts: jax.Array  # (segments, ...) the state that each segment takes next
    states: jax.Array  # (SEGMENT, segments, ...) after each step of the last sweep
    seams_agree: jax.Array
    number: jax.Array


def scan_in_segments(
    step: Callable[[jax.Array, Any], jax.Array], first: jax.Array, inputs: Any, tolerance: Any
) -> tuple[jax.Array, jax.Array]:
    """The state after each of `state = step(state, input)`, as a `lax.scan` would give it.

    Each segment guesses its start by running the steps just before it from zero. A sweep then runs
    all segments under `vmap`. If one does not end where the next one started, the sweep is repeated
    from those ends. Each sweep makes one more segment exact, so the result is right even if `step`
    never forgets.

    Args:
        step: from a state and one entry of `inputs` to the next state.
        first: the state before the first step.
        inputs: a pytree whose leading size is a multiple of `SEGMENT`.
        tolerance: states that differ by no more than this, or by rounding, count as equal.

    Returns:
        The states (steps, ...), and the number of sweeps. They have no reverse-mode derivative.
    """
    columns = jax.tree.map(lambda x: x.reshape(-1, SEGMENT, *x.shape[1:]).swapaxes(0, 1), inputs)
    count = jax.tree.leaves(columns)[0].shape[1]
    rounding = jnp.finfo(first.dtype).eps

    def advance(states: jax.Array, column: Any) -> tuple[jax.Array, jax.Array]:
        states = jax.vmap(step)(states, column)
        return states, states

    def following(ends: jax.Array) -> jax.Array:
        return jnp.concatenate([first[None], ends[:-1]])

    def sweep(last: _Sweep) -> _Sweep:
        ends, states = jax.lax.scan(advance, last.starts, columns)
        starts = following(ends)
        agree = jnp.allclose(starts, last.starts, rounding, tolerance, equal_nan=True)
        return _Sweep(starts, states, agree, last.number + 1)

    states = jnp.zeros((SEGMENT, count, *first.shape), first.dtype)
    guesses, _ = jax.lax.scan(advance, states[0], jax.tree.map(lambda x: x[-_LEAD:], columns))
    start = _Sweep(following(guesses), states, jnp.array(False), jnp.array(0))
    done = jax.lax.while_loop(lambda last: ~last.seams_agree & (last.number < count), sweep, start)
    return done.states.swapaxes(0, 1).reshape(-1, *first.shape), done.number
