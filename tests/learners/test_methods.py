"""One property suite over every learner, and what is particular to TMA's fit."""

import numpy as np
import pytest

from tma_jax import sklearn as estimators
from tma_jax.errors import FitError, InputError
from tma_jax.evaluation import evaluate_ranking
from tma_jax.learners import Embedding, Model
from tma_jax.learners.matcher import fit
from tma_jax.learners.methods import METHODS, LearnerSettings
from tma_jax.learners.tma import Projections, TMASettings, hinge_loss, learner, score
from tma_jax.learners.tma.learner import metric_of, projections_of, tma_learner
from tma_jax.storage import load_model, save_model


def fitted(people, method="tma", rank=None, **tma):
    return fit(
        *people(120), LearnerSettings(method, rank, tma=TMASettings(**tma)), calibrated=False
    )


def rank1(matcher, people):
    unseen = people(300, first=1000)[0]
    return evaluate_ranking(matcher.scores(unseen[::2], unseen[1::2]), *[range(300)] * 2).cmc[0]


def model_of(matcher):
    return matcher.parts[0].models[0]


@pytest.mark.parametrize("method", [*METHODS, "tma+ladf"])
def test_every_learner(people, method, tmp_path):
    matcher, unseen = fitted(people, method), people(10, first=500)[0]
    scores = matcher.scores(unseen, unseen)
    close = {"rtol": 1e-4, "atol": 1e-4 * np.abs(scores).max()}
    np.testing.assert_allclose(scores, scores.T, **close)
    np.testing.assert_allclose(
        matcher.pair_scores(unseen, unseen[::-1]), np.diag(scores[:, ::-1]), **close
    )
    np.testing.assert_allclose(matcher.scores(unseen[3:4], unseen)[0], scores[3], **close)
    save_model(matcher, tmp_path / "model")
    np.testing.assert_array_equal(load_model(tmp_path / "model").scores(unseen, unseen), scores)
    if method == "euclidean":
        np.testing.assert_allclose(scores, -np.sum((unseen[:, None] - unseen) ** 2, 2), **close)
    else:
        assert rank1(matcher, people) > rank1(fitted(people, "euclidean"), people) + 20


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("fault", ["constant", "duplicates", "one column"])
def test_degenerate_data_gives_finite_scores_or_a_clear_error(people, method, fault):
    features, identities, _ = people(6, width=4)
    features = {
        "constant": features * 0 + 1,
        "duplicates": np.repeat(features[::2], 2, axis=0),
        "one column": features[:, :1],
    }[fault]
    try:
        matcher = fit(features, identities, None, LearnerSettings(method), calibrated=False)
    except InputError as error:
        assert "identical" in str(error) or "collapsed" in str(error)
    else:
        assert np.isfinite(matcher.scores(features, features)).all()


def test_the_metric_is_equation_3(people):
    embedding, metric, report = model_of(fitted(people))
    samples = embedding(people(5)[0])
    expected = score(projections_of(metric), samples[:, None], samples)
    np.testing.assert_allclose(metric.scores(samples, samples), expected, atol=1e-4)
    assert len(report["objective"]) == len(report["primal_residual"]) == len(report["rank"])
    assert report["objective"][-1] < report["objective"][0] / 2


def test_a_fit_stops_on_its_residual_and_loses_no_accuracy(people):
    early, whole = fitted(people), fitted(people, epochs=40)
    stopped, run_out = (model_of(matcher).report["dual_residual"] for matcher in (early, whole))
    assert len(stopped) < len(run_out) == 40
    assert stopped[-1] <= 0.03 * stopped[0] < stopped[-6]
    assert rank1(early, people) > rank1(whole, people) - 2


@pytest.mark.parametrize(
    "settings",
    [{"solver": "stochastic"}, {"solver": "stochastic", "eta": 0.5, "rho": 0.5, "epochs": 30}],
)
def test_the_solvers_agree(people, settings):
    assert rank1(fitted(people, **settings), people) > rank1(fitted(people), people) - 4


def test_the_solver_learns_what_the_whitening_was_not_told(people):
    untrained = fitted(people, whitening="total", epochs=1, rho=1e6)
    assert rank1(fitted(people, whitening="total"), people) > rank1(untrained, people) + 15


