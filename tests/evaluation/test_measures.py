import numpy as np
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from tma_jax.errors import InputError
from tma_jax.evaluation import evaluate_ranking, evaluate_verification, scores
from tma_jax.evaluation.reranking import rerank


@pytest.mark.parametrize("seed", range(4))
def test_ranking_equals_scikit_learn_under_the_camera_rule(seed, monkeypatch):
    monkeypatch.setattr(scores, "_BLOCK_ENTRIES", 200)
    rng = np.random.default_rng(seed)
    matrix = rng.normal(size=(20, 60))
    people, known = rng.integers(12, size=20), rng.integers(10, size=60)
    seen_by, cameras = rng.integers(3, size=20), rng.integers(3, size=60)
    precisions, firsts = [], []
    for row, person, camera in zip(matrix, people, seen_by, strict=True):
        kept = (known != person) | (cameras != camera)
        if (hits := known[kept] == person).any():
            precisions.append(average_precision_score(hits, row[kept]))
            firsts.append(hits[np.argsort(-row[kept])].argmax())
    found = evaluate_ranking(matrix, people, known, seen_by, cameras)
    assert found.map == pytest.approx(100 * np.mean(precisions))
    np.testing.assert_allclose(found.cmc, [100 * np.mean(np.less(firsts, r)) for r in range(1, 51)])
    assert found.queries_skipped == 20 - len(firsts)


def test_ties_earn_nothing():
    found = evaluate_ranking(np.zeros((5, 5)), np.arange(5), np.arange(5))
    assert found.cmc[:5].tolist() == [0, 0, 0, 0, 100]
    assert found.map == pytest.approx(20)


def test_both_definitions_of_average_precision():
    arguments = (np.array([[4.0, 3, 2, 1]]), ["a"], ["", "a", "b", "a"])
    assert evaluate_ranking(*arguments).map == pytest.approx(50)
    trapezoid = evaluate_ranking(*arguments, ap_definition="trapezoid")
    assert trapezoid.map == pytest.approx(100 * ((0 + 1 / 2) / 2 + (1 / 3 + 1 / 2) / 2) / 2)
    assert trapezoid.summary()["ap_definition"] == "trapezoid"


def test_a_sample_is_not_its_own_match():
    matrix = np.array([[9.0, 0, 1], [0, 9, 1], [1, 1, 9]])
    found = evaluate_ranking(matrix, [1, 1, 2], [1, 1, 2], itself=np.arange(3))
    assert (found.cmc[0], found.queries_skipped) == (0, 1)


def test_nothing_to_evaluate_says_why():
    with pytest.raises(InputError, match="same-camera rule"):
        evaluate_ranking(np.eye(2), [1, 2], [1, 2], ["c", "c"], ["c", "c"])
    with pytest.raises(InputError, match="No query's identity"):
        evaluate_ranking(np.eye(2), ["", "x"], ["", "y"])


def test_verification(rng):
    same = rng.random(20_000) < 0.5
    values = np.round(rng.normal(size=len(same)) + 2 * same, 1)
    found = evaluate_verification(values, same)
    assert found.auc == pytest.approx(roc_auc_score(same, values))
    assert found.equal_error_rate == pytest.approx(0.1587, abs=0.01)  # Φ(-1)
    assert evaluate_verification(np.zeros(4), [1, -1, 1, -1]).equal_error_rate == 0.5


def test_reranking_equals_a_version_on_sets(rng, monkeypatch):
    monkeypatch.setattr(scores, "_BLOCK_ENTRIES", 300)
    points = rng.normal(size=(40, 4))
    distances = np.sum((points[:, None] - points) ** 2, axis=2)
    distances /= distances.max(axis=1, keepdims=True)
    order = np.argsort(distances)

    def mutual(i, k):
        return {j for j in order[i, : k + 1] if i in order[j, : k + 1]}

    codes = np.zeros((40, 40))
    for i in range(40):
        core = mutual(i, 8)
        extra = [mutual(j, 4) for j in core if 3 * len(mutual(j, 4) & core) > 2 * len(mutual(j, 4))]
        members = list(core.union(*extra))
        codes[i, members] = np.exp(-distances[i, members]) / np.exp(-distances[i, members]).sum()
    codes = codes[order[:, :3]].mean(axis=1)
    pairs = codes[:9, None], codes[9:]
    jaccard = 1 - np.minimum(*pairs).sum(axis=2) / np.maximum(*pairs).sum(axis=2)
    found = rerank(scores.VectorScores(points, points), 9, k1=8, k2=3)
    rows = np.vstack([block for _, block in scores.row_blocks(found)])
    np.testing.assert_allclose(rows, -0.7 * jaccard - 0.3 * distances[:9, 9:], atol=1e-5)
