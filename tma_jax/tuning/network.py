"""DINOv2 as it is tuned: which weights learn, what is cached for them, and the augmentation."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh

from tma_jax.features import dinov2, tuned
from tma_jax.features.cache import CachedRows, extracted
from tma_jax.features.dinov2 import Weights
from tma_jax.features.extractors import Extractor, extractors
from tma_jax.features.networks import Network
from tma_jax.numerics.compiled import blocks, pad_to
from tma_jax.numerics.sharding import (
    device_mesh,
    map_rows,
    one_ahead,
    over_devices,
    pictures_at_once,
)
from tma_jax.progress import Progress

_SHAPES = ("dinov2", "dinov2_square", "dinov2_wide")
# Dropping patches is the augmentation, and on a CPU it more than halves the cost of a step.
_KEPT_OF_TOKENS, _KEPT_OF_PIXELS, _LARGEST_SHIFT = 0.42, 0.75, 10
# The share of pictures that lose a rectangle, and its least and largest height and width.
_ERASED_SHARE, _LEAST_ERASED, _MOST_ERASED = 0.5, (0.15, 0.3), (0.55, 1.0)


def _shaken(key: jax.Array, image: jax.Array) -> jax.Array:
    flip, shift = jax.random.split(jax.random.fold_in(key, 1))
    image = jnp.where(jax.random.bernoulli(flip), image[:, ::-1], image)
    padded = jnp.pad(image, [(_LARGEST_SHIFT,) * 2] * 2 + [(0, 0)], "edge")
    top, left = jax.random.randint(shift, (2,), 0, 2 * _LARGEST_SHIFT + 1)
    return jax.lax.dynamic_slice(padded, (top, left, 0), image.shape)


def _erased(key: jax.Array, image: jax.Array) -> jax.Array:
    """Random erasing (Zhong et al., 2020), with the colour that the network sees as zero."""
    chance, shape, place = jax.random.split(jax.random.fold_in(key, 2), 3)
    least, most = jnp.array(_LEAST_ERASED), jnp.array(_MOST_ERASED)
    sides = jax.random.uniform(shape, (2,), minval=least, maxval=most)
    corner = jax.random.uniform(place, (2,)) * (1 - sides)
    pixels = (np.indices(image.shape[:2]).transpose(1, 2, 0) + 0.5) / image.shape[:2]
    inside = jnp.all((pixels >= corner) & (pixels < corner + sides), axis=-1, keepdims=True)
    hidden = inside & jax.random.bernoulli(chance, _ERASED_SHARE)
    return jnp.where(hidden, 255 * dinov2.PIXEL_MEAN, image)


def _some_patches(key: jax.Array, tokens: jax.Array, share: float) -> jax.Array:
    """Of one picture: the class token, and that share of each stripe."""
    stripes = tokens[1:].reshape(tuned.STRIPES, -1, dinov2.WIDTH)
    order = jnp.argsort(jax.random.uniform(key, stripes.shape[:2]))
    kept = jnp.take_along_axis(stripes, order[:, : round(share * order.shape[1]), None], axis=1)
    return jnp.concatenate([tokens[:1], kept.reshape(-1, dinov2.WIDTH)])


class Tail(NamedTuple):
    """The network from `first_block` on. It takes rows of tokens, or from block 0, of pixels."""

    size: tuple[int, int]
    first_block: int
    mesh: Mesh | None = None  # over which a batch is shared out

    def learning(self, weights: Weights) -> Weights:
        layers = (f"encoder.layer.{n}." for n in range(self.first_block, dinov2.BLOCKS))
        names = ("layernorm", *layers, *([] if self.first_block else ["embeddings"]))
        return {name: array for name, array in weights.items() if name.startswith(names)}

    def pooled(
        self, weights: Weights, inputs: jax.Array, keys: jax.Array | None = None
    ) -> jax.Array:
        """With a key for each picture, it is augmented."""
        if self.first_block:
            tokens, share = inputs.reshape(len(inputs), -1, dinov2.WIDTH), _KEPT_OF_TOKENS
        else:
            images = inputs.reshape(len(inputs), *self.size, 3)
            if keys is not None:
                images = jax.vmap(_erased)(keys, jax.vmap(_shaken)(keys, images))
            tokens, share = dinov2.embed(weights, images), _KEPT_OF_PIXELS
        if keys is not None:
            tokens = jax.vmap(functools.partial(_some_patches, share=share))(keys, tokens)
        return tuned.pooled(weights, tokens, self.first_block)

    def __call__(self, weights: Weights, key: jax.Array, inputs: jax.Array) -> jax.Array:
        def local(rows: tuple[jax.Array, jax.Array], weights: Weights) -> jax.Array:
            return self.pooled(weights, rows[0], jax.random.wrap_key_data(rows[1]))

        keys = jax.random.key_data(jax.random.split(key, len(inputs)))
        return map_rows(local, (inputs, keys), len(inputs), self.mesh, weights)


def starting_point(descriptor: str, first_block: int) -> tuple[Tail, Weights, np.ndarray | None]:
    """The tail, with the weights and the head of any earlier tuning.

    Of DINOv2's shapes it takes the one nearest to the descriptor's.
    """

    def slant(name: str) -> float:
        height, width = [*extractors(name).values()][-1].size
        return np.log(height / width)

    shape = min(_SHAPES, key=lambda name: abs(slant(name) - slant(descriptor)))
    weights = stock = dinov2.load_weights()
    if isinstance(descriptor, Network) and tuned.is_tuned(descriptor):
        weights = tuned.tuned_weights(descriptor)
    changed = {name: weights[name] for name in stock if weights[name] is not stock[name]}
    # Tokens are cached for the stock blocks only, so no changed block may lie before the tail.
    while not set(changed) <= set(Tail((0, 0), first_block).learning(stock)):
        first_block -= 1
    tail = Tail(extractors(shape)[shape].size, first_block, device_mesh())
    head = np.asarray(weights["axes"]) if "axes" in weights else None
    return tail, tail.learning(stock) | changed, head


def cached_inputs(
    tail: Tail, paths: Sequence[Any], digests: Sequence[str], progress: Progress
) -> CachedRows:
    height, width = tail.size
    extractor = Extractor(tail.size, height * width * 3, np.asarray, "pixels", "u1")
    if tail.first_block:
        function = functools.partial(
            over_devices, tuned.frozen_tokens, dinov2.load_weights(), first_block=tail.first_block
        )
        values = (1 + height * width // dinov2.PATCH**2) * dinov2.WIDTH
        extractor = Extractor(tail.size, values, function, f"block {tail.first_block}", "<f2")
    return extracted("tokens", extractor, paths, digests, progress)


def _plain(weights: Weights, inputs: jax.Array, tail: Tail) -> jax.Array:
    return tail.pooled(weights, inputs)


def pooled_features(
    tail: Tail, weights: Weights, inputs: CachedRows, progress: Progress
) -> np.ndarray:
    size = pictures_at_once()
    started = (
        over_devices(_plain, weights, pad_to(np.asarray(inputs[block]), size), tail=tail)
        for block in progress(blocks(len(inputs), size), "Describing images")
    )
    return np.concatenate([np.asarray(part) for part in one_ahead(started)])[: len(inputs)]
