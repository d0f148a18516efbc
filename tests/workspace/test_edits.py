"""The user's word is final, and can be taken back."""

import contextlib

import numpy as np
import pytest

from tests.workspace.made_site import all_bytes, first_image, table, who_is_who
from tma_jax.errors import InputError, StaleError
from tma_jax.linking.tracklets import Pairs
from tma_jax.storage.rows import Answer
from tma_jax.workspace.outputs.portraits import Portraits, covered_shares


def ids(workspace):
    """By the tracks' names, as numbers."""
    return {int(track): f"person_{n}" for (_, track), (n, _) in who_is_who(workspace).items()}


@pytest.fixture
def workspace(site):
    """Person p has the tracks p + 1, p + 9 and p + 17. Tracks 17 and 18 were seen at once."""
    rows = site.rows([*range(8)] * 3, days_ago=1)
    for frame in range(3):
        rows[3 * 17 + frame][3] = rows[3 * 16 + frame][3]
    site.deliver(rows)
    assert len(set(ids(site.open()).values())) == 8
    return site.open()


def state(workspace):
    held = workspace.holdings()
    rows = [(x.person, x.probability, x.name, x.dismissed) for x in held.tracklets]
    return rows, held.answers, held.not_people


def test_a_merge_outranks_a_cannot_link_asserts_only_the_join_and_outlasts_linking(site, workspace):
    first, second = ids(workspace)[1], ids(workspace)[2]
    assert workspace.merge(second, first) == first
    assert "gate/17" in site.notes[-1] and "at the same time" in site.notes[-1]
    assert len(workspace.holdings().answers) == 1
    workspace.answer([Answer("a", "a", first_image(workspace, 3), first_image(workspace, 4), -1)])
    site.deliver(site.rows([*range(2, 8)] * 2, days_ago=0), "later")
    own = [track for track in workspace.identify() if track.identity == first]
    assert sorted(int(track.track) for track in own) == [1, 2, 9, 10, 17, 18]
    assert not any(track.status == "confirmed" for track in own)


def test_a_merge_can_leave_out_the_clashing_track(workspace):
    before = ids(workspace)
    merged = workspace.merge(before[1], before[2], leave_out=True)
    after = ids(workspace)
    assert {after[n] for n in (1, 2, 9, 10)} == {merged} < {after[17], after[18]}
    assert (after[17] == merged) != (after[18] == merged)
    workspace.undo()
    assert ids(workspace) == before


def test_a_merge_outranks_one_to_one_and_label_noise(site):
    site.deliver([row for camera in "ab" for row in site.rows(range(8), camera=camera)])
    workspace = site.open(one_to_one=True, label_noise=0.1)
    merged = workspace.merge(ids(workspace)[1], ids(workspace)[2])
    site.deliver(site.rows([20], camera="a"), "later")
    assert {ids(workspace)[n] for n in (1, 2, 9, 10)} == {merged}


@pytest.mark.parametrize("seed", range(4))
def test_undoing_random_edits_in_turn_restores_each_earlier_state(site, workspace, seed):
    rng, states = np.random.default_rng(seed), {}
    for _ in range(12):
        first, second = rng.choice(sorted(set(ids(workspace).values())), 2, replace=False)
        track = rng.choice([n for n, person in ids(workspace).items() if person == first])
        before, count, kind = state(workspace), len(workspace.history()), rng.integers(7)
        if kind < 2:
            workspace.merge(first, second, leave_out=bool(kind))
        elif kind == 2:
            workspace.name(first, rng.choice(["Ann", "Bob"]))
        elif kind == 3 and list(ids(workspace).values()).count(first) > 1:
            workspace.split([first_image(workspace, track)])
        elif kind == 4:
            workspace.separate(first, second)
        else:
            (workspace.confirm if kind == 5 else workspace.dismiss)(first)
        states |= {edit.number: before for edit in workspace.history()[count:]}
    assert len(states) > 8
    for number in sorted(states, reverse=True):
        assert site.open().undo() == f"Undid edit {number}."
        assert state(workspace) == states[number]


def test_an_earlier_merge_is_undone_beneath_a_later_one(workspace):
    before = ids(workspace)
    workspace.name(before[5], "Eve")
    workspace.name(before[6], "Fay")
    workspace.merge("Eve", "Fay")
    workspace.merge(before[3], "Eve")
    workspace.undo(workspace.history()[-2].number)
    now = who_is_who(workspace)
    assert [now["gate", str(n)][1] for n in (5, 13, 6, 14)] == ["Eve", "Eve", "Fay", "Fay"]
    assert now["gate", "3"] in (now["gate", "5"], now["gate", "6"])
    assert ids(workspace)[22] == before[22]


def test_an_undo_never_gives_one_name_to_two_people(workspace):
    first, second = ids(workspace)[3], ids(workspace)[4]
    workspace.name(first, "Ann")
    workspace.remove_name(first)
    workspace.name(second, "Ann")
    before = state(workspace)
    with pytest.raises(InputError, match="Undo that one first"):
        workspace.undo(workspace.history()[1].number)
    assert state(workspace) == before and not workspace.history()[1].undone


