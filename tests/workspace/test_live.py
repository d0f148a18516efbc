"""Live loops, as people write them."""

import contextlib
import sqlite3
import subprocess
import sys
import threading
import time
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

from tests.data.tensors import Tensor
from tests.workspace.made_site import Camera, links_are_due, table, who_is_who
from tma_jax import InputError, open_workspace
from tma_jax.data import draw_scene
from tma_jax.evaluation import evaluate_identities
from tma_jax.linking import known
from tma_jax.video.footage import draw_footage
from tma_jax.workspace.intake import deliveries
from tma_jax.workspace.known_people import KnownPeople
from tma_jax.workspace.streams import live, live_tracks

MONDAY, TUESDAY = draw_footage(tidy=True), draw_footage(4, 0.1, tidy=True)
BOX = [[0, 0, 48, 128]]
GOOD = {"frame": np.asarray(MONDAY.frames[0]), "boxes": BOX, "tracker_ids": [1], "time": 1.8e9}


def play(stream, footage, start=0.0, order=slice(None)):
    """The ID that each track had on its last frame, by the tracker's number."""
    shown = {}
    for number, frame in enumerate(footage.frames, 1):
        rows = footage.boxes[footage.boxes[:, 0] == number]
        corners = np.c_[rows[:, 2:4], rows[:, 2:4] + rows[:, 4:]]
        people = stream.update(
            np.asarray(frame)[..., order], corners, rows[:, 1], start + number / 10
        )
        assert len(set(people[people >= 0])) == np.sum(people >= 0)
        shown |= dict(zip(rows[:, 1].tolist(), people.tolist(), strict=True))
    return [shown[number] for number in sorted(shown)]


def soon(condition):
    """The limit only keeps a failure from hanging."""
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.fixture
def quick(monkeypatch):
    monkeypatch.setattr(live, "_TICK", 0.02)


@pytest.fixture
def gate(site):
    with site.open() as workspace:
        yield Camera(site, workspace.live("gate"))


def test_people_keep_their_ids_through_a_return_a_restart_and_the_next_day(tmp_path):
    with open_workspace(tmp_path) as workspace:
        with workspace.live("gate") as gate:
            monday = play(gate, MONDAY)
        assert monday[:12] == monday[12:] and len(set(monday)) == 12
        tracks = sorted(workspace.identify(), key=lambda track: int(track.track))
        assert [track.identity for track in tracks] == [f"person_{n}" for n in monday]
    with open_workspace(tmp_path) as workspace, workspace.live("gate", bgr=True) as gate:
        assert play(gate, MONDAY, order=slice(None, None, -1)) == monday
    with open_workspace(tmp_path) as workspace, workspace.live("gate") as gate:
        tuesday = play(gate, TUESDAY)
    assert tuesday[:8] == monday[4:12] and not set(tuesday[8:12]) & set(monday)


def test_an_untidy_trackers_stream_counts_only_the_people(tmp_path):
    with open_workspace(tmp_path / "work") as workspace:
        with workspace.live("gate") as gate:
            shown = dict(enumerate(play(gate, draw_footage()), 1))
        tracks = workspace.identify(tmp_path / "ids.csv")
    assert (shown[5], shown[6], shown[25]) == (shown[18], shown[17], shown[11])
    assert {track.status for track in tracks if track.track == "28"} == {"object"}
    assert len(table(tmp_path / "ids.people.csv")) == 12


def test_passers_by_count_beside_someone_who_stays(site, gate):
    for visitor in range(1, 41):
        gate.show({0: 0}, 34)
        gate.show({0: 0, 1 + 20 * visitor + visitor % 19: visitor}, 4)
    gate.stream.close()
    tracks = site.open().identify()
    assert gate.time > 300 and "fragment" not in {x.status for x in tracks}
    assert len({x.identity for x in tracks}) == 41


