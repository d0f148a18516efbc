"""Files as each format version wrote them. Add new ones; never rewrite these."""

import contextlib
import csv
import itertools
import json
import shutil
import sqlite3
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import tma_jax
from tma_jax.adaptation import Oracle, answer_batch
from tma_jax.data import draw_scene, read_samples
from tma_jax.features import describe_images
from tma_jax.identity import Source, decide
from tma_jax.workspace import open_workspace

RELEASED = Path(__file__).with_name("released")
EXPECTED = dict(np.load(RELEASED / "expected_v1.npz"))
FEATURES = EXPECTED["features"]


def people(workspace):
    """Each person's images, under their name or else their ID."""
    held, found = workspace.holdings(), {}
    for image in held.images:
        person = held.ids[held.places[image.tracklet]]
        found.setdefault(held.names.get(person, f"person_{person}"), []).append(image)
    return found


def test_model_version_1():
    matcher = tma_jax.load_model(RELEASED / "model_v1.npz")
    scores = matcher.scores(FEATURES, FEATURES)
    np.testing.assert_allclose(scores, EXPECTED["model"], atol=1e-4)
    np.testing.assert_allclose(
        matcher.calibration.probability(scores, 50), EXPECTED["probability"], atol=1e-4
    )


def test_adapter_version_1():
    adapter = tma_jax.load_adapter(RELEASED / "adapter_v1.npz")
    np.testing.assert_allclose(
        adapter.matcher.scores(FEATURES, FEATURES), EXPECTED["adapter"], atol=1e-4
    )
    assert (adapter.answers, len(adapter.clusters())) == (6, 40)
    assert adapter.add_batch(FEATURES, [0, 1, 0, 1]).tolist() == [60, 61, 62, 63]
    assert adapter.update()


def test_workspace_version_1(tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "workspace.sqlite")) as connection:
        connection.executescript((RELEASED / "workspace_v1.sql").read_text())
    (tmp_path / "models").mkdir()
    shutil.copy(RELEASED / "model_v1.npz", tmp_path / "models" / "0001.npz")
    workspace = open_workspace(tmp_path)
    assert [answer.vote for answer in workspace.holdings().answers] == [1, -1, 0]
    assert [image.id for image in people(open_workspace(tmp_path))["person_1"]] == [1, 4]
    assert tma_jax.load_model(workspace.model_file).method == "tma+ladf"


FAE5127 = RELEASED / "fae5127"
STORED = dict(np.load(FAE5127 / "expected.npz"))


def stored_scores(matcher):
    return matcher.scores(STORED["features"][:6], STORED["features"][:6])


def keys_of(document):
    """Every path of keys in a JSON document, by the first item of each list."""
    if isinstance(document, list):
        return keys_of(document[0]) if document else set()
    if not isinstance(document, dict):
        return set()
    return {(key, *rest) for key, value in document.items() for rest in {(), *keys_of(value)}}


