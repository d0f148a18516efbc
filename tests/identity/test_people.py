import numpy as np
import pytest

from tma_jax.identity import Log, People, Rules, Source


def knowing(cameras, *answers, **rules):
    log = Log.of(*np.reshape(answers, (-1, 3)).T, Source.ANSWER)
    return People(np.array(cameras), log, Rules(**rules))


def closed(people, first, second):
    return people.evidence(np.array([first]), np.array([second])).closed[0]


def label_table(people, presume_different=False):
    labelled, labels = people.labels(np.arange(len(people)), presume_different)
    table = np.zeros((len(people),) * 2, int)
    table[np.ix_(labelled, labelled)] = labels.matrix()
    return table


def test_same_merges_and_different_separates_whole_people():
    people = knowing([0, 1, 0, 1, 0], (0, 1, 1), (2, 3, 1), (0, 3, -1))
    assert closed(people, 1, 2)
    assert not closed(people, 1, 4)
    labelled, labels = people.labels(np.arange(5), presume_different=False)
    assert labelled.tolist() == [0, 1, 2, 3]
    assert (labels.count(1), labels.count(-1)) == (2, 4)


def test_exclusion_needs_the_users_word():
    assert not closed(knowing([0, 1, 1], (0, 1, 1)), 0, 2)
    assert closed(knowing([0, 1, 1], (0, 1, 1), one_to_one=True), 0, 2)
    assert not closed(knowing([0, 1, 9], (0, 1, 1), one_to_one=True), 0, 2)


def test_a_contradiction_splits_the_person_and_is_asked_again():
    answers = [(0, 1, 1), (1, 2, 1), (0, 2, -1)]
    people = knowing([0, 1, 2], *answers)
    assert people.merges() == 1
    assert people.disputed().tolist() == [[1, 2]]
    people = knowing([0, 1, 2], *answers, (1, 2, -1))
    assert not len(people.disputed())
    assert closed(people, 1, 2)


def test_under_noise_one_same_merges_nothing():
    assert knowing([0, 1], (0, 1, 1), label_noise=0.05).merges() == 0
    assert knowing([0, 1], (0, 1, 1), (0, 1, 1), label_noise=0.05).merges() == 1


@pytest.mark.parametrize("votes", [[1], [0], [1, -1]])
@pytest.mark.parametrize("asks_again", [True, False])
def test_only_a_lead_of_different_trains_as_different(votes, asks_again):
    answers = [(0, 2, -1), (1, 3, -1), *[(0, 1, vote) for vote in votes]]
    people = knowing([0, 1, 1, 0], *answers, label_noise=0.05, asks_again=asks_again)
    table = label_table(people, presume_different=True)
    assert table[0, 1] >= 0
    assert table[0, 2] == table[2, 3] == -1


def test_unsure_closes_only_its_own_pair():
    people = knowing([0, 1, 0], (0, 1, 1), (1, 2, 0))
    assert closed(people, 2, 1)
    assert not closed(people, 0, 2)
    assert people.labels(np.arange(3), presume_different=True)[0].tolist() == [0, 1]


def test_any_answer_holds_for_whole_tracks():
    tracks = Log.of([0, 2], [1, 3], 1, Source.TRACK)
    for vote in (1, 0, -1):
        assert closed(
            People(np.zeros(4, int), tracks.plus(Log.of(0, 2, vote, Source.ANSWER))), 1, 3
        )
    assert not closed(People(np.zeros(4, int), tracks), 1, 3)


def test_an_answer_outranks_any_guess_and_a_guess_joins_nobody():
    people = knowing([0, 1, 0, 1], (0, 1, -1))
    people = people.with_log(people.log.plus(Log.of([0, 2], [1, 3], 1, Source.GUESS, 9)))
    assert (label_table(people)[0, 1], label_table(people)[2, 3]) == (-1, 1)
    assert (people.merges(), people.answers.size, closed(people, 2, 3)) == (0, 1, False)


def test_a_weight_counts_as_so_many_answers():
    log = Log.of(0, 1, [1, -1], Source.ANSWER, [3, 1])
    assert People(np.zeros(2, int), log, Rules(label_noise=0.05)).merges() == 1


def literal_people(size, answers, confirmations):
    person = list(range(size))
    for _ in range(size):
        for first, second, vote in answers:
            a, b = person[first], person[second]
            lead = sum(v for i, j, v in answers if {person[i], person[j]} == {a, b})
            if vote == 1 and lead >= confirmations:
                person = [min(a, b) if p in (a, b) else p for p in person]
    return person


@pytest.mark.parametrize("noise", [0, 0.05])
def test_merging_follows_its_literal_rule_on_contradictory_answers(noise, rng):
    for _ in range(100):
        pairs = [rng.choice(8, 2, replace=False) for _ in range(20)]
        answers = np.c_[pairs, rng.choice([1, 1, -1, 0], 20)].tolist()
        people = knowing([-1] * 8, *answers, label_noise=noise)
        assert people.person.tolist() == literal_people(8, answers, people.rules.confirmations)


@pytest.mark.parametrize("seed", range(8))
def test_true_answers_imply_only_true_labels_in_any_order(seed):
    rng = np.random.default_rng(seed)
    truth, cameras = rng.integers(6, size=30), rng.integers(3, size=30)
    pairs = np.array([rng.choice(30, 2, replace=False) for _ in range(60)])
    answers = np.c_[pairs, np.where(np.equal(*truth[pairs.T]), 1, -1)]
    people, shuffled = knowing(cameras, *answers), knowing(cameras, *rng.permutation(answers))
    table, everyone = label_table(people), np.arange(30)
    np.testing.assert_array_equal(table, label_table(shuffled))
    assert (table * np.where(truth[:, None] == truth, 1, -1) >= 0).all()
    np.testing.assert_array_equal(people.closed_block(everyone, everyone), table + np.eye(30) != 0)
