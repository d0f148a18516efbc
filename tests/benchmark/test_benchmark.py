import functools
import json
import os
import socket
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import jax
import numpy as np
import pytest
from PIL import Image

from tma_jax import InputError, LearnerSettings, TMASettings, load_adapter, tuning
from tma_jax.adaptation import memory
from tma_jax.benchmark import runner
from tma_jax.benchmark.protocol import Protocol, plan_trial
from tma_jax.data import draw_scene, read_samples
from tma_jax.identity.log import EMPTY_LOG
from tma_jax.selection import SelectorSettings


@pytest.fixture
def data(people, tmp_path):
    def write(count=96, **kind):
        features, identities, cameras = people(count, **kind)
        np.savez(tmp_path / "f.npz", features=features, identity=identities, camera=cameras)
        return tmp_path / "f.npz"

    return write


def results(folder):
    return json.loads((folder / "results.json").read_text())


def figures(trials):
    return [[(s["rank1"], s["map"], s["answers"]) for s in stages] for stages in trials]


@pytest.mark.parametrize(
    ("cameras", "expected"),
    [(2, [6.25, 12.5, 18.75, 25]), (3, 100 * (630 + 432 * np.arange(4)) / 10296)],
)
def test_every_answer_is_counted(tma, data, tmp_path, cameras, expected):
    flags = ["--selector", "all", "--trials", 2]
    tma("benchmark", "--data", data(cameras=cameras), "--out", tmp_path / "out", *flags)
    found = results(tmp_path / "out")
    np.testing.assert_allclose([stage["labelled_percent"] for stage in found["stages"]], expected)
    assert found["stages"][-1]["rank1"] == np.mean(
        [trial[-1]["rank1"] for trial in found["trials"]]
    )
    assert found["configuration"]["learner"]["tma"]["solver"] == "batch"
    assert len(list((tmp_path / "out").iterdir())) == 4


def test_nothing_is_fitted_on_test_people_or_later_batches(data, monkeypatch):
    samples, seen, grow = read_samples(data()), [], memory.grow_subspace
    monkeypatch.setattr(memory, "grow_subspace", lambda *a: seen.append(a[1]) or grow(*a))
    protocol = Protocol(trials=1, cold_start=True)
    runner.run_benchmark(
        samples, runner.Experiment(selection=SelectorSettings(), protocol=protocol)
    )
    plan = plan_trial(samples, protocol, 0, 4)
    np.testing.assert_array_equal(seen, samples.features[np.array(plan.batches)])
    parts = [set(samples.identities[index]) for index in (*plan.batches, plan.query)]
    assert sum(map(len, parts)) == len(set().union(*parts))


def test_open_world_options(data):
    samples = read_samples(data(80, shots=3))
    protocol = Protocol(unmatched_probes=0.5, distractors=0.25, images_per_person=2)
    train = samples.take(plan_trial(samples, protocol, 0, 1).batches[0])
    probes, gallery = (set(train.identities[train.cameras == camera]) for camera in "01")
    assert [len(probes - gallery), len(gallery - probes), len(probes & gallery)] == [20, 10, 10]
    assert len(train) == 2 * (len(probes) + len(gallery))


def test_a_preempted_run_resumes_with_the_same_result(data, tmp_path, monkeypatch):
    samples = read_samples(data())
    experiment = runner.Experiment(
        selection=SelectorSettings(label_noise=0.05), protocol=Protocol(trials=2, cold_start=True)
    )
    expected = runner.run_benchmark(samples, experiment)
    calls, update = [], runner.Adapter.update

    def preempted_once(adapter, quick=False):
        calls.extend([None] * (not quick))
        if len(calls) == 7 and not quick:
            raise KeyboardInterrupt
        return update(adapter, quick=quick)

    monkeypatch.setattr(runner.Adapter, "update", preempted_once)
    with pytest.raises(KeyboardInterrupt):
        runner.run_benchmark(samples, experiment, tmp_path)
    assert figures(runner.run_benchmark(samples, experiment, tmp_path)["trials"]) == figures(
        expected["trials"]
    )
    assert len(calls) == 8 + 1