@pytest.mark.parametrize("file", sorted(FAE5127.glob("model_*")), ids=lambda file: file.stem)
def test_a_model_of_every_method(file):
    found = stored_scores(tma_jax.load_model(file))
    np.testing.assert_allclose(found, STORED[file.stem], rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", ["best_first", "dominant_sets", "unsupervised", "xqda", "fused"])
def test_an_adapter_of_every_kind_carries_on(name):
    adapter = tma_jax.load_adapter(FAE5127 / f"adapter_{name}.npz")
    found = stored_scores(adapter.matcher)
    np.testing.assert_allclose(found, STORED[f"adapter_{name}"], rtol=1e-4, atol=1e-4)
    assert adapter.answers == STORED[f"answers_{name}"]
    numbers, expected = STORED[f"clusters_{name}"].T
    clusters = np.array([adapter.clusters()[number] for number in numbers])
    np.testing.assert_array_equal(clusters[:, None] == clusters, expected[:, None] == expected)
    added = adapter.add_batch(STORED["features"][60:], STORED["cameras"][60:])
    assert added.tolist() == list(range(60, 80))
    answer_batch(adapter, Oracle(STORED["identities"]))
    assert adapter.update()


def test_a_whole_workspace_exports_the_same_and_goes_on(tma, tmp_path):
    site = shutil.copytree(FAE5127, tmp_path / "site")
    at = ("--workspace", site / "workspace")
    assert "6 images, 2 cameras, 3 answers, 2 people matched" in tma("workspace", "status", *at)
    tma("workspace", "export", *at, "--out", site / "export")
    for name in ("answers.csv", "identities.csv"):
        found, expected = (
            list(csv.DictReader((root / "export" / name).read_text().splitlines()))
            for root in (site, FAE5127)
        )
        assert [{key: row[key] for key in expected[0]} for row in found] == expected
    sides = ("--query", site / "images/cam_a", "--gallery", site / "images/cam_b", "--json")
    assert json.loads(tma("evaluate", "--model", at[1], *sides))["rank1"] == 100
    pair = "images/cam_a/00002_00004.png,images/cam_b/00002_00005.png"
    (site / "more.csv").write_text(f"first,second,answer\n{pair},same\n")
    assert "0002.npz" in tma("workspace", "import", *at, "--answers", site / "more.csv")


def test_results_and_vectors_keep_their_fields(tma, tmp_path):
    data = tmp_path / "features.npz"
    np.savez(
        data, features=STORED["features"], identity=STORED["identities"], camera=STORED["cameras"]
    )
    tma("benchmark", "--data", data, "--out", tmp_path, "--trials", 1, "--epochs", 2)
    found, expected = (json.loads((at / "results.json").read_text()) for at in (tmp_path, FAE5127))
    assert keys_of(expected) - keys_of(found) == {("configuration", "learner", "tma", "pallas")}
    assert found["format_version"] == expected["format_version"]
    model = FAE5127 / "model_tma.npz"
    tma("vectors", "--model", model, "--data", data, "--out", tmp_path / "vectors.npz")
    found, expected = (np.load(at / "vectors.npz") for at in (tmp_path, FAE5127))
    assert found["name"].tolist() == expected["name"].tolist()
    for name in ("format_version", "query", "gallery"):
        np.testing.assert_allclose(found[name], expected[name], atol=1e-4)


def test_guesses_that_version_1_listed_as_answers_are_parted():
    state = tma_jax.load_adapter(FAE5127 / "adapter_unsupervised.npz").state
    assert (state.people.answers.size, state.people.log.by(Source.GUESS).size) == (0, 100)


def test_adapter_version_2():
    adapter = tma_jax.load_adapter(RELEASED / "adapter_v2.npz")
    expected = np.load(RELEASED / "expected_v2.npz")
    np.testing.assert_allclose(stored_scores(adapter.matcher), expected["scores"], atol=1e-4)
    np.testing.assert_array_equal(adapter.propose(3), expected["questions"])
    assert (adapter.answers, adapter.state.people.log.by(Source.GUESS).size) == (3, 40)


def test_a_version_1_workspace_unlabels_minus_one(tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "workspace.sqlite")) as connection:
        script = (RELEASED / "workspace_v1.sql").read_text()
        connection.executescript(f"{script} UPDATE images SET identity = '-1';")
    held = open_workspace(tmp_path).holdings()
    assert not any(image.identity for image in held.images)
    assert held.book.model_is_stale and len(held.answers) == 3


def test_model_version_2():
    matcher, expected = (
        tma_jax.load_model(RELEASED / "model_v2.npz"),
        np.load(RELEASED / "expected_v2.npz"),
    )
    np.testing.assert_allclose(
        matcher.embed(STORED["features"][:6]), expected["embedded"], atol=1e-4
    )
    assert matcher.calibration.cosine_threshold(0.1) == pytest.approx(expected["cosine"])


