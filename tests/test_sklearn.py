import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from tma_jax import sklearn as estimators
from tma_jax.evaluation import evaluate_verification
from tma_jax.sklearn import PCML, TMA, XQDA, TripletSVM


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", estimators.__all__)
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
        model.partial_fit(*people(6, first=first)[:2])
        errors.append(1 - evaluate_verification(model.pair_score(pairs), same).auc)
    assert errors[-1] < errors[0] / 3


def test_tuples_given_directly(people):
    pairs, same = verification_pairs(people)
    model = PCML(C=0.001).fit_pairs(pairs[::2], same[::2])
    assert np.mean(model.predict_pairs(pairs[1::2]) == same[1::2]) > 0.8
    gap = pairs[0, 0] - pairs[0, 1]
    distance = np.sqrt(gap @ model.get_mahalanobis_matrix() @ gap)
    assert model.pair_score(pairs[:1]) == pytest.approx(-distance)
    triplets = np.concatenate([pairs[:200], np.roll(pairs[:200, :1], 1, 0)], axis=1)
    scores = TripletSVM(C=0.01).fit_triplets(triplets).pair_score(pairs)
    euclidean = -np.linalg.norm(pairs[:, 0] - pairs[:, 1], axis=1)
    assert (
        evaluate_verification(scores, same).auc > evaluate_verification(euclidean, same).auc + 0.1
    )


def test_wide_features_and_bad_rows(people):
    features, identities, _ = people(10, width=60)
    assert XQDA().fit(features, identities).components_.shape[1] == 60
    features[7, 2] = np.nan
    with pytest.raises(ValueError, match="rows 7 "):
        PCML().fit(features, identities)


@pytest.mark.parametrize("width", [24, 1030])
def test_tma_transforms_as_its_matcher_does(people, width):
    features, identities, _ = people(10, width=width)
    fitted = TMA(epochs=2).fit(features, identities)
    expected = fitted.matcher_.vectors(features)[1][:, :-2]
    np.testing.assert_allclose(fitted.transform(features), expected, atol=1e-5)
