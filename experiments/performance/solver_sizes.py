"""From which size the paper's stochastic steps beat the batch solver to the same objective."""

import functools

import jax
import numpy as np

from experiments.common import launch, output, show
from experiments.performance.speed import timed
from tma_jax.benchmark.results import write_json
from tma_jax.evaluation.plots import plot_curves
from tma_jax.learners import tma
from tma_jax.learners.tma.admm import with_rho
from tma_jax.numerics.compiled import precise_jit
from tma_jax.numerics.proximal import unit_length

SIZES, _WIDTH, _IMAGES = (256, 512, 1024, 2048, 4096), 64, 4
STEPS = 8000


def problem_of(size: int) -> tma.Problem:
    rng, people = np.random.default_rng(0), np.arange(size) // _IMAGES
    noise = rng.normal(size=(size, _WIDTH)) * np.where(np.arange(_WIDTH) < _WIDTH // 4, 2, 0.6)
    return tma.make_problem(unit_length(rng.normal(size=(size, _WIDTH))[people] + noise), people)


def race(problem: tma.Problem) -> dict[str, float]:
    """Seconds to the objective of 40 default batch epochs, each at its best of three steps."""
    key = jax.random.key(0)
    start, rho = tma.init(key, problem), with_rho(tma.Rates(), problem, "batch").rho
    batch = precise_jit(functools.partial(tma.solve, epochs=41))
    dense = precise_jit(functools.partial(tma.solve, epochs=8, solver="dense", steps=STEPS))
    goal = batch(start, key, problem, tma.Rates(rho=rho))[1].objective[-1]

    def seconds(solve: jax.stages.Wrapped, choices: list[tma.Rates]) -> float:
        reached = np.array([solve(start, key, problem, r)[1].objective <= goal for r in choices])
        epochs = np.argmax(reached.any(axis=0)) if reached.any() else np.inf
        return float(
            timed(solve, start, key, problem, choices[0])["seconds"] * epochs / len(reached.T)
        )

    return {
        "batch": seconds(batch, [tma.Rates(rho=rho / longer) for longer in (1, 2, 4)]),
        "stochastic": seconds(dense, [tma.Rates(eta=eta, rho=1e-3) for eta in (0.05, 0.1, 0.2)]),
    }


def run() -> None:
    rows = {size: race(problem_of(size)) for size in SIZES}
    for size, row in rows.items():
        show(f"Seconds for {size} samples", row)
    write_json(output("solver_sizes.json"), {str(size): row for size, row in rows.items()})
    lines = {name: (SIZES, [row[name] for row in rows.values()]) for name in rows[SIZES[0]]}
    labels = {"xlabel": "Samples", "ylabel": "Seconds", "title": "To the same objective"}
    plot_curves(output("solver_sizes.png"), lines, **labels)


if __name__ == "__main__":
    launch(run)