def test_a_version_1_model_decides_and_embeds():
    matcher, features = tma_jax.load_model(FAE5127 / "model_tma.npz"), STORED["features"]
    found = decide(matcher.scores(features[::2], features[1::2]), matcher.calibration)
    assert np.mean(found.candidate == np.arange(40)) > 0.7
    assert matcher.embed(features).shape[0] == 80
    with pytest.raises(tma_jax.InputError, match="fit it again"):
        matcher.calibration.cosine_threshold(0.1)


def test_workspace_version_2(tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "workspace.sqlite")) as connection:
        connection.executescript((RELEASED / "workspace_v2.sql").read_text())
    everyone = people(open_workspace(tmp_path))
    found = {(i.camera, i.track): name for name, images in everyone.items() for i in images}
    rows = csv.DictReader((RELEASED / "ids_v2.csv").read_text().splitlines())
    names = {"person_1": "Ann"}
    assert found == {
        (r["camera"], r["track"]): names.get(r["identity"], r["identity"]) for r in rows
    }
    assert len(everyone) < len(found)


def test_a_released_workspace_gets_ids_with_each_image_as_a_track(tma, tmp_path):
    site = shutil.copytree(FAE5127, tmp_path / "site")
    tma("identify", "--workspace", site / "workspace", "--out", site / "ids.csv")
    rows = list(csv.DictReader((site / "ids.csv").read_text().splitlines()))
    assert len({row["track"] for row in rows}) == 6
    assert [row["identity"] for row in rows[:2]] == [row["identity"] for row in rows[3:5]]
    assert (rows[0]["name"], rows[1]["status"]) == ("Ann", "confirmed")


def test_model_version_3_carries_its_tuned_weights(weights):
    matcher = tma_jax.load_model(RELEASED / "model_v3.npz")
    expected = np.load(RELEASED / "expected_v3.npz")
    stored, found = expected["features"], describe_images(expected["images"], matcher.features)
    assert np.linalg.norm(found - stored) < 0.05 * np.linalg.norm(stored)
    np.testing.assert_allclose(matcher.scores(stored, stored), expected["scores"], atol=1e-3)


def test_a_version_2_workspace_does_not_merge_on_links_that_it_had_rejected(tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "workspace.sqlite")) as connection:
        connection.executescript((RELEASED / "workspace_v2.sql").read_text())
    shutil.copytree(tmp_path, doubtful := tmp_path / "doubtful")
    everyone = people(open_workspace(tmp_path))
    with contextlib.closing(sqlite3.connect(doubtful / "workspace.sqlite")) as connection:
        pairs = itertools.combinations([images[0].id for images in everyone.values()], 2)
        connection.executemany("INSERT INTO guesses VALUES (?, ?, 0.599, 0)", pairs)
        connection.commit()
    assert people(open_workspace(doubtful)) == everyone
    assert open_workspace(doubtful).holdings().options.min_probability == 0.6


VERSION_3 = RELEASED / "version_3"
STORED_3 = dict(np.load(VERSION_3 / "expected.npz"))


@pytest.fixture
def site_3(tmp_path):
    return shutil.copytree(VERSION_3, tmp_path / "site")


def test_workspace_version_3_keeps_its_ids_names_and_answers(site_3):
    with open_workspace(site_3 / "workspace", create=False) as workspace:
        tracks = workspace.identify(site_3 / "again.csv")
        workspace.export(site_3 / "export")
    assert [track.identity for track in tracks] == [f"person_{n}" for n in (1, 3, 5, 7, 7)] * 2
    assert (tracks[0].name, tracks[3].aliases, workspace.changes) == ("Ann", "person_9", [])
    found, expected = (
        list(csv.DictReader((site_3 / name).read_text().splitlines()))
        for name in ("again.csv", "ids.csv")
    )
    assert [{key: row[key] for key in expected[0]} for row in found] == expected
    answers = csv.DictReader((site_3 / "export/answers.csv").read_text().splitlines())
    assert [(row["first"], row["second"], row["answer"]) for row in answers] == [
        ("gate/1_0.png", "hall/1_0.png", "same"),
        ("gate/2_0.png", "hall/3_0.png", "different"),
        ("gate/4_0.png", "gate/5_0.png", "same"),
        ("gate/3_0.png", "hall/3_0.png", "unsure"),
    ]