def test_zeroed_rows_are_dropped_and_a_model_can_be_cut(people):
    _, metric, report = model_of(fitted(people, alpha=0.02, beta=0.02))
    ranks = [len(matrix) for matrix in projections_of(metric)]
    assert ranks == report["effective_rank"]
    assert 0 < sum(ranks) < 40
    assert max(map(len, projections_of(model_of(fitted(people, rank=5)).metric))) == 5
    assert len(model_of(fitted(people, "kissme", rank=5)).metric.projection) == 5


def test_a_strong_penalty_converges_to_a_low_rank_and_a_fit_cut_short_warns(people, recwarn):
    strong = {"alpha": 5e-3, "beta": 5e-3}
    adapted = model_of(fitted(people, **strong)).report
    assert adapted["converged"] and not recwarn
    with pytest.warns(UserWarning, match="epoch limit"):
        first_rho = model_of(fitted(people, epochs=1, **strong)).report["rho"]
        epochs = len(adapted["objective"])
        fixed = model_of(fitted(people, epochs=epochs, rho=first_rho, **strong)).report
    assert not fixed["converged"]
    assert adapted["objective"][-1] < 0.9 * fixed["objective"][-1]
    assert sum(adapted["effective_rank"]) < min(24, sum(fixed["effective_rank"]))


def test_the_epoch_limit_stops_a_fit_quietly_and_a_fit_that_got_worse_warns(people, recwarn):
    assert not model_of(fitted(people, epochs=2)).report["converged"] and not recwarn
    with pytest.warns(UserWarning, match="higher objective"):
        fitted(people, rho=0.001, epochs=3)


def test_hinge_loss_is_accepted_as_a_loss_and_other_signatures_are_explained(people):
    reports = [model_of(fitted(people, loss=loss)).report for loss in ("hinge", hinge_loss)]
    assert reports[0] == reports[1]
    with pytest.raises(InputError, match=r"takes \(score, label\)"):
        TMASettings(loss=lambda model, probe, gallery, label: 0)


def test_xqda_learns_from_few_matches_at_any_scale(people):
    features, identities, cameras = people(60, width=64)
    unseen = people(300, first=1000, width=64)[0]

    def accuracy(scale, *method, **options):
        settings = LearnerSettings(*method, **options)
        matcher = fit(scale * features, identities, cameras, settings, calibrated=False)
        scores = matcher.scores(scale * unseen[::2], scale * unseen[1::2])
        return evaluate_ranking(scores, *[range(300)] * 2).cmc[0]

    assert accuracy(1, "xqda") == pytest.approx(accuracy(0.001, "xqda"), abs=1)
    assert accuracy(1, "xqda") > accuracy(1, "euclidean") + 15
    assert accuracy(1, "xqda") > accuracy(1, "xqda", xqda_regularization=1e-3) + 15


def test_the_papers_schedule_counts_pairs_across_cameras(people, monkeypatch):
    steps, solve = [], learner._solve
    monkeypatch.setattr(
        learner, "_solve", lambda *a, **k: steps.append(k["steps"]) or solve(*a, **k)
    )
    settings = LearnerSettings(tma=TMASettings("stochastic", "paper", epochs=1))
    fit(*people(79), settings, calibrated=False)
    assert steps == [12_482]


@pytest.mark.parametrize(("terms", "ranks"), [("similarity", [24, 0]), ("dissimilarity", [0, 24])])
def test_single_terms(people, terms, ranks):
    assert list(map(len, projections_of(model_of(fitted(people, terms=terms)).metric))) == ranks


def test_failures_name_the_setting(people):
    with pytest.raises(FitError, match=r"diverged.*rho"):
        fitted(people, rho=1e-4)
    with pytest.raises(FitError, match=r"collapsed.*alpha"):
        fitted(people, alpha=50, beta=50)


def test_a_carried_model_scores_old_directions_as_before(rng):
    rotation = np.linalg.qr(rng.normal(size=(9, 5)))[0].astype(np.float32)
    old, samples = Projections(*rng.normal(size=(2, 3, 5))), rng.normal(size=(4, 5))
    carried = tma_learner(TMASettings()).carry_over(
        Model(Embedding(np.zeros(5)), metric_of(old), {}), rotation
    )
    new, moved = projections_of(carried.metric), samples @ rotation.T
    expected = score(old, samples[:, None], samples)
    np.testing.assert_allclose(score(new, moved[:, None], moved), expected, atol=1e-3)
    assert len(new.similarity) == 3 + 4


