"""The binaries are too long to run here, so check that they load, and run the accelerator rows."""

import subprocess
import sys
from pathlib import Path

from experiments import whole_runs

ROOT = Path(__file__).parents[1]


def test_every_binary_imports():
    # This one runs in metric-learn's own environment, and the other needs PyTorch.
    elsewhere = {"__init__", "metric_learn_worker", "dinov2_reference"}
    names = {file.stem for file in (ROOT / "experiments").glob("*.py")} - elsewhere
    statement = f"from experiments import {', '.join(names)}"
    subprocess.run([sys.executable, "-c", statement], cwd=ROOT, check=True)


def test_whole_runs_in_miniature():
    data = whole_runs.viper_sized(32, 30), whole_runs.market_sized((32, 16, 32), 8, 30)
    rows = dict(whole_runs.whole_runs(*data, trials=1))
    assert len(rows) == 4
    assert all(0 < row["rank1"] <= 100 for row in rows.values())
