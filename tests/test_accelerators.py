"""What can be checked without an accelerator: lowering for one, and sharding over CPU devices."""

import functools
import os
import signal
import socket
import subprocess
import sys

import jax
import numpy as np
import pytest

from tma_jax import TMASettings, tuning
from tma_jax.benchmark import paper_trial, random_splits
from tma_jax.data import Samples
from tma_jax.features import dinov2, lomo, tuned
from tma_jax.tuning.network import Tail


def lowers(function, *arguments):
    exported = jax.export.export(jax.jit(function), platforms=["cuda", "tpu"])(*arguments)
    return exported.platforms == ("cuda", "tpu") and "callback" not in exported.mlir_module()


def test_the_trial_lowers_for_cuda_and_tpu(people):
    features, identities, cameras = people(32)
    labels = (x.astype(str) for x in (identities, identities, cameras))
    splits = random_splits(Samples(*labels, np.full(64, ""), features=features), 1, 2, 0)
    split = jax.tree.map(lambda x: x[0], splits)
    assert lowers(
        lambda x, key: paper_trial(x, split, key, None, TMASettings()), features, jax.random.key(0)
    )


def test_the_extractors_and_the_tuning_step_lower_for_cuda_and_tpu(weights, monkeypatch):
    monkeypatch.setattr(tuned, "has_half_products", lambda: True)
    pictures, tail = np.zeros((2, 224, 84, 3), np.uint8), Tail((224, 84), 0)
    assert lowers(lomo.lomo, pictures[:, :128, :48])
    assert lowers(dinov2.stripes, weights, pictures)
    state = jax.eval_shape(tuning.init, weights, np.ones((2, 8), "f"))
    lesson = tuning.Lesson(np.ones((1920, 8), "f"), np.arange(2), np.ones((2, 1), "f"))
    step = functools.partial(tuning.step, network=tail)
    assert lowers(
        step, state, jax.random.key(0), pictures.reshape(2, -1), np.arange(2), lesson, 1e-4
    )


SHARDED = """
import sys, jax, numpy as np
from tma_jax.cli.runtime import start_jax
start_jax(distributed=sys.argv[2] == "hosts")
from tma_jax import tuning
from tma_jax.data import read_samples
from tma_jax.features import dinov2, sample_features
from tma_jax.numerics.sharding import across_hosts, device_mesh
from tma_jax.tuning.network import Tail
rng = np.random.default_rng(0)
with across_hosts():
    features = np.asarray(sample_features(read_samples(sys.argv[3])))
    tail = Tail((56, 28), 11, device_mesh())
state = tuning.init(tail.learning(dinov2.load_weights()), rng.normal(size=(8, 4)))
lesson = tuning.Lesson(rng.normal(size=(1920, 4)), np.arange(8), np.ones((8, 1)))
step = jax.jit(tuning.step, static_argnames="network")
batch = jax.random.key(0), rng.normal(size=(8, 9 * 384)), np.arange(8)
state, loss = step(state, *batch, lesson, 1e-4, network=tail)
slope = state.optimiser[1].mu["encoder.layer.11.mlp.fc1.weight"]
np.savez(sys.argv[1], features=features, loss=loss, slope=slope, devices=jax.device_count())
"""


def test_extraction_and_tuning_agree_over_devices_and_processes(weights, crops, tmp_path):
    def launch(name, mode, **settings):
        command = [sys.executable, "-c", SHARDED, tmp_path / name, mode, crops]
        return subprocess.Popen(
            command, env=os.environ | settings | {"TMA_CACHE": str(tmp_path / name)}
        )

    with socket.create_server(("127.0.0.1", 0)) as free:
        cluster = {
            "TMA_COORDINATOR": f"127.0.0.1:{free.getsockname()[1]}",
            "TMA_PROCESS_COUNT": "2",
        }
    processes = [launch("one", ""), launch("three", "", JAX_NUM_CPU_DEVICES="3")]
    processes += [launch(n, "hosts", **cluster, TMA_PROCESS_INDEX=n) for n in "01"]
    try:
        assert [process.wait(300) for process in processes] == [0] * 4
    finally:
        for process in processes:
            process.kill()
    expected = np.load(tmp_path / "one.npz")
    for name, devices in (("three", 3), ("1", 2)):
        found = np.load(tmp_path / f"{name}.npz")
        assert found["devices"] == devices
        np.testing.assert_allclose(found["features"], expected["features"], atol=1e-5)
        assert found["loss"] == pytest.approx(expected["loss"], rel=1e-2)
        assert np.linalg.norm(found["slope"] - expected["slope"]) < 0.03 * np.linalg.norm(
            expected["slope"]
        )


def test_a_scheduler_can_end_a_distributed_job():
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    alone = {"TMA_COORDINATOR": address, "TMA_PROCESS_COUNT": "1", "TMA_PROCESS_INDEX": "0"}
    code = "from tma_jax.cli.runtime import *; start_jax(distributed=True); print(); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-uc", code], env=os.environ | alone, **pipes) as job:
        job.stdout.readline()
        job.terminate()
        assert job.wait(30) == -signal.SIGTERM