def test_workspace_version_3_knows_its_people_again_and_refuses_the_erased(site_3):
    Image.new("RGB", (4, 4)).save(site_3 / "new.png")
    (site_3 / "day.csv").write_text("path,camera,track\nnew.png,gate,1\ngate/6_0.png,gate,2")
    np.save(site_3 / "day.npy", STORED_3["probes"][[0, 5]])
    with open_workspace(site_3 / "workspace", create=False) as workspace:
        assert workspace.add(site_3 / "day.csv", embeddings=site_3 / "day.npy") == 1
        (new,) = (track for track in workspace.identify() if track.delivery == "day.csv")
    assert (new.identity, new.name) == ("person_1", "Ann")


def test_history_version_1_is_read_and_made_current_again(site_3):
    folder, probes = site_3 / "workspace", STORED_3["probes"]

    def check(matcher, number):
        expected = STORED_3[f"model_{number}"]
        np.testing.assert_allclose(matcher.scores(probes, probes), expected, rtol=1e-3, atol=1e-3)

    assert [file.name for file in folder.glob("history/*")] == ["0001.npz"]
    assert not np.allclose(STORED_3["model_1"], STORED_3["model_2"], atol=0.01)
    check(tma_jax.load_model(folder / "models/0001.npz"), 1)
    with open_workspace(folder, create=False) as workspace:
        check(workspace.model(), 2)
        workspace.roll_back(1)
        check(workspace.model(), 1)
    check(tma_jax.load_model(folder / "models/0002.npz"), 2)


