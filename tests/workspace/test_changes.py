"""What a workspace tells of repairs and transit times, and the options that steer them."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.workspace.made_site import Camera, first_image, table, who_is_who
from tma_jax import InputError, open_workspace
from tma_jax.storage.rows import Answer


def test_each_table_lists_what_changed_since_it_was_written(site):
    workspace, out, other = site.open(), site.folder / "ids.csv", site.folder / "other.csv"
    workspace.add(site.write(site.rows([0, 0, 0, 1, 1, *range(2, 12)])))
    for file in (out, other):
        workspace.identify(file)
    site.open().name("person_1", "Ann")
    site.open().name("person_2", "Ann")
    site.open().split([first_image(workspace, 2)])
    workspace.identify()
    expected = [
        ["gate", "2", "day.csv", "person_1", "person_13", "moved", "120"],
        ["gate", "4", "day.csv", "person_2", "person_1", "merged", "240"],
        ["gate", "5", "day.csv", "person_2", "person_1", "merged", "300"],
    ]
    assert [list(change[:6]) for change in workspace.changes] == [row[:6] for row in expected]
    for file in (out, other):
        workspace.identify(file)
        assert [list(row.values()) for row in table(file.with_suffix(".changes.csv"))] == expected
    assert "gate track 4 was person_2" in out.with_suffix(".html").read_text()
    workspace.identify(out)
    assert not workspace.changes and not table(out.with_suffix(".changes.csv"))


@pytest.mark.parametrize("seen_at_once", [True, False])
def test_two_ids_with_one_name_stay_merged_whatever_spoke_against_it(site, seen_at_once):
    workspace = site.open()
    workspace.add(site.write(site.rows([*range(8), 0, 1], camera="hall")))
    if seen_at_once:
        with workspace.live("gate") as stream:
            assert Camera(site, stream).show({1: 0, 2: 1}, 10) == [1, 2]
    else:
        workspace.answer([Answer("a", "a", *(first_image(workspace, n) for n in (9, 10)), -1)])
    workspace.name("person_1", "Ann")
    workspace.name("person_2", "Ann")
    anns = {track for track, (_, name) in who_is_who(workspace).items() if name}
    workspace.add(site.write(site.rows([7], camera="hall"), "next"))
    assert len(anns) == 4 + 2 * seen_at_once
    assert {track for track, (_, name) in who_is_who(workspace).items() if name} == anns


def test_a_higher_min_probability_splits_doubtful_ids(site):
    site.deliver(site.rows(np.arange(30) % 10))
    assert len({track.identity for track in site.open(min_probability=1).identify()}) == 30
    assert len({track.identity for track in site.open(min_probability=0.5).identify()}) == 10
    with pytest.raises(InputError, match="min_probability lies from"):
        site.open(min_probability=60)


def test_a_released_workspace_keeps_its_rule_until_its_owner_changes_it(site, tmp_path):
    released = Path(__file__).parents[1] / "storage/released/37d1a8c/workspace"
    folder = shutil.copytree(released, tmp_path / "released")
    assert open_workspace(folder, give_up=0.1).holdings().options.keep_ids
    open_workspace(folder, keep_ids=False)
    assert not open_workspace(folder).holdings().options.keep_ids
    assert not site.open().holdings().options.keep_ids


@pytest.mark.parametrize("meaningful", [True, False])
def test_the_report_plots_the_transit_times_if_they_say_something(site, rng, meaningful):
    gate, door = (site.rows(range(30), camera=camera) for camera in ("gate", "door"))
    delays = 20 + 3 * rng.normal(size=30) if meaningful else rng.uniform(-9000, 9000, 30)
    for at_gate, at_door, delay in zip(gate, door, delays.repeat(3), strict=True):
        at_door[3] = at_gate[3] + delay + 10_000 * (not meaningful)
    with site.open() as workspace:
        workspace.add(site.write(gate + door))
        workspace.identify(site.folder / "ids.csv")
    assert ('class="plot"' in (site.folder / "ids.html").read_text()) == meaningful
