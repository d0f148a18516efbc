import numpy as np
import pytest

from tma_jax.selection.knowledge import Knowledge


def knowing(cameras, *answers, **options):
    knowledge = Knowledge(**options)
    knowledge.add_samples(np.array(cameras), np.full(len(cameras), -1))
    for answer in answers:
        knowledge.add_answers([answer])
    return knowledge


def closed(knowledge, first, second):
    return knowledge.evidence(np.array([first]), np.array([second])).closed[0]


def test_same_merges_and_different_separates_whole_clusters():
    knowledge = knowing([0, 1, 0, 1, 0], (0, 1, 1), (2, 3, 1), (0, 3, -1))
    assert closed(knowledge, 1, 2)
    assert not closed(knowledge, 1, 4)
    labelled, labels = knowledge.labels()
    assert labelled.tolist() == [0, 1, 2, 3]
    assert (labels.count(1), labels.count(-1)) == (2, 4)


def test_exclusion_needs_the_users_word():
    assert not closed(knowing([0, 1, 1], (0, 1, 1)), 0, 2)
    assert closed(knowing([0, 1, 1], (0, 1, 1), one_to_one=True), 0, 2)
    assert not closed(knowing([0, 1, 9], (0, 1, 1), one_to_one=True), 0, 2)


def test_a_contradiction_splits_the_cluster_and_is_asked_again():
    knowledge = knowing([0, 1, 2], (0, 1, 1), (1, 2, 1), (0, 2, -1))
    assert knowledge.merges() == 1
    assert knowledge.disputed().tolist() == [[1, 2]]
    knowledge.add_answers([(1, 2, -1)])
    assert not len(knowledge.disputed())
    assert closed(knowledge, 1, 2)


def test_under_noise_one_same_merges_nothing():
    knowledge = knowing([0, 1], (0, 1, 1), label_noise=0.05)
    assert knowledge.merges() == knowledge.labels()[1].count(1) == 0
    knowledge.add_answers([(0, 1, 1)])
    assert knowledge.merges() == 1


def test_unsure_closes_only_its_own_pair():
    knowledge = knowing([0, 1, 0], (0, 1, 1), (1, 2, 0))
    assert closed(knowledge, 2, 1)
    assert not closed(knowledge, 0, 2)
    assert knowledge.labels()[0].tolist() == [0, 1]


@pytest.mark.parametrize("seed", range(8))
def test_true_answers_imply_only_true_labels_in_any_order(seed):
    rng = np.random.default_rng(seed)
    people, cameras = rng.integers(6, size=30), rng.integers(3, size=30)
    pairs = np.array([rng.choice(30, 2, replace=False) for _ in range(60)])
    answers = np.c_[pairs, np.where(np.equal(*people[pairs.T]), 1, -1)]
    stepwise, at_once = knowing(cameras, *answers), knowing(cameras)
    at_once.replace_answers(rng.permutation(answers))
    tables = []
    for knowledge in (stepwise, at_once):
        labelled, (groups, relation) = knowledge.labels()
        tables.append(relation[np.ix_(groups, groups)])
        truth = np.where(people[labelled, None] == people[labelled], 1, -1)
        assert (tables[-1] * truth >= 0).all()
        np.testing.assert_array_equal(knowledge.closed_block(labelled, labelled), tables[-1] != 0)
    np.testing.assert_array_equal(*tables)
