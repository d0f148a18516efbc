"""Sites of the shapes that users have, with the shipped weights."""

import numpy as np
import pytest

from tma_jax import Adapter
from tma_jax.benchmark.protocol import Protocol, plan_trial
from tma_jax.data import draw_scene, read_samples
from tma_jax.evaluation import evaluate_identities
from tma_jax.features import describe_images, sample_features
from tma_jax.features.compact import compact
from tma_jax.linking.known import fit_known, rankings
from tma_jax.linking.metric import Scatter, fit_metric
from tma_jax.linking.tracklets import Tracklets
from tma_jax.numerics.proximal import unit_length


def drawn(people, shots=4, **scene):
    return describe_images(draw_scene(people, cameras=1, shots=shots, **scene).images)


def vectors(rng, people):
    """Three frames for each entry. Two tracks of one person have a cosine near 0.75."""
    looks = rng.normal(size=(max(people) + 1, 64))[people] + rng.normal(size=(len(people), 64)) / 2
    return looks.repeat(3, axis=0) + rng.normal(size=(3 * len(people), 64)) / 2


def add_tracks(adapter, features, frames, cameras=None):
    """Returns the first sample of each track."""
    cameras = np.full(len(features), "gate") if cameras is None else np.repeat(cameras, frames)
    return adapter.add_batch(features, cameras, tracks=np.arange(len(features)) // frames)[::frames]


@pytest.mark.parametrize("seed", range(3))
def test_strangers_do_not_get_the_names_of_enrolled_people(seed):
    adapter, staff = Adapter(descriptor="lomo"), drawn(5, shots=5, seed=seed).reshape(5, 5, -1)
    adapter.add_batch(staff[:, 0], identities=list("ABCDE"))
    strangers = add_tracks(adapter, drawn(20, first_identity=5, seed=seed), 4)
    ids = adapter.identify().identity
    assert np.isin(ids[strangers], ids[:5]).sum() <= 1
    come = add_tracks(adapter, staff[:, 1:].reshape(20, -1), 4)
    ids = adapter.identify().identity
    assert np.sum(ids[come] == ids[:5]) >= 4


def test_rooms_that_share_nobody(rng):
    adapter, people = Adapter(), np.arange(12).repeat(4)
    firsts = add_tracks(adapter, vectors(rng, people), 3, cameras=people // 2)
    ids = adapter.identify().identity[firsts]
    assert len(set(ids)) in (11, 12) and evaluate_identities(ids, people).recall == 1


def test_a_delivery_in_other_light_stays_apart(rng):
    adapter = Adapter()
    add_tracks(adapter, vectors(rng, np.arange(60) % 20), 3)
    adapter.identify()
    later = add_tracks(adapter, vectors(rng, np.arange(30)) + 1.5 * rng.normal(size=64), 3)
    assert len(set(adapter.identify().identity[later])) == 30


def test_drawn_people_in_dim_light_stay_apart():
    adapter = Adapter(descriptor="lomo")
    add_tracks(adapter, drawn(15, shots=8), 4)
    adapter.identify()
    images = draw_scene(30, first_identity=15, cameras=1, shots=4).images
    later = add_tracks(adapter, describe_images(images // 3), 4)
    assert len(set(adapter.identify().identity[later])) >= 27


@pytest.mark.parametrize(("people", "tracks_each"), [(1, 30), (60, 1)])
def test_a_site_of_one_person_and_one_of_strangers(people, tracks_each):
    adapter = Adapter(descriptor="lomo")
    add_tracks(adapter, drawn(people, 4 * tracks_each, time=0.3, seed=1), 4)
    assert abs(len(np.unique(adapter.identify().identity)) - people) <= 4


def test_a_search_finds_those_who_are_known_and_calls_most_strangers_absent():
    crops = compact(drawn(12, shots=9), "lomo").reshape(12, 9, -1)
    rows, tracklet, zeros = crops[:, :8].reshape(96, -1), np.arange(96) // 4, np.zeros(24, int)
    tracklets = Tracklets.of(rows, tracklet, zeros, zeros, zeros * np.nan)
    known = fit_known(
        np.arange(24), np.arange(24) // 2, tracklets, Scatter.within(rows, tracklet), True
    )

    def search(photo):
        query = Tracklets.of(photo[None], zeros[:1], [0], [1], [np.nan])
        return rankings(known.put(np.array([24]), np.array([-1]), query))[0]

    strangers = [search(photo) for photo in compact(drawn(72, shots=1, first_identity=12), "lomo")]
    assert max(sum(ranking.values()) for ranking in strangers) <= 1 + 1e-6
    assert np.mean([max(ranking.values()) < 0.05 for ranking in strangers]) > 0.5
    assert np.mean([search(photo)[n] > 0.7 for n, photo in enumerate(crops[:, 8])]) > 0.8


def test_stated_probabilities_are_true_rates(rng):
    adapter, people = Adapter(), np.r_[np.arange(400) // 4, 100:200]
    adapter.add_batch(rng.normal(size=(200, 32))[people] + 0.8 * rng.normal(size=(500, 32)))
    found = adapter.identify()
    together = (found.identity[:, None] == found.identity) & ~np.eye(500, dtype=bool)
    alike, linked = together & (people[:, None] == people), found.status == "match"
    right, stated = (
        (2 * alike.sum(axis=1) >= together.sum(axis=1))[linked],
        found.probability[linked],
    )
    sure = stated > np.median(stated)
    assert np.sum(~right[~sure]) > 3 * np.sum(~right[sure]) + 5
    for half in (sure, ~sure):
        assert stated[half].mean() == pytest.approx(right[half].mean(), abs=0.15)


def test_real_people_whom_the_weights_never_saw(benchmark_data):
    """The second half of PRID450S, by the split whose first half is among the training pools."""
    samples = read_samples(benchmark_data / "prid450s")
    fitted = samples.identities[plan_trial(samples, Protocol(), 0, 1).batches[0]]
    samples = samples.take(~np.isin(samples.identities, fitted))
    rows, first = np.asarray(sample_features(samples)), samples.cameras == samples.cameras[0]

    def rank1(vectors):
        a, b = (unit_length(vectors[side] - vectors[side].mean(axis=0)) for side in (first, ~first))
        return np.mean((a @ b.T).argmax(axis=1) == np.arange(len(a)))

    assert rank1(compact(rows, "lomo")) > rank1(rows) + 0.05
    adapter, few = (
        Adapter(descriptor="lomo"),
        np.isin(samples.identities, np.unique(samples.identities)[:60]),
    )
    adapter.add_batch(rows[few], samples.cameras[few])
    found = evaluate_identities(adapter.identify().identity, samples.identities[few])
    assert found.precision > 0.6 and found.f1 > 0.4


def test_a_small_deliverys_people_are_not_mistaken_for_its_light(rng):
    people, deliveries = np.r_[np.arange(60) % 20, 20, 20, 21, 21], np.arange(64) // 60
    rows, tracklet, zeros = vectors(rng, people), np.arange(192) // 3, np.zeros(64, int)

    def offset(shift):
        shifted = (rows + shift * deliveries[tracklet, None]).astype("f4")
        tracklets = Tracklets.of(shifted, tracklet, zeros, deliveries, zeros * np.nan)
        crops, alone = Scatter.within(shifted, tracklet), np.arange(64)
        return np.linalg.norm(fit_metric(tracklets, crops, alone, alone % 3, False).deliveries[1])

    assert offset(0) < offset(2) / 10