def test_any_two_models_fuse(people):
    first, second, unseen = fitted(people), fitted(people, "euclidean"), people(4, first=500)[0]
    expected = first.scores(unseen, unseen) + 0.5 * second.scores(unseen, unseen)
    np.testing.assert_allclose(first.fused(second, 0.5).scores(unseen, unseen), expected, atol=1e-3)


def test_calibration_holds_on_unseen_people(people):
    matcher, unseen = fit(*people(300, width=12)), people(400, first=1000, width=12)[0]
    scores = matcher.scores(unseen[::2], unseen[1::2])
    others = scores[~np.eye(400, dtype=bool)]
    assert np.mean(others > matcher.calibration.threshold(0.01)) == pytest.approx(0.01, rel=0.35)
    assert matcher.calibration.probability(scores, 400).sum() == pytest.approx(400, rel=0.35)
    with pytest.raises(InputError, match="false-match rates from"):
        matcher.calibration.threshold(1e-9)


@pytest.mark.parametrize("solver", ["batch", "stochastic"])
def test_epochs_on_fresh_subsets_learn_more_than_one_subset_teaches(people, solver):
    # This whitening ignores the labels, so all that is learned comes through the solver.
    settings = LearnerSettings(tma=TMASettings(solver, whitening="total", max_samples=32))
    features, identities, _ = people(120)
    drawn, fixed = (
        rank1(fit(features, known, None, settings, calibrated=False), people)
        for known in (identities, np.where(identities < 16, identities, np.nan))
    )
    assert drawn > fixed + 10


def gaussian_people(sizes, seed):
    rng, identities = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    features = rng.normal(size=(len(sizes), 32))[identities]
    return features + 0.6 * rng.normal(size=features.shape), identities


@pytest.mark.parametrize("method", ["tma", "xqda", "kissme", "mlapg"])
def test_a_person_with_many_images_does_no_harm(method):
    features, identities = gaussian_people([2] * 20 + [360], 0)
    unseen = gaussian_people([2] * 300, 1)[0]

    def accuracy(size):
        settings = LearnerSettings(method)
        matcher = fit(features[:size], identities[:size], None, settings, calibrated=False)
        return evaluate_ranking(matcher.scores(unseen[::2], unseen[1::2]), *[range(300)] * 2).cmc[0]

    assert accuracy(400) >= accuracy(40) - 1


@pytest.mark.parametrize("unknown", [-1, "-1", -1.0])
def test_minus_one_is_unlabelled(people, unknown):
    features, identities, _ = people(60)
    marked = np.where(identities < 30, identities.astype(type(unknown)), unknown)
    found, expected = (
        fit(features, labels, calibrated=False).scores(features, features)
        for labels in (
            marked,
            np.where(identities < 30, identities.astype(type(unknown)).astype(object), None),
        )
    )
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize(
    "name", [n for n in estimators.__all__ if not n.endswith(("Pairs", "Triplets"))]
)
def test_minus_one_is_unlabelled_in_the_estimators(people, name):
    features, identities, _ = people(60, width=8)
    fitted = getattr(estimators, name)().fit(features, np.where(identities < 30, identities, -1))
    alone = getattr(estimators, name)().fit(features[:60], identities[:60])
    pairs = people(40, first=500, width=8)[0][np.c_[0:80, 1:81] % 80]
    assert np.corrcoef(fitted.pair_score(pairs), alone.pair_score(pairs))[0, 1] > 0.98


def test_the_papers_pairs_cross_cameras(people, monkeypatch):
    seen, build = [], learner._posed
    monkeypatch.setattr(learner, "_posed", lambda *a: seen.append(a[1]) or build(*a))
    for same_camera_pairs in (True, False):
        fitted(people, same_camera_pairs=same_camera_pairs, epochs=1)
    assert [np.count_nonzero(labels) for labels in seen] == [240 * 239, 240 * 120]
