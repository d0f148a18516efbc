"""Follows the manual's three paths as they are written, each in an empty folder."""

import csv
import json
import re
import runpy
import shlex
import signal
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest
from PIL import Image

from tma_jax import open_workspace
from tma_jax.data import draw_scene
from tma_jax.evaluation import evaluate_identities
from tma_jax.video.footage import draw_footage

ROOT = Path(__file__).parents[1]
API = ROOT / "docs/api.md"


def open_the_page(words):
    command = [sys.executable, "-m", "tma_jax", *words, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = next(line for line in server.stdout if line.startswith("Open")).split()[1]
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            assert direct.open(address).status == 200
        finally:
            server.send_signal(signal.SIGTERM)
        server.communicate()
    assert server.returncode == 0


@pytest.fixture
def follow(tma, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(page):
        names, text = {}, (ROOT / "docs" / page).read_text()
        for language, block in re.findall(r"```(sh|python)\n(.*?)```", text, re.DOTALL):
            if language == "python":
                exec(block, names)
                continue
            for program, *words in map(shlex.split, block.splitlines()):
                if program != "pip":  # CI has installed it.
                    open_the_page(words) if words[0] == "label" else tma(*words)
        return names

    return run


def test_the_path_of_an_engineer(follow):
    follow("start-video.md")
    rows = list(csv.DictReader(Path("ids.csv").read_text().splitlines()))
    rows = [row for row in rows if 12 < int(row["track"]) <= 24 or int(row["track"]) <= 4]
    people = [(int(r["track"]) - 1) % 12 + 4 * (r["delivery"] == "tuesday.mp4") for r in rows]
    assert len(rows) >= 32 and Path("ids.mp4").stat().st_size > 10_000
    assert evaluate_identities([row["identity"] for row in rows], people).f1 > 0.9
    visits = csv.DictReader(Path("ids.visits.csv").read_text().splitlines())
    assert {visit["start"][:10] for visit in visits} == {"2026-12-21", "2026-12-22"}


def test_the_path_of_a_researcher(follow, benchmark_data):
    Path("viper").symlink_to(benchmark_data / "viper")
    changed = follow("start-research.md")["stages"]
    rerun = json.loads(Path("paper/results.json").read_text())["stages"]
    for stages in (rerun, changed):
        assert stages[-1]["rank1"] > max(stages[0]["rank1"] + 8, 40)
        assert stages[-1]["labelled_percent"] < 12
    assert changed[-1]["map"] != rerun[-1]["map"]


def test_the_path_of_a_scikit_learn_user(follow):
    names = follow("start-sklearn.md")
    assert names["search"].score(names["X_test"], names["y_test"]) > 0.9
    assert names["verifier"].score(names["unseen"], names["test_same"]) > 0.95


def test_the_readmes_example_learns_from_its_answers():
    names = {}
    exec(re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1], names)
    adapter, people = names["adapter"], names["people"]
    # 100 random questions about the later batch's 400 pairs would find a quarter of its matches.
    assert len(set(adapter.clusters().values())) <= 63 and adapter.answers < 100
    best_two = (-names["scores"]).argsort(axis=1)[:, :2]
    assert (people[best_two] == people[:5, None]).all()


def test_the_workspace_example(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    truth = draw_scene(10, time=0.1).save_tracks("monday", 1)
    example = re.search(r"```python\n(import tma_jax\n\nwith.*?)```", API.read_text(), re.DOTALL)
    scene, names = draw_scene(10, time=0.15), {}
    Image.fromarray(scene.images[0]).save("photo.png")
    frames = [(scene.images[0], [[0, 0, 48, 128]], [1], second) for second in range(3)]
    exec(example[1], {"my_tracker": lambda: frames}, names)
    assert len(capsys.readouterr().out.splitlines()) == len(truth)
    tracks = open_workspace("work").identify()
    who = [truth.get((track.camera, track.track), 0) for track in tracks]  # The stream shows 0.
    named = [track.name == "Ann" for track in tracks]
    assert len(tracks) == 19 and named == [person == who[named.index(True)] for person in who]
    assert names["best"].identity == f"person_{names['people'][0]}" == tracks[-1].identity


@pytest.mark.parametrize(("shown", "said"), [(0, "person_1 Ann"), (1, "person_2 ")])
def test_the_live_example(tmp_path, monkeypatch, capsys, shown, said):
    monkeypatch.chdir(tmp_path)
    pictures = draw_scene(2, cameras=1, shots=4).images.reshape(2, 4, 128, 48, 3)
    Image.fromarray(pictures[0, 0]).save("ann.png")
    later = pictures[shown, 1:]
    frames = [(image[..., ::-1], [[0, 0, 48, 128]], [1], n) for n, image in enumerate(later)]
    example = re.search(r"```python\n(.*?)```", (ROOT / "docs/live.md").read_text(), re.DOTALL)
    exec(example[1], {"my_tracker": lambda: frames})
    assert capsys.readouterr().out.splitlines()[-1] == f"{said} 2.0 False"


def test_the_example_with_supervision(tmp_path):
    pytest.importorskip("trackers", exc_type=ImportError)
    draw_footage().save(video := tmp_path / "gate.mp4")
    example = runpy.run_path(str(ROOT / "docs/examples/live_supervision.py"))
    detect, out = example["from_file"](tmp_path / "gate.txt"), tmp_path / "out.mp4"
    example["annotate"](str(video), str(out), detect, tmp_path / "work", "gate")
    assert example["sv"].VideoInfo.from_video_path(str(out)).total_frames == 120
    assert {track.camera for track in open_workspace(tmp_path / "work").identify()} == {"gate"}


def test_the_reference_is_up_to_date():
    builder = runpy.run_path(str(ROOT / "docs/build_reference.py"))
    assert builder["FILE"].read_text() == builder["reference"](), "Run docs/build_reference.py"


@pytest.mark.parametrize(
    "page",
    sorted([*ROOT.glob("*.md"), ROOT / "experiments/README.md", *ROOT.glob("docs/*.md")]),
    ids=lambda page: page.name,
)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([\w./-]*)#?([\w-]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