def test_strangers_get_ids_of_their_own_beside_enrolled_people(tmp_path):
    pictures = draw_scene(25, cameras=1, shots=6).images.reshape(25, 6, 128, 48, 3)
    frame, shown = np.zeros((160, 320, 3), np.uint8), []
    with open_workspace(tmp_path) as workspace:
        enrolled = {workspace.enrol(f"Name {n}", pictures[n, 0]) for n in range(20, 25)}
        with workspace.live("gate") as gate:
            for stranger in range(20):
                for step, picture in enumerate(pictures[stranger]):
                    frame[:128, 50 * step :][:, :48] = picture
                    box, now = [50 * step, 0, 50 * step + 48, 128], 5 * stranger + step / 3
                    (person,) = gate.update(frame, [box], [stranger], now)
                shown.append(f"person_{person}")
    assert len(set(shown) - enrolled) >= 18


def test_cameras_in_threads_share_their_people(site):
    shown = []

    def run(name):
        camera = Camera(site, streams[name])
        for wave in range(6):
            people = {3 * wave + n: (3 * wave + n) % 9 for n in range(3)}
            shown.extend(zip(camera.show(people, 12), people.values(), strict=True))
            camera.wait(20)

    with site.open() as workspace:
        streams = {name: workspace.live(name) for name in ("gate", "hall")}
        with pytest.raises(InputError, match="open already"):
            workspace.live("gate")
        threads = [threading.Thread(target=run, args=[name]) for name in streams]
        [thread.start() for thread in threads]
        [thread.join() for thread in threads]
    assert evaluate_identities(*zip(*shown, strict=True)).f1 > 0.75
    tracks = site.open().identify()
    assert (len(tracks), len({track.delivery for track in tracks})) == (36, 1)


def test_people_has_the_name_the_time_in_view_and_who_is_returning(site, gate):
    ann, bo = gate.show({1: 1, 2: 2}, 11)
    site.open().name(f"person_{ann}", "Ann")
    first, second = gate.stream.people
    assert first._replace(probability=0) == (f"person_{ann}", "Ann", 0, pytest.approx(2), False)
    assert second[:2] == (f"person_{bo}", "") and 0.5 < second.probability <= 1
    gate.wait(3600)
    assert gate.stream.people == []
    gate.show({3: 1, 4: 3, -1: 4})
    again, stranger, untracked = gate.stream.people
    assert (again.name, again.returning, again.seconds) == ("Ann", True, pytest.approx(1))
    assert again.probability > 0.5 and not stranger.returning and untracked == live.InView()


def test_one_photo_enrols_someone_while_the_stream_runs_and_is_no_visit(tmp_path):
    photos = draw_scene(20, cameras=1, time=0.05, seed=0).images
    with open_workspace(tmp_path / "work") as workspace:
        with workspace.live("gate") as gate:
            ann, _ = workspace.enrol("Ann", photos[2]), workspace.enrol("Bob", [photos[19]])
            shown = play(gate, MONDAY)
        workspace.identify(tmp_path / "ids.csv")
    assert [n for n, person in enumerate(shown) if f"person_{person}" == ann] == [2, 14]
    people = {
        row["name"]: (row["visits"], row["status"]) for row in table(tmp_path / "ids.people.csv")
    }
    assert (people["Ann"], people["Bob"]) == (("1", "new"), ("0", "enrolled"))
    assert [row["name"] for row in table(tmp_path / "ids.visits.csv") if row["name"]] == ["Ann"]
    anns = [row for row in table(tmp_path / "ids.csv") if row["name"] == "Ann"]
    assert len(anns) == 3 and min(float(row["probability"]) for row in anns) > 0.5


def test_linking_takes_an_enrolled_name_from_a_stranger_who_got_it_live(site, monkeypatch):
    with site.open() as workspace:
        photo = np.zeros((8, 4, 3), np.uint8)
        workspace.enrol("Bob", photo, features=site.look(99)[None])
        with workspace.live("gate") as stream:
            gate = Camera(site, stream)
            with monkeypatch.context() as patch:
                patch.setattr(KnownPeople, "ranking", lambda *_: {1: 0.9})
                assert gate.show({1: 0}) == [1]
            for wave in (1, 2):
                gate.wait(30)
                gate.show({10 * wave + n: n for n in range(1, 6)})
        assert [track.track for track in workspace.identify() if track.name == "Bob"][1:] == []


