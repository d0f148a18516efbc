"""`link` on plain data: the first stage's verdict, and how much of a site a delivery reopens."""

import numpy as np
import pytest

from tma_jax.evaluation import evaluate_identities
from tma_jax.identity import Log, People, Source
from tma_jax.identity.merging import connected
from tma_jax.linking import link as linking
from tma_jax.linking import scope
from tma_jax.linking.assignment import Assignment, surest_first
from tma_jax.linking.gallery import Site
from tma_jax.linking.link import Constraints, Request, link
from tma_jax.linking.metric import Scatter
from tma_jax.linking.tracklets import Pairs, Tracklets


def site_of(people):
    """Three crops for each entry. A longer list of people begins with the same tracklets."""
    looks = np.random.default_rng(0).normal(size=(max(people) + 1, 64))[people]
    noise = np.random.default_rng(1).normal(size=(len(people), 4, 64)) / 2
    vectors = np.vstack(looks[:, None] + noise[:, :1] + noise[:, 1:]).astype("f4")
    owners, zeros = np.arange(len(people)).repeat(3), np.zeros(len(people), int)
    tracklets = Tracklets.of(vectors, owners, zeros, zeros, zeros * np.nan)
    traits = np.zeros((len(people), 0), bool)
    return Site(tracklets, Scatter.within(vectors, owners), Pairs(), traits, False)


def linked(people, so_far=None, answers=(), local=None, windows=None, **request):
    size, so_far = len(people), so_far or Assignment()
    unseen = np.arange(size) >= len(so_far.ids)
    first, second, votes = np.array(answers, int).reshape(-1, 3).T
    said = People(np.zeros(size, int), Log.of(first, second, votes, Source.ANSWER))
    local, windows = (np.full(size, -1) if x is None else np.array(x) for x in (local, windows))
    constraints = Constraints(said, np.zeros(size, bool), local, np.full(size, 0.8), windows)
    so_far = so_far.plus(np.flatnonzero(unseen))
    return link(site_of(people), constraints, so_far, Request(unseen, **request))


def value(links, first, second):
    return links.values[(np.sort(links.pairs) == [first, second]).all(axis=1)].item()


CROWD = np.arange(60) % 20 + 10
UNWEIGHED = [-1] * len(CROWD)


def test_a_local_person_is_one_person_unless_an_answer_or_the_threshold_says_no():
    people, local = np.r_[0, 1, 1, CROWD], [5, 5, 6, *UNWEIGHED]
    windows = [0, 0, 0, *UNWEIGHED]
    found = linked(people, local=local, windows=windows)
    assert found.ids[:3].tolist() == [0, 0, 2]
    assert value(found.links, 0, 1) == found.probabilities[1] == 0.8
    for overruled in ({"answers": [(0, 1, -1)]}, {"min_probability": 0.85}):
        assert linked(people, local=local, windows=windows, **overruled).ids[:3].tolist() == [
            0,
            1,
            1,
        ]


def test_those_who_were_kept_apart_are_not_joined_even_through_a_third():
    people, local = np.r_[0, 0, 0, CROWD], [1, 2, 3, *UNWEIGHED]
    assert linked(people, local=local, windows=[0, 1, 2, *UNWEIGHED]).ids[:3].tolist() == [0] * 3
    windows = [0, 0, 1, *UNWEIGHED]
    found = linked(people, local=local, windows=windows)
    assert found.ids[0] != found.ids[1] and found.ids[2] in found.ids[:2]
    between = np.isin(found.links.pairs, [0, 1, 2]).all(axis=1) & (found.links.values < 0.2)
    assert found.links.values[between].max() > 0.1  # It is still worth a question.
    assert linked(people, None, [(0, 1, 1)], local, windows).ids[:3].tolist() == [0] * 3


def test_look_alikes_with_a_cannot_link_stay_apart_but_are_listed():
    found = linked(np.r_[0, 0, CROWD], answers=[(0, 1, -1)])
    assert found.ids[:2].tolist() == [0, 1] and 0.1 < value(found.links, 0, 1) < 0.2


@pytest.fixture
def grown(monkeypatch):
    """The limits of a large site, scaled down."""
    monkeypatch.setattr(linking, "YOUNG", 50)
    monkeypatch.setattr(linking, "_LARGEST_PART", 150)
    monkeypatch.setattr(scope, "_RECENT", 60)


def test_a_delivery_is_compared_with_a_few_of_the_known_people(grown, monkeypatch):
    people = np.r_[np.arange(400) // 2, 0:10, 200:205]
    before = linked(people[:400])
    assert evaluate_identities(before.ids, people[:400]).f1 > 0.98
    sizes, rounds = [], linking.rounds
    monkeypatch.setattr(linking, "rounds", lambda *x: sizes.append(len(x[2])) or rounds(*x))
    after = linked(people, before)
    assert len(sizes) == 1 and sizes[0] < 150
    assert after.ids.tolist() == [*before.ids, *before.ids[:20:2], *range(410, 415)]
    spanned = connected(len(people), *surest_first(after.links, 0.5).T)
    np.testing.assert_array_equal(spanned, after.ids)


def test_answers_and_their_withdrawal_take_effect_on_a_grown_site(grown):
    people = np.arange(120) // 3
    before = linked(people)
    after = linked(people, before, [(0, 3, 1), (6, 7, -1)], new_evidence=True)
    assert after.ids[0] == after.ids[3] and after.ids[6] != after.ids[7]
    np.testing.assert_array_equal(after.ids[9:], before.ids[9:])
    withdrawn = linked(people, after, [(6, 7, -1)], new_evidence=True)
    np.testing.assert_array_equal(withdrawn.ids[:6], before.ids[:6])


def test_two_ids_of_one_person_merge_when_that_person_comes_again(grown):
    people = np.r_[np.arange(120) // 6, 0]
    split = linked(people[:120])
    split.ids[3:6] = 3
    assert not linked(people, split).ids[[0, 3, 120]].any()


def test_regulars_keep_one_id_each_among_daily_visitors():
    """20 regulars pass four times a day among 20 new visitors, for 60 days."""
    days = [np.r_[np.arange(80) % 20, 20 * day : 20 * day + 20] for day in range(1, 61)]
    people, found, ids_of_regulars = np.concatenate(days), None, set()
    for day in (1, 2, 5, 10, 20, 30, 40, 50, 59, 60):
        found = linked(people[: 100 * day], found)
        ids_of_regulars |= set(found.ids[people[: 100 * day] < 20].tolist())
    assert len(ids_of_regulars) <= 22 and evaluate_identities(found.ids, people).f1 > 0.995
    assert abs(len(set(found.ids)) - 1220) < 25


@pytest.mark.parametrize(("cameras", "count"), [([3], 1), ([0, 1], 5), ([-1], 5)])
def test_links_within_one_known_camera_do_not_teach_the_metric(cameras, count):
    site, shown = site_of(np.arange(20) // 2), []
    site = site._replace(tracklets=site.tracklets._replace(cameras=np.resize(cameras, 20)))
    nobody, none = np.zeros(20, bool), np.full(20, -1)
    constraints = Constraints(People(none, Log.of([], [], [], [])), nobody, none, none, none)
    so_far = Assignment().plus(np.arange(20))
    link(site, constraints, so_far, Request(~nobody), lambda steps, _: shown.extend(steps) or steps)
    assert len(shown) == count
