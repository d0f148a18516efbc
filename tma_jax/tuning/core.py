"""One step of tuning, as a pure function.

Each person has a proxy for each camera that saw them. A picture is drawn to all of its person's
proxies, and away from other people's in those same cameras. So what a camera adds to its pictures
cancels, and a link that was missed in another camera is not trained against.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from tma_jax.numerics.proximal import unit_length

_TEMPERATURE, _PROXY_MOMENTUM, _WEIGHT_DECAY = 0.07, 0.3, 0.05
_OPTIMISER = optax.chain(
    optax.clip_by_global_norm(1.0),
    optax.scale_by_adam(b2=0.99),
    optax.add_decayed_weights(_WEIGHT_DECAY),
)
# From weights, a key for the augmentation and a batch of inputs, to one vector each.
Network = Callable[[Any, jax.Array, Any], jax.Array]


class Lesson(NamedTuple):
    """What is taught until the next linking."""

    head: Any  # (features, dimensions): a whitening, fixed for the whole tuning
    people: Any  # (proxies,) the person of each proxy
    seen_by: Any  # (proxies, cameras) one-hot; a row of zeros is padding


# From a batch's embeddings, the proxy of each, all the proxies and the lesson, to one number.
Loss = Callable[[jax.Array, jax.Array, jax.Array, Lesson], jax.Array]


class State(NamedTuple):
    """All that a step changes."""

    weights: Any
    optimiser: optax.OptState
    centres: jax.Array  # the proxies: (proxies, dimensions), of unit length


def init(weights: Any, centres: jax.Array) -> State:
    """The state before the first step.

    Args:
        weights: the pytree that learns.
        centres: (centres, dimensions), the mean embedding of each person in each camera.

    >>> init({"matrix": jnp.eye(2)}, 3 * jnp.eye(2)).centres.tolist()
    [[1.0, 0.0], [0.0, 1.0]]
    """
    return State(weights, _OPTIMISER.init(weights), unit_length(jnp.asarray(centres)))


def contrast(embedded: jax.Array, own: jax.Array, centres: jax.Array, lesson: Lesson) -> jax.Array:
    """The mean of −log(eˢ / (eˢ + Σ eⁿ)) over pictures, and over their person's proxies.

    s is the cosine with such a centre, and n those with the others of its camera, over 0.07.
    """
    scores = embedded @ centres.T / _TEMPERATURE
    same = (jnp.take(lesson.people, own)[:, None] == lesson.people) & lesson.seen_by.any(axis=1)
    others = jnp.where(same, 0, jnp.exp(scores))
    rivals = others @ lesson.seen_by @ lesson.seen_by.T
    losses = jnp.log1p(rivals * jnp.exp(-scores))
    return jnp.mean(jnp.sum(losses * same, axis=1) / same.sum(axis=1))


def step(
    state: State,
    key: jax.Array,
    inputs: Any,
    own: jax.Array,
    lesson: Lesson,
    learning_rate: float | jax.Array,
    *,
    network: Network,
    loss: Loss = contrast,
) -> tuple[State, jax.Array]:
    """An AdamW step on the loss, after which the batch's proxies move toward its pictures.

    Args:
        state: from `init` or an earlier step.
        key: for the network's augmentation.
        inputs: a batch of pictures, in whatever form the network takes.
        own: (batch,) the centre of each.
        lesson: whose the centres are.
        learning_rate: of this step.
        network: `network(weights, key, inputs)` gives (batch, features). Static under `jit`.
        loss: `loss(embedded, own, centres, lesson)`, where `embedded` is the batch after the
            lesson's head, at unit length. Static too. It may fit a whitening or solve for K and P.

    Returns:
        The next state, and the loss before the step.

    >>> inputs = jnp.array([[1.0, 2.0], [-1.0, -2.0]])
    >>> state = init(jnp.eye(2), jnp.array([[1.0, -0.4], [-1.0, 0.4]]))
    >>> batch = jax.random.key(0), inputs, jnp.arange(2)
    >>> lesson = Lesson(head=jnp.eye(2), people=jnp.arange(2), seen_by=jnp.ones((2, 1)))
    >>> linear = lambda weights, key, inputs: inputs @ weights
    >>> state, before = step(state, *batch, lesson, 0.1, network=linear)
    >>> bool(step(state, *batch, lesson, 0.1, network=linear)[1] < before)
    True
    """

    def loss_of(weights: Any) -> tuple[jax.Array, jax.Array]:
        features = network(weights, key, inputs)
        embedded = unit_length((features - features.mean(axis=0)) @ lesson.head)
        return loss(embedded, own, state.centres, lesson), embedded

    (value, embedded), slopes = jax.value_and_grad(loss_of, has_aux=True)(state.weights)
    directions, optimiser = _OPTIMISER.update(slopes, state.optimiser, state.weights)
    weights = jax.tree.map(lambda old, up: old - learning_rate * up, state.weights, directions)
    # A GPU's scatter-add sums in an order that varies from run to run. A product does not.
    members = jax.nn.one_hot(own, len(state.centres), dtype=embedded.dtype)
    seen = unit_length(members.T @ embedded)
    centres = unit_length(_PROXY_MOMENTUM * state.centres + (1 - _PROXY_MOMENTUM) * seen)
    return State(weights, optimiser, centres), value
