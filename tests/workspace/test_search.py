import csv

import numpy as np
import pytest
from PIL import Image

from tma_jax import InputError, open_workspace
from tma_jax.data import draw_scene


def rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


@pytest.mark.parametrize("people", [10, 40], ids=["few pictures", "many"])
def test_a_photo_finds_its_person_and_a_stranger_finds_nobody(tmp_path, people):
    truth = draw_scene(people, shots=4).save_tracks(tmp_path / "monday", 4)
    with open_workspace(tmp_path / "work") as workspace:
        workspace.add(tmp_path / "monday")
        photos = draw_scene(8, first_identity=people - 4, cameras=1, time=0.05).images
        best = [workspace.find(photo)[0] for photo in photos]
        for person, found in enumerate(best[:4], people - 4):
            assert {truth[track.camera, track.track] for track in found.tracks} == {person}
        assert sum(found.status == "match" for found in best[:4]) >= 3
        assert "match" not in [found.status for found in best[4:]]
        workspace.name(best[0].identity, "Ann")
        assert [found.name for found in workspace.find(photos[0], top=2)] == ["Ann", ""]
        workspace.erase("Ann")
        assert best[0].identity not in [found.identity for found in workspace.find(photos[0])]
        assert len(workspace.identify()) == len(truth) - 2


def test_most_of_72_strangers_are_absent(tmp_path):
    draw_scene(12, shots=4).save_tracks(tmp_path / "monday", 4)
    workspace = open_workspace(tmp_path / "work")
    workspace.add(tmp_path / "monday")
    photos = draw_scene(72, first_identity=12, cameras=1).images
    results = [workspace.find(photo, top=20) for photo in photos]
    new = np.array([1 - sum(found.probability for found in people) for people in results])
    absent = np.array([people[0].status == "absent" for people in results])
    assert absent.mean() > 0.5 and absent[new >= 0.75].all() and not absent[new < 0.4].any()


def test_enrolled_people_are_found_by_the_command(tma, tmp_path):
    for number, (image, who, _) in enumerate(zip(*draw_scene(8, cameras=1, shots=3), strict=True)):
        (folder := tmp_path / "staff" / f"=Ann{who}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / f"{number}.png")
    work, out = tmp_path / "work", tmp_path / "out"
    adding = ["--data", tmp_path / "staff", "--use_identities"]
    tma("identify", "--workspace", work, *adding, "--out", tmp_path / "ids.csv")
    draw_scene(8, first_identity=4, cameras=1, time=0.1).save(photos := tmp_path / "photos")
    first = min(photos.rglob("*.png"))
    assert "=Ann4" in tma("rank", "--query", first, "--gallery", work, "--out", out)
    alone = rows(out / "decisions.csv")[0]
    tma("rank", "--query", photos, "--gallery", work, "--out", out, "--top=2")
    decisions, report = rows(out / "decisions.csv"), (out / "report.html").read_text()
    assert alone["name"] == "'=Ann4" and alone["probability"] == decisions[0]["probability"]
    assert float(alone["probability"]) == round(open_workspace(work).find(first)[0].probability, 4)
    assert len(rows(out / "matches.csv")) == 16
    for status, word in [("match",) * 2, ("unsure",) * 2, ("absent", "no match in the gallery")]:
        count = report.count(f'data-results="{status}"')
        assert count == sum((row["status"], row["decision"]) == (status, word) for row in decisions)
    sides = ["--query", first, "--out", out, "--gallery"]
    assert "leave out --one_to_one" in tma("rank", *sides, work, "--one_to_one", fails=True)
    assert "--model is required" in tma("rank", *sides, photos, fails=True)


def test_a_workspace_of_vectors_is_searched_by_vectors(tma, site):
    site.deliver(site.rows([*range(10)] * 2))
    query, out = site.write(site.rows([3], frames=1), "query"), site.folder / "out"
    tma("rank", "--query", query, "--gallery", site.work, "--out", out)
    assert rows(out / "decisions.csv")[0]["candidate"] == site.open().identify()[3].identity
    with pytest.raises(InputError, match="query_embeddings"):
        site.open().find(np.zeros((9, 9, 3), np.uint8))


def test_a_search_needs_people_and_a_picture(tmp_path):
    with pytest.raises(InputError, match="some pictures"):
        open_workspace(tmp_path).find(np.zeros((9, 9, 3), np.uint8))
    with pytest.raises(InputError, match="height, width, 3"):
        open_workspace(tmp_path).find(np.zeros(9))


def test_the_table_of_people_counts_visits(tma, site):
    at = ["--workspace", site.work, "--out", site.folder / "ids.csv"]
    monday = site.rows(range(10), 2) + site.rows(range(10), 2, "hall")
    tma("identify", *at, "--data", site.write(monday, "monday"))
    printed = tma("identify", *at, "--data", site.write(site.rows([0, 1, 10], 1), "tuesday"))
    assert "monday.csv: 10 people, 0 of them known" in printed
    assert "tuesday.csv: 3 people, 2 of them known" in printed
    people, tracks = rows(site.folder / "ids.people.csv"), rows(site.folder / "ids.csv")
    assert [row["status"] for row in people] == ["returning"] * 2 + ["new"] * 9
    assert (people[0]["cameras"], people[0]["tracks"], people[0]["visits"]) == (
        "gate | hall",
        "3",
        "2",
    )
    assert people[0]["first_seen"] == tracks[0]["start_date"] == monday[0][3]
    assert people[0]["last_seen"] == tracks[20]["end_date"] > monday[-1][3]
