"""A linear head on frozen DINOv2 features, trained through the whitening and TMA's hinge loss."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from experiments.common import PAIR, benchmark, differences, launch, report
from tma_jax import TMASettings, tuning
from tma_jax.embedding import Embedding, fit_whitening
from tma_jax.evaluation import evaluate_ranking
from tma_jax.learners import Learner, Model, TrainingSet, tma
from tma_jax.learners.tma.learner import tma_learner

INPUTS, OUTPUTS, STEPS, INNER_EPOCHS = 256, 128, 60, 3
LEARNING_RATES = (3e-4, 1e-3, 3e-3)


def through_tma(embedded: jax.Array, own: jax.Array, _: jax.Array, lesson: tuning.Lesson) -> Any:
    """Fits the whitening, K and P on the batch's first half, and takes eq. 5 on the second.

    On the people that it was fitted to, the loss would be near zero for any head.
    """
    people, cameras = lesson.people[own], lesson.seen_by[own].argmax(axis=1)
    half, key = len(own) // 4 * 2, jax.random.key(0)
    samples = fit_whitening(embedded[:half], people[:half], cameras[:half])(embedded)
    inner = tma.make_problem(samples[:half], people[:half], balanced=False)
    state, _history = tma.solve(tma.init(key, inner), key, inner, epochs=INNER_EPOCHS)
    rest, weights = tma.make_problem(samples[half:], people[half:])
    losses = tma.hinge_loss(state.model, rest[:, None], rest, jnp.sign(weights))
    return jnp.sum(jnp.abs(weights) * losses)


def first_head(width: int) -> np.ndarray:
    """It keeps the strongest principal components."""
    return np.eye(width, min(OUTPUTS, width), dtype=np.float32)


@functools.partial(jax.jit, static_argnames="loss")
def trained_head(inputs: jax.Array, key: jax.Array, learning_rate: float, loss: Any) -> jax.Array:
    """`inputs` holds each person's two images in turn. Each step takes all, in a new order."""
    head, (people, cameras) = first_head(inputs.shape[1]), jnp.divmod(jnp.arange(len(inputs)), 2)
    lesson = tuning.Lesson(jnp.eye(head.shape[1]), people, jax.nn.one_hot(cameras, 2))

    def network(head: jax.Array, _: jax.Array, batch: jax.Array) -> jax.Array:
        return batch @ head

    def advance(state: tuning.State, key: jax.Array) -> tuple[tuning.State, jax.Array]:
        own = jax.random.permutation(key, jnp.arange(len(inputs)).reshape(-1, 2)).ravel()
        batch = key, inputs[own], own, lesson, learning_rate
        return tuning.step(state, *batch, network=network, loss=loss)

    start = tuning.init(head, (inputs - inputs.mean(axis=0)) @ head)
    return jax.lax.scan(advance, start, jax.random.split(key, STEPS))[0].weights


def best_learning_rate(inputs: np.ndarray, key: jax.Array, loss: Any) -> float:
    """By the mAP of a quarter of the training people, after a whitening on the others."""
    kept, held = np.split(inputs, [len(inputs) * 3 // 8 * 2])
    people, cameras = np.divmod(np.arange(len(kept)), 2)

    def accuracy(rate: float) -> float:
        head = np.asarray(trained_head(kept, key, rate, loss))
        embedded = fit_whitening(kept @ head, people, cameras)(held @ head)
        names = np.arange(len(held) // 2)
        return evaluate_ranking(embedded[::2] @ embedded[1::2].T, names, names).map

    return max(LEARNING_RATES, key=accuracy)


def fit_with_head(loss: Any, training: TrainingSet, key: jax.Array, *rest: Any) -> Model:
    """Trains the head, unless `loss` is None, and then TMA on its outputs."""
    inputs = training.coordinates[np.lexsort((training.cameras, training.identities()))]
    head = first_head(training.width)
    if loss:
        head = np.asarray(trained_head(inputs, key, best_learning_rate(inputs, key, loss), loss))
    outputs = training._replace(coordinates=training.coordinates @ head)
    whitening, metric, _ = tma_learner(TMASettings()).fit(outputs, key, *rest)
    mean = training.coordinates.mean(axis=0)
    return Model(Embedding(mean, whitening.transform @ head.T, normalise=True), metric, {})


def run() -> None:
    losses = {"untrained": None, "contrastive": tuning.contrast, "through TMA": through_tma}
    for dataset in PAIR:
        runs = {}
        for name, loss in losses.items():
            learner = Learner(name, functools.partial(fit_with_head, loss))
            runs[name] = benchmark(dataset, "dinov2", method=learner, max_dimensions=INPUTS)
        runs["no head"] = benchmark(dataset, "dinov2", max_dimensions=INPUTS)
        pairs = [("through TMA", other) for other in ("untrained", "contrastive", "no head")]
        found = differences(runs, *pairs, ("contrastive", "untrained"))
        report(f"projection_head_{dataset}", runs, comparisons=found)


if __name__ == "__main__":
    launch(run)
