"""Wrote the folder version_5: workspace 5, adapter 5, tracklets.json 2 and footage.json 1.

Kept to show what the files hold. Run it from the repository's root, with `python -m`.
"""

import contextlib
import json
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import tma_jax
from tma_jax.video.footage import draw_footage

FOLDER = Path(__file__).with_name("version_5")


def write_site(site):
    """Four people in a video, of whom one is named, one erased and one "not a person"."""
    footage = draw_footage(tidy=True)
    early = footage.boxes[:, 0] <= 8
    footage._replace(frames=footage.frames[:8], boxes=footage.boxes[early]).save(site / "gate.mp4")
    video = "--video gate.mp4 --boxes gate.txt --camera gate --out crops"
    subprocess.run([sys.executable, "-m", "tma_jax", "crops", *video.split()], cwd=site, check=True)
    workspace = tma_jax.open_workspace(site / "workspace")
    workspace.add_video(
        site / "gate.mp4", site / "gate.txt", camera="gate", start="2026-12-23 04:26"
    )
    first, second, third, _ = (track.identity for track in workspace.identify())
    workspace.name(first, "Ann")
    workspace.erase(second)
    workspace.dismiss(third)
    workspace.identify(site / "ids.csv", visit_gap="3s")


def blank_paths(site):
    footage_file = site / "crops/gate/footage.json"
    footage = json.loads(footage_file.read_text()) | {"video": "gate.mp4", "boxes": "gate.txt"}
    footage_file.write_text(json.dumps(footage))
    with contextlib.closing(sqlite3.connect(site / "workspace/workspace.sqlite")) as database:
        with database:
            database.execute("DELETE FROM settings WHERE key = 'homes'")
        database.execute("VACUUM")


def write_adapter():
    rng, tracks = np.random.default_rng(0), np.arange(48) // 3
    features = rng.normal(size=(8, 32))[tracks % 8] + rng.normal(size=(48, 32)) / 2
    adapter = tma_jax.Adapter()
    adapter.add_batch(features, tracks // 8, tracks=tracks, times=np.arange(48))
    adapter.record(0, 3, same=False)
    found = adapter.identify()
    tma_jax.save_adapter(adapter, FOLDER / "adapter.npz")
    np.savez(FOLDER / "expected.npz", **found._asdict())


if __name__ == "__main__":
    shutil.rmtree(FOLDER, ignore_errors=True)
    with tempfile.TemporaryDirectory() as folder:
        write_site(Path(folder))
        blank_paths(Path(folder))
        shutil.copytree(folder, FOLDER, ignore=shutil.ignore_patterns("*.html", "*.png"))
    write_adapter()
