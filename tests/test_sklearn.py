import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris, make_classification, make_moons
from sklearn.metrics import accuracy_score, fbeta_score, recall_score, roc_auc_score
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import minmax_scale
from sklearn.utils.estimator_checks import check_estimator

from tma_jax import sklearn as estimators
from tma_jax.evaluation import evaluate_verification
from tma_jax.sklearn import PCML, TMA, XQDA, PCMLPairs, TripletSVMTriplets


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "name", [n for n in estimators.__all__ if not n.endswith(("Pairs", "Triplets"))]
)
def test_estimator_checks(name):
    check_estimator(getattr(estimators, name)())


def test_grid_search_with_data_frames_and_string_labels():
    iris = load_iris(as_frame=True)
    pipeline = make_pipeline(PCML(), KNeighborsClassifier()).set_output(transform="pandas")
    search = GridSearchCV(pipeline, {"pcml__C": [0.1, 1]}, cv=3)
    search.fit(iris.data, pd.Series(iris.target_names[iris.target]))
    assert search.best_score_ > 0.93
    assert search.predict(iris.data[:1]).tolist() == ["setosa"]


def verification_pairs(people):
    features = people(200, first=1000)[0]
    matched = features.reshape(200, 2, -1)
    return np.vstack([matched, np.roll(features, 1, 0).reshape(200, 2, -1)]), np.repeat(
        [1, -1], 200
    )


def test_partial_fit_keeps_learning(people):
    pairs, same = verification_pairs(people)
    model, errors = TMA(), []
    for first in range(0, 60, 6):
        model.partial_fit(*people(6, first=first)[:2], classes=range(60))
        errors.append(1 - evaluate_verification(model.pair_score(pairs), same).auc)
    assert errors[-1] < errors[0] / 3


@pytest.mark.parametrize("name", ["PCMLPairs", "NCMLPairs", "DoubletSVMPairs"])
def test_a_search_over_pairs_of_indices_beats_euclidean_distance(rng, name):
    features, classes = load_iris(return_X_y=True)
    features, pairs = features / features.std(axis=0), rng.integers(150, size=(300, 2))
    y = np.where(np.equal(*classes[pairs.T]), 1, -1)
    pipeline = make_pipeline(getattr(estimators, name)(preprocessor=features))
    search = GridSearchCV(pipeline, {f"{name.lower()}__C": [0.01, 1]}, cv=2).fit(pairs, y)
    euclidean = -np.linalg.norm(np.subtract(*features[pairs.T]), axis=1)
    assert search.best_score_ > roc_auc_score(y, euclidean) + 0.03
    assert search.score(pairs, y) == pytest.approx(
        roc_auc_score(y, search.decision_function(pairs))
    )
    np.testing.assert_array_equal(search.predict(pairs), search.predict(features[pairs]))


def test_triplets_are_cross_validated(people):
    features, first = people(200, width=8, nuisance=3)[0], np.arange(0, 400, 2)
    triplets = features[np.c_[first, first + 1, first - 1]]
    near, far = np.linalg.norm(triplets[:, :1] - triplets[:, 1:], axis=2).T
    learned = cross_val_score(TripletSVMTriplets(C=0.01), triplets, cv=2)
    assert learned.mean() > np.mean(near < far) + 0.1


@pytest.mark.parametrize("strategy", ["accuracy", "f_beta", "max_tpr", "max_tnr"])
def test_no_threshold_beats_the_calibrated_one(people, strategy):
    pairs, y = verification_pairs(people)
    model, pairs, y = PCMLPairs(C=0.001).fit(pairs[::2], y[::2]), pairs[1:301:6], y[1:301:6]

    def merit(predicted):
        rates = recall_score(y, predicted, average=None)
        return {
            "accuracy": accuracy_score(y, predicted),
            "f_beta": fbeta_score(y, predicted, beta=2),
            "max_tpr": rates[1] * (rates[0] >= 0.9),
            "max_tnr": rates[0] * (rates[1] >= 0.9),
        }[strategy]

    reached = merit(model.calibrate_threshold(pairs, y, strategy, 0.9, beta=2).predict(pairs))
    distances = model.pair_distance(pairs)
    assert reached == pytest.approx(max(merit(np.where(distances <= d, 1, -1)) for d in distances))


