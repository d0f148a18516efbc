"""What is written from a workspace: erasing names all of it, and a backup is whole."""

import shutil
import threading

import pytest

from tests.workspace.made_site import Camera, table, who_is_who
from tma_jax import InputError, open_workspace
from tma_jax.workspace.outputs import report


def test_a_large_sites_report_shows_those_who_came_last_and_counts_all(site, monkeypatch):
    monkeypatch.setattr(report, "MAX_PICTURES", 5)
    workspace = site.open()
    workspace.add(site.write(site.rows([*range(8), 0, 7])))
    ids = [track.identity for track in workspace.identify(site.folder / "ids.csv")]
    page = (site.folder / "ids.html").read_text()
    assert {one for one in ids if f">{one}<" in page} == {ids[0], ids[6], ids[7]}
    assert "About 8 people" in page and "Only the 3 who came last" in page
    assert len(table(site.folder / "ids.people.csv")) == 8


def test_erasing_names_the_outputs_of_every_day(site):
    workspace = site.open()
    workspace.add(site.write(site.rows(range(3))))
    for day in range(18):
        workspace.identify(site.folder / f"day{day}/ids.csv")
    named = workspace.erase("person_1").outputs
    assert set(named) == set(site.folder.glob("day*/ids.*")) and len(named) > 100


@pytest.mark.parametrize("with_its_files", [False, True])
def test_a_moved_workspace_erases_as_before(site, tmp_path_factory, with_its_files):
    workspace, place = site.open(), tmp_path_factory.mktemp("far") / "away"
    workspace.add(site.write(site.rows(range(3))))
    workspace.identify(site.folder / "ids.csv")
    workspace.export(site.folder / "export")
    for name in ("boxes.txt", "preview.jpg"):
        (site.folder / name).touch()
    root = place if with_its_files else site.folder
    if with_its_files:
        shutil.move(site.folder, place)
    else:
        shutil.move(site.work, place / "work")
    erased = open_workspace(place / "work").erase("person_1")
    assert {root / "ids.html", root / "export/identities.csv"} <= set(erased.outputs)
    assert erased.files and all(file.exists() for file in [*erased.files, *erased.outputs])
    assert not (root / "preview.jpg").exists()


def test_an_erasure_while_the_report_is_written_is_in_no_output(site):
    def progress(items, description):
        if writing and not erased and (site.folder / "ids.people.csv").exists():
            erased.append(site.open().erase("Annabel Lee"))
        return items

    workspace, erased, writing = site.open(progress=progress), [], False
    with workspace.live("gate") as stream:
        Camera(site, stream).show({1: 1, 2: 2, 3: 3}, 15)
    workspace.name("person_1", "Annabel Lee")
    writing = True
    assert len(workspace.identify(site.folder / "ids.csv")) == 2
    assert {site.folder / "ids.html", site.folder / "ids.csv"} <= set(erased[0].outputs)
    assert len(table(site.folder / "ids.csv")) == 2 and not list(site.folder.glob(".*"))
    assert not any(b"Annabel" in file.read_bytes() for file in site.folder.glob("ids.*"))


def test_no_output_replaces_a_manifest_a_picture_or_a_sheet_of_answers(site):
    workspace = site.open()
    workspace.add(site.write(site.rows(range(3))))
    (site.folder / "answers.csv").write_text("first,second,answer\ncrops/1_0.png,crops/2_0.png,no")
    workspace.import_answers(site.folder / "answers.csv")
    for out in ("day.csv", "crops/1_0.csv"):
        with pytest.raises(InputError, match="overwrite the input"):
            workspace.identify(site.folder / out)
    with pytest.raises(InputError, match="overwrite the input"):
        workspace.export(site.folder)
    for _ in range(2):  # Its own export may be read and written again.
        workspace.export(site.folder / "export")
        workspace.import_answers(site.folder / "export/answers.csv")


def test_a_backup_beside_a_camera_is_whole_and_erasing_names_it(site):
    def film():
        number = 0
        while not done.is_set():
            camera.show({(number := number + 1): number % 5})

    workspace, done = site.open(), threading.Event()
    workspace.add(site.write(site.rows(range(5), camera="hall")))
    workspace.name("person_1", "Ann")
    with site.open().live("gate") as stream:
        camera = Camera(site, stream)
        camera.show({0: 0}, 15)
        (filming := threading.Thread(target=film)).start()
        try:
            for number in range(5):
                workspace.backup(site.folder / f"backups/{number}")
        finally:
            done.set()
            filming.join()
    for folder in site.folder.glob("backups/*"):
        held = (copy := open_workspace(folder, create=False)).holdings()
        assert all(map(held.store.is_intact, held.images)) and len(held.images) > 15
        assert who_is_who(copy)["hall", "1"] == (1, "Ann")
    assert site.folder / "backups/4" in workspace.erase("Ann").outputs
    for taken in ("backups/0", "work/copy"):
        with pytest.raises(InputError, match=r"not an empty folder|inside the workspace"):
            workspace.backup(site.folder / taken)
