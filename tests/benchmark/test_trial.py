"""The paper's trial as one program, against the loop that runs it step by step."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tma_jax import InputError, LearnerSettings, SelectorSettings, TMASettings
from tma_jax.benchmark import (
    Experiment,
    Protocol,
    Split,
    compare,
    compiled,
    paper_trial,
    random_splits,
    run_benchmark,
)
from tma_jax.data import Samples
from tma_jax.evaluation import evaluate_ranking, match_ranks
from tma_jax.learners import tma
from tma_jax.learners.tma.learner import projections_of, tma_learner
from tma_jax.learners.tma.pure_fit import fit_projections
from tma_jax.learners.training import TrainingSet
from tma_jax.progress import silent


def samples_of(features, identities, cameras):
    names, parts = np.arange(len(features)).astype(str), np.full(len(features), "")
    labels = identities.astype(str), cameras.astype(str)
    return Samples(names, *labels, parts, features=features.astype(np.float32))


def test_traced_settings_mean_what_static_ones_do_and_stay_on_the_device(people):
    samples, settings = samples_of(*people(240)), TMASettings(whitening="total")

    def trial(features, split, key, alpha, epsilon):
        return paper_trial(features, split, key, tma.Rates(alpha, alpha), settings, epsilon)

    grid = jax.jit(jax.vmap(jax.vmap(trial, (None, 0, None, None, None)), (*[None] * 3, 0, 0)))
    splits = random_splits(samples, trials=2, batches=2)
    cells = jnp.array([1e-5, 1e-5, 1e-2]), jnp.array([1e-5, 0.1, 1e-4])
    arguments = jax.device_put((samples.features, splits, jax.random.key(0), *cells))
    lowered = grid.lower(*arguments)
    assert not [
        w for w in ("callback", "infeed", "outfeed", "stablehlo.send") if w in lowered.as_text()
    ]
    program = lowered.compile()
    estimate = 6 * compiled.trial_bytes(splits, 24, settings)
    assert program.memory_analysis().temp_size_in_bytes < estimate
    with jax.transfer_guard("disallow"):
        found = jax.block_until_ready(program(*arguments))
    found = jax.device_get(found)
    usual, loose, strong = (jax.tree.map(lambda x, n=n: x[n], found) for n in range(3))
    assert (loose.answers[:, -1] > usual.answers[:, -1]).all()

    gain = compare(usual, strong)
    assert gain.difference == pytest.approx((usual.cmc - strong.cmc)[:, -1, 0].mean(), abs=1e-3)
    untrained = LearnerSettings("whitening", tma=settings)
    baseline = run_benchmark(samples, Experiment(learner=untrained, protocol=Protocol(2)))
    assert compare(usual, baseline).low > 10
    with pytest.raises(InputError, match="several"):
        compare(found, found)

    static = dataclasses.replace(settings, alpha=1e-2, beta=1e-2)
    alone = jax.jit(lambda *given: paper_trial(*given, None, static, 1e-4))(
        samples.features, jax.tree.map(lambda x: x[1], splits), arguments[2]
    )
    assert strong.map[1, 0] == pytest.approx(float(alone.map[0]), abs=0.05)
    # Rounding can change when ρ doubles, so two programs drift apart over hundreds of epochs.
    np.testing.assert_allclose(strong.map[1], alone.map, atol=1.5)
    np.testing.assert_allclose(strong.answers[1], alone.answers, rtol=0.002)


@pytest.mark.parametrize("changes", [{"alpha": 5e-3, "beta": 5e-3}, {"alpha": 5e-3, "epochs": 13}])
@pytest.mark.filterwarnings("ignore:A TMA fit")
def test_the_pure_fit_is_the_learners(people, changes):
    settings, key = TMASettings(**changes), jax.random.key(0)
    training = TrainingSet.from_identities(*people(48, width=32))
    embedding, metric, _ = tma_learner(settings).fit(training, key, None, silent)
    problem = tma.make_problem(embedding(training.samples), np.arange(96) // 2, balanced=False)
    found = jax.jit(fit_projections)(key, problem, settings)
    for ours, expected in zip(found, projections_of(metric), strict=True):
        np.testing.assert_allclose(ours.T @ ours, expected.T @ expected, atol=0.02)
    assert np.abs(found.dissimilarity.T @ found.dissimilarity - 0.55**2 * np.eye(32)).max() > 0.2


def test_it_agrees_with_the_loop_on_uneven_data(people, rng):
    """Three cameras, up to two images of a person in each, and more features than images."""
    features, identities, cameras = people(90, cameras=3, shots=2)
    kept = rng.random(len(features)) < 0.7
    features = features @ rng.normal(size=(24, 1100)) + 3 * rng.normal(size=(540, 1100))
    samples = samples_of(features[kept], identities[kept], cameras[kept])
    selection = SelectorSettings("dominant_sets", trust_answers=True)
    as_one, stepwise = (
        run_benchmark(
            samples, Experiment(selection=selection, protocol=Protocol(2, batches=2, compiled=how))
        )
        for how in (True, False)
    )
    for ours, expected in zip(as_one["stages"], stepwise["stages"], strict=True):
        assert ours["map"] == pytest.approx(expected["map"], abs=0.2)
        assert ours["labelled_percent"] == pytest.approx(expected["labelled_percent"], rel=0.005)
        assert ours["queries_skipped"] == expected["queries_skipped"]
    assert abs(compare(as_one, stepwise).difference) < 0.5 < 100 - as_one["stages"][-1]["map"]


def test_a_split_made_by_hand_and_a_strategy_of_ones_own(people):
    features, lines = people(40)[0], np.arange(80).reshape(40, 2)
    split = Split((lines[:12], lines[12:20]), lines[20:])

    def best_candidate(candidates, key):
        scores = jnp.where(candidates.askable, candidates.scores, -jnp.inf)
        return scores == scores.max(axis=1, keepdims=True)

    run = jax.jit(paper_trial, static_argnames="strategy")
    program = run.lower(features, split, jax.random.key(0), strategy=best_candidate).compile()
    found = program(features, split, jax.random.key(0))
    assert found.answers.tolist() == [144, 144 + 8] and found.cmc[-1, 0] > 25
    assert random_splits(samples_of(*people(40)), 1).test.shape == (1, 20, 2)


def test_what_cannot_be_compiled_is_refused(people):
    samples = samples_of(*people(24))
    with pytest.raises(InputError, match="paper's experiment"):
        run_benchmark(samples, Experiment(protocol=Protocol(rerank=True, compiled=True)))
    many = samples_of(*people(4100, width=4))
    with pytest.raises(InputError, match="up to 4,096 images"):
        random_splits(many, trials=1, batches=1)
    assert compiled.suits_compiling(samples, Experiment())
    assert not compiled.suits_compiling(many.take(np.arange(2100)), Experiment())


def test_match_ranks_are_those_of_evaluate_ranking(rng):
    scores = rng.integers(6, size=(40, 30)).astype(np.float32)  # with many ties
    people, cameras = rng.integers(12, size=70), rng.integers(2, size=70)
    same = people[:40, None] == people[40:]
    counted = ~(same & (cameras[:40, None] == cameras[40:]))
    ranks, precisions = jax.device_get(jax.jit(match_ranks)(scores, same, counted))
    labels = people[:40], people[40:], cameras[:40], cameras[40:]
    expected = evaluate_ranking(scores, *labels)
    assert expected.queries_skipped == (ranks == 0).sum() > 0
    assert expected.map == pytest.approx(100 * precisions[ranks > 0].mean(), rel=1e-5)
    np.testing.assert_allclose(expected.cmc[4], 100 * np.mean(ranks[ranks > 0] <= 5), rtol=1e-5)
    assert match_ranks(scores * np.nan, np.eye(40, 30))[0].tolist() == [30] * 30 + [0] * 10
    with pytest.raises(InputError, match="match_ranks"):
        jax.jit(lambda scores: evaluate_ranking(scores, *labels).map)(scores)