def test_an_id_changes_within_seconds_when_the_tracker_moves_to_someone_else(gate):
    ann, bo, *_ = gate.show({n: n for n in range(6)})
    gate.wait(30)
    assert gate.show({9: 0}, 100) == [ann]
    assert gate.show({9: 1}, 10) == [bo]


def test_after_an_hour_without_frames_a_number_is_a_new_track(gate):
    before = gate.show({1: 1, 2: 2, 3: 3})
    gate.time += 3600
    assert not set(gate.show({1: 4, 2: 5}, 3)) & {*before, -1}


def test_two_boxes_on_one_person_show_one_id_and_make_one_person(site, gate):
    gate.show({n: n for n in range(2, 8)})
    assert gate.show({1: 1, 21: 1}, 12)[1] == -1
    assert who_is_who(site.open())["gate", "1"] == who_is_who(site.open())["gate", "21"]


def test_a_look_alike_who_steps_out_beside_someone_does_not_take_their_id(site, gate):
    gate.show({n: n for n in range(2, 8)})
    (ann,), frame = gate.show({1: 1}), np.zeros((16, 200, 3), np.uint8)
    boxes, looks = [[10, 0, 18, 16], [15, 0, 23, 16]], np.array([site.look(1), site.look(1)])
    for step in range(1, 6):
        shown = gate.stream.update(frame, boxes, [1, 9], gate.time + step / 25, features=looks)
    assert shown[0] == ann and shown[1] not in (-1, ann)


@pytest.mark.parametrize(("odds", "switches"), [(2, False), (4, True)])
def test_an_id_on_the_screen_gives_way_only_to_a_much_likelier_one(
    gate, monkeypatch, odds, switches
):
    (ann,) = gate.show({1: 1})
    gate.wait(30)
    (own,) = gate.show({2: 2})
    monkeypatch.setattr(KnownPeople, "ranking", lambda *_: {ann: odds / (1 + odds)})
    assert own != ann and gate.show({2: 2}, 12) == [ann if switches else own]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"frame": np.zeros((3, 160, 320), np.uint8)}, "height, width, 3"),
        ({"frame": np.zeros((160, 320, 3))}, "uint8"),
        ({"tracker_ids": [1, 2]}, "1 boxes"),
        ({"boxes": [[0.1, 0.1, 0.3, 0.9]]}, "pixels"),
        ({"tracker_ids": ["a"]}, "numbers"),
        ({"time": 4}, "backwards"),
        ({"time": 1.8e9 + 365 * 86_400}, "leaps ahead"),
        ({"time": np.nan}, "seconds"),
        ({"features": np.ones((1, 8))}, "no vectors, and these come with vectors of 8"),
        ({"features": np.ones((2, 8))}, "a row for each"),
    ],
)
def test_a_bad_frame_costs_only_that_frame(tmp_path, change, message):
    with open_workspace(tmp_path) as workspace, workspace.live("gate") as gate:
        (first,) = gate.update(**GOOD)
        with pytest.raises(InputError, match=message):
            gate.update(**GOOD | change)
        assert gate.update(**GOOD | {"time": 1.8e9 + 1}).tolist() == [first] and first >= 0


@pytest.mark.parametrize(
    ("boxes", "numbers"),
    [
        ([[0, 0, np.nan, 9]], [2]),
        ([[30, 10, 20, 50]], [2]),
        ([[-90, 0, -40, 90]], [2]),
        (BOX, [-1]),
        (BOX, [2**64 - 1]),
        (BOX * 2, [2, 2]),
    ],
)
def test_a_bad_box_costs_only_that_box(tmp_path, boxes, numbers):
    with open_workspace(tmp_path) as workspace, workspace.live("gate") as gate:
        given = {"boxes": BOX + boxes, "tracker_ids": [2**64 - 2**50, *numbers]}
        assert gate.update(**GOOD | given).tolist() == [1, *[-1] * len(boxes)]
        assert gate.update(**GOOD | {"tracker_ids": None}).tolist() == [-1]
        assert gate.update(**GOOD | {"boxes": [], "tracker_ids": None}).tolist() == []
    assert [track.track for track in open_workspace(tmp_path).identify()] == [str(2**64 - 2**50)]


