"""PCML, NCML, doublet-SVM and triplet-SVM: one SVM dual, and what each does with its matrix.

With S = Σ λ h X, the dual gives M = S + H. For the plain SVMs H = 0. PCML and NCML keep M in a
cone: M is the projection of S onto it, and H = M − S (Y in eq. 2.68, Σ η X in eq. 2.80) enters
the next round's linear term 1 − h⟨X, H⟩.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp

from tma_jax.learners.svm.constraints import Constraints
from tma_jax.numerics.box_qp import BoxQP, Solution, cold_start, solve_box_qp
from tma_jax.numerics.compiled import precise_jit
from tma_jax.numerics.proximal import project_psd

_STEPS_PER_ROUND, _STEPS_IN_ALL = 500, 50_000


class Result(NamedTuple):
    """A pair is different (h = 1) where δᵀ M δ + bias > 0."""

    matrix: jax.Array  # M, positive semi-definite
    bias: jax.Array
    objective: jax.Array  # primal; for the plain SVMs, before M is projected
    gaps: jax.Array  # duality gap after each round; NaN past `rounds`
    rounds: jax.Array
    converged: jax.Array
    multipliers: jax.Array  # λ, β or α
    coefficients: jax.Array  # NCML's μ


class _Round(NamedTuple):
    result: Result
    svm: Solution
    cone: Solution
    offset: jax.Array  # H
    ahead: jax.Array  # H, extrapolated
    streak: jax.Array
    steps: jax.Array


def best_bias(distances: jax.Array, signs: jax.Array) -> jax.Array:
    """Minimises the hinge loss. At the optimum this is eq. 2.70, but needs no free vector."""
    kinks, count = jnp.sort(signs - distances), jnp.sum(signs > 0)
    return (kinks[count - 1] + kinks[count]) / 2


@functools.partial(precise_jit, static_argnames=("method", "max_rounds", "as_published"))
def solve(
    method: str,
    constraints: Constraints,
    signs: jax.Array,
    cost: jax.Array,
    tolerance: float = 1e-3,
    max_rounds: int = 1000,
    as_published: bool = False,
) -> Result:
    """Runs until the duality gap is at most `tolerance` times the objective. `vmap`s over `cost`.

    `signs` is h: -1 for the same class, 1 for different classes and for every triplet.
    `as_published` drops our extrapolation of H and stops at max(1% of the first gap, 0.1).
    """
    kernel, diagonal = constraints.kernel(), constraints.diagonal()
    has_bias, (size, width) = method != "triplet_svm", constraints.gaps.shape
    zero = jnp.zeros((), diagonal.dtype)

    def gram(x: jax.Array) -> jax.Array:
        return constraints.measure(constraints.combine(x)) if kernel is None else kernel @ x

    def to_cone(
        summed: jax.Array, last: Solution, accuracy: jax.Array
    ) -> tuple[jax.Array, jax.Array, Solution]:
        """M, and a matrix S + H for which H is dual feasible."""
        if method != "ncml":
            matrix = project_psd(summed) if method == "pcml" else summed
            return matrix, matrix, last
        problem = BoxQP(gram, diagonal, constraints.measure(summed), jnp.inf)  # eq. 2.89
        found = solve_box_qp(problem, last, accuracy, _STEPS_PER_ROUND, reach=cost)
        matrix = constraints.combine(found.x)
        # An inexact μ leaves some ⟨X, H⟩ below 0. Adding t·I mends that, so the gap is a bound.
        lack = -constraints.measure(matrix - summed) / jnp.maximum(jnp.sqrt(diagonal), 1e-30)
        return matrix, matrix + jnp.maximum(lack.max(), 0) * jnp.eye(width), found

    def advance(state: _Round) -> _Round:
        last = state.result
        start_gap = 3e-3 * cost * size if as_published else 0.1 * cost * size
        accuracy = 0.1 * jnp.where(last.rounds > 0, last.gaps[last.rounds - 1], start_gap)
        linear = 1 - signs * constraints.measure(state.ahead)
        problem = BoxQP(
            lambda x: signs * gram(signs * x), diagonal, linear, cost, signs if has_bias else None
        )
        svm = solve_box_qp(problem, state.svm, accuracy, _STEPS_PER_ROUND)
        summed = constraints.combine(signs * svm.x)
        matrix, feasible, cone = to_cone(summed, state.cone, accuracy)
        distances = constraints.measure(matrix)
        bias = best_bias(distances, signs) if has_bias else zero
        slack = jnp.maximum(1 - signs * (distances + bias), 0)
        primal = jnp.sum(matrix**2) / 2 + cost * slack.sum()
        dual = svm.x.sum() - jnp.sum(feasible**2) / 2
        gaps = last.gaps.at[last.rounds].set(primal - dual)
        enough = jnp.maximum(0.01 * gaps[0], 0.1) if as_published else tolerance * primal
        result = Result(
            matrix, bias, primal, gaps, last.rounds + 1, primal - dual <= enough, svm.x, cone.x
        )
        offset = matrix - summed
        against = jnp.sum((state.ahead - offset) * (offset - state.offset)) > 0
        streak = jnp.where(against | as_published, 0, state.streak + 1)
        ahead = offset + streak / (streak + 3) * (offset - state.offset)
        return _Round(
            result, svm, cone, offset, ahead, streak, state.steps + svm.steps + cone.steps
        )

    cold, nothing = cold_start(size, zero.dtype), jnp.zeros((width, width), zero.dtype)
    gaps = jnp.full(max_rounds, jnp.nan, zero.dtype)
    empty = Result(nothing, zero, zero, gaps, jnp.array(0), jnp.array(False), cold.x, cold.x)
    result = jax.lax.while_loop(
        lambda state: (
            ~state.result.converged
            & (state.result.rounds < max_rounds)
            & (state.steps < _STEPS_IN_ALL)
        ),
        advance,
        _Round(empty, cold, cold, nothing, nothing, zero, jnp.array(0)),
    ).result
    if method in ("pcml", "ncml"):
        return result
    matrix = project_psd(result.matrix)
    bias = best_bias(constraints.measure(matrix), signs) if has_bias else zero
    return result._replace(matrix=matrix, bias=bias)
