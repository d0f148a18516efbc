"""The model's mathematics, against loops and SciPy, and its promise about evidence."""

import jax
import numpy as np
import pytest
import scipy.special
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from tma_jax.linking.cues import CUES, EVIDENCE
from tma_jax.linking.gallery import Site, fit_gallery, score
from tma_jax.linking.metric import Scatter
from tma_jax.linking.model import Weights, as_member, log_odds, posterior, shipped_weights
from tma_jax.linking.tracklets import Pairs, Tracklets

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=50)


def test_log_odds_are_the_stated_network(rng):
    weights = Weights._make(rng.normal(0, 0.3, np.shape(x)) for x in shipped_weights())
    weights = weights._replace(lowest=np.full(len(CUES), -1.0), highest=np.full(len(CUES), 2.0))
    cues, expected = rng.normal(size=(3, 4, len(CUES))), np.zeros((3, 4))
    for pair in np.ndindex(3, 4):
        x = [min(max(cue, -1), 2) for cue in cues[pair]]
        first = [np.tanh(w @ x + b) for w, b in zip(weights.first.T, weights.first_bias)]  # noqa: B905
        units = zip(weights.second.T, weights.second_bias, weights.output, strict=True)
        expected[pair] = sum(v * np.tanh(w @ first + b) for w, b, v in units)
        expected[pair] += weights.linear @ x + weights.bias
    for function in (log_odds, jax.jit(log_odds)):
        np.testing.assert_allclose(function(weights, cues), expected, atol=1e-4)


@seeded
@given(arrays(float, len(CUES), elements=st.floats(-3, 3) | st.floats(-100, 100)), st.floats(0, 10))
def test_more_of_any_evidence_never_lowers_the_odds(cues, step):
    raised = cues + step * np.eye(len(CUES))[: len(EVIDENCE)]
    assert (log_odds(shipped_weights(), raised) >= log_odds(shipped_weights(), cues) - 1e-9).all()


def odds_of_two_halves(rng, sizes, others, noise, pieces=1):
    """Of two groups of one person, at each pair of sizes, on a site of others with three tracklets.

    The first half is dealt into so many `pieces`, of which one is asked about.
    """
    most = max(map(max, sizes))
    people = np.r_[np.zeros(2 * most, int), 1 + np.arange(3 * others) // 3]
    looks = rng.normal(size=(others + 1, 64))[people] + noise * rng.normal(size=(len(people), 64))
    owners, zeros = np.arange(len(people)).repeat(3), np.zeros(len(people), int)
    vectors = (looks[owners] + rng.normal(size=(len(owners), 64)) / 2).astype("f4")
    tracklets = Tracklets.of(vectors, owners, zeros, zeros, zeros * np.nan)
    traits = np.zeros((len(people), 0), bool)
    site = Site(tracklets, Scatter.within(vectors, owners), Pairs(), traits, False)
    gallery, found = fit_gallery(site, people, people, people % 3), []
    for first, second in sizes:
        kept = np.r_[:first, most : most + second, 2 * most : len(people)]
        some = site._replace(tracklets=tracklets.take(kept), traits=traits[kept])
        groups = np.where(kept < most, kept % pieces, people[kept] + pieces)
        known = np.ones(others + pieces + 1, bool)
        asked = gallery.of_others(some, people[kept] % 3)
        scores = score(shipped_weights(), asked, groups, np.array([0]), known)
        found.append(scores.log_odds[scores.groups == pieces].item())
    return np.array(found)


@pytest.mark.parametrize(("others", "noise"), [(10, 0.5), (200, 0.5), (60, 1.0)])
def test_more_tracklets_of_one_person_raise_the_odds_at_any_size(rng, others, noise):
    """A further tracklet may be a poor one, so this holds on average over people."""
    both = [(size, size) for size in (1, 2, 4, 10, 30, 100, 400)]
    one = [(1, size) for size in (1, 2, 4, 10, 30, 100, 400)]
    odds = np.array([odds_of_two_halves(rng, both + one, others, noise) for _ in range(8)])
    for growing in np.hsplit(odds.mean(axis=0), 2):
        assert (growing > np.maximum.accumulate(growing) - 0.25).all()
        assert growing[-1] > growing[0]
    assert odds[:, 3:7].min() > 2


@pytest.mark.parametrize("pieces", [2, 5])
def test_a_regulars_other_groups_do_not_count_against_a_match(rng, pieces):
    assert odds_of_two_halves(rng, [(60, 30), (300, 300)], 100, 0.5, pieces).min() > 1.5


@seeded
@given(arrays(float, (3, 4), elements=st.floats(-1e4, 1e4) | st.just(-np.inf)))
def test_the_posterior_is_a_softmax_with_someone_new(odds):
    expected = scipy.special.softmax(np.c_[odds, np.zeros(3)], axis=1)[:, :-1]
    np.testing.assert_allclose(posterior(odds), expected, atol=1e-12)
    assert posterior(odds).sum(axis=1).max() <= 1 + 1e-12


def test_the_gradient_of_the_loss_is_the_probability_less_the_label(rng):
    odds = rng.normal(size=(1, 5)).astype("f4")
    gradient = jax.grad(lambda odds: -jax.numpy.log(posterior(odds)[0, 2]))(odds)
    np.testing.assert_allclose(gradient, posterior(odds) - np.eye(5)[2], atol=1e-6)


def test_being_linked_counts_only_for_the_own_group():
    weights = shipped_weights()._replace(member=(0.5, 2.0))
    odds, own = np.array([[-2.0, -2.0, -np.inf]]), np.array([[True, False, False]])
    assert as_member(weights, odds, own).tolist() == [[1, -1, -np.inf]]


@pytest.mark.parametrize("cue", range(len(CUES)), ids=CUES)
def test_the_shipped_weights_use_each_cue(rng, cue):
    weights = shipped_weights()
    low, high = weights.lowest.clip(-1), weights.highest.clip(max=8)
    high[: len(EVIDENCE)] = 1
    cues = rng.uniform(low, high, (200, len(CUES)))
    changed = cues.copy()
    changed[:, cue] = rng.permutation(cues[:, cue])
    assert np.abs(log_odds(weights, changed) - log_odds(weights, cues)).mean() > 0.01