def test_own_code_is_named_in_the_results_and_resumed(data, tmp_path, monkeypatch):
    def logistic(score, label, sharpness):
        return jax.nn.softplus(-sharpness * label * score)

    def first_pairs(pool):
        return pool.every_pair().take(np.arange(40))

    def experiment(sharpness):
        loss = functools.partial(logistic, sharpness=sharpness)
        learner = LearnerSettings(tma=TMASettings(loss=loss))
        return runner.Experiment("lomo", learner, SelectorSettings(first_pairs), protocol=protocol)

    samples, protocol = read_samples(data()), Protocol(trials=1, batches=2)
    expected, once = runner.run_benchmark(samples, experiment(4)), experiment(4)
    configuration = json.loads(json.dumps(expected))["configuration"]
    assert configuration["learner"]["tma"]["loss"] == "custom:logistic"
    assert configuration["selection"]["selector"] == "custom:first_pairs"

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(runner, "answer_batch", Mock(side_effect=KeyboardInterrupt))
        runner.run_benchmark(samples, once, tmp_path)
    (saved,) = tmp_path.glob("checkpoint-*/*.npz")
    with pytest.raises(InputError, match="your own logistic"):
        load_adapter(saved)
    monkeypatch.setattr(runner, "load_adapter", loads := Mock(wraps=load_adapter))
    runner.run_benchmark(samples, experiment(2), tmp_path)
    assert not loads.called
    resumed = runner.run_benchmark(samples, experiment(4), tmp_path)
    assert loads.called and figures(resumed["trials"]) == figures(expected["trials"])


def test_a_tuned_run_resumes_on_its_tuned_features(crops, tmp_path, monkeypatch):
    monkeypatch.setenv("TMA_CACHE", str(tmp_path / "cache"))
    calls = []

    def preempted_once(state, *_, **__):
        calls.append(state.descriptor)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return tuning.Tuned("lomo_square", tuning.Verdict(20, 50, 60, 1), EMPTY_LOG, 1, 0, 0)

    monkeypatch.setattr(runner, "tune", preempted_once)
    experiment = runner.Experiment(
        learner=LearnerSettings("euclidean"),
        selection=SelectorSettings(budget=10, self_link=True),
        protocol=Protocol(trials=1),
        tuning=tuning.TuningSettings(steps=2),
    )
    with pytest.raises(KeyboardInterrupt):
        runner.run_benchmark(read_samples(crops), experiment, tmp_path)
    assert len(runner.run_benchmark(read_samples(crops), experiment, tmp_path)["stages"]) == 2
    assert calls == ["lomo", "lomo_square", "lomo_square"]
    # Only the training half was ever described by the features that tuning replaced.
    assert len(list(tmp_path.glob("cache/features/lomo-*/*/*"))) == 40


def test_market_layout(tma, tmp_path):
    for index, (image, person, camera) in enumerate(
        zip(*draw_scene(24, cameras=3, shots=2), strict=True)
    ):
        label = {22: "0000", 23: "-1"}.get(person, f"{person + 1:04d}")
        parts = ["bounding_box_train"] if person < 14 else ["bounding_box_test"]
        parts += ["gt_bbox"] * int(person < 22) + ["query"] * int(
            14 <= person < 22 and index % 6 == 0
        )
        for part in parts:
            (tmp_path / "market" / part).mkdir(parents=True, exist_ok=True)
            name = f"{label}_c{ord(camera[-1]) - 96}s1_{index:06d}_00.jpg"
            Image.fromarray(image).save(tmp_path / "market" / part / name)
    for flags in (["--selector=best_first", "--cold_start"], ["--multi_query", "--rerank"]):
        printed = tma("benchmark", "--data", tmp_path / "market", "--out", tmp_path, *flags)
        assert "22 identities, 3 cameras; split into 84 train, 8 query" in printed
        assert "6 distractors (identity 0000) kept; 6 junk" in printed
        (trial,) = results(tmp_path)["trials"]
        assert (trial[-1]["queries"], trial[-1]["queries_skipped"]) == (8, 0)
        assert trial[-1]["rank1"] > 70
    for budget, stages in ((0, 1), (20, 2)):
        flags = ["--tracks", "--budget", budget, "--switching", 0.05]
        printed = tma("benchmark", "--data", tmp_path / "market", "--out", tmp_path, *flags)
        assert "42 tracks of 14 people" in printed and "made from the labels" in printed
        (trial,) = results(tmp_path)["trials"]
        assert len(trial) == stages and trial[-1]["answers"] <= budget and trial[-1]["f1"] > 0.6


