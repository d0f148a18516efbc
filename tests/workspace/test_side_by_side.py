"""Cameras, edits and long work on one workspace. Each `site.open()` is another program."""

import concurrent.futures
import contextlib
import sqlite3

import numpy as np
import pytest
from PIL import Image

from tests.workspace.made_site import Camera, all_bytes, first_image, table, who_is_who
from tma_jax import InputError, open_workspace
from tma_jax.data import draw_scene
from tma_jax.storage import own_crops
from tma_jax.storage.rows import Answer
from tma_jax.storage.store import Store


def during(step, action):
    """A progress function that lets another program act once, in the middle of that step."""
    done = []

    def progress(items, description):
        for item in items:
            yield item
            if step in description and not done:
                done.append(action())

    progress.done = done
    return progress


def traces(folder, vectors):
    """The files that hold any of these vectors."""
    needles = [np.asarray(vector, "<f4").tobytes() for vector in vectors]
    return [
        file for file, content in all_bytes(folder).items() if any(x in content for x in needles)
    ]


def test_someone_who_is_erased_in_view_is_not_stored_again(site):
    with site.open() as workspace, workspace.live("gate") as stream:
        gate = Camera(site, stream)
        ann, bo = gate.show({1: 1, 2: 2}, 20)
        site.open().name(f"person_{ann}", "Annabel")
        crops = [workspace.folder / x.path for x in workspace.holdings().images if x.track == "1"]
        assert crops and not site.open().erase("Annabel").files
        assert [person.identity for person in stream.people] == ["", f"person_{bo}"]
        assert gate.show({1: 1, 2: 2}, 20) == [-1, bo]
        gate.wait(60)
        assert list(who_is_who(workspace)) == [("gate", "2")] and not any(x.exists() for x in crops)
        assert gate.show({3: 1})[0] not in (ann, bo, -1)
    assert not any(b"Annabel" in content for content in all_bytes(site.work).values())


def test_a_quiet_camera_never_gives_an_erased_id(site):
    site.deliver(site.rows([*range(6)] * 2))
    with site.open() as workspace, workspace.live("hall") as stream:
        site.open().erase("person_1")
        assert Camera(site, stream).show({1: 0, 2: 1}) == [7, 2]


def test_an_erasure_during_linking_wins(site):
    site.deliver(old := site.rows([*range(8)] * 2))
    erasing = during("Linking", lambda: site.open().erase("person_1"))
    new = site.rows(range(8), camera="hall")
    site.open(progress=erasing).add(site.write(new, "later"))
    assert len(erasing.done[0].files) == 9
    assert {site.truth[track.track] for track in site.open().identify()} == set(range(1, 8))
    assert traces(site.work, [old[3][4:]]) and not traces(site.work, [old[0][4:], new[0][4:]])


def test_a_split_and_a_name_during_linking_win(site):
    site.deliver(site.rows([*range(8)] * 3))

    def edit():
        site.open().split([first_image(site.open(), 9)])
        site.open().name("person_2", "Bo")

    site.open(progress=during("Linking", edit)).add(site.write(site.rows([20], camera="hall")))
    found = who_is_who(site.open())
    assert found["gate", "1"] == found["gate", "17"] == (1, "") != found["gate", "9"]
    assert found["gate", "2"] == found["gate", "10"] == (2, "Bo")


@pytest.mark.parametrize("step", ["Finding images", "Calibrating"])
def test_no_model_has_seen_someone_who_is_erased_during_its_fit(site, step):
    site.deliver(rows := site.rows([*range(12)] * 2))
    erasing = during(step, lambda: site.open().erase("person_1"))
    matcher = site.open(progress=erasing).model()
    others = [row[4:] for row in rows if site.truth[str(row[2])]]
    np.testing.assert_allclose(matcher.parts[0].span.origin, np.mean(others, axis=0), atol=1e-5)
    assert [file.name for file in site.work.glob("models/*")] == ["0001.npz"]


def test_a_search_changes_nothing_caches_nothing_and_erasing_names_its_report(
    tma, tmp_path, monkeypatch
):
    monkeypatch.setenv("TMA_CACHE", str(tmp_path / "cache"))
    draw_scene(6, shots=2).save_tracks(tmp_path / "day", 2)
    Image.fromarray(draw_scene(1, time=0.05).images[0]).save(photo := tmp_path / "photo.png")
    workspace = open_workspace(work := tmp_path / "work")
    workspace.add(tmp_path / "day")
    before = all_bytes(work), all_bytes(tmp_path / "cache/features")
    best = workspace.find(photo)[0]
    tma("rank", "--query", photo, "--gallery", work, "--out", tmp_path / "found")
    tma("workspace", "status", "--workspace", work)
    tma("workspace", "export", "--workspace", work, "--out", tmp_path / "export")
    tma("workspace", "questions", "--workspace", work, "--out", tmp_path / "questions.csv")
    assert (all_bytes(work), all_bytes(tmp_path / "cache/features")) == before
    outputs = workspace.erase(best.identity).outputs
    assert {tmp_path / "found/report.html", tmp_path / "export/identities.csv"} <= set(outputs)
    assert len(all_bytes(tmp_path / "cache/features")) == len(before[1]) - 4


