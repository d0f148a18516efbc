import os
from pathlib import Path

import jax
import numpy as np
import pytest

from tma_jax import InputError
from tma_jax.cli.main import main
from tma_jax.data import draw_scene
from tma_jax.features import dinov2
from tma_jax.numerics.compiled import double_precision


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["TMA_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def weights():
    try:
        return dinov2.load_weights()
    except InputError as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(str(error))


@pytest.fixture
def float64():
    with double_precision():
        yield


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def benchmark_data():
    if not os.environ.get("TMA_DATA"):
        pytest.skip("TMA_DATA does not name the folder of benchmark data")
    return Path(os.environ["TMA_DATA"])


@pytest.fixture(scope="session")
def crops(tmp_path_factory):
    """40 generated people under two cameras. Tests must not change it."""
    folder = tmp_path_factory.mktemp("crops")
    draw_scene(40, time=0.6).save(folder)
    return folder


@pytest.fixture(scope="session")
def people():
    """Features in which strong nuisance directions hide who is who until a metric is learned."""

    def make(count, *, first=0, cameras=2, shots=1, width=24, nuisance=1.5, seed=0):
        axes = np.linalg.qr(np.random.default_rng(width).normal(size=(width, width)))[0]
        rng = np.random.default_rng([seed, first])
        identities = np.repeat(np.arange(count), cameras * shots)
        seen_by = np.tile(np.repeat(np.arange(cameras), shots), count)
        spread = np.where(np.arange(width) < width // 4, nuisance * 2, 0.45)
        features = rng.normal(size=(count, width))[identities]
        features += rng.normal(size=features.shape) * spread + np.eye(width)[-1 - seen_by]
        return (features @ axes).astype(np.float32), identities + first, seen_by

    return make


@pytest.fixture
def compilations():
    """A list that grows by one for each program that XLA is asked to build."""
    events = []

    def listen(event, duration, **kwargs):
        if event == "/jax/core/compile/backend_compile_duration":
            events.append(kwargs)

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield events
    jax.monitoring.unregister_event_duration_listener(listen)


@pytest.fixture
def tma(capsys):
    """Runs a command in this process; returns its output, or with `fails` its one error line."""

    def run(*arguments, fails=False):
        capsys.readouterr()
        status = main([str(argument) for argument in arguments])
        output = capsys.readouterr()
        assert bool(status) == fails, output.err
        return output.err.splitlines()[-1] if fails else output.out

    return run


@pytest.fixture
def cp():
    """CVXPY's solvers have no wheels yet for the newest Python."""
    return pytest.importorskip("cvxpy")