def launch(*flags, **environment):
    command = [sys.executable, "-m", "tma_jax", "benchmark", *map(str, flags)]
    return subprocess.Popen(command, env=os.environ | {"JAX_PLATFORMS": "cpu"} | environment)


@pytest.mark.parametrize("trials", [1, 3])
def test_devices_and_processes_give_equal_results(tma, data, tmp_path, trials):
    """One trial shards its rows; processes share out several."""
    flags = ["--data", data(), "--trials", trials, "--solver", "stochastic", "--epochs", 10]
    tma("benchmark", *flags, "--out", tmp_path / "one")
    with socket.create_server(("127.0.0.1", 0)) as free:
        cluster = {
            "TMA_COORDINATOR": f"127.0.0.1:{free.getsockname()[1]}",
            "TMA_PROCESS_COUNT": "2",
        }
    processes = [launch(*flags, "--out", tmp_path / "devices", JAX_NUM_CPU_DEVICES="3")] + [
        launch(*flags, "--out", tmp_path / "hosts", "--distributed", **cluster, TMA_PROCESS_INDEX=n)
        for n in "01"
    ]
    try:
        assert [process.wait(300) for process in processes] == [0, 0, 0]
    finally:
        for process in processes:
            process.kill()
    expected = results(tmp_path / "one")["trials"]
    for name, devices in (("devices", 3), ("hosts", 2)):
        found = results(tmp_path / name)
        assert found["device"]["count"] == devices
        np.testing.assert_allclose(figures(found["trials"]), figures(expected), atol=1e-6)
        curves = [[t[0]["fit"][0]["objective"] for t in run] for run in (found["trials"], expected)]
        np.testing.assert_allclose(*curves, rtol=1e-3)


def test_a_second_run_compiles_nothing(crops, tmp_path):
    flags = [
        "--data",
        crops,
        "--out",
        tmp_path,
        "--trials",
        1,
        "--selector",
        "dominant_sets",
        "--batches",
        2,
    ]
    programs = []
    for _ in range(2):
        assert launch(*flags, TMA_CACHE=str(tmp_path), JAX_COMPILATION_CACHE_DIR="").wait(300) == 0
        programs.append(
            {file: file.stat().st_mtime_ns for file in tmp_path.glob("compiled/*-cache")}
        )
    assert len(programs[0]) > 2
    assert programs[0] == programs[1]


def test_a_checkpoint_of_other_code_is_not_resumed(data, monkeypatch):
    samples = read_samples(data())
    arguments = (samples, samples.features)
    before, read = runner._data_key(*arguments), Path.read_bytes
    assert runner._data_key(*arguments) == before
    monkeypatch.setattr(Path, "read_bytes", lambda f: read(f) + b"#" * (f.name == "admm.py"))
    assert runner._data_key(*arguments) != before


def test_viper_needs_both_the_answers_and_the_solver(tma, benchmark_data, tmp_path):
    def last_stage(*flags):
        asking = ["--selector", "best_first", "--cold_start", "--one_to_one", "--trials", 1]
        tma("benchmark", "--data", benchmark_data / "viper", "--out", tmp_path, *asking, *flags)
        return results(tmp_path)["stages"][-1]

    learned, without_solver = last_stage(), last_stage("--epochs", 1, "--rho", 1e9)
    assert learned["rank1"] > 41 and learned["labelled_percent"] < 1
    assert learned["map"] > without_solver["map"] + 1.5
