import jax
import numpy as np
import pytest

from experiments.performance import references
from tma_jax.identity import People
from tma_jax.numerics.platt import Platt
from tma_jax.selection import (
    STRATEGIES,
    Candidates,
    Pool,
    SelectorSettings,
    dominant_set,
    dominant_sets,
)


@pytest.mark.parametrize(
    ("name", "epsilon"), [("peeled_set", 0.1), ("peeled_set", 1e-4), ("constrained_set", 1e-5)]
)
def test_batched_dominant_sets_equal_a_loop_over_probes(rng, float64, name, epsilon):
    gallery = np.triu(rng.random((20, 20)) ** 3, 1)
    gallery += gallery.T
    probes, present = rng.random((7, 20)) ** 3, rng.random((7, 20)) < 0.8
    find = getattr(dominant_sets, name)
    found = dominant_sets.relevant_sets(find, gallery, probes, present, epsilon)
    for probe, mask, members in zip(probes, present, np.asarray(found), strict=True):
        expected = getattr(references, name)(gallery[np.ix_(mask, mask)], probe[mask], epsilon)
        assert np.flatnonzero(members).tolist() == np.flatnonzero(mask)[expected].tolist()


def test_long_strides_find_the_sets_of_the_literal_replicator(rng):
    gallery = np.triu(rng.random((150, 150)) ** 3, 1)
    gallery, probes = gallery + gallery.T, rng.random((10, 150)) ** 3
    found = dominant_sets.relevant_sets(
        dominant_sets.constrained_set, gallery, probes, probes > -1, 1e-5
    )
    expected = [np.isin(range(150), references.constrained_set(gallery, p, 1e-5)) for p in probes]
    assert np.mean(expected) > 0.1
    assert np.mean(np.asarray(found) == expected) > 0.995


def shortlist(name, rng, size=30, **settings):
    """Sample i matches sample i + size, with a clear score."""
    scores = rng.normal(size=(2 * size,) * 2)
    scores = (scores + scores.T) / 2 + 5 * np.tile(np.eye(size), (2, 2))
    people, settings = People(np.repeat([0, 1], size)), SelectorSettings(name, **settings)
    members, platt = np.arange(2 * size), Platt(2, -5)
    return settings.function(
        Pool(members, scores.__getitem__, people, settings, rng, None, lambda: platt)
    )


def test_dominant_sets_meet_their_optimality_conditions_under_vmap(rng, float64):
    graphs = np.triu(rng.random((5, 12, 12)), 1)
    graphs += graphs.transpose(0, 2, 1)
    supports, found = jax.vmap(lambda graph: dominant_set(graph, 1e-13, 50_000))(graphs)
    excess = found.payoffs - found.objective[:, None]
    assert supports.dtype == bool and (supports.sum(axis=1) > 1).all()
    assert excess.max() < 1e-4 and np.abs(excess[supports]).max() < 1e-4


@pytest.mark.parametrize("whole_gallery", [512, 16])
def test_constrained_sets_keep_the_matches(rng, monkeypatch, whole_gallery):
    monkeypatch.setattr(dominant_sets, "_WHOLE_GALLERY", whole_gallery)
    monkeypatch.setattr(dominant_sets, "_CANDIDATES", 12)
    pairs = shortlist("dominant_sets", rng)
    assert np.sum(pairs.second - pairs.first == 30) == 30
    assert len(pairs.first) < 200


def test_baselines(rng):
    assert len(shortlist("all", rng).first) == 900
    assert len(shortlist("random", rng, per_probe=3).first) == 90
    top = shortlist("top_k", rng, per_probe=1)
    assert (top.second - top.first == 30).all()
    assert np.all(np.diff(np.abs(shortlist("uncertainty", rng).scores - 2.5)) >= -1e-9)
    unsupervised = shortlist("unsupervised", rng)
    assert (len(unsupervised.first), unsupervised.guesses.size) == (0, 900)
    semi = shortlist("semi_supervised", rng)
    assert (len(semi.first), semi.guesses.vote.sum(), semi.guesses.size) == (860, 0, 40)


def test_best_first_ignores_what_a_sample_scores_with_everyone(rng):
    scores = rng.normal(size=(200, 200)) + 8 * np.tile(np.eye(100), (2, 2))
    own = rng.normal(size=200)
    scores = (scores + scores.T) / 2
    people = People(np.arange(200) // 100)
    settings = SelectorSettings()
    for table in (scores, scores + 2 * (own[:, None] + own)):
        pairs = settings.function(Pool(np.arange(200), table.__getitem__, people, settings, rng))
        assert pairs.scores[pairs.second - pairs.first == 100].mean() > 5


@pytest.mark.parametrize("name", STRATEGIES)
def test_a_pure_strategy_asks_what_the_selector_asks(rng, name):
    cameras, scores = rng.integers(3, size=40), rng.normal(size=(40, 40)).astype(np.float32)
    scores, platt = scores + scores.T, Platt(1, -2)
    settings = SelectorSettings(name, per_probe=3)
    pool = Pool(
        np.arange(40), scores.__getitem__, People(cameras), settings, rng, None, lambda: platt
    )
    askable, expected = cameras[:, None] < cameras, settings.function(pool)
    candidates = Candidates(scores, platt.probability(scores), askable, None, 3)
    found = np.asarray(jax.jit(STRATEGIES[name])(candidates, jax.random.key(0)))
    assert found.sum() == len(expected.first) > 0 and not (found & ~askable).any()
    assert found[expected.first, expected.second].all() == (name != "random")