def test_times_may_be_milliseconds_and_a_clock_may_be_set_back(tmp_path):
    with open_workspace(tmp_path) as workspace, workspace.live("gate") as gate:
        for step in range(5):
            gate.update(**GOOD | {"time": 1_798_000_000_000 + 250 * step})
        with pytest.raises(InputError, match="backwards"):
            gate.update(**GOOD | {"time": 1_797_996_400})
        gate.update(**GOOD | {"time": 1_797_996_401})
    spans = [(track.start, track.end) for track in open_workspace(tmp_path).identify()]
    assert spans == [(1_798_000_000, 1_798_000_001), (1_797_996_401, 1_797_996_401)]


def test_boxes_from_larger_frames_get_one_note(site):
    with site.open() as workspace, workspace.live("gate") as gate:
        for _ in range(30):
            gate.update(
                **GOOD | {"boxes": [[0, 30, 144, 414], [200, 30, 344, 414]], "tracker_ids": [1, 2]}
            )
    assert len(site.notes) == 1 and "the frames are 384x160" in site.notes[0]


def test_a_workspace_of_vectors_needs_them_from_a_stream_too(site):
    site.deliver(site.rows([1, 2]))
    with site.open() as workspace, pytest.raises(InputError, match="came with vectors of 64"):
        workspace.live("gate").update(**GOOD)


def test_a_kill_loses_no_id_that_was_shown(tmp_path):
    program = """
import os, pathlib, sys
from tests.workspace.made_site import Camera, Site
site = Site(pathlib.Path(sys.argv[1]))
print(*Camera(site, site.open().live("gate")).show({n: n for n in range(5)}), flush=True)
os._exit(1)"""
    command = [sys.executable, "-c", program, tmp_path]
    shown = subprocess.run(
        command, cwd=Path(__file__).parents[2], capture_output=True
    ).stdout.split()
    tracks = open_workspace(tmp_path / "work").identify()
    assert [track.identity for track in tracks] == [f"person_{int(n)}" for n in shown] and len(
        shown
    ) == 5


def test_a_quiet_camera_knows_whom_another_program_has_linked(site, gate):
    site.deliver(site.rows([*range(8)] * 2, camera="hall"))
    assert gate.show({1: 3}) == [who_is_who(site.open())["hall", "4"][0]]


def test_the_stream_links_in_the_background(quick, site, gate, monkeypatch):
    gate.show({1: 1, 2: 2})
    gate.wait(60)
    assert links_are_due(site.open())
    monkeypatch.setattr(live, "RELINK_SECONDS", 0)
    soon(lambda: not links_are_due(site.open()))
    assert not site.notes


def test_a_stream_forgets_by_itself_but_not_those_in_view(quick, site, days_pass):
    with site.open() as workspace:
        gate = Camera(site, workspace.live("gate", forget_after="0.2s"))
        gate.show({1: 1, 2: 2})
        gate.show({2: 2}, 15)
        soon(lambda: list(who_is_who(workspace)) == [("gate", "2")])
        assert gate.show({2: 2}) == [2]


def test_a_full_workspace_says_so_and_can_forget(site, tma, gate, monkeypatch, days_pass):
    monkeypatch.setattr(deliveries, "MAX_TRACKS", 4)
    assert sorted(gate.show({n: n for n in range(5)})) == [-1, 1, 2, 3, 4]
    assert len(site.notes) == 1 and "over the limit of 4" in site.notes[0]
    gate.stream.close()
    days_pass(31)
    flags = (
        "--workspace",
        site.work,
        "--data",
        site.write(site.rows([7, 8])),
        "--out",
        site.folder / "i.csv",
    )
    assert "over the limit" in tma("identify", *flags, fails=True)
    assert "Forgot 4 people" in tma("identify", *flags, "--forget_after", "30d")
    assert len(table(site.folder / "i.csv")) == 2


def test_the_gallery_stays_bounded_and_keeps_named_people(monkeypatch):
    monkeypatch.setattr(known, "MAX_KNOWN", 30)
    people = np.r_[0, np.ones(50, int), np.arange(2, 12)]
    assert known.worth_keeping(people, named=[0]).tolist() == [0, *range(32, 61)]


