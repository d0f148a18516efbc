"""The evidence beside the cues: the site's metric, transit times and cannot-links."""

import numpy as np
import pytest
import scipy.optimize
from hypothesis import given, settings
from hypothesis import strategies as st

from tma_jax import Adapter
from tma_jax.evaluation import evaluate_identities
from tma_jax.linking import gallery, transit
from tma_jax.linking.metric import Scatter, fit_metric
from tma_jax.linking.model import shipped_weights
from tma_jax.linking.rounds import agglomerate, gallery_of, joined
from tma_jax.linking.tracklets import Pairs, Tracklets
from tma_jax.linking.transit import fit_transit, routes_and_gaps


def walks(rng, count=300, delays=(0, 40, -15)):
    """Everyone passes three cameras, of which the third overlaps the first and runs early."""
    times = rng.uniform(0, 7200, (count, 1)) + delays + rng.normal(0, 3, (count, 3))
    return np.arange(count).repeat(3), np.tile(np.arange(3), count), times.ravel()


def tracklets_of(vectors, cameras=0, deliveries=0, times=np.nan):
    numbers = np.arange(len(vectors))
    columns = (column + 0 * numbers for column in (cameras, deliveries, times))
    return Tracklets.of(vectors.astype("f4"), numbers, *columns)


def transit_of(people, cameras, times, deliveries=0):
    """The transit times, and a function that gives their ratios for pairs of tracklets."""
    tracklets = tracklets_of(np.zeros((len(people), 1)), cameras, deliveries, times)
    fitted = fit_transit(tracklets, people, people % 3, 3)
    return fitted, lambda a, b: fitted.at(*routes_and_gaps(tracklets, a, b), people[b] % 3)


def test_the_windows_weights_maximise_the_likelihood(rng):
    ratios, prior = np.c_[np.ones(50), rng.gamma(0.7, 2, (50, 2))], np.array([4 + 5, 0, 0])

    def loss(logits):
        weights = scipy.special.softmax(logits)
        return -np.log(ratios @ weights).sum() - prior @ np.log(weights)

    best = scipy.special.softmax(scipy.optimize.minimize(loss, np.zeros(3)).x)
    np.testing.assert_allclose(transit._window_weights(ratios[:, 1:]), best, atol=5e-3)


@pytest.mark.parametrize(("unit", "shift"), [(1, 0), (25, 0), (1, 1800)])
def test_transit_ratios_match_the_true_densities_on_any_clock(rng, unit, shift):
    people, cameras, times = walks(rng)
    fitted, ratio = transit_of(people, cameras, unit * (times + shift * cameras))
    # A normal density of spread 3√2 at its peak, over the flat one of a random gap.
    expected = 7200 / (3 * 2**0.5 * (2 * np.pi) ** 0.5)
    expected /= 1 + expected / 300  # One random pair in 300 is a match.
    at = [unit * (gap + shift) for gap in (np.linspace(38, 42, 9), np.array([-40.0, 900]))]
    assert 0.5 < np.median(fitted.at(1, at[0], 0)) / expected < 1.5
    assert fitted.at(1, at[1], 0).max() < 0.3
    assert ratio(np.arange(0, 900, 3), np.arange(2, 900, 3)).mean() > 100