def test_adapter_version_3():
    adapter, features = tma_jax.load_adapter(VERSION_3 / "adapter.npz"), STORED_3["features"]
    scores = adapter.matcher.scores(features[:6], features[:6])
    np.testing.assert_allclose(scores, STORED_3["adapter"], rtol=1e-4, atol=1e-4)
    found, state = adapter.identify(), adapter.state
    for name in ("identity", "track", "status"):
        np.testing.assert_array_equal(getattr(found, name), STORED_3[name])
    np.testing.assert_allclose(found.probability, STORED_3["probability"], atol=1e-6)
    assert state.people.answers.vote.tolist() == [1, -1, 0]
    assert (state.selection.min_probability, state.selection.keep_ids) == (0.6, False)
    np.testing.assert_array_equal(state.sightings.times, np.arange(72))
    np.testing.assert_array_equal(state.sightings.boxes, STORED_3["boxes"][:72])
    adapter.add_batch(features[72:], np.zeros(24, int), tracks=np.arange(24) // 3)
    assert np.mean(adapter.identify().identity[72:] == STORED_3["identity"][:24]) > 0.7


def test_clock_version_1():
    samples = read_samples(VERSION_3 / "crops")
    assert (samples.times - 1_798_000_000).tolist() == [0, 0.5, 1]
    assert samples.tracks.tolist() == ["7"] * 3
    assert samples.boxes.tolist() == [[left, 8, 16, 32] for left in (4, 5, 6)]


def test_clock_version_2(tmp_path):
    crops = shutil.copytree(VERSION_3 / "crops", tmp_path / "crops")
    shutil.copy(RELEASED / "clock_v2.json", crops / "door/clock.json")
    assert (read_samples(crops).times - 1_798_000_000).tolist() == [0, 0.5, 600.5]


def test_live_track_and_progress_version_1(tmp_path):
    folder = shutil.copytree(RELEASED / "live_1", tmp_path / "work")
    tracks = open_workspace(folder).identify()
    assert [(t.identity, t.track, t.delivery, t.end_date) for t in tracks] == [
        ("person_41", "0", "live monday", "2026-01-05 08:00:01"),
        ("person_42", "1", "live monday", "2026-01-05 08:00:01"),
    ]
    # It held only the page's tally, which the history of edits now gives.
    open_workspace(folder).erase("person_41")
    assert not (folder / "progress.npz").exists()


VERSION_4, VERSION_5 = RELEASED / "version_4", RELEASED / "version_5"


def test_workspace_version_4(tmp_path):
    workspace = open_workspace(shutil.copytree(VERSION_4 / "workspace", tmp_path / "work"))
    tracks = workspace.identify(tmp_path / "ids.csv")
    for name in ("ids.csv", "ids.visits.csv"):
        assert (tmp_path / name).read_text() == (VERSION_4 / name).read_text()
    assert sum(track.name == "Ann" for track in tracks) == 3 and not workspace.changes
    assert all(map(workspace.holdings().store.is_intact, workspace.holdings().images))


@pytest.mark.parametrize("folder", [VERSION_4, VERSION_5], ids=["4", "5"])
def test_adapter_versions_4_and_5(folder):
    found = tma_jax.load_adapter(folder / "adapter.npz").identify()
    for name, expected in np.load(folder / "expected.npz").items():
        np.testing.assert_array_equal(getattr(found, name), expected)


def test_workspace_version_5(tmp_path):
    site = shutil.copytree(VERSION_5, tmp_path / "site")
    workspace = open_workspace(site / "workspace")
    tracks = workspace.identify(site / "again.csv")
    for table in ("csv", "people.csv", "visits.csv", "gate.txt"):
        assert (site / f"again.{table}").read_text() == (site / f"ids.{table}").read_text()
    assert [track.status for track in tracks] == ["confirmed", "dismissed", "new"]
    assert tracks[0].name == "Ann" and not workspace.changes


def test_footage_version_1_and_tracklets_version_2(tmp_path):
    site = shutil.copytree(VERSION_5, tmp_path / "site")
    workspace = open_workspace(site / "workspace")
    workspace.add(site / "crops")  # of the same footage, with the erased track 2
    tracks = workspace.identify()
    assert [(track.track, track.name) for track in tracks] == [("1", "Ann"), ("3", ""), ("4", "")]


def test_tracklets_version_1(tmp_path):
    crops = shutil.copytree(VERSION_3 / "crops", tmp_path / "crops")
    shutil.copy(VERSION_4 / "tracklets.json", crops / "door")
    workspace = open_workspace(tmp_path / "work")
    workspace.add(crops)
    stored = workspace.holdings().tracklets
    assert [(one.end - one.start, one.kind) for one in stored] == [(0.5, ""), (0, "object")]


def test_a_workspace_with_names_answers_and_waiting_tracks_keeps_its_ids(tmp_path):
    folder = shutil.copytree(RELEASED / "dad0222/workspace", tmp_path / "work")
    expected = json.loads((RELEASED / "dad0222/expected.json").read_text())
    ids = [identity for identity, _ in expected["stored"]]
    ids += [f"person_{number}" for number in expected["waiting"]]
    for _ in range(2):
        tracks = (workspace := open_workspace(folder)).identify()
        assert [track.identity for track in tracks] == ids and not workspace.changes
    assert [track.name for track in tracks] == ["Zoë" * (one == ids[0]) for one in ids]
    assert len(workspace.holdings().answers) == 1 and not list(folder.glob("live/waiting/*"))
    assert workspace.find(draw_scene(1, time=0.02).images[0])[0].name == "Zoë"
    before = len(list(folder.rglob("*.jpg")))
    workspace.erase("Zoë")
    assert before - len(list(folder.rglob("*.jpg"))) >= 4
