import csv
import json
from unittest.mock import Mock

import numpy as np
import pytest

from tma_jax import LearnerSettings, SelectorSettings, TMASettings
from tma_jax.benchmark import (
    Experiment,
    Protocol,
    compare,
    compiled,
    random_splits,
    run_benchmark,
    run_grid,
    runner,
)
from tma_jax.data import read_samples


@pytest.fixture
def data(people, tmp_path):
    features, identities, cameras = people(64)
    np.savez(tmp_path / "f.npz", features=features, identity=identities, camera=cameras)
    return tmp_path / "f.npz"


def results(folder):
    return json.loads((folder / "results.json").read_text())


def last(found, figure):
    return [stages[-1][figure] for stages in found["trials"]]


def test_each_cell_is_the_benchmark_with_those_flags(tma, data, tmp_path, monkeypatch):
    out = tmp_path / "out"
    flags = ["benchmark", "--data", data, "--out", out, "--trials", 2, "--batches", 2]
    printed = tma(*flags, "--grid", "alpha,beta=0,99 selector=none,top_k", "--per_probe", 3)
    cells = results(out)["cells"]
    assert cells[1]["settings"] == {"alpha": 0, "beta": 0, "selector": "top_k"}
    assert "collapsed" in cells[2]["error"] and printed.count("collapsed") == 2
    difference = compare(cells[1], cells[0])
    assert "{:+.2f} [{:+.2f}, {:+.2f}]".format(*difference) in printed and difference.difference
    with (out / "results.csv").open() as stream:
        rows = list(csv.DictReader(stream))
    assert ",".join(rows[0]).startswith("alpha,beta,selector,trial,stage,rank1,map,answers,")
    assert [row["trial"] + row["stage"] for row in rows] == ["01", "11", "01", "02", "11", "12"]
    assert float(rows[-1]["map"]) == last(cells[1], "map")[1] and (out / "grid.png").exists()

    printed = tma(*flags, "--alpha", 0, "--beta", 0, "--selector", "top_k", "--per_probe", 3)
    assert last(results(out), "query_ranks") == last(cells[1], "query_ranks")
    assert results(out / "earlier/1")["cells"] == cells and str(out / "earlier/1") in printed
    assert not (out / "grid.png").exists() and (out / "earlier/1/results.csv").exists()

    monkeypatch.setattr(runner, "_run_trial", ran := Mock(wraps=runner._run_trial))
    tma(*flags, "--grid", "per_probe=3,4", "--alpha", 0, "--beta", 0, "--selector", "top_k")
    assert [call.args[1].selection.per_probe for call in ran.call_args_list] == [4, 4]
    assert "stages" in results(out / "earlier/2")


def test_an_accelerator_runs_what_fits_side_by_side_and_resumes(data, tmp_path, monkeypatch):
    samples, grid = read_samples(data), {"temper": [0.3, 1.0], "epsilon": [1e-5, 0.1]}
    selection = SelectorSettings("dominant_sets")
    experiment = Experiment(selection=selection, protocol=Protocol(trials=2, batches=2))
    each = compiled.trial_bytes(random_splits(samples, 1, 2), 24, TMASettings())
    monkeypatch.setattr(compiled, "has_accelerator", lambda: True)
    monkeypatch.setattr(compiled, "free_bytes", lambda: 5 * each)
    program, calls = compiled._side_by_side, []

    def preempted_once(*arguments):
        calls.append(arguments)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return program(*arguments)

    monkeypatch.setattr(compiled, "_side_by_side", preempted_once)
    with pytest.raises(KeyboardInterrupt):
        run_grid(samples, experiment, grid, str(tmp_path))
    found = run_grid(samples, experiment, grid, str(tmp_path))
    assert [len(inputs[1]) for _, inputs, *_ in calls] == [3] * 4  # of 8 trials, then of 5
    assert found["configuration"]["protocol"]["compiled"]
    stepwise = run_grid(samples, experiment, grid, may_compile=False)
    assert len({(*last(cell, "map"), *last(cell, "answers")) for cell in stepwise["cells"]}) == 4
    for ours, expected in zip(found["cells"], stepwise["cells"], strict=True):
        np.testing.assert_allclose(last(ours, "map"), last(expected, "map"), atol=0.3)
        np.testing.assert_allclose(last(ours, "answers"), last(expected, "answers"), atol=2)
    other = run_grid(samples, experiment, {"method": ["tma", "whitening"]})
    assert not other["configuration"]["protocol"]["compiled"]


def test_the_whitening_alone_is_tma_before_it_learns(data, tmp_path):
    def ranks(method, **tma):
        learner = LearnerSettings(method, tma=TMASettings(**tma))
        experiment = Experiment(learner=learner, protocol=Protocol(trials=1))
        return last(run_benchmark(read_samples(data), experiment, str(tmp_path)), "query_ranks")

    alone = ranks("whitening", whitening="total")
    assert alone == ranks("tma", whitening="total", epochs=1, rho=1e9)
    assert alone != ranks("whitening") and alone != ranks("tma", whitening="total")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("benchmark --method euclidean --whitening matched", "needs --method tma or whitening"),
        ("benchmark --method whitening --alpha 0", "--alpha has no effect"),
        ("benchmark --selector top_k --epsilon 0.1", "needs --selector dominant_sets"),
        ("benchmark --label_noise 0.1", "needs a --selector"),
        ("benchmark --batches 2", "needs a --selector"),
        ("benchmark --steps 10", "needs --solver stochastic"),
        ("benchmark --compiled --max_samples 10", "needs --nocompiled"),
        ("benchmark --features dinov2", "its own features"),
        ("benchmark --grid epsilon=0.1,0.2", "without a selector"),
        ("benchmark --grid C=1,2", "needs --method pcml"),
        ("benchmark --grid alpha=0,1 --alpha 2", "--grid sets it"),
        ("benchmark --grid alpha=0;alpha,beta=1", "names alpha twice"),
        ("benchmark --grid alpha=0,;1", "Write it like"),
        ("benchmark --grid alpha=big", "Cannot read"),
        ("benchmark --grid alpha=-1,0", "0 or more"),
        ("benchmark --grid alpha=unset", "cannot be unset"),
        ("benchmark --grid trials=1,2", "Unknown setting"),
        ("benchmark --grid=", "needs a setting"),
        ("fit --C 2", "needs --method pcml"),
        ("search --alpha 0.1", "--grid sets it"),
    ],
)
def test_a_flag_without_effect_or_a_bad_grid_is_refused(tma, data, tmp_path, arguments, message):
    words = [word.replace(";", " ") for word in arguments.split()]
    assert message in tma(*words, "--data", data, "--out", tmp_path / "out", fails=True)
    assert not (tmp_path / "out").exists()
