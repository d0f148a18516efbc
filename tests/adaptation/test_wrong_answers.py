"""Training labels under wrong answers, judged by the true identities."""

import itertools

import numpy as np
import pytest

from tma_jax import SelectorSettings
from tma_jax.adaptation import (
    Oracle,
    add_batch,
    init,
    matcher,
    record,
    suspect_answers,
    update,
    wrong_answers,
)
from tma_jax.adaptation.learning import training_set
from tma_jax.benchmark import Experiment, Protocol, run_benchmark
from tma_jax.data import read_samples
from tma_jax.evaluation import evaluate_identities


def answered(data, noise, candidates=8, **selection):
    """Each sample is asked about its nearest ones in later cameras. The noise is not stated."""
    features, identities, cameras = data
    state = add_batch(init(selection=SelectorSettings("top_k", **selection)), features, cameras)
    scores = np.where(cameras[:, None] < cameras, matcher(state).scores(features, features), -99)
    probes = np.flatnonzero(cameras < cameras.max())
    first, second = probes.repeat(candidates), np.argsort(-scores[probes])[:, :candidates].ravel()
    return record(state, first, second, Oracle(identities, noise)(first, second))


def quality(state, identities):
    found = training_set(state).identities()
    return evaluate_identities(np.where(found < 0, -1 - np.arange(len(found)), found), identities)


@pytest.mark.parametrize("kind", [{}, {"cameras": 3, "shots": 2}], ids=["one image", "several"])
def test_wrong_answers_do_not_chain_people(people, kind):
    data = people(40 if kind else 150, nuisance=0.8, **kind)
    clean, doubted = (quality(answered(data, noise), data[1]) for noise in (0, 0.1))
    trusted = quality(answered(data, 0.1, trust_answers=True), data[1])
    assert doubted.precision > 0.85 > trusted.precision + 0.15
    assert doubted.recall > 0.75 * clean.recall


def test_the_model_is_better_for_it_on_viper(benchmark_data):
    samples = read_samples(benchmark_data / "viper")

    def rank1(trust_answers):
        selection = SelectorSettings("dominant_sets", label_noise=0.05, trust_answers=trust_answers)
        experiment = Experiment(selection=selection, protocol=Protocol(trials=1))
        return run_benchmark(samples, experiment)["stages"][-1]["rank1"]

    assert rank1(trust_answers=False) > rank1(trust_answers=True) + 5


def test_right_answers_are_all_followed_also_for_a_few_people_with_many_images(people):
    parts = people(100, nuisance=0.8), people(3, first=100, shots=4, nuisance=0.8)
    data = [np.concatenate(column) for column in zip(*parts, strict=True)]
    state = answered(data, 0)
    assert not len(suspect_answers(state))
    assert quality(state, data[1]) == quality(answered(data, 0, trust_answers=True), data[1])


def test_the_suspects_are_the_wrong_answers_and_the_ids_still_obey_them(people):
    data = people(150, nuisance=0.8)
    state = answered(data, 0.05)
    first, second, vote, _, _ = state.people.answers
    wrong, suspects = (vote > 0) & (data[1][first] != data[1][second]), suspect_answers(state)
    assert wrong[suspects].mean() > 0.85 and wrong[suspects].sum() > 0.8 * wrong.sum()
    assert wrong[suspects[:10]].all()
    person = update(state).people.person
    assert np.mean(person[first[suspects]] == person[second[suspects]]) > 0.5


def test_other_chains_are_the_simple_paths(rng):
    ends = np.array(list(itertools.combinations(range(7), 2))).T
    same = rng.random(ends.shape[1]) < 0.5
    links = {frozenset(pair) for pair in ends.T[same].tolist()}

    def paths(a, b):
        others = set(range(7)) - {a, b}
        routes = [(a, *via, b) for n in (1, 2) for via in itertools.permutations(others, n)]
        return sum(set(map(frozenset, itertools.pairwise(route))) <= links for route in routes)

    found = wrong_answers._other_chains(wrong_answers._Pairs(ends, ends, 1.0 * same, 1.0 * ~same))
    assert found.tolist() == [paths(a, b) for a, b in ends.T.tolist()]


def test_they_are_weighed_where_the_model_links_by_itself_too(people):
    data = people(150, nuisance=0.8)
    doubted, trusted = (
        quality(answered(data, 0.1, trust_answers=trust).self_linking(), data[1])
        for trust in (False, True)
    )
    assert doubted.precision > 0.85 > trusted.precision + 0.15
