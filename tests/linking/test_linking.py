import numpy as np
import pytest
from sklearn.metrics.cluster import pair_confusion_matrix

import tma_jax
from tma_jax import Adapter, InputError, SelectorSettings
from tma_jax.adaptation import Oracle, answer_batch
from tma_jax.adaptation.linking import site_of, tracklet_view
from tma_jax.adaptation.memory import compact_vectors
from tma_jax.evaluation import evaluate_identities, evaluate_ranking
from tma_jax.features import lomo
from tma_jax.features.compact import compact
from tma_jax.identity import Log, Source, decide
from tma_jax.linking import link as linking
from tma_jax.linking import rounds as one_round


def tracked(count, visits=4, frames=4, first=0, noise=1.0, seed=0):
    """Frames of one track share a nuisance, so only links show how one person's tracks differ."""
    rng, width = np.random.default_rng([seed, first]), 48
    looks = np.array(
        [np.random.default_rng(n).normal(size=width) for n in range(first, first + count)]
    )
    tracks = np.arange(count * visits).repeat(frames)
    nuisance = rng.normal(size=(count * visits, width)) * np.where(np.arange(width) < 8, 2, 0.3)
    features = (
        looks[tracks // visits]
        + noise * nuisance[tracks]
        + rng.normal(size=(len(tracks), width)) / 2
    )
    return features.astype(np.float32), tracks // visits + first, tracks


def identified(features, tracks, cameras=None, **selection):
    adapter = Adapter(selection=SelectorSettings(**selection))
    adapter.add_batch(features, cameras, tracks=tracks)
    return adapter, adapter.identify()


def test_links_teach_what_tracks_alone_cannot(monkeypatch):
    features, people, tracks = tracked(60)
    unseen = tracked(200, visits=2, frames=1, first=1000, noise=1.6)[0]

    def outcome():
        adapter, found = identified(features, tracks)
        adapter.update()
        scores = adapter.matcher.scores(unseen[::2], unseen[1::2])
        assert adapter.answers == 0
        return evaluate_ranking(scores, *[range(200)] * 2).cmc[0], evaluate_identities(
            found.identity, people
        )

    accuracy, ids = outcome()
    monkeypatch.setattr(one_round, "agglomerate", lambda *_: one_round.Links())
    assert accuracy > outcome()[0] + 15
    assert ids.precision > 0.9 and ids.recall > 0.85


def test_single_images_without_cameras_are_linked():
    features, people, _ = tracked(40, frames=1, noise=0.5)
    assert evaluate_identities(identified(features, None)[1].identity, people).f1 > 0.9


@pytest.mark.parametrize("method", ["euclidean", "tma"])
def test_wide_features_are_linked_through_a_narrow_sketch(method):
    features, people, tracks = tracked(20, noise=0.5)
    adapter = Adapter(tma_jax.LearnerSettings(method))
    adapter.add_batch(np.tile(features, 30), tracks=tracks)
    assert compact_vectors(adapter.state.memory, None).shape == (320, 1024)
    assert evaluate_identities(adapter.identify().identity, people).f1 > 0.9


def test_other_features_as_wide_as_lomo_do_not_get_its_projection(rng):
    rows = rng.normal(size=(40, lomo.WIDTH)).astype("f4")
    assert compact(rows, "lomo").shape == (40, 384)
    for unknown in (None, "", "model.onnx"):
        short = compact(rows, unknown)
        assert short.shape == (40, 1024)
        np.testing.assert_allclose(np.vecdot(short, short), np.vecdot(rows, rows), rtol=0.2)
    adapter = Adapter()
    adapter.add_batch(rows, tracks=np.arange(40) // 2)
    site = site_of(adapter.state, tracklet_view(adapter.state.people))
    assert site.tracklets.means.shape[1] == 1024 and not site.pretrained


def test_tracks_seen_at_once_are_never_one_person():
    features, people, tracks = tracked(12, noise=0.3)
    adapter = Adapter()
    adapter.add_batch(
        features, tracks=tracks, times=np.where(tracks == 1, 0, tracks) * 4 + np.arange(192) % 4
    )
    ids = adapter.identify().identity
    assert ids[0] != ids[4]
    assert evaluate_identities(ids[16:], people[16:]).f1 > 0.9


def test_a_track_that_switches_person_is_cut_and_no_other():
    features, people, tracks = tracked(30, visits=2, frames=8, noise=0.3)
    features[3:8], people[3:8] = features[403:408], people[403]
    found = identified(features, tracks)[1]
    assert np.flatnonzero(found.track != tracks * 8).tolist() == [3, 4, 5, 6, 7]
    assert found.identity[0] == found.identity[8] != found.identity[3] == found.identity[403]


def test_questions_split_and_merge_and_never_ask_what_is_known():
    features, people, tracks = tracked(30, noise=1.6)
    adapter, before = identified(features, tracks, np.zeros(len(tracks)))
    adapter.state = adapter.state.appended(Log.of(0, 400, 1, Source.REPORTED, 0.8))
    merged = adapter.identify().identity
    assert merged[400] == merged[0]
    while len(pairs := adapter.propose(4)):
        assert not adapter.state.people.evidence(*pairs.T).closed.any()
        assert (tracks[pairs[:, 0]] != tracks[pairs[:, 1]]).all()
        adapter.record(*pairs.T, Oracle(people)(*pairs.T))
    after = adapter.identify()
    scores = [evaluate_identities(found.identity, people) for found in (before, after)]
    assert after.identity[400] != after.identity[0]
    assert scores[1].recall > 0.98 > scores[0].recall + 0.05
    assert set(after.status[after.probability == 1]) >= {"confirmed"}


def test_ids_last_through_more_data_a_new_model_and_a_file(tmp_path):
    features, people, tracks = tracked(20, noise=0.7)
    adapter, monday = identified(features, tracks, budget=10, keep_ids=True)
    answer_batch(adapter, Oracle(people))
    adapter.update()
    monday = adapter.identify()
    tma_jax.save_adapter(adapter, tmp_path / "state")
    adapter = tma_jax.load_adapter(tmp_path / "state")
    later, more, numbers = tracked(20, visits=2, first=10, noise=0.7, seed=1)
    adapter.add_batch(later, tracks=numbers)
    ids = adapter.identify().identity
    np.testing.assert_array_equal(ids[:320], ids[monday.identity])
    assert np.mean(ids[:320] == monday.identity) > 0.9
    assert evaluate_identities(ids, np.r_[people, more]).f1 > 0.9


def test_newcomers_join_their_people_and_split_no_earlier_ids(monkeypatch):
    monkeypatch.setattr(linking, "YOUNG", 25)
    features, people, tracks = tracked(150, noise=1.3)
    adapter, before = identified(features, tracks)
    later, more, numbers = tracked(20, visits=2, first=140, noise=1.3, seed=1)
    adapter.add_batch(later, tracks=numbers)
    ids = adapter.identify().identity
    np.testing.assert_array_equal(ids[: len(features)], ids[before.identity])
    assert np.mean(ids[: len(features)] == before.identity) > 0.98
    ids = ids[len(features) :]
    assert np.mean(np.r_[people, more][ids] == more) > 0.9
    assert np.mean((ids < len(features)) == (more < 150)) > 0.8


@pytest.mark.parametrize(("size", "frames"), [(2, 1), (2, 2), (3, 1), (8, 8), (8, 4)])
def test_tiny_inputs_get_ids(size, frames, rng):
    adapter, found = identified(rng.normal(size=(size, 5)), np.arange(size) // frames)
    assert len(found.identity) == size and np.isfinite(found.probability).all()
    adapter.propose(3)
    adapter.update()


def test_bad_tracks_change_nothing():
    adapter = Adapter()
    with pytest.raises(InputError, match="identities 'Ann' and 'Bo'"):
        adapter.add_batch(np.eye(3), identities=["Ann", "Bo", ""], tracks=[1, 1, 2])
    with pytest.raises(InputError, match="'1' and 'noon' have different formats"):
        adapter.add_batch(np.eye(3), tracks=[1, 1, 2], times=[1, 2, "noon"])
    assert not len(adapter.state.people)


def test_pairwise_scores_equal_scikit_learns(rng):
    found, truth = rng.integers(6, size=(2, 50))
    (_, wrong), (missed, right) = pair_confusion_matrix(truth, found)
    assert evaluate_identities(found, truth)[:2] == pytest.approx(
        (right / (right + wrong), right / (right + missed))
    )


@pytest.fixture(scope="module")
def open_set(people):
    matcher, unseen = tma_jax.fit(*people(150, width=16)), people(330, first=1000, width=16)[0]
    return matcher, unseen[:600:2], unseen[121::2]  # The first 60 queries are absent.


def test_stated_probabilities_are_true_rates_and_joint_decisions_find_more(open_set):
    matcher, queries, gallery = open_set
    matched = []
    for joint in (False, True):
        found = decide(matcher.scores(queries, gallery), matcher.calibration, one_to_one=joint)
        right, match = found.candidate == np.arange(300) - 60, found.status == "match"
        assert found.probability.mean() == pytest.approx(right.mean(), abs=0.08)
        assert right[match].mean() == pytest.approx(found.probability[match].mean(), abs=0.08)
        # A third of those present do not rank their match first, and look absent when they are
        # decided one by one. So only the joint decision can part the two kinds by a factor of 2.
        assert found.absent[:60].mean() > (2 if joint else 1.75) * found.absent[60:].mean()
        matched.append(np.sum(match & right))
    assert len(set(found.candidate[match])) == match.sum()
    assert 50 < matched[0] < matched[1] - 20


def test_copies_of_one_person_do_not_compete(open_set):
    matcher, queries, gallery = open_set
    scores = matcher.scores(queries, gallery)
    once = decide(scores, matcher.calibration)
    twice = decide(np.tile(scores, 2), matcher.calibration, np.arange(540) % 270)
    np.testing.assert_allclose(twice.probability, once.probability, atol=0.01)


def test_embeddings_rank_and_their_threshold_holds(open_set, tmp_path):
    matcher, queries, gallery = open_set
    tma_jax.save_model(matcher, tmp_path / "model")
    matcher = tma_jax.load_model(tmp_path / "model")
    np.testing.assert_allclose(np.linalg.norm(matcher.embed(queries), axis=1), 1, atol=1e-5)
    cosines = matcher.embed(queries[60:]) @ matcher.embed(gallery[:240]).T
    by_score = matcher.scores(queries[60:], gallery[:240])
    hits = [np.mean(x.argmax(axis=1) == np.arange(240)) for x in (cosines, by_score)]
    assert hits[0] > hits[1] - 0.05 > 0.4
    strangers = cosines[~np.eye(240, dtype=bool)]
    assert np.mean(strangers > matcher.calibration.cosine_threshold(0.01)) == pytest.approx(
        0.01, rel=0.4
    )
