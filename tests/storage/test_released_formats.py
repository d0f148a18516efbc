"""Files as each format version wrote them. Add new ones; never rewrite these."""

import contextlib
import shutil
import sqlite3
from pathlib import Path

import numpy as np

import tma_jax
from tma_jax.labelling.restore import people
from tma_jax.storage.workspace import Workspace

RELEASED = Path(__file__).with_name("released")
EXPECTED = dict(np.load(RELEASED / "expected_v1.npz"))
FEATURES = EXPECTED["features"]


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
    workspace = Workspace(tmp_path)
    assert [answer.vote for answer in workspace.answers()] == [1, -1, 0]
    assert [image.id for image in people(workspace)["person_1"]] == [1, 4]
    assert tma_jax.load_model(workspace.current_model()).method == "tma+ladf"
