"""Calls each public pure function under JAX's transformations. `test_transformations` runs it.

A fault here may abort Python or hang it, so this is a program of its own. Given the names of some
cases, it runs only those, and leaves out nothing that is slow.
"""

import faulthandler
import functools
import os
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

import tma_jax
from tma_jax import benchmark, embedding, evaluation, numerics, selection, tuning
from tma_jax.data import Samples
from tma_jax.learners import svm, tma

PEOPLE, WIDTH, TRIALS = 316, 64, 4  # VIPeR's training people, cut to 64 components
BATCH = 158  # the images in one of its four batches
SECONDS_PER_CALL = 240


class Case(NamedTuple):
    """`function(varied[i], *shared)`, which calls all that it `covers`."""

    covers: tuple[Callable, ...]
    function: Callable
    varied: Any
    shared: tuple = ()
    has_gradient: bool = True
    is_slow: bool = False  # to compile
    tolerance: float = 2e-3  # as a share of the largest value


@functools.cache
def cases():
    rng, key = np.random.default_rng(0), jax.random.key(0)
    identities, cameras = np.divmod(np.arange(2 * PEOPLE), 2)

    def normal(*shape):
        return rng.normal(size=shape).astype(np.float32)

    features = normal(TRIALS, PEOPLE, WIDTH)[:, identities] + normal(TRIALS, 2 * PEOPLE, WIDTH)
    samples = features / np.linalg.norm(features, axis=-1, keepdims=True)
    problem = tma.make_problem(samples[0], identities)
    state, strengths = tma.init(key, problem), np.linspace(1e-4, 1e-3, TRIALS, dtype="f")
    graphs = np.abs(samples @ samples.swapaxes(1, 2)) * (1 - np.eye(2 * PEOPLE, dtype="f"))
    probes = np.arange(0, 2 * PEOPLE, 2)
    doublets = np.r_[np.c_[probes, probes + 1], np.c_[probes, np.roll(probes, 1)]]

    def scores(model, samples):
        return tma.score(model, samples[:40, None], samples[40:80])

    def embedded(features, identities, cameras):
        coordinates = embedding.fit_subspace(features, WIDTH)(features)
        whitened = embedding.fit_whitening(coordinates, identities, cameras)(coordinates)
        return whitened @ whitened.T

    def fitted(samples, identities):
        problem = tma.make_problem(samples, identities)
        state, _ = tma.solve(tma.init(key, problem), key, problem, epochs=3)
        return scores(tma.finish(state), samples)

    def one_epoch(solver, alpha, key, state, problem):
        rates = tma.Rates(alpha, rho=1.0)
        return tma.epoch(state, key, problem, rates, solver=solver, steps=1000)[0].sparse

    stochastic, dense = (functools.partial(one_epoch, name) for name in ("stochastic", "dense"))

    def terms(samples, model):
        pair = samples[::2], samples[1::2]
        alike, apart = tma.similarity(model[0], *pair), tma.dissimilarity(model[1], *pair)
        return alike, apart, tma.hinge_loss(model, *pair, 1)

    def operators(matrix):
        return numerics.group_soft_threshold(matrix, 8), numerics.project_psd(matrix + matrix.T)

    def clusters(graph):
        found = numerics.replicate(lambda h: graph @ h, jnp.ones(len(graph)) / len(graph), 0, 20)
        return found.objective, selection.dominant_set(graph, 0, 20)[1].participation

    def margin(cost, samples, tuples):
        return svm.solve(svm.make_problem(samples, tuples), cost).objective

    def tuned(inputs, weights, centres, lesson):
        batch = key, inputs, jnp.arange(len(inputs))
        start = tuning.init(weights, centres)
        return tuning.step(start, *batch, lesson, 0.1, network=lambda w, key, x: x @ w)[1]

    def matched(queries, matcher, gallery):
        pairs = matcher.pair_scores(queries, gallery)
        return matcher.scores(queries, gallery), pairs, matcher.embed(queries)

    def questions(scores, askable):
        candidates = selection.Candidates(scores, scores, askable, 1e-5, 10)
        return [strategy(candidates, key).mean() for strategy in selection.STRATEGIES.values()]

    def trial(varied, features):
        split, alpha, epsilon = varied
        return benchmark.paper_trial(features, split, key, tma.Rates(alpha), epsilon=epsilon).map

    everyone = np.concatenate(features[:2]), np.r_[identities, identities + PEOPLE]
    labels = [everyone[1], everyone[1], np.tile(cameras, 2), np.full(4 * PEOPLE, "")]
    splits = benchmark.random_splits(Samples(*(x.astype(str) for x in labels)), TRIALS, batches=2)
    lesson = tuning.Lesson(np.eye(WIDTH, dtype="f"), identities, np.eye(2, dtype="f")[cameras])
    matcher = tma_jax.fit(features[0], identities, cameras, calibrated=False)
    return {
        "embedding": Case(
            (embedding.fit_subspace, embedding.fit_whitening),
            embedded,
            features @ normal(WIDTH, 1100),
            (identities, cameras),
        ),
        "solve": Case(
            (tma.make_problem, tma.init, tma.solve, tma.finish, tma.score),
            fitted,
            samples,
            (identities,),
        ),
        "stochastic epoch": Case((tma.epoch,), stochastic, strengths, (key, state, problem)),
        "dense epoch": Case((tma.epoch,), dense, strengths, (key, state, problem), is_slow=True),
        "terms": Case(
            (tma.similarity, tma.dissimilarity, tma.hinge_loss), terms, samples, (state.model,)
        ),
        "operators": Case(
            (numerics.group_soft_threshold, numerics.project_psd),
            operators,
            normal(TRIALS, WIDTH, WIDTH),
        ),
        "clusters": Case(
            (numerics.replicate, selection.dominant_set), clusters, graphs, has_gradient=False
        ),
        "svm": Case(
            (svm.make_problem, svm.solve),
            margin,
            np.linspace(0.1, 1, TRIALS, dtype="f"),
            (samples[0], svm.Tuples(doublets, np.arange(2 * PEOPLE) < PEOPLE)),
            has_gradient=False,
        ),
        "tuning": Case(
            (tuning.init, tuning.step, tuning.contrast),
            tuned,
            samples,
            (normal(WIDTH, WIDTH), samples[0], lesson),
        ),
        "matcher": Case((), matched, features, (matcher, features[0])),
        "strategies": Case(
            tuple(selection.STRATEGIES.values()),
            questions,
            graphs[:, :BATCH, :BATCH],
            (jnp.asarray(cameras[:BATCH, None] < cameras[:BATCH]),),
            has_gradient=False,
            is_slow=True,
        ),
        "ranks": Case(
            (evaluation.match_ranks,),
            evaluation.match_ranks,
            graphs[:, ::2, 1::2],
            (np.eye(PEOPLE, dtype=bool),),
            has_gradient=False,
        ),
        # Rounding may change a few questions, and with them the model.
        "trial": Case(
            (benchmark.paper_trial,),
            trial,
            (splits, strengths / 10, strengths / 10),
            (everyone[0],),
            has_gradient=False,
            is_slow=True,
            tolerance=0.02,
        ),
    }


