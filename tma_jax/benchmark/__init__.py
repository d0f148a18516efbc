"""Experiments on labelled data: the protocol, its runner, cross-validation and the demo."""

from tma_jax.benchmark.comparison import Comparison, compare
from tma_jax.benchmark.grid import run_grid
from tma_jax.benchmark.protocol import Experiment, Protocol
from tma_jax.benchmark.runner import run_benchmark
from tma_jax.benchmark.splits import Split, random_splits
from tma_jax.benchmark.trial import Trial, paper_trial

__all__ = [
    "Comparison",
    "Experiment",
    "Protocol",
    "Split",
    "Trial",
    "compare",
    "paper_trial",
    "random_splits",
    "run_benchmark",
    "run_grid",
]
