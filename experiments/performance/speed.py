"""Each fast path beside its baseline and its floor, in one run, with compilation apart."""

import functools
import time
import tracemalloc
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from absl import flags

import tma_jax
from experiments.common import TRIALS, launch, output, show
from experiments.performance import references, whole_runs
from tma_jax.benchmark.results import write_json
from tma_jax.data import draw_scene
from tma_jax.evaluation.plots import plot_bars, plot_curves
from tma_jax.evaluation.scores import VectorScores, top_candidates
from tma_jax.features import describe_images
from tma_jax.learners.tma import Projections, admm, hinge_loss, low_rank, stochastic
from tma_jax.learners.tma.objective import HINGE, project
from tma_jax.learners.tma.problem import make_problem
from tma_jax.numerics.compiled import precise_jit
from tma_jax.numerics.proximal import unit_length
from tma_jax.selection import dominant_sets

WHOLE_RUNS = flags.DEFINE_bool("whole_runs", None, "Time whole benchmarks. Unset: not on a CPU.")
PRODUCT_SIDE, SUMMED = 2048, 1 << 25
EPOCH_SHAPE, BASELINE_STEPS, EPOCH_STEPS = (632, 631), 500, (12_482, 200_000)
BATCH_SHAPES = ((640, 640), (4096, 1024))
QUERIES, GALLERY, VECTOR_WIDTH = 3368, 15_913, 2050
DRAWN_PEOPLE, PROBES = 128, (79, 316)
FIT_SIZES, FIT_WIDTH = (2000, 6000, 20_000), 2048
RNG = np.random.default_rng(0)
Rows = Iterator[tuple[str, dict[str, float]]]


def timed(function: Callable[..., Any], *arguments: Any) -> dict[str, float]:
    """The best of three runs after the first, whose excess counts as compilation."""
    seconds = []
    for _ in range(4):
        started = time.perf_counter()
        jax.block_until_ready(function(*arguments))
        seconds.append(time.perf_counter() - started)
    return {"seconds": min(seconds[1:]), "compile_seconds": max(seconds[0] - min(seconds[1:]), 0)}


def normal(*shape: int) -> np.ndarray:
    return RNG.standard_normal(shape, np.float32)


@functools.cache
def machine() -> dict[str, float]:
    square, long = jnp.asarray(normal(PRODUCT_SIDE, PRODUCT_SIDE)), jnp.ones(SUMMED)
    # The best of many: a rate taken in a slow moment would put floors above real times.
    product = precise_jit(lambda a: a @ a.T)
    flops = 2 * PRODUCT_SIDE**3 / min(timed(product, square)["seconds"] for _ in range(8))
    return {
        "flops": flops,
        "bytes_per_second": long.nbytes / timed(jax.jit(jnp.sum), long)["seconds"],
    }


def floor(operations: float, traffic: float) -> float:
    """Seconds, if products run at the machine's rate and `traffic` bytes come from memory."""
    return max(operations / machine()["flops"], traffic / machine()["bytes_per_second"])


def literal_epoch(snapshot: Any, target: Any, x: Any, draws: Any, eta: float, rho: float) -> Any:
    """Eq. 7-9 as printed: each subgradient is formed as a matrix."""

    def step(carry: Any, draw: Any) -> Any:
        model, total = carry
        slope = jax.grad(lambda m: hinge_loss(m, *x[draw.pairs], draw.labels))
        before = slope(snapshot)
        for i, name in enumerate(model._fields):
            change = slope(model)[i] - before[i] + rho * (model[i] - target[i])
            model = model._replace(**{name: model[i] - eta * change})
        return (model, jax.tree.map(jnp.add, total, model)), None

    total = jax.lax.scan(step, (snapshot, jax.tree.map(jnp.zeros_like, snapshot)), draws)[0][1]
    return jax.tree.map(lambda matrix: matrix / len(draws.labels), total)


def stochastic_epochs() -> Rows:
    (size, rank), short, most = EPOCH_SHAPE, BASELINE_STEPS, max(EPOCH_STEPS)
    x = jnp.asarray(unit_length(normal(size, rank)))
    model, target = (Projections(*[scale * jnp.eye(rank)] * 2) for scale in (0.9, 1.1))
    pairs, labels = RNG.integers(size, size=(most, 2)), RNG.choice([-1.0, 1.0], most)

    def draws(steps: int) -> stochastic.Draws:
        return stochastic.Draws(jnp.asarray(pairs[:steps]), jnp.asarray(labels[:steps]))

    # A baseline's steps all cost the same, so a short run gives its time per step.
    slow = (model, target, x, draws(short), 2.0, 0.5)
    literal = precise_jit(literal_epoch)
    dense = precise_jit(functools.partial(stochastic.dense_epoch, loss=HINGE))
    per_step = [timed(epoch, *slow)["seconds"] / short for epoch in (literal, dense)]
    fast = precise_jit(
        lambda m, t, x, d: low_rank.low_rank_epoch(project(m, x), t, x, d, 2.0, HINGE)
    )
    gap = np.abs(np.subtract(fast(model, target, x, draws(short)), literal(*slow))).max()
    for steps in EPOCH_STEPS:
        row = timed(fast, model, target, x, draws(steps))
        yield (
            f"Stochastic epoch, T = {steps}",
            row
            | {
                "baseline_seconds": per_step[0] * steps,
                "fused_dense_seconds": per_step[1] * steps,
                "floor_seconds": floor(18 * size * rank**2 + 60 * rank * steps, 48 * steps),
                "largest_difference": float(gap),
            },
        )


