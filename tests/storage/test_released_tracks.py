"""An adapter and a workspace that 37d1a8c wrote from tracks."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest

import tma_jax

RELEASED = Path(__file__).parent / "released/37d1a8c"
COLUMNS = "camera track identity status probability name aliases delivery start end"


def rows(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(RELEASED, tmp_path / "site"))


def test_a_stored_adapter_keeps_its_ids():
    adapter = tma_jax.load_adapter(RELEASED / "adapter_tracks.npz")
    stored = np.load(RELEASED / "expected.npz")
    assert adapter.identify().identity.tolist() == stored["identity"].tolist()
    tracks = stored["tracks"][90:]
    adapter.add_batch(stored["features"][90:], tracks % 2, tracks=tracks)
    ids = adapter.identify().identity
    assert ids[:90].tolist() == ids[stored["identity"]].tolist()
    # That release mixed most of its people up. Those that it got right are known again.
    people = stored["tracks"] % 12
    for person in (3, 7, 8):
        assert np.array_equal(ids == ids[3 * person], people == person)


def test_a_stored_workspace_keeps_its_ids_names_and_models(weights, site, tma):
    at = ("--workspace", "workspace")
    assert "16 images, 2 cameras, 1 answers" in tma("workspace", "status", *at)
    tma("identify", *at, "--out", "again.csv")
    kept = COLUMNS.replace("probability", "").split()
    assert [[row[key] for key in kept] for row in rows("again.csv")] == [
        [row[key] for key in kept] for row in rows("ids.csv")
    ]
    assert tma_jax.load_model("workspace/models/0003.npz").features.startswith("tuned")
    tma("workspace", "rollback", *at, "--model", 2)
    tma("vectors", "--model", "workspace", "--data", "monday", "--out", "vectors.npz")
    assert np.load("vectors.npz")["embedding"].shape[0] == 16
    assert tma_jax.load_model("workspace/models/0002.npz").features == "lomo"
