"""PCML, NCML, doublet-SVM and triplet-SVM: one SVM dual, and what each does with its matrix.

With S = Σ λ h X, the dual gives M = S + H. For the plain SVMs H = 0. PCML and NCML keep M in a
cone: M is the projection of S onto it, and H = M − S (Y in eq. 2.68, Σ η X in eq. 2.80) enters
the next round's linear term 1 − h⟨X, H⟩.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp

from tma_jax.errors import InputError, require_choice
from tma_jax.learners.svm.problem import Problem
from tma_jax.numerics.box_qp import BoxQP, Solution, cold_start, solve_box_qp
from tma_jax.numerics.compiled import opaque, precise_jit
from tma_jax.numerics.proximal import project_psd

SVM_METHODS = ("pcml", "ncml", "doublet_svm", "triplet_svm")
_STEPS_PER_ROUND, _STEPS_IN_ALL = 500, 50_000


class Result(NamedTuple):
    """What `solve` returns. A pair is different (h = 1) where δᵀ M δ + bias > 0."""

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
    problem: Problem,
    C: jax.Array | float = 1.0,
    *,
    method: str = "pcml",
    tol: float = 1e-3,
    max_rounds: int = 1000,
    as_published: bool = False,
) -> Result:
    """Minimises ½‖M‖² + C Σ ξ under the problem's constraints (eq. 2.60).

    It is pure, and runs under `jax.jit` and `jax.vmap`, in the precision of the samples. Its
    loops end on a condition, so `jax.grad` does not pass through it.

    Args:
        problem: from `make_problem`. "triplet_svm" takes triplets, and the others take doublets.
        C: the cost of a margin violation. Under `vmap`, all values wait for the slowest.
        method: "pcml", "ncml", "doublet_svm" or "triplet_svm".
        tol: it stops once the duality gap is at most this share of the objective.
        max_rounds: or after this many rounds.
        as_published: drops our extrapolation, and stops at max(1% of the first gap, 0.1).

    >>> from tma_jax.learners.svm import Tuples, make_problem
    >>> problem = make_problem([[0, 0], [0, 1], [1, 0]], Tuples([[0, 1], [0, 2]], [True, False]))
    >>> results = jax.vmap(solve, (None, 0))(problem, jnp.array([1.0, 10.0]))
    >>> results.matrix[:, 0, 0].round().tolist()
    [1.0, 2.0]
    """
    require_choice("method", method, SVM_METHODS)
    constraints, signs = opaque(problem)
    if (method == "triplet_svm") == (constraints.hit_gaps is None):
        raise InputError("triplet_svm takes triplets, and the other methods take doublets.")
    cost = jnp.asarray(C, signs.dtype)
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
        projection = BoxQP(gram, diagonal, constraints.measure(summed), jnp.inf)  # eq. 2.89
        found = solve_box_qp(projection, last, accuracy, _STEPS_PER_ROUND, reach=cost)
        matrix = constraints.combine(found.x)
        # An inexact μ leaves some ⟨X, H⟩ below 0. Adding t·I mends that, so the gap is a bound.
        lack = -constraints.measure(matrix - summed) / jnp.maximum(jnp.sqrt(diagonal), 1e-30)
        return matrix, matrix + jnp.maximum(lack.max(), 0) * jnp.eye(width, dtype=zero.dtype), found

    def advance(state: _Round) -> _Round:
        last = state.result
        start_gap = 3e-3 * cost * size if as_published else 0.1 * cost * size
        accuracy = 0.1 * jnp.where(last.rounds > 0, last.gaps[last.rounds - 1], start_gap)
        linear = 1 - signs * constraints.measure(state.ahead)
        dual_problem = BoxQP(
            lambda x: signs * gram(signs * x), diagonal, linear, cost, signs if has_bias else None
        )
        svm = solve_box_qp(dual_problem, state.svm, accuracy, _STEPS_PER_ROUND)
        summed = constraints.combine(signs * svm.x)
        matrix, feasible, cone = to_cone(summed, state.cone, accuracy)
        distances = constraints.measure(matrix)
        bias = best_bias(distances, signs) if has_bias else zero
        slack = jnp.maximum(1 - signs * (distances + bias), 0)
        primal = jnp.sum(matrix**2) / 2 + cost * slack.sum()
        dual = svm.x.sum() - jnp.sum(feasible**2) / 2
        gaps = last.gaps.at[last.rounds].set(primal - dual)
        enough = jnp.maximum(0.01 * gaps[0], 0.1) if as_published else tol * primal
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
