"""The model's mathematics, against loops and SciPy."""

import jax
import numpy as np
import pytest
import scipy.special
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from tma_jax.linking.cues import CUES
from tma_jax.linking.model import Evidence, Weights, as_member, decide, log_odds, shipped_weights


def random_evidence(rng, weights, queries=3, candidates=4):
    inputs = weights.mean + weights.spread * rng.normal(size=(queries, candidates, len(CUES) + 3))
    transit, continuity = rng.normal(size=(2, queries, candidates))
    allowed = np.ones((queries, candidates), bool)
    return Evidence(inputs[..., :-3], transit, continuity, allowed, inputs[:, 0, -2:])


def test_log_odds_are_the_stated_sum(rng):
    weights = Weights._make(rng.uniform(0.2, 1, np.shape(x)) - 0.1 for x in shipped_weights())
    weights = weights._replace(hidden=rng.normal(0, 0.2, weights.hidden.shape))
    evidence = random_evidence(rng, weights)
    evidence.allowed[1, 2] = False
    expected = np.zeros((3, 4))
    for q, c in np.ndindex(3, 4):
        x = np.r_[evidence.cues[q, c], evidence.continuity[q, c], evidence.gallery[q]]
        x = (x - weights.mean) / weights.spread
        units = zip(weights.hidden.T, weights.bias, weights.output, strict=True)
        appearance = x[:-3] @ weights.linear + sum(v * np.tanh(x @ w + b) for w, b, v in units)
        timing = weights.trust @ [evidence.transit[q, c], evidence.continuity[q, c]]
        expected[q, c] = appearance + timing - weights.new @ np.r_[1, evidence.gallery[q]]
    expected[1, 2] = -np.inf
    for function in (log_odds, jax.jit(log_odds)):
        np.testing.assert_allclose(function(weights, evidence), expected, atol=1e-4)


@settings(derandomize=True, database=None, deadline=None, max_examples=50)
@given(arrays(float, (3, 4), elements=st.floats(-1e4, 1e4) | st.just(-np.inf)))
def test_deciding_is_a_softmax_with_someone_new(odds):
    expected = scipy.special.softmax(np.c_[odds, np.zeros(3)], axis=1)[:, :-1]
    np.testing.assert_allclose(decide(odds), expected, atol=1e-12)
    assert decide(odds).sum(axis=1).max() <= 1 + 1e-12


def test_the_gradient_of_the_loss_is_the_probability_less_the_label(rng):
    odds = rng.normal(size=(1, 5)).astype("f4")
    gradient = jax.grad(lambda odds: -jax.numpy.log(decide(odds)[0, 2]))(odds)
    np.testing.assert_allclose(gradient, decide(odds) - np.eye(5)[2], atol=1e-6)


def test_being_linked_counts_only_for_the_own_group():
    weights = shipped_weights()._replace(member=(0.5, 2.0))
    odds, own = np.array([[-2.0, -2.0, -np.inf]]), np.array([[True, False, False]])
    assert as_member(weights, odds, own).tolist() == [[1, -1, -np.inf]]


@pytest.mark.parametrize("cue", range(len(CUES)), ids=CUES)
def test_the_shipped_weights_use_each_cue_in_a_way_of_its_own(rng, cue):
    weights = shipped_weights()
    evidence = random_evidence(rng, weights, queries=50)
    mean, spread, before = weights.mean[:-3], weights.spread[:-3], log_odds(weights, evidence)
    standard = (evidence.cues - mean) / spread
    changed = [standard * (np.arange(len(CUES)) != cue)]
    for other in range(cue):
        changed.append(standard.copy())
        changed[-1][..., [cue, other]] = standard[..., [other, cue]]
    for cues in changed:
        after = log_odds(weights, evidence._replace(cues=mean + spread * cues))
        assert np.abs(after - before).mean() > 0.05
