"""From folders of tracks to IDs, as a user runs it."""

import csv
import json
import shutil
import time

import numpy as np
import pytest
from PIL import Image

from tma_jax import open_workspace
from tma_jax.data import draw_scene, read_samples
from tma_jax.evaluation import evaluate_identities
from tma_jax.linking import link as linking
from tma_jax.video.boxes import read_boxes
from tma_jax.workspace.intake import deliveries


def rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


@pytest.fixture
def identify(tma, tmp_path):
    def run(*flags):
        tma("identify", "--workspace", tmp_path / "work", "--out", tmp_path / "ids.csv", *flags)
        return rows(tmp_path / "ids.csv")

    return run


@pytest.mark.parametrize(
    "text",
    [
        "1 7 10.5 20 30 40\n\n2  7  11 20 30 40",
        "\ufeffGate, Monday\r\nFrame;ID;X;Y;W;H\r\n1;7;10,5;20;30;40\r\n;;;\r\n2;7;11;20;30;40",
        "track_id,frame,height,width,top,left\n7,1,40,30,20,10.5\n7.0,2.0,40,30,20,11",
    ],
)
def test_boxes_as_people_save_them(tmp_path, text):
    (tmp_path / "b.txt").write_text(text)
    boxes = read_boxes(tmp_path / "b.txt")
    assert np.column_stack(boxes[:3]).tolist() == [[1, 7, 10.5, 20, 30, 40], [2, 7, 11, 20, 30, 40]]


def day(folder, first, seed=0):
    return draw_scene(
        14, first_identity=first, cameras=2, shots=6, time=0.2 + seed / 10
    ).save_tracks(folder, 3, seed)


def test_ids_last_when_the_next_day_replaces_the_files_and_uses_the_numbers_again(
    identify, tmp_path
):
    truth = day(tmp_path / "today", 0)
    monday = identify("--data", tmp_path / "today")
    shutil.rmtree(tmp_path / "today")
    later = day(tmp_path / "today", 7, seed=1)
    both = identify("--data", tmp_path / "today")
    assert len(both) == 112
    for before, after in zip(monday, both, strict=False):
        assert before["identity"] in (after["identity"], *after["aliases"].split())
    people = [(later if n >= 56 else truth)[r["camera"], r["track"]] for n, r in enumerate(both)]
    assert evaluate_identities([row["identity"] for row in both], people).f1 > 0.85


def test_answers_names_aliases_and_erasing(identify, tma, tmp_path):
    day(tmp_path / "day", 0)
    at, table = ("--workspace", tmp_path / "work"), identify("--data", tmp_path / "day")
    first, second, third = list(dict.fromkeys(row["identity"] for row in table))[:3]
    held = open_workspace(at[1]).holdings()
    names = {
        f"person_{n}": held.tracklets[places[0]].first_image for n, places in held.members.items()
    }
    (tmp_path / "a.csv").write_text(f"first,second,answer\n{names[first]},{names[second]},same")
    tma("workspace", "import", *at, "--answers", tmp_path / "a.csv")
    tma("workspace", "name", *at, "--person", second, "--name", "=Ann")
    merged = identify()[0]
    assert (merged["identity"], merged["name"], merged["status"]) == (first, "'=Ann", "confirmed")
    assert second in merged["aliases"].split()
    tma("workspace", "export", *at, "--out", tmp_path)
    assert len(rows(tmp_path / "answers.csv")) == 1
    gone = sum(row["identity"] == third for row in identify())
    tma("workspace", "erase", *at, "--person", third)
    left = identify("--data", tmp_path / "day")
    assert len(left) == 56 - gone and third not in {row["identity"] for row in left}


def test_those_not_seen_for_a_while_are_forgotten(identify, tmp_path, monkeypatch):
    now = time.time
    for number, (first, date) in enumerate([(0, "2026-01-05"), (7, "2026-03-02")]):
        monkeypatch.setattr(time, "time", lambda days=56 * number: now() + days * 86_400)
        folder = tmp_path / date
        truth = day(folder, first, number)
        lines = [
            f"{file.relative_to(folder)},{camera},{track},{date} 08:{int(track):02d}:{n:02d}"
            for camera, track in truth
            for n, file in enumerate(sorted(folder.glob(f"{camera}/{track}/*")))
        ]
        (folder / "m.csv").write_text("\n".join(["path,camera,Track ID,timestamp", *lines]))
        table = identify("--data", folder / "m.csv", "--forget_after", "30d")
    recent = {row["identity"] for row in table if float(row["start"]) > 1.77e9}
    assert {row["identity"] for row in table} == recent
    assert 56 + 15 < len(table) < 56 + 35