def test_another_programs_commit_does_not_keep_an_erased_id_on_the_screen(site, monkeypatch):
    monkeypatch.setattr(live, "_TICK", 3600)  # Only the frames follow the log.
    with site.open() as workspace:
        gate = Camera(site, workspace.live("gate"))
        (ann,) = gate.show({1: 1})
        site.open().erase(f"person_{ann}")
        other = sqlite3.connect(site.work / "workspace.sqlite", check_same_thread=False)
        other.execute("BEGIN EXCLUSIVE")
        threading.Timer(0.2, other.close).start()
        assert gate.show({1: 1}, 1) == [-1]


@pytest.mark.parametrize("event", ["pause", "long pause", "failed write", "clock"])
def test_someone_who_is_erased_in_view_shows_no_id_until_their_track_ends(
    site, gate, monkeypatch, event
):
    ann, _ = gate.show({1: 1, 2: 2})
    site.open().erase(f"person_{ann}")
    if event == "failed write":
        with monkeypatch.context() as patch, pytest.raises(OSError, match="full"):
            patch.setattr(live_tracks, "put_crop", Mock(side_effect=OSError("The disk is full.")))
            gate.show({1: 1, 2: 2, 3: 3})
    elif event == "clock":
        gate.time -= 1000
        with pytest.raises(InputError, match="backwards"):
            gate.show({1: 1, 2: 2}, 1)
    else:
        gate.time += 2.2 if event == "pause" else 100
    assert [gate.show({1: 1, 2: 2}, 1)[0] for _ in range(15)] == [-1] * 15
    assert ("gate", "1") not in who_is_who(site.open())
    gate.show({2: 2}, 13)
    assert gate.show({1: 4, 2: 2})[0] > ann


def test_people_does_not_wait_for_a_database_that_stays_locked(site, gate):
    (ann,) = gate.show({1: 1})
    with contextlib.closing(sqlite3.connect(site.work / "workspace.sqlite")) as other:
        other.execute("BEGIN EXCLUSIVE")
        assert [person.identity for person in gate.stream.people] == [f"person_{ann}"]


def test_tensors_that_require_gradients_and_numbers_that_fill_64_bits(site):
    frame, number = np.zeros((160, 320, 3), np.uint8), 2**64 - 2**50
    with site.open() as workspace, workspace.live("gate") as gate:
        for second in range(12):
            features = Tensor(site.look(1)[None])
            assert gate.update(frame, Tensor(BOX), [number], second, features=features) == [1]


def test_twins_who_were_taken_for_one_person_get_two_ids_when_they_part(site, gate):
    gate.show({n: n for n in range(2, 8)})
    frame, looks, shown = np.zeros((16, 200, 3), np.uint8), [site.look(1)] * 2, []
    for step in range(1, 30):
        left = 100 + 4 * max(step - 10, 0)
        boxes = [[100, 0, 108, 16], [left, 0, left + 8, 16]]
        shown.append(gate.stream.update(frame, boxes, [1, 9], gate.time + step / 5, features=looks))
    assert shown[9][1] == -1 and shown[-1][0] == shown[9][0] and shown[-1][1] > shown[9][0]


def test_twins_in_a_first_frame_on_the_full_minute_are_two_people(site):
    frame, boxes = np.zeros((16, 200, 3), np.uint8), [[x, 0, x + 8, 16] for x in range(0, 80, 20)]
    looks = [site.look(1)] * 2 + [site.look(2), site.look(3)]
    with site.open() as workspace, workspace.live("gate") as gate:
        assert gate.update(frame, boxes, range(4), 1.8e9, features=looks).tolist() == [1, 2, 3, 4]


def test_an_id_that_a_track_was_about_to_take_does_not_outlive_its_erasure(site, gate):
    (ann,) = gate.show({1: 1}, 10)
    gate.wait(30)
    (own,) = gate.show({2: 2}, 20)
    # As after the first stage has joined the two, while the erasure keeps that from being stored.
    gate.stream._stream.tracks[2].local.person = ann
    site.open().erase(f"person_{ann}")
    assert [gate.show({2: 2}, 1) for _ in range(6)] == [[own]] * 6