def test_bad_pairs_are_named(people):
    model, pairs = PCMLPairs(preprocessor=people(200)[0]), np.array([[0, 1], [0, 2]])
    y = np.array([1, -1])
    for message, given in {
        "1 for the same class": (pairs, y > 0),
        "from 0 to 399": (pairs - 1, y),
        "one label": (pairs, y[1:]),
        "needs a min_rate": (pairs, y, {"strategy": "max_tpr"}),
    }.items():
        with pytest.raises(ValueError, match=message):
            model.fit(*given)


@pytest.mark.parametrize("model", [PCML(C=0.01), XQDA(), TMA()], ids=str)
def test_few_components_find_neighbours_and_give_the_metric(people, model):
    X, y, _ = people(20, cameras=1, shots=10, width=8, nuisance=3)
    embedded = model.set_params(n_components=5).fit(X[::2], y[::2]).transform(X)
    assert embedded.shape == (200, 5)
    metric = pickle.loads(pickle.dumps(model.get_metric()))
    learned, plain = (
        KNeighborsClassifier(1, metric=chosen).fit(X[::2], y[::2]).score(X[1::4], y[1::4])
        for chosen in (metric, "euclidean")
    )
    assert learned > plain + 0.2
    model.fit(X[:80], y[:80])
    assert metric(X[0], X[70]) == pytest.approx(np.linalg.norm(embedded[0] - embedded[70]))
    with pytest.raises(ValueError, match="n_components"):
        model.set_params(n_components=9).fit(X, y)


def test_the_pair_score_is_minus_the_mahalanobis_distance(people):
    pairs, same = verification_pairs(people)
    model = PCMLPairs(C=0.001).fit(pairs[::2], same[::2])
    gap = pairs[0, 0] - pairs[0, 1]
    matrix = model.get_mahalanobis_matrix()
    assert model.pair_score(pairs[:1]) == pytest.approx(-np.sqrt(gap @ matrix @ gap))


def test_wide_features_and_bad_rows(people):
    features, identities, _ = people(10, width=60)
    assert XQDA().fit(features, identities).components_.shape[1] == 60
    features[7, 2] = np.nan
    with pytest.raises(ValueError, match="rows 7 "):
        PCML().fit(features, identities)


@pytest.mark.parametrize("width", [24, 1030])
@pytest.mark.parametrize("options", [{}, {"whitening": "none"}, {"normalize": True}], ids=str)
def test_tma_transforms_as_its_matcher_does(people, width, options):
    features, identities, _ = people(10, width=width)
    fitted = TMA(epochs=2, **options).fit(features, identities)
    expected = fitted.matcher_.vectors(features)[1][:, :-2]
    np.testing.assert_allclose(fitted.transform(features), expected, atol=1e-5)
    np.testing.assert_allclose(fitted.embed(features), fitted.matcher_.embed(features), atol=1e-5)


@pytest.mark.parametrize("redundant", [False, True])
def test_tmas_defaults_do_no_harm_where_those_for_images_do(redundant):
    X, y = make_moons(1000, noise=0.2, random_state=1)
    if redundant:
        shape = {"n_informative": 12, "n_redundant": 40, "n_classes": 8, "n_clusters_per_class": 3}
        X, y = make_classification(1000, 60, **shape, class_sep=2, random_state=2)
        X = minmax_scale(X)
    default, for_images, plain = (
        make_pipeline(step, KNeighborsClassifier(1)).fit(X[:256], y[:256]).score(X[256:], y[256:])
        for step in (TMA(), TMA(whitening="matched", normalize=True), "passthrough")
    )
    assert default > plain - 0.02 and for_images < plain - 0.05


def test_an_estimator_pickled_without_the_newer_parameters_keeps_its_meaning(people):
    features, identities, _ = people(10)
    fitted = TMA(whitening="matched", normalize=True).fit(features, identities)
    expected = fitted.transform(features)
    del fitted.whitening, fitted.normalize, fitted.whitening_
    loaded = pickle.loads(pickle.dumps(fitted))
    np.testing.assert_array_equal(loaded.transform(features), expected)
    np.testing.assert_array_equal(loaded.fit(features, identities).transform(features), expected)
