import numpy as np
import pytest

from experiments import references
from tma_jax.numerics.platt import Platt
from tma_jax.selection import SELECTORS, SelectorSettings, dominant_sets
from tma_jax.selection.base import Pool
from tma_jax.selection.knowledge import Knowledge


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


def shortlist(name, rng, size=30, **settings):
    """Sample i matches sample i + size, with a clear score."""
    scores = rng.normal(size=(2 * size,) * 2)
    scores = (scores + scores.T) / 2 + 5 * np.tile(np.eye(size), (2, 2))
    knowledge = Knowledge()
    knowledge.add_samples(np.repeat([0, 1], size), np.full(2 * size, -1))
    pool = Pool(np.arange(2 * size), lambda rows: scores[rows], knowledge, Platt(2, -5), None, rng)
    return SELECTORS[name](SelectorSettings(name, **settings)).shortlist(pool)


@pytest.mark.parametrize("whole_gallery", [512, 16])
def test_constrained_sets_keep_the_matches(rng, monkeypatch, whole_gallery):
    monkeypatch.setattr(dominant_sets, "_WHOLE_GALLERY", whole_gallery)
    monkeypatch.setattr(dominant_sets, "_CANDIDATES", 12)
    pairs = shortlist("dominant_sets", rng)
    assert np.sum(pairs.second - pairs.first == 30) == 30
    assert len(pairs.first) < 200


def test_yardsticks(rng):
    assert len(shortlist("all", rng).first) == 900
    assert len(shortlist("random", rng, per_probe=3).first) == 90
    top = shortlist("top_k", rng, per_probe=1)
    assert (top.second - top.first == 30).all()
    assert np.all(np.diff(np.abs(shortlist("uncertainty", rng).scores - 2.5)) >= -1e-9)
    unsupervised = shortlist("unsupervised", rng)
    assert (len(unsupervised.first), len(unsupervised.guesses)) == (0, 900)
    semi = shortlist("semi_supervised", rng)
    assert (len(semi.first), semi.guesses[:, 2].sum(), len(semi.guesses)) == (860, 0, 40)
