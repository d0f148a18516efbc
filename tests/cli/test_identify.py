"""From a video and a tracker's boxes to ids, as a user runs it."""

import csv
import json
import shutil

import numpy as np
import pytest
from PIL import Image

from experiments.persistent_ids.video import idf1
from tma_jax.adaptation import linking
from tma_jax.data import draw_scene, read_samples
from tma_jax.data.boxes import read_boxes
from tma_jax.data.footage import draw_footage
from tma_jax.evaluation import evaluate_identities
from tma_jax.storage.store import Store
from tma_jax.workspace import deliveries


def rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


@pytest.fixture(scope="module")
def film(tmp_path_factory):
    folder, footage = tmp_path_factory.mktemp("film"), draw_footage()
    footage.save(folder / "gate.mp4")
    (folder / "frames").mkdir()
    for number, frame in enumerate(footage.frames):
        frame.save(folder / "frames" / f"frame{number}.png")
    truth = np.c_[footage.boxes, np.ones((len(footage.boxes), 2))]
    truth[:, 1] = footage.identities
    np.save(folder / "truth.npy", truth)
    return folder


@pytest.fixture
def crop(tma, film, tmp_path):
    def run(*extra_lines, video="gate.mp4", **options):
        (tmp_path / "boxes.txt").write_text(
            "\n".join([(film / "gate.txt").read_text(), *extra_lines])
        )
        flags = ["--video", film / video, "--boxes", tmp_path / "boxes.txt", "--camera", "gate"]
        return tma("crops", *flags, "--out", tmp_path / "day", **options)

    return run


@pytest.fixture
def identify(tma, tmp_path):
    def run(*flags):
        tma("identify", "--workspace", tmp_path / "work", "--out", tmp_path / "ids.csv", *flags)
        return rows(tmp_path / "ids.csv")

    return run


def test_a_video_and_its_frames_give_the_same_crops(crop, tmp_path):
    found = []
    for video in ("gate.mp4", "frames"):
        assert "240 boxes, 24 tracks" in crop(video=video)
        samples = read_samples(tmp_path / "day")
        found.append(np.concatenate([np.ravel(Image.open(path)) for path in samples.paths]))
        shutil.rmtree(tmp_path / "day")
    assert np.abs(found[0] - found[1].astype(int)).mean() < 6
    assert samples.times[samples.tracks == "5"][[0, -1]].tolist() == [11, 20]
    assert "192 images, 0 identities, 1 cameras, 24 tracks" in samples.summary()
    assert samples.boxes[0].tolist() == [-4, 10, 48, 128]


def test_the_trackers_file_comes_back_with_our_ids(crop, identify, film, tmp_path):
    crop()
    table = identify("--data", tmp_path / "day")
    assert list(table[0])[:5] == ["camera", "track", "identity", "status", "probability"]
    assert sorted(int(row["track"]) for row in table) == list(range(1, 25))
    before, after = (
        np.loadtxt(f, delimiter=",") for f in (film / "gate.txt", tmp_path / "ids.gate.txt")
    )
    np.testing.assert_array_equal(np.delete(after, 1, 1), np.delete(before, 1, 1))
    truth = np.load(film / "truth.npy")
    assert idf1(truth, before) == 50 and idf1(truth, after) > 90
    assert Image.open(tmp_path / "ids.png").height > 300
    assert identify("--data", tmp_path / "day") == table


@pytest.mark.parametrize(
    ("line", "times", "message"),
    [
        ("61,3,5,5,20,40", 1, "has no frame 61; its last is 60"),
        ("1,1,5,5,20,40", 3, "line 1: this track has another box in this frame"),
        ("1,30,5,5,20", 90, "line 241: expected frame, track"),
    ],
)
def test_bad_boxes_are_named_and_nothing_is_written(crop, tmp_path, line, times, message):
    assert message in crop(*[line] * times, fails=True)
    assert not list(tmp_path.glob("day/*"))


def test_a_box_outside_the_frame_is_left_out_and_crops_are_never_overwritten(crop):
    assert "241 boxes, 24 tracks" in crop("1,30,400,5,20,40")
    assert "holds tracks already" in crop(fails=True)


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
    names = {f"person_{image.id}": image.name for image in Store(at[1]).images()}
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


def test_those_not_seen_for_a_while_are_forgotten(identify, tmp_path):
    for number, (first, date) in enumerate([(0, "2026-01-05"), (7, "2026-03-02")]):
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
    assert not Store(tmp_path / "work").images()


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
    images = Store(tmp_path / "work").images()
    assert (len(images), len({image.delivery for image in images})) == (168, 1)


def test_a_small_delivery_to_a_large_workspace_is_linked_alone(tma, tmp_path, monkeypatch):
    monkeypatch.setattr(linking, "LARGE_POOL", 100)
    truth = [day(tmp_path / "monday", 0)]
    truth += [draw_scene(2, first_identity=13, shots=3, time=0.2).save_tracks(tmp_path / "late", 3)]
    command = "identify", "--workspace", tmp_path / "work", "--out", tmp_path / "ids.csv"
    tma(*command, "--data", tmp_path / "monday")
    monkeypatch.setattr(linking, "link", None)
    tma(*command, "--data", tmp_path / "late")
    table = rows(tmp_path / "ids.csv")
    people = [truth[row["delivery"] == "late"][row["camera"], row["track"]] for row in table]
    for wanted, count in ((13, 6), (14, 2)):
        ids = [row["identity"] for row, who in zip(table, people, strict=True) if who == wanted]
        assert ids == ids[:1] * count
