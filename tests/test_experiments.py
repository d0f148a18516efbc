"""The binaries are too long to run here, so check that they load, and run them in miniature."""

import subprocess
import sys
from pathlib import Path

import numpy as np
from absl import flags
from absl.testing import flagsaver

from experiments import common, whole_runs
from tma_jax import LearnerSettings
from tma_jax.benchmark import Experiment, Protocol, run_benchmark

ROOT = Path(__file__).parents[1]


def test_every_binary_imports():
    # These need metric-learn, PyTorch and a tracker, in environments of their own.
    elsewhere = ("__init__", "_worker", "dinov2_reference")
    names = [f.stem for f in (ROOT / "experiments").glob("*.py") if not f.stem.endswith(elsewhere)]
    statement = f"from experiments import {', '.join(names)}"
    subprocess.run([sys.executable, "-c", statement], cwd=ROOT, check=True)


def test_whole_runs_in_miniature_beat_euclidean_distance(people):
    def samples(count, cameras, parts):
        features, identities, seen_by = people(count, cameras=cameras)
        labels = (x.astype(str) for x in (identities, identities, seen_by))
        return whole_runs.Samples(*labels, parts(identities, seen_by), features=features)

    viper = samples(96, 2, lambda who, _: np.full(len(who), ""))
    market = samples(
        96, 3, lambda who, at: np.where(who < 48, "train", np.where(at, "gallery", "query"))
    )
    plain = Experiment(learner=LearnerSettings("euclidean"), protocol=Protocol(1))
    floors = [run_benchmark(x, plain)["stages"][0]["rank1"] for x in [viper] * 3 + [market]]
    rows = dict(whole_runs.whole_runs(viper, market, trials=1))
    for row, floor in zip(rows.values(), floors, strict=True):
        assert row["rank1"] > floor + 15


def test_a_remembered_run_is_used_only_for_the_same_data(people, tmp_path, monkeypatch):
    runs = []
    monkeypatch.setattr(common, "run_benchmark", lambda *a: runs.append(1) or run_benchmark(*a))
    flags.FLAGS.mark_as_parsed()
    with flagsaver.flagsaver(out=str(tmp_path), trials=1):
        for seed in (0, 0, 1):
            features, identities, _ = people(20, seed=seed)
            np.savez(tmp_path / "f.npz", features=features, identity=identities)
            common.benchmark(str(tmp_path / "f.npz"), method="xqda")
    assert len(runs) == 2