def require_all_covered():
    on_the_host = {svm.fit_svm, svm.fit_svm_path, tuning.tune, tuning.adopt}
    covered = {function for case in cases().values() for function in case.covers}
    for module in (embedding, numerics, selection, svm, tma, tuning):
        for name in module.__all__:
            value = getattr(module, name)
            if callable(value) and not isinstance(value, type):
                assert value in covered | on_the_host, f"No case covers {module.__name__}.{name}."


def member(tree, index):
    return jax.tree.map(lambda x: x[index], tree)


def check(name, case, thorough):
    function, first, shared = case.function, member(case.varied, 0), case.shared

    def closed(varied):
        return function(varied, *shared)

    def run(how, program, *arguments):
        print(f"{name}, {how}: ", end="", flush=True)
        faulthandler.dump_traceback_later(SECONDS_PER_CALL, exit=True)
        started, result = time.process_time(), jax.device_get(program(*arguments))
        print(f"{time.process_time() - started:.1f} CPU seconds", flush=True)
        return result

    def require_equal(found, expected):
        for ours, theirs in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
            assert np.isfinite(theirs).all() and np.any(theirs)
            np.testing.assert_allclose(ours, theirs, atol=case.tolerance * np.abs(theirs).max())

    compiled = jax.jit(function)
    expected = run("jit", compiled, first, *shared)
    last = compiled(member(case.varied, -1), *shared)
    axes = (0, *[None] * len(shared))
    batches = [run("jit(vmap) of a closure", jax.jit(jax.vmap(closed)), case.varied)]
    if thorough or not case.is_slow:
        require_equal(run("jit of a closure", jax.jit(lambda: closed(first))), expected)
        batches.append(run("vmap", jax.vmap(function, axes), case.varied, *shared))
    for batch in batches:
        require_equal([member(batch, 0), member(batch, -1)], [expected, last])
    if case.has_gradient:  # Other tests compare the gradients with finite differences.
        slope = jax.grad(lambda *x: sum(jnp.sum(y**2) for y in jax.tree.leaves(function(*x))))
        slopes = run("jit(vmap(grad))", jax.jit(jax.vmap(slope, axes)), case.varied, *shared)
        assert np.isfinite(slopes).all() and slopes.any()


if __name__ == "__main__":
    if hasattr(os, "sched_setaffinity"):  # Colab has two cores, where threads run out soonest.
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    tma_jax.setup()
    require_all_covered()
    for name in sys.argv[1:] or cases():
        check(name, cases()[name], thorough=name in sys.argv)