def test_a_search_does_not_switch_clustering_on(crops, tmp_path):
    workspace = open_workspace(tmp_path)
    workspace.add(crops)
    assert workspace.find(next(crops.rglob("*.png")))
    assert not workspace.holdings().options.self_link and len(workspace.holdings().members) == 80


def test_an_id_stays_with_the_earliest_track_when_answers_part_it(site):
    site.deliver(site.rows([0, 0, 0, 0, *range(1, 9)]))
    workspace = site.open()
    ann, *others = (first_image(workspace, track) for track in range(1, 5))
    workspace.answer([Answer(f"a{n}", "a", ann, n, -1) for n in others])
    ids = [track.identity for track in workspace.identify()]
    assert ids[0] == "person_1" != ids[1] == ids[2] == ids[3] and len(set(ids)) == 10


@pytest.mark.parametrize("track", [1, 2, 3, 4])
@pytest.mark.parametrize("edit", ["split", "erase_tracks"])
def test_only_the_named_track_leaves_its_id(site, edit, track):
    site.deliver(site.rows([0, 0, 0, 0, *range(1, 9)]))
    workspace = site.open()
    workspace.name("person_1", "Ann")
    before = who_is_who(workspace)
    getattr(workspace, edit)([first_image(workspace, track)])
    workspace.identify()
    after = who_is_who(workspace)
    assert after.pop(("gate", str(track)), None) == ((10, "") if edit == "split" else None)
    assert after == {key: value for key, value in before.items() if key[1] != str(track)}


def test_undoing_an_answer_brings_the_ids_back(site):
    site.deliver(site.rows([0, 0, 0, 1, 1, *range(2, 9)]))
    workspace = site.open()
    before = who_is_who(workspace)
    for pair, vote in [((1, 4), 1), ((1, 3), -1)]:
        workspace.answer([Answer("a", "a", *(first_image(workspace, n) for n in pair), vote)])
        assert who_is_who(workspace) != before
        workspace.answer(amended={"a": None})
        assert who_is_who(workspace) == before


def test_programs_that_open_a_new_workspace_at_once_all_work(tmp_path):
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        for folder in (tmp_path / str(n) for n in range(15)):
            opened = list(pool.map(open_workspace, [folder] * 4))
            assert len({workspace.holdings().book.token for workspace in opened}) == 1


def test_a_frame_does_not_wait_for_another_programs_transaction(site):
    with site.open() as workspace, workspace.live("gate") as stream:
        gate = Camera(site, stream)
        (ann,) = gate.show({1: 1})
        with contextlib.closing(sqlite3.connect(site.work / "workspace.sqlite")) as other:
            other.execute("BEGIN EXCLUSIVE")
            assert gate.show({1: 1, 2: 2}) == [ann, -1]
        assert gate.show({1: 1, 2: 2}, 1) == [ann, 2]


def test_erasing_deletes_the_crops_of_killed_work_and_spares_running_work(site):
    site.deliver(site.rows(range(4)))
    for left in ("incoming/killed/gate/1.jpg", "live/ab/stray.jpg"):
        (site.work / left).parent.mkdir(parents=True)
        (site.work / left).write_bytes(b"crop")
    with own_crops.incoming_folder(Store(site.work)) as folder:
        (running := folder / "1.jpg").write_bytes(b"crop")
        site.open().erase("person_1")
        assert list(site.work.rglob("*.jpg")) == [running]


def test_an_enrolled_photo_that_was_erased_is_refused(site):
    workspace, photo = site.open(), np.zeros((8, 4, 3), np.uint8)
    workspace.enrol("Ann", photo, features=site.look(1))
    workspace.erase("Ann")
    with pytest.raises(InputError, match="was erased"):
        workspace.enrol("Ann", photo, features=site.look(1))
    workspace.identify(site.folder / "ids.csv")
    assert not table(site.folder / "ids.csv")


def test_erasing_takes_the_tracks_that_its_own_linking_moves_out_of_the_id(site, monkeypatch):
    site.deliver(site.rows([0, 0, 0, *range(1, 9)]))
    workspace = site.open()
    moved = first_image(workspace, 3)
    monkeypatch.setattr(workspace, "_link_waiting_tracks", lambda: workspace.split([moved]))
    workspace.erase("person_1")
    assert [track.track for track in workspace.identify() if int(track.track) <= 3] == []
