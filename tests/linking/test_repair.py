"""IDs through repairs."""

import numpy as np
import pytest

from tma_jax import Adapter, SelectorSettings
from tma_jax.identity import Log, People, Source
from tma_jax.linking.assignment import Assignment, with_ids


def linked(groups, source=Source.GUESS):
    firsts = np.unique(groups, return_index=True, return_inverse=True)
    entries = Log.of(firsts[1][firsts[2]], np.arange(len(groups)), 1, source, 0.9)
    return People(np.zeros(len(groups), int), entries.take(entries.first != entries.second))


def ids_after(*groupings, keep=False):
    ledger = Assignment().plus(np.arange(len(groupings[0])))
    for groups in groupings:
        ledger = with_ids(ledger, linked(groups), np.array(groups), by_size=not keep)
    return ledger.ids.tolist()


def test_a_split_id_stays_with_its_first_track_and_a_merge_keeps_the_larger():
    assert ids_after([0, 0, 0, 0], [7, 0, 0, 0]) == [0, 1, 1, 1]
    assert ids_after([0, 1, 1, 1], [0, 0, 0, 0]) == [1, 1, 1, 1]
    assert ids_after([0, 1, 1, 1], [0, 0, 0, 0], [0, 1, 1, 1]) == [0, 1, 1, 1]


def test_kept_ids_stay_with_the_first_track():
    assert ids_after([0, 0, 0, 0], [7, 0, 0, 0], keep=True) == [0, 1, 1, 1]
    assert ids_after([0, 1, 1, 1], [0, 0, 0, 0], keep=True) == [0, 0, 0, 0]


def test_an_id_only_ever_goes_to_a_group_with_a_track_that_had_it(rng):
    for _ in range(30):
        ledger, holders = Assignment().plus(np.arange(8)), {}
        for groups in rng.integers(rng.integers(2, 9), size=(12, 8)):
            ledger = with_ids(ledger, linked(groups), groups, by_size=True)
            assert ((ledger.ids[:, None] == ledger.ids) == (groups[:, None] == groups)).all()
            for person in set(ledger.ids.tolist()):
                members = set(np.flatnonzero(ledger.ids == person))
                assert person >= 0 and members & holders.get(person, members)
                holders[person] = members
            assert set(ledger.aliases().values()) <= set(ledger.ids)


@pytest.mark.parametrize("held_by", ["nothing", "keep_ids", "a name", "an answer"])
def test_new_data_undoes_a_wrong_merge_unless_something_holds_it(rng, held_by):
    people = np.r_[np.arange(60) // 4, np.arange(15)].repeat(2)
    features = rng.normal(size=(15, 64))[people] + rng.normal(size=(150, 64)) / 2
    adapter = Adapter(selection=SelectorSettings(keep_ids=held_by == "keep_ids"))
    names = ["Ann"] * 2 + [""] * 118 if held_by == "a name" else None
    adapter.add_batch(features[:120], identities=names, tracks=np.arange(120) // 2)
    adapter.identify()
    adapter.state = adapter.state.appended(Log.of(0, 8, 1, Source.REPORTED, 0.7))
    if held_by == "an answer":
        adapter.record(0, 8, same=True)
    before = adapter.identify().identity
    assert before[0] == before[8]
    adapter.add_batch(features[120:], tracks=np.arange(30) // 2)
    after = adapter.identify().identity
    assert (after[0] == after[8]) == (held_by != "nothing")
    assert after[16:120].tolist() == before[16:].tolist()
