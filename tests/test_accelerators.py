"""What can be checked without an accelerator: lowering for one, and sharding over CPU devices."""

import functools
import os
import signal
import socket
import subprocess
import sys
import types

import jax
import numpy as np
import pytest

from tma_jax import TMASettings, setup, tuning
from tma_jax.benchmark import paper_trial, random_splits
from tma_jax.cli.main import guarded
from tma_jax.data import Samples
from tma_jax.features import dinov2, lomo, tuned
from tma_jax.learners import tma
from tma_jax.learners.tma import low_rank
from tma_jax.numerics.half import has_half_products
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


def test_the_segments_lower_for_cuda_and_tpu(monkeypatch):
    monkeypatch.setattr(low_rank, "_runs_in_segments", lambda: True)
    key, problem = jax.random.key(0), tma.make_problem(np.eye(8), np.arange(8) // 2)
    assert lowers(lambda x: tma.epoch(tma.init(key, x), key, x, solver="stochastic"), problem)


def test_the_extractors_and_the_tuning_step_lower_for_cuda_and_tpu(weights, monkeypatch):
    monkeypatch.setattr(tuned, "has_half_products", lambda: True)
    pictures, tail = np.zeros((2, 224, 84, 3), np.uint8), Tail((224, 84), 0)
    assert lowers(lomo.lomo, pictures[:, :128, :48])
    assert lowers(functools.partial(dinov2.describe, count=8, half=True), weights, pictures)
    state = jax.eval_shape(tuning.init, weights, np.ones((2, 8), "f"))
    lesson = tuning.Lesson(np.ones((1920, 8), "f"), np.arange(2), np.ones((2, 1), "f"))
    step = functools.partial(tuning.step, network=tail)
    assert lowers(
        step, state, jax.random.key(0), pictures.reshape(2, -1), np.arange(2), lesson, 1e-4
    )


@pytest.mark.parametrize(
    ("platform", "capability", "expected"),
    [("gpu", "7.5", False), ("gpu", "8.0", True), ("gpu", "12.0", True), ("tpu", None, True)],
)
def test_bfloat16_is_used_only_where_it_exists(monkeypatch, platform, capability, expected):
    device = types.SimpleNamespace(platform=platform, compute_capability=capability)
    monkeypatch.setattr(jax, "local_devices", lambda: [device])
    assert has_half_products.__wrapped__() == expected


def test_a_tuning_step_sums_its_centres_in_a_fixed_order():
    lesson = tuning.Lesson(np.eye(2), np.arange(2), np.ones((2, 1)))
    step = functools.partial(tuning.step, network=lambda weights, key, inputs: inputs @ weights)
    batch = jax.random.key(0), np.ones((4, 2)), np.arange(4) % 2
    assert "scatter" not in str(
        jax.make_jaxpr(step)(tuning.init(np.eye(2), np.eye(2)), *batch, lesson, 0.1)
    )


def test_a_full_device_gets_one_line(capsys):
    assert guarded(lambda: jax.numpy.zeros(1 << 55, "uint8").block_until_ready()) == 2
    assert capsys.readouterr().err.startswith("tma: The device is out of memory.")


@pytest.mark.parametrize("own", [None, "0"])
def test_telemetry_and_preallocation_are_off_unless_the_user_chose(own):
    names = "ORT_DISABLE_TELEMETRY", "HF_HUB_DISABLE_TELEMETRY", "XLA_PYTHON_CLIENT_PREALLOCATE"
    environment = {name: value for name, value in os.environ.items() if name not in names}
    code = f"""
import os, jax, jax._src.xla_bridge as bridge
before = os.environ.get("XLA_FLAGS"), dict(jax.config.values)
import tma_jax.cli.label, tma_jax.runtime
assert before[0] == os.environ.get("XLA_FLAGS") and before[1].items() <= jax.config.values.items()
assert not bridge.backends_are_initialized()  # They read the environment only once.
tma_jax.setup()
print(*map(os.environ.get, {names}))
"""
    environment |= dict.fromkeys(names, own) if own else {}
    found = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert found.split() == ([own] * 3 if own else ["1", "1", "false"])


@pytest.mark.parametrize(
    ("own", "expected"),
    [
        ("", "--xla_gpu_enable_triton_gemm=false"),
        ("--xla_dump_to=x", "--xla_dump_to=x --xla_gpu_enable_triton_gemm=false"),
        ("--xla_gpu_enable_triton_gemm=true", "--xla_gpu_enable_triton_gemm=true"),
        ("flags.txt", "flags.txt"),
    ],
)
def test_setup_turns_triton_off_unless_the_user_chose(own, expected, monkeypatch):
    monkeypatch.setattr(os, "environ", {"XLA_FLAGS": own})
    monkeypatch.setattr(jax.config, "update", lambda *_: None)
    setup()
    setup()
    assert os.environ["XLA_FLAGS"] == expected


@pytest.mark.parametrize(
    ("environment", "expected"),
    [
        ({"CUDA_VISIBLE_DEVICES": "3"}, [0]),
        ({"CUDA_VISIBLE_DEVICES": "2,3", "SLURM_GPUS_PER_TASK": "2"}, [0, 1]),
        ({"CUDA_VISIBLE_DEVICES": "0,1"}, None),  # The node's tasks share them.
        ({"CUDA_VISIBLE_DEVICES": "3", "JAX_LOCAL_DEVICE_IDS": "0"}, None),
        ({}, None),
    ],
)
def test_a_slurm_task_takes_the_gpus_that_are_bound_to_it(environment, expected, monkeypatch):
    given = {}
    monkeypatch.setattr(os, "environ", dict(environment))
    monkeypatch.setattr(jax.config, "update", lambda *_: None)
    monkeypatch.setattr(jax.distributed, "initialize", lambda *_, **named: given.update(named))
    setup(distributed=True)
    assert given["local_device_ids"] == expected


SHARDED = """
import sys, jax, numpy as np
from tma_jax import setup
setup(distributed=sys.argv[2] == "hosts")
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
    code = "from tma_jax import setup; setup(distributed=True); print(); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-uc", code], env=os.environ | alone, **pipes) as job:
        job.stdout.readline()
        job.terminate()
        assert job.wait(30) == -signal.SIGTERM
