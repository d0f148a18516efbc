import signal
import subprocess
import sys

import pytest

from experiments.labelling import browser
from tests.workspace.made_site import all_bytes
from tma_jax import open_workspace
from tma_jax.data import read_samples
from tma_jax.labelling import server
from tma_jax.labelling.server import MAX_REQUEST_BYTES, create_app
from tma_jax.labelling.updater import Updater

ANSWER = {"action": "a", "answer": "same", "probe": 1, "candidates": [41]}


def open_client(folder, images, **options):
    workspace = open_workspace(folder, **options)
    workspace.add(images)
    return create_app(workspace, Updater(workspace)).test_client()


@pytest.fixture(scope="module")
def template(crops, tmp_path_factory):
    """Single images, which are not clustered."""
    site = tmp_path_factory.mktemp("images")
    browser.neutral_copy(read_samples(crops), site / "images")
    open_client(site / "work", site / "images").get("/api/question")
    return site


@pytest.fixture
def client(copy_site):
    return copy_site("site").client


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "other.invalid"},
        {"Origin": "http://other.invalid"},
        {"Origin": "http://localhost:9"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
    ],
)
def test_other_hosts_and_origins_are_refused(client, headers):
    assert client.get("/images/1", headers=headers).status_code in (400, 403)
    assert client.post("/api/answer", json=ANSWER, headers=headers).status_code in (400, 403)
    assert client.get("/api/status").json["answers"] == 0


def test_only_the_workspaces_images_are_served(client):
    assert client.get("/images/1").mimetype == "image/jpeg"
    for path in ("/images/999", "/images/../workspace.sqlite", "/static/../server.py"):
        assert client.get(path).status_code == 404


@pytest.mark.parametrize(
    "change",
    [
        {"answer": "maybe"},
        {"probe": "1"},
        {"candidates": []},
        {"candidates": [1]},
        {"rejected": [41]},
        {"decided": "perhaps"},
        {"candidates": [41, 999]},
        {"candidates": [[41]]},
        {"action": "x" * MAX_REQUEST_BYTES},
    ],
)
def test_bad_requests_record_nothing(client, change):
    response = client.post("/api/answer", json=ANSWER | change)
    erased = 999 in change.get("candidates", [])  # For all that the server can tell.
    assert response.status_code in ((409,) if erased else (400, 413))
    assert response.json["error"]
    assert client.get("/api/status").json["answers"] == 0


def test_a_retry_counts_once_and_undo_takes_back_its_own_action(client):
    for body in (ANSWER, ANSWER, ANSWER | {"action": "b", "answer": "unsure", "probe": 2}):
        status = client.post("/api/answer", json=body).json["status"]
    assert (status["answers"], status["people"]) == (2, 79)
    state = client.post("/api/undo", json={"action": "a"}).json
    assert (state["status"]["answers"], state["status"]["people"]) == (1, 80)
    assert state["question"]["probe"]["id"] == 1


@pytest.mark.parametrize("selector", ["best_first", "dominant_sets"])
def test_no_answered_pair_comes_back_after_resuming(folder, images, selector):
    asked = set()
    for run in range(2):
        client = open_client(folder, images, selector=selector)
        for step in range(10):
            question = client.get("/api/question").json["question"]
            probe, others = question["probe"]["id"], [c["id"] for c in question["candidates"]]
            pairs = {frozenset((probe, other)) for other in others}
            assert not pairs & asked
            asked |= pairs
            word = "unsure" if step % 2 else "different"
            body = {"action": f"{run}-{step}", "answer": word, "probe": probe, "candidates": others}
            assert client.post("/api/answer", json=body).status_code == 200


def test_the_command_links_only_if_it_is_given_an_option(copy_site, tma, monkeypatch):
    site = copy_site("site")
    monkeypatch.setattr(server, "serve", lambda *_: None)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    site.answer((1, 41, -1))
    before = all_bytes(site.folder)
    assert "IDs may still change" in tma("label", "--workspace", site.folder)
    assert all_bytes(site.folder) == before
    tma("label", "--workspace", site.folder, "--self_link")
    assert len(site.held.members) < 80


def test_tracks_without_times_have_no_timeline(client):
    person = client.get("/api/people?search=person").json["people"][0]
    assert (person["timelines"], person["tracks"][0]["when"]) == ([], "")


def test_the_page_on_tracks_loads_no_learner(tmp_path):
    program = """
import sys, tma_jax
from tma_jax.cli import label
from tma_jax.data import draw_scene
from tma_jax.labelling.server import create_app
draw_scene(6, shots=2).save_tracks("day", frames=2)
workspace = tma_jax.open_workspace("work")
workspace.add("day")
page = create_app(workspace, label.Updater(workspace)).test_client()
for route in ("question", "status", "people", "history", "audit"):
    assert page.get(f"/api/{route}").status_code == 200
print({"tma_jax.learners", "tma_jax.adaptation"} & set(sys.modules))
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True)
    assert done.stdout.strip() == b"set()", done.stderr
