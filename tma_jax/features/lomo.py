"""Local Maximal Occurrence (Liao, Hu, Zhu and Li, CVPR 2015): 26,960 values a 128x48 image."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tma_jax.numerics.compiled import precise_jit

IMAGE_SIZE = (128, 48)
WIDTH = 26_960
_CELL, _SCALES, _LEVELS = 5, 3, 8
_SILTP_TAU, _SILTP_RADII = 0.3, (3, 5)
_RETINEX_SIGMAS = (5, 20)


class LomoSettings(NamedTuple):
    surround: float  # share of the log surround that Retinex subtracts
    offset: float  # added to pixels before the logarithm; tames noise in shadows
    stretch: float  # standard deviations either side of the mean that map to [0, 1]
    bin_blur: tuple[float, float, float] | None  # Gaussian width over H, S and V bins
    texture_weight: float


# The published descriptor. Its authors' Retinex exists only as a binary, so that step is ours.
PLAIN = LomoSettings(surround=0.5, offset=1, stretch=2, bin_blur=None, texture_weight=1)
# Ours: neighbouring colour bins share their counts, so a small change of light costs little.
TUNED = LomoSettings(
    surround=0.6, offset=15, stretch=3, bin_blur=(0.4, 0.5, 0.6), texture_weight=0.85
)


def _gaussian(size: int, sigma: float, *, circular: bool = False) -> np.ndarray:
    distance = np.abs(np.arange(size)[:, None] - np.arange(size))
    distance = np.minimum(distance, size - distance) if circular else distance
    return np.exp(-0.5 * (distance / sigma) ** 2).astype(np.float32)


def retinex(channels: jax.Array, settings: LomoSettings) -> jax.Array:
    """Evens out the light of (3, height, width) pixels in 0..255; the result lies in 0..1."""
    pixels = channels + settings.offset

    def log_surround(sigma: float) -> jax.Array:
        down, across = (_gaussian(size, sigma) for size in pixels.shape[1:])
        return jnp.log((down / down.sum(1)[:, None]) @ pixels @ (across / across.sum(0)))

    surround = sum(map(log_surround, _RETINEX_SIGMAS)) / len(_RETINEX_SIGMAS)
    reflectance = jnp.log(pixels) - settings.surround * surround
    # One stretch for all channels: separate ones would erase the colour.
    spread = 2 * settings.stretch * jnp.maximum(reflectance.std(), 1e-2)
    return jnp.clip((reflectance - reflectance.mean()) / spread + 0.5, 0, 1)


def _hsv_levels(rgb: jax.Array) -> jax.Array:
    red, green, blue = rgb
    value = jnp.maximum(jnp.maximum(red, green), blue)
    chroma = value - jnp.minimum(jnp.minimum(red, green), blue)
    # Rounding must not give grey pixels a hue.
    divisor = jnp.where(chroma > 1e-5, chroma, jnp.inf)
    sector = jnp.select(
        [chroma <= 1e-5, value == red, value == green],
        [0.0, (green - blue) / divisor, 2 + (blue - red) / divisor],
        4 + (red - green) / divisor,
    )
    hue = jnp.where(sector < 0, sector + 6, sector) / 6
    hsv = jnp.stack([hue, chroma / jnp.where(value > 0, value, 1), value])
    return jnp.minimum(jnp.floor(hsv * _LEVELS), _LEVELS - 1)


def siltp(grey: jax.Array, radius: int) -> jax.Array:
    """One of 81 codes a pixel: each of four neighbours is alike, darker or brighter."""
    height, width = grey.shape
    padded = jnp.pad(grey, radius, mode="edge")
    code = jnp.zeros(grey.shape, jnp.int32)
    for digit, (down, right) in enumerate([(1, 2), (0, 1), (1, 0), (2, 1)]):
        other = padded[down * radius :][:height, right * radius :][:, :width]
        darker, brighter = other < (1 - _SILTP_TAU) * grey, other > (1 + _SILTP_TAU) * grey
        code += 3**digit * (darker.astype(jnp.int32) + 2 * brighter.astype(jnp.int32))
    return code


def _halve(image: jax.Array) -> jax.Array:
    height, width = (size // 2 * 2 for size in image.shape[-2:])
    rows = image[..., 0:height:2, :] + image[..., 1:height:2, :]
    return (rows[..., 0:width:2] + rows[..., 1:width:2]) / 4


def _row_maxima(codes: jax.Array, bins: int) -> jax.Array:
    """For each row of 10x10 windows, the largest count of each code in any of them."""
    rows, columns = (size // _CELL for size in codes.shape)
    cell = np.arange(rows * _CELL)[:, None] // _CELL * columns + np.arange(columns * _CELL) // _CELL
    slots = (cell * bins).astype(np.int32) + codes[: rows * _CELL, : columns * _CELL]
    counts = jnp.zeros(rows * columns * bins, jnp.uint8).at[slots.ravel()].add(1)
    cells = counts.reshape(rows, columns, bins)
    tall = cells[1:] + cells[:-1]
    return functools.reduce(jnp.maximum, (tall[:, c] + tall[:, c + 1] for c in range(columns - 1)))


def _describe(image: jax.Array, settings: LomoSettings) -> jax.Array:
    channels = image.astype(jnp.float32).transpose(2, 0, 1)
    levels = _hsv_levels(retinex(channels, settings))
    grey = 0.299 * channels[0] + 0.587 * channels[1] + 0.114 * channels[2]
    scales = []
    for _ in range(_SCALES):
        colours = (levels[0] + _LEVELS * levels[1] + _LEVELS**2 * levels[2]).astype(jnp.int32)
        textures = [_row_maxima(siltp(grey, radius), 81) for radius in _SILTP_RADII]
        scales.append([_row_maxima(colours, _LEVELS**3), *textures])
        levels, grey = jnp.floor(_halve(levels)), _halve(grey)
    colour, *textures = (
        jnp.log1p(jnp.concatenate(part).astype(jnp.float32)) for part in zip(*scales, strict=True)
    )
    if settings.bin_blur:
        hue, saturation, value = settings.bin_blur
        plane = np.kron(_gaussian(_LEVELS, saturation), _gaussian(_LEVELS, hue, circular=True))
        colour = _gaussian(_LEVELS, value) @ (colour.reshape(-1, _LEVELS, _LEVELS**2) @ plane)
    weighted = [(colour, 1.0), *((texture, settings.texture_weight) for texture in textures)]
    return jnp.concatenate(
        [w * part.ravel() / jnp.linalg.norm(part.ravel()) for part, w in weighted]
    )


@functools.partial(precise_jit, static_argnames="settings")
def lomo(images: jax.Array, settings: LomoSettings = TUNED) -> jax.Array:
    """Descriptors of (n, 128, any, 3) uint8 images: HSV, then SILTP at radius 3 and at 5."""
    return jax.vmap(functools.partial(_describe, settings=settings))(images)