def products() -> Rows:
    for size, rank in BATCH_SHAPES:
        problem = make_problem(unit_length(normal(size, rank)), np.arange(size) // 2)
        key = jax.random.key(0)
        state = admm.init(key, problem, Projections(*[jnp.eye(rank) / 2] * 2))
        epochs, rates = 10 if size < 1000 else 1, admm.Rates(0, 0, rho=0.1)
        solve = precise_jit(functools.partial(admm.solve, epochs=epochs))
        operations = epochs * (8 * size * rank**2 + 6 * size**2 * rank)
        yield (
            f"{epochs} full-batch epochs, n = {size}, d = {rank}",
            timed(solve, state, key, problem, rates)
            | {"floor_seconds": floor(operations, epochs * 4 * (size * rank + 6 * rank**2))},
        )
    scores = VectorScores(normal(QUERIES, VECTOR_WIDTH), normal(GALLERY, VECTOR_WIDTH))
    least = floor(2 * QUERIES * GALLERY * VECTOR_WIDTH, 4 * VECTOR_WIDTH * (QUERIES + GALLERY))
    yield (
        f"Top 50 of {GALLERY:,} for {QUERIES:,} queries",
        timed(top_candidates, scores, 50) | {"floor_seconds": least},
    )


def descriptors() -> Rows:
    images = draw_scene(DRAWN_PEOPLE).images
    baseline = timed(lambda: [references.lomo_plain(image) for image in images])["seconds"]
    count, blurs = len(images), 2 * 2 * 3 * 128 * 48 * (128 + 48)
    yield (
        f"LOMO, {count} images",
        timed(describe_images, images, "lomo_plain")
        | {
            "baseline_seconds": baseline,
            "floor_seconds": floor(count * blurs, count * (images[0].nbytes + 4 * 26_960)),
        },
    )


def relevant_sets() -> Rows:
    for size in PROBES:
        points = unit_length(normal(2 * size, 30))
        weights = 1 / (1 + np.exp(3 - 10 * points @ points.T))
        np.fill_diagonal(weights, 0)
        gallery, probes = weights[:size, :size].copy(), weights[size:, :size].copy()
        for name, epsilon in (("constrained_set", 1e-5), ("peeled_set", 0.1)):
            one = functools.partial(getattr(references, name), gallery, epsilon=epsilon)
            batch = (getattr(dominant_sets, name), gallery, probes, probes > -1, epsilon)
            # On these graphs, constrained sets take all 50 long steps; peeling takes two or more.
            products = 50 if name == "constrained_set" else 2
            yield (
                f"Dominant sets ({name}), {size} probes",
                timed(dominant_sets.relevant_sets, *batch)
                | {
                    "baseline_seconds": timed(lambda p=probes, f=one: list(map(f, p)))["seconds"],
                    "floor_seconds": floor(products * 2 * size**3, 8 * size**2),
                },
            )


def benchmarks() -> Rows:
    if jax.default_backend() != "cpu" if WHOLE_RUNS.value is None else WHOLE_RUNS.value:
        data = whole_runs.viper_sized(), whole_runs.market_sized()
        yield from whole_runs.whole_runs(*data, TRIALS.value)


def scaling() -> dict[str, list[float]]:
    """A whole fit on 2,048 features; memory is NumPy's peak beyond the input."""
    curve: dict[str, list[float]] = {"images": [*FIT_SIZES], "seconds": [], "megabytes": []}
    for size in map(int, curve["images"][:1] + curve["images"]):  # The first fit compiles.
        people = np.arange(size) // 10
        features = normal(size // 10, FIT_WIDTH)[people] + 3 * normal(size, FIT_WIDTH)
        tracemalloc.start()
        started = time.perf_counter()
        tma_jax.fit(features, people, calibrated=False)
        curve["seconds"].append(time.perf_counter() - started)
        curve["megabytes"].append(tracemalloc.get_traced_memory()[1] / 1e6)
        tracemalloc.stop()
    return {name: values[-len(curve["images"]) :] for name, values in curve.items()}


def run() -> None:
    jax.config.update("jax_enable_compilation_cache", False)
    show("This machine", machine())
    rows = {}
    for group in (stochastic_epochs, products, descriptors, relevant_sets, benchmarks):
        for name, row in group():
            for ratio, key in (
                ("speed_up", "baseline_seconds"),
                ("share_of_floor", "floor_seconds"),
            ):
                row |= {ratio: row[key] / row["seconds"]} if key in row else {}
            rows[name] = row
            show(name, row)
    show("Whole fits", curve := scaling())
    write_json(output("speed.json"), {"machine": machine(), "rows": rows, "scaling": curve})
    ratios = {name: row["speed_up"] for name, row in rows.items() if "speed_up" in row}
    plot_bars(output("speed.png"), ratios, "Times faster than the baseline")
    lines = {key: (curve["images"], np.divide(values, values[0])) for key, values in curve.items()}
    labels = {"xlabel": "Images", "ylabel": "Relative to the smallest", "title": "A whole fit"}
    plot_curves(output("scaling.png"), lines, **labels)


if __name__ == "__main__":
    launch(run)
