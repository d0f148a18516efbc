"""Wrote the examples of model 2, adapter 2 and workspace 2. Kept to show what they hold."""

import contextlib
import sqlite3
import tempfile
from pathlib import Path

import numpy as np

import tma_jax
from tma_jax.cli.main import main
from tma_jax.data import draw_scene

FOLDER = Path(__file__).parent

if __name__ == "__main__":
    stored = np.load(FOLDER / "fae5127" / "expected.npz")
    features, identities, cameras = (stored[n] for n in ("features", "identities", "cameras"))
    adapter = tma_jax.Adapter(selection=tma_jax.SelectorSettings("semi_supervised"))
    adapter.add_batch(features[:20], cameras[:20], identities[:20])
    adapter.update()
    adapter.add_batch(features[20:40], cameras[20:40])
    adapter.record(*adapter.propose(3).T, [True, False, None])
    tma_jax.save_adapter(adapter, FOLDER / "adapter_v2.npz")
    scores = adapter.matcher.scores(features[:6], features[:6])
    matcher = tma_jax.fit(features, identities, cameras)
    tma_jax.save_model(matcher, FOLDER / "model_v2.npz")
    cosines = {
        "embedded": matcher.embed(features[:6]),
        "cosine": matcher.calibration.cosine_threshold(0.1),
    }
    np.savez(FOLDER / "expected_v2.npz", scores=scores, questions=adapter.propose(3), **cosines)
    with tempfile.TemporaryDirectory() as name:
        draw_scene(6, shots=4).save_tracks(Path(name, "monday"), 2)
        at = ["--workspace", f"{name}/work"]
        assert not main(["identify", *at, "--data", f"{name}/monday", "--out", f"{name}/ids.csv"])
        assert not main(["workspace", "name", *at, "--person", "person_1", "--name", "Ann"])
        (FOLDER / "ids_v2.csv").write_text(Path(name, "ids.csv").read_text())
        with contextlib.closing(sqlite3.connect(f"{name}/work/workspace.sqlite")) as connection:
            lines = [*connection.iterdump(), "PRAGMA user_version = 2;\n"]
        (FOLDER / "workspace_v2.sql").write_text("\n".join(lines))