def test_erasing_deletes_the_edits_with_a_persons_present_and_earlier_names(site, workspace):
    before = ids(workspace)
    workspace.name(before[5], "Someone Else")
    workspace.name(before[3], "Maiden Name")
    workspace.split([first_image(workspace, 3)])
    workspace.name(before[3], "Married Name")
    workspace.erase("Married Name")
    content = b"".join(all_bytes(site.work).values())
    assert b"Maiden Name" not in content and b"Married Name" not in content
    assert [edit.description for edit in workspace.history()] == [
        f"Gave {before[5]} the name Someone Else."
    ]


def test_the_commands_make_and_undo_the_same_edits(site, workspace, tma):
    def run(*words, **options):
        return tma("workspace", *words, "--workspace", site.work, **options)

    def counted():
        workspace.identify(site.folder / "ids.csv")
        return len(table(site.folder / "ids.people.csv"))

    before = ids(workspace)
    assert "no edit" in run("history")
    assert f"into {before[3]}." in run("merge", "--person", before[4], "--other", before[3])
    assert "not a person" in run("dismiss", "--person", before[5])
    assert counted() == 6
    assert "no track named '1'" in run("split", "--person", before[6], "--tracks", "1", fails=True)
    assert "Split 2 tracks" in run("split", "--person", before[6], "--tracks", "gate/14, 22")
    for _ in range(3):
        run("undo")
    assert run("history").count("undone") == 3 and ids(workspace) == before and counted() == 8
    assert "undone already" in run("undo", "--edit", 1, fails=True)


def test_time_on_site_counts_overlapping_cameras_once_and_leaves_out_absences(site):
    rows = [*site.rows([0], 1, "gate"), *site.rows([0], 1, "hall"), *site.rows([0], 0, "gate")]
    for row, time in zip(rows[:6], ["00", "05", "10", "05", "10", "15"], strict=True):
        row[3] = f"{row[3][:10]} 09:00:{time}"
    site.deliver(site.rows([*range(1, 8)] * 2), "undated")
    site.deliver(rows)
    site.open().identify(site.folder / "ids.csv")
    seconds = {x["identity"]: x["seconds"] for x in table(site.folder / "ids.people.csv")}
    assert float(seconds.pop(ids(site.open())[1])) == 15 + 2
    assert set(seconds.values()) == {""}  # Frame numbers give no duration.


def test_the_hidden_share_is_that_of_the_pixels_behind_lower_boxes(rng):
    for _ in range(30):
        box, *others = np.c_[rng.integers(0, 30, (4, 2)), rng.integers(20, 50, (4, 2))]
        covered = np.zeros((80, 80))
        for left, top, width, height in others:
            covered[top : top + height, left : left + width] += top + height > box[1] + box[3]
        share = np.mean(covered[box[1] : box[1] + box[3], box[0] : box[0] + box[2]] > 0)
        found = covered_shares(box[None], np.array(others)[:, None])[0][0]
        assert found == pytest.approx(share, abs=0.13)


def test_nobody_is_shown_or_asked_about_by_pictures_of_someone_in_front(site):
    site.deliver(site.rows([0, 0, *range(1, 6)], frames=4))
    workspace = site.open(give_up=0)
    held = workspace.holdings()
    with held.store.writing() as records:  # Track 3 hides all of track 1, and half of track 2.
        for place, (start, end, top) in enumerate([(0, 3, 0), (4, 7, 0), (0, 5.5, 5)]):
            row, box = held.tracklets[place], [0, top, 40, 100]
            path = np.array([[start, *box], [end, *box]], float)
            records.put_tracklet(row, path)
            records.put_images([x._replace(box=f"0 {top} 40 100") for x in held.frames(place)])
        links = Pairs(held.numbers[[[0, 1], [0, 3]]], np.array([0.6, 0.4]))
        records.replace_links(records.links(), links)
    portraits = Portraits(held := workspace.holdings())
    assert portraits.of_people([held.ids[0]]) == [1]
    assert {image.name for image in portraits.frames(1, 4)} == {"crops/2_2.png", "crops/2_3.png"}
    assert held.ids[0] == held.ids[1]
    for one_probe in (True, False):
        (pair,) = workspace.questions.propose(5, one_probe=one_probe)
        assert {image.track for image in pair} == {"2", "4"}


@pytest.mark.parametrize("seed", range(3))
def test_edits_undone_in_any_order_between_deliveries_leave_the_ids_sound(site, workspace, seed):
    rng = np.random.default_rng(seed)
    for step in range(25):
        first, second = rng.choice(sorted(set(ids(workspace).values())), 2, replace=False)
        own = [n for n, person in ids(workspace).items() if person == first]
        standing = [edit.number for edit in workspace.history() if not edit.undone]
        kind = rng.integers(6)
        if step % 12 == 11:
            site.deliver(site.rows(rng.integers(8, size=2).tolist(), days_ago=0), f"day {step}")
        elif kind < 2 and standing:
            with contextlib.suppress(StaleError):
                workspace.undo(int(rng.choice(standing)))
        elif kind == 2:
            workspace.name(first, rng.choice(["Ann", "Bob"]))
        elif kind == 3 and len(own) > 1:
            workspace.split([first_image(workspace, rng.choice(own))])
        elif len(workspace.holdings().members) > 3:
            workspace.merge(first, second, leave_out=kind == 4)
        held = workspace.holdings()
        assert all(held.ids[held.assignment.anchors[person]] == person for person in held.members)
        named = {(row.person, row.name) for row in held.tracklets if row.name}
        assert len(named) == len(held.names) == len(set(held.names.values()))