def test_one_track_in_two_cameras_and_too_many_tracks_are_refused(tma, tmp_path, monkeypatch):
    day(tmp_path / "day", 0)
    flags = [
        "--workspace",
        tmp_path / "work",
        "--data",
        tmp_path / "day",
        "--out",
        tmp_path / "i.csv",
    ]
    shutil.copytree(tmp_path / "day/cam_a/1", tmp_path / "day/cam_b/99")
    assert "cam_a/1 and cam_b/99 hold the same pictures" in tma("identify", *flags, fails=True)
    monkeypatch.setattr(deliveries, "MAX_TRACKS", 50)
    assert "57 tracks, over the limit of 50" in tma("identify", *flags, fails=True)
    assert not open_workspace(tmp_path / "work").holdings().images


def test_frames_that_each_track_counts_for_itself_are_no_times(tmp_path):
    for track in (1, 2):
        (tmp_path / f"gate/track_{track}").mkdir(parents=True)
        for frame in range(3):
            Image.new("RGB", (8, 8)).save(tmp_path / f"gate/track_{track}/{frame}.png")
    samples = read_samples(tmp_path)
    assert "2 tracks; no times in gate" in samples.summary() and np.isnan(samples.times).all()


def test_fit_takes_unlabelled_tracks(tma, crops, tmp_path):
    day(tmp_path / "day", 100)
    assert "56 tracks" in tma("fit", "--data", tmp_path / "day", "--out", tmp_path / "m")
    sides = ["--query", crops / "cam_a", "--gallery", crops / "cam_b", "--json"]
    assert json.loads(tma("evaluate", "--model", tmp_path / "m", *sides))["rank1"] > 50


def test_a_track_left_over_from_yesterday_joins_no_numbers(identify, tmp_path):
    day(tmp_path / "today", 0)
    identify("--data", tmp_path / "today")
    day(tmp_path / "next", 50)
    shutil.rmtree(tmp_path / "next/cam_a/1")
    shutil.move(tmp_path / "today/cam_a/1", tmp_path / "next/cam_a")
    assert len(identify("--data", tmp_path / "next")) == 56 + 55


def test_a_delivery_may_grow(identify, tmp_path):
    day(tmp_path / "whole", 0)
    shutil.copytree(
        tmp_path / "whole", tmp_path / "day", ignore=shutil.ignore_patterns("2?", "000005.*")
    )
    assert len(identify("--data", tmp_path / "day")) == 38
    shutil.copytree(tmp_path / "whole", tmp_path / "day", dirs_exist_ok=True)
    assert len(identify("--data", tmp_path / "day")) == 56
    images = open_workspace(tmp_path / "work").holdings().images
    assert (len(images), len({image.delivery for image in images})) == (168, 1)


def test_a_small_delivery_to_a_large_workspace_is_linked_alone(tma, tmp_path, monkeypatch):
    monkeypatch.setattr(linking, "YOUNG", 25)
    truth = [day(tmp_path / "monday", 0)]
    truth += [draw_scene(2, first_identity=13, shots=3, time=0.2).save_tracks(tmp_path / "late", 3)]
    command = "identify", "--workspace", tmp_path / "work", "--out", tmp_path / "ids.csv"
    tma(*command, "--data", tmp_path / "monday")
    rounds, linked = linking.rounds, []
    monkeypatch.setattr(linking, "rounds", lambda *given: linked.append(given[3]) or rounds(*given))
    tma(*command, "--data", tmp_path / "late")
    assert [mask.sum() for mask in linked] == [4]
    table = rows(tmp_path / "ids.csv")
    people = [truth[row["delivery"] == "late"][row["camera"], row["track"]] for row in table]
    for wanted, count in ((13, 6), (14, 2)):
        ids = [row["identity"] for row, who in zip(table, people, strict=True) if who == wanted]
        assert ids == ids[:1] * count
