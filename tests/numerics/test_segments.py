import jax
import numpy as np
import pytest
import scipy.signal

from tma_jax.numerics.segments import SEGMENT, scan_in_segments

SEGMENTS = 12


@jax.jit
def decaying(memory, first, inputs):
    return scan_in_segments(lambda state, x: memory * state + x, first, inputs, 1e-7)


def filtered(memory, first, inputs):
    return scipy.signal.lfilter([1], [1, -memory], inputs, axis=0, zi=memory * first[None])[0]


@pytest.fixture
def signal(rng):
    values = rng.normal(size=(1 + SEGMENTS * SEGMENT, 3)).astype(np.float32)
    return values[0], values[1:]


def test_a_longer_memory_takes_more_sweeps_and_is_as_exact(signal):
    memories = np.array([0.1, 0.5, 0.9, 1.0], np.float32)
    states, sweeps = jax.vmap(decaying, (0, None, None))(memories, *signal)
    for memory, found in zip(memories, states, strict=True):
        np.testing.assert_allclose(found, filtered(memory, *signal), atol=3e-5)
    assert 1 == sweeps[0] < sweeps[1] < sweeps[2] < sweeps[3] == SEGMENTS


def test_a_run_that_diverges_stays_diverged(signal):
    first, inputs = signal
    inputs[40] = np.nan
    states, _ = decaying(0.1, first, inputs)
    assert np.isfinite(states[:40]).all() and np.isnan(states[40:]).all()
    assert decaying(0.1, first, inputs * np.nan)[1] == 1