@pytest.mark.parametrize("resolution", [0.01, 600])
def test_meaningless_times_say_nothing(rng, resolution):
    people, cameras, times = walks(rng)
    _, ratio = transit_of(people, cameras, resolution * (rng.permutation(times) // resolution))
    assert np.abs(np.log(ratio(*rng.integers(900, size=(2, 5000))))).mean() < 0.15


def test_frame_numbers_of_two_deliveries_do_not_compare(rng):
    people, cameras, times = walks(rng)
    _, ratio = transit_of(people, cameras, times, people // 150)
    assert (ratio(np.arange(450), np.arange(450, 900)) == 1).all()


def f1_of(features, people, cameras=None, **columns):
    adapter = Adapter()
    adapter.add_batch(features, cameras, **{"tracks": np.arange(len(people))} | columns)
    return evaluate_identities(adapter.identify().identity, people).f1


def test_transit_times_help_and_shuffled_ones_do_no_harm(rng):
    people, cameras, times = walks(rng, 150)
    features = rng.normal(size=(150, 24))[people] + 0.9 * rng.normal(size=(450, 24))
    without = f1_of(features, people, cameras)
    assert f1_of(features, people, cameras, times=times) > without + 0.2
    assert f1_of(features, people, cameras, times=rng.permutation(times)) > without - 0.05


def rank1(tracklets, crops=None, groups=None, fold=0):
    """Under one fold's metric, for those people of fold 0 whose two tracklets are neighbours."""
    people, width = np.arange(tracklets.size) // 2, tracklets.means.shape[1]
    crops = crops or Scatter(np.zeros((width, width), "f4"), 0)
    groups = np.arange(tracklets.size) if groups is None else groups
    metric = fit_metric(tracklets, crops, groups, people % 3, pretrained=False)
    vectors = metric.embed(tracklets, people % 3).vectors[people % 3 == 0, fold]
    return np.mean((vectors[::2] @ vectors[1::2].T).argmax(axis=1) == np.arange(len(vectors) // 2))


@pytest.mark.parametrize("source", ["cameras", "deliveries"])
def test_what_a_source_adds_to_all_its_tracklets_is_taken_away(rng, source):
    labels = rng.integers(12, size=600)
    vectors = rng.normal(size=(300, 24)).repeat(2, axis=0) + 2 * rng.normal(size=(12, 24))[labels]
    vectors += rng.normal(size=(600, 24)) / 2
    assert (
        rank1(tracklets_of(vectors, **{source: labels})) > 0.9 > rank1(tracklets_of(vectors)) + 0.2
    )


def test_levelling_removes_cameras_and_light_but_keeps_the_crops_scale(rng):
    tracklet, light = np.arange(9600) // 8, np.where(np.arange(16) < 2, 10, 1)
    noise, cameras = (light * rng.normal(size=(9600, 16))).astype("f4"), np.arange(1200) % 2
    rows = noise + 5 * cameras[tracklet, None].astype("f4")
    tracklets = Tracklets.of(rows, tracklet, cameras, 0 * cameras, cameras)
    everyone = np.arange(1200)
    metric = fit_metric(tracklets, Scatter.within(rows, tracklet), everyone, everyone % 3, False)
    levelled, whitened = (
        metric.embed(tracklets, everyone % 3).levelled,
        noise @ metric.crop_whitening,
    )
    assert np.abs(levelled[::2].mean(axis=0) - levelled[1::2].mean(axis=0)).max() < 0.3
    assert whitened.var(axis=0).sum() == pytest.approx(noise.var(axis=0).sum(), rel=0.03)
    assert whitened.var(axis=0).max() < 2 * whitened.var(axis=0).min()


def test_crops_and_links_each_teach_how_one_person_varies(rng):
    people, nuisance = np.arange(300) // 2, np.where(np.arange(32) < 16, 1.6, 0.15)
    tracklets = tracklets_of(
        rng.normal(size=(150, 32))[people] + nuisance * rng.normal(size=(300, 32))
    )
    crops = Scatter.within(
        (nuisance * rng.normal(size=(2400, 32))).astype("f4"), np.arange(2400) // 8
    )
    untaught = rank1(tracklets)
    assert min(rank1(tracklets, crops=crops), rank1(tracklets, groups=people)) > untaught + 0.1


def test_a_folds_metric_does_not_pull_its_own_wrong_links_together(rng):
    strangers, links = tracklets_of(rng.normal(size=(180, 96))), np.arange(180) // 2
    assert rank1(strangers, groups=links, fold=0) < 0.15 < rank1(strangers, groups=links, fold=1)


def test_look_alikes_within_one_camera_are_allowed_for(rng, monkeypatch):
    people, cameras = np.arange(180) // 3, np.arange(180) % 3
    poses = np.einsum(
        "tp,tpw->tw", rng.normal(size=(180, 5)), rng.normal(size=(3, 5, 200))[cameras]
    )
    features = rng.normal(size=(60, 200))[people] + 1.3 * rng.normal(size=(180, 200)) + poses
    allowing = f1_of(features, people, cameras)
    monkeypatch.setattr("tma_jax.linking.groups.camera_noise", lambda *_: 0.0)
    assert allowing > f1_of(features, people, cameras) + 0.1


@settings(derandomize=True, database=None, deadline=None, max_examples=15)
@given(st.integers(0, 2**32))
def test_agglomeration_never_breaks_a_constraint(seed):
    rng, everyone = np.random.default_rng(seed), np.arange(30)
    vectors = rng.normal(size=(6, 32))[everyone % 6] + rng.normal(size=(30, 32)) / 3
    apart = rng.permutation(np.c_[everyone[:24], everyone[6:]])[:5]
    named, new = rng.random((30, 1)) < 0.15, rng.random(30) < 0.85
    crops, cannot = Scatter(np.zeros((32, 32), "f4"), 0), Pairs(apart, np.ones(5))
    site = gallery.Site(tracklets_of(vectors), crops, cannot, named, pretrained=False)
    links = agglomerate(shipped_weights(), gallery_of(site, everyone, everyone, 0), everyone, new)
    groups = joined(everyone, links.made, 0)
    assert groups.max() < 18 and (groups[apart[:, 0]] != groups[apart[:, 1]]).all()
    assert np.bincount(groups, named[:, 0]).max() <= 1
    assert np.bincount(groups, new)[np.bincount(groups) > 1].all()
