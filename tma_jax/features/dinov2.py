"""facebook/dinov2-small (Oquab et al., 2023) in JAX, pooled in horizontal stripes.

Its weights are under the Apache-2.0 licence.
"""

import functools
import hashlib
import os
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

from tma_jax.errors import InputError
from tma_jax.numerics.compiled import precise_jit
from tma_jax.numerics.half import half_product, has_half_products
from tma_jax.numerics.proximal import unit_length
from tma_jax.numerics.sharding import over_devices

IMAGE_SIZE = (224, 84)
WIDTH_PER_STRIPE = 2304
_REPOSITORY, _FILE = "facebook/dinov2-small", "model.safetensors"
# Stored models and cached features name only "dinov2", so the weights may never vary.
_REVISION = "ed25f3a31f01632728cabb09d1542f84ab7b0056"
_SHA256 = "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1"
PATCH, BLOCKS, WIDTH, _HEADS = 14, 12, 384, 6
_BLOCK_LENGTH = 0.6  # balances the six blocks against LOMO when the two are joined
PIXEL_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
_PIXEL_SCALE = np.array([0.229, 0.224, 0.225], np.float32)
Weights = dict[str, jax.Array]


@functools.cache
def load_weights() -> Weights:
    """From the folder in TMA_DINOV2 if that is set, else from the Hugging Face hub."""
    try:
        import huggingface_hub
        import safetensors.numpy
    except ImportError as error:
        raise InputError(
            "DINOv2 features need the dinov2 extra: in the checkout, pip install '.[dinov2]'."
        ) from error
    try:
        folder = os.environ.get("TMA_DINOV2")
        file = (
            Path(folder, _FILE)
            if folder
            else huggingface_hub.hf_hub_download(_REPOSITORY, _FILE, revision=_REVISION)
        )
        content = Path(file).read_bytes()
    except Exception as error:  # The hub's client has no common base for its network errors.
        raise InputError(
            f"Cannot get the DINOv2 weights ({type(error).__name__}). Download {_FILE} from "
            f"https://huggingface.co/{_REPOSITORY} and set TMA_DINOV2 to its folder."
        ) from error
    if hashlib.sha256(content).hexdigest() != _SHA256:
        # In the hub's cache the file is a link, which would be made again to the same bad copy.
        again = "download it again" if folder else "repeat the command, which downloads it again"
        raise InputError(
            f"{Path(file).resolve()} is not the {_FILE} of {_REPOSITORY}. Delete it and {again}."
        )
    return {name: jnp.asarray(array) for name, array in safetensors.numpy.load(content).items()}


def _bicubic(source: int, target: int) -> np.ndarray:
    """The resampling matrix the network was trained with: a = -0.75 and no antialiasing."""
    centres = (np.arange(target) + 0.5) * source / target - 0.5
    taps = np.floor(centres)[:, None] + np.arange(-1, 3)
    x = np.abs(taps - centres[:, None])
    weights = np.where(x <= 1, (1.25 * x - 2.25) * x * x + 1, -0.75 * (((x - 5) * x + 8) * x - 4))
    matrix = np.zeros((target, source), np.float32)
    np.add.at(matrix, (np.arange(target)[:, None], taps.clip(0, source - 1).astype(int)), weights)
    return matrix


def norm(weights: Weights, name: str, tokens: jax.Array) -> jax.Array:
    standard = jax.nn.standardize(tokens, variance=tokens.var(axis=-1, keepdims=True), epsilon=1e-6)
    return standard * weights[f"{name}.weight"] + weights[f"{name}.bias"]


def embed(weights: Weights, images: jax.Array) -> jax.Array:
    """(n, 1 + patches, 384): the class token, then the patches row by row."""
    pixels = (images.astype(jnp.float32) / 255 - PIXEL_MEAN) / _PIXEL_SCALE
    grid = images.shape[1] // PATCH, images.shape[2] // PATCH
    patches = pixels.reshape(len(images), grid[0], PATCH, grid[1], PATCH, 3)
    name = "embeddings.patch_embeddings.projection"
    tokens = jnp.einsum("nayBxc,dcyx->naBd", patches, weights[f"{name}.weight"])
    positions = weights["embeddings.position_embeddings"][0]
    side, width = round((len(positions) - 1) ** 0.5), positions.shape[1]
    down, across = (_bicubic(side, size) for size in grid)
    tokens += weights[f"{name}.bias"] + jnp.einsum(
        "ay,bx,yxd->abd", down, across, positions[1:].reshape(side, side, width)
    )
    first = jnp.tile(weights["embeddings.cls_token"] + positions[0], (len(images), 1, 1))
    return jnp.concatenate([first, tokens.reshape(len(images), -1, width)], axis=1)


def block(weights: Weights, number: int, tokens: jax.Array, half: bool = False) -> jax.Array:
    """Block `number`, from 0. With `half`, the large products take their inputs in bfloat16."""
    name, (count, length, width) = f"encoder.layer.{number}", tokens.shape

    def linear(layer: str, inputs: jax.Array) -> jax.Array:
        matrix = weights[f"{name}.{layer}.weight"].T
        product = half_product(inputs, matrix) if half else inputs @ matrix
        return product + weights[f"{name}.{layer}.bias"]

    rows = tokens.reshape(-1, width)
    normal = norm(weights, f"{name}.norm1", rows)
    query, key, value = (
        linear(f"attention.attention.{role}", normal)
        .reshape(count, length, _HEADS, -1)
        .swapaxes(1, 2)
        for role in ("query", "key", "value")
    )
    # Written out, attention and GELU are faster on a CPU than jax.nn's.
    shares = jax.nn.softmax((query / (width // _HEADS) ** 0.5) @ key.swapaxes(2, 3))
    attended = (shares @ value).swapaxes(1, 2).reshape(rows.shape)
    rows += weights[f"{name}.layer_scale1.lambda1"] * linear("attention.output.dense", attended)
    hidden = linear("mlp.fc1", norm(weights, f"{name}.norm2", rows))
    hidden *= (1 + jax.lax.erf(hidden / 2**0.5)) / 2
    rows += weights[f"{name}.layer_scale2.lambda1"] * linear("mlp.fc2", hidden)
    return rows.reshape(tokens.shape)


@functools.partial(precise_jit, static_argnames=("count", "half"))
def stripes(weights: Weights, images: jax.Array, count: int = 8, half: bool = False) -> jax.Array:
    """(n, 6, count, 384): stripe means of the normed patch tokens of blocks 2, 4, ..., 12."""
    tokens, pooled = embed(weights, images), []
    for number in range(BLOCKS):
        tokens = block(weights, number, tokens, half)
        if number % 2:
            patches = norm(weights, "layernorm", tokens)[:, 1:]
            pooled.append(patches.reshape(len(images), count, -1, tokens.shape[-1]).mean(2))
    return jnp.stack(pooled, axis=1)


def _half() -> bool:
    """On accelerators only, so that all CPUs give the same features."""
    return jax.default_backend() != "cpu" and has_half_products()


def describe(weights: Weights, images: jax.Array, count: int, half: bool) -> jax.Array:
    pooled = stripes(weights, images, count, half)
    per_block = unit_length(pooled.reshape(*pooled.shape[:2], -1))
    return _BLOCK_LENGTH * per_block.reshape(len(images), -1)


def dinov2(images: np.ndarray, count: int) -> jax.Array:
    """Descriptors of (n, height, width, 3) uint8 images, in `count` stripes."""
    return over_devices(describe, load_weights(), images, count=count, half=_half())
