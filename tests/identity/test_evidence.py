"""Transit times, the consensus of rounds, and the sites on which relative cues alone go wrong."""

import itertools

import numpy as np
import pytest
import scipy.optimize
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform
from tma_jax.identity.clustering import Constraints, Links, agglomerate, consensus
from tma_jax.identity.evidence import mixture_weights

from tma_jax import Adapter, LearnerSettings, SelectorSettings
from tma_jax.data import draw_scene
from tma_jax.evaluation import evaluate_identities
from tma_jax.features import describe_images
from tma_jax.identity.transit import Moments, fit_transit


def walks(rng, count=300, delays=(0, 40, -15)):
    """Everyone passes three cameras, of which the third overlaps the first and runs early."""
    times = rng.uniform(0, 7200, (count, 1)) + delays + rng.normal(0, 3, (count, 3))
    return np.arange(count).repeat(3), np.tile(np.arange(3), count), times.ravel()


def test_mixture_weights_maximise_the_likelihood(rng):
    ratios, prior = np.c_[np.ones(50), rng.gamma(0.7, 2, (50, 2))], np.array([4.0, 0, 0])

    def loss(logits):
        weights = scipy.special.softmax(logits)
        return -np.log(ratios @ weights).sum() - prior @ np.log(weights)

    best = scipy.special.softmax(scipy.optimize.minimize(loss, np.zeros(3)).x)
    np.testing.assert_allclose(mixture_weights(ratios, np.ones(50), prior), best, atol=5e-3)


@pytest.mark.parametrize(("unit", "shift"), [(1, 0), (25, 0), (1, 1800)])
def test_transit_ratios_match_the_true_densities_on_any_clock(rng, unit, shift):
    people, cameras, times = walks(rng)
    moments = Moments(cameras, unit * (times + shift * cameras), 0 * people)
    transit = fit_transit(moments, people, people % 3)
    # A normal density of spread 3√2 at its peak, over the flat one of a random gap.
    expected = 7200 / (3 * 2**0.5 * (2 * np.pi) ** 0.5)
    expected /= 1 + expected / 300  # One random pair in 300 is a match.
    at = [unit * (gap + shift) for gap in (np.linspace(38, 42, 9), np.array([-40.0, 900]))]
    assert 0.5 < np.median(transit.at(1, at[0], 0)) / expected < 1.5
    assert transit.at(1, at[1], 0).max() < 0.3
    assert transit.ratio(np.arange(0, 900, 3), np.arange(2, 900, 3)).mean() > 100


@pytest.mark.parametrize("resolution", [0.01, 600])
def test_meaningless_times_say_nothing(rng, resolution):
    people, cameras, times = walks(rng)
    times = resolution * (rng.permutation(times) // resolution)
    transit = fit_transit(Moments(cameras, times, 0 * people), people, people % 3)
    assert np.abs(np.log(transit.ratio(*rng.integers(900, size=(2, 5000))))).mean() < 0.15


def test_frame_numbers_of_two_deliveries_do_not_compare(rng):
    people, cameras, times = walks(rng)
    transit = fit_transit(Moments(cameras, times, people // 150), people, people % 3)
    assert (transit.ratio(np.arange(450), np.arange(450, 900)) == 1).all()


def test_transit_times_help_and_shuffled_ones_do_no_harm(rng):
    people, cameras, times = walks(rng, 150)
    features = rng.normal(size=(150, 24))[people] + 0.9 * rng.normal(size=(450, 24))

    def f1(times):
        adapter = Adapter()
        adapter.add_batch(features, cameras, tracks=np.arange(450), times=times)
        return evaluate_identities(adapter.identify().identity, people).f1

    without = f1(None)
    assert f1(times) > without + 0.2
    assert f1(rng.permutation(times)) > without - 0.05


def unconstrained(size):
    return Constraints(np.arange(size), np.zeros((0, 2), int), np.zeros((size, 0), bool))


def test_the_consensus_is_average_linkage_on_the_mean_probability(rng):
    truth, free = np.arange(40) // 5, unconstrained(40)
    labellings = [np.where(rng.random(40) < 0.1, rng.integers(8, size=40), truth) for _ in range(5)]
    together = [labels[:, None] == labels for labels in labellings]
    clusterings = [Links(pairs, np.ones(len(pairs))) for pairs in map(np.argwhere, together)]
    tree = hierarchy.linkage(squareform(1 - np.mean(together, axis=0)), "average")
    expected = hierarchy.fcluster(tree, 0.5, "distance")
    assert evaluate_identities(free.groups(consensus(free, clusterings), 0.5), expected).f1 == 1


def test_agglomeration_never_breaks_a_constraint(rng):
    everyone = np.array(list(itertools.combinations(range(20), 2)))
    for _ in range(20):
        apart, named = everyone[rng.integers(190, size=15)], rng.random((20, 1)) < 0.2
        constraints = Constraints(np.arange(20), apart, named)
        links, _ = agglomerate(constraints, everyone, lambda _, p: rng.random(len(p)), [0.6, 0.2])
        groups = constraints.groups(links, 0)
        assert groups.max() < 12 and (groups[apart[:, 0]] != groups[apart[:, 1]]).all()
        assert np.bincount(groups, named[:, 0]).max() <= 1


@pytest.mark.parametrize(("people", "tracks_each"), [(1, 30), (60, 1)])
def test_a_site_of_one_person_and_one_of_strangers(people, tracks_each):
    scene = draw_scene(people, cameras=1, shots=4 * tracks_each, time=0.3, seed=1)
    adapter = Adapter()
    adapter.add_batch(describe_images(scene.images), tracks=np.arange(len(scene.images)) // 4)
    assert abs(len(np.unique(adapter.identify().identity)) - people) <= 4


def test_the_chosen_learner_drives_the_linking(people):
    features, identities, cameras = people(60, cameras=3, shots=2, nuisance=2.5)

    def found(method, **selection):
        adapter = Adapter(LearnerSettings(method), SelectorSettings(**selection))
        adapter.add_batch(features, cameras, tracks=np.arange(360) // 2)
        return adapter.identify()

    ids = [found("euclidean"), found("xqda"), found("tma"), found("tma", link_fits=True)]
    scores = [evaluate_identities(one.identity, identities).f1 for one in ids]
    assert min(scores[1:]) > scores[0] + 0.2
    assert len({one.probability.tobytes() for one in ids}) == 4
