"""The named descriptors. Models store these names, so a name's output may never change."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from tma_jax.data.images import resized
from tma_jax.errors import require_choice
from tma_jax.features import dinov2, lomo
from tma_jax.numerics.compiled import blocks, pad_to

FEATURES = ("lomo", "lomo_plain", "dinov2", "lomo+dinov2")
BATCH = 16


class Extractor(NamedTuple):
    size: tuple[int, int]
    width: int
    function: Callable[[np.ndarray], Any]
    settings: str  # part of the cache key

    def __call__(self, pixels: Sequence[np.ndarray]) -> np.ndarray:
        """Describes up to BATCH images of `size`, always in one compiled shape."""
        return np.asarray(self.function(pad_to(np.stack(pixels), BATCH)))[: len(pixels)]


def _lomo(settings: lomo.LomoSettings) -> Extractor:
    function = functools.partial(lomo.lomo, settings=settings)
    return Extractor(lomo.IMAGE_SIZE, lomo.WIDTH, function, f"{settings}")


_EXTRACTORS = {
    "lomo": _lomo(lomo.TUNED),
    "lomo_plain": _lomo(lomo.PLAIN),
    "dinov2": Extractor(
        dinov2.IMAGE_SIZE, dinov2.WIDTH, dinov2.dinov2, "small, even blocks, 8 stripes"
    ),
}


def extractors(features: str) -> dict[str, Extractor]:
    require_choice("features", features, FEATURES)
    return {name: _EXTRACTORS[name] for name in features.split("+")}


def describe_images(
    images: Sequence[np.ndarray] | np.ndarray, features: str = "lomo"
) -> np.ndarray:
    """One row of features for each uint8 RGB image, of any size. Nothing is cached."""

    def describe(extractor: Extractor) -> np.ndarray:
        pixels = [
            resized(Image.fromarray(image).convert("RGB"), extractor.size) for image in images
        ]
        return np.concatenate([extractor(pixels[block]) for block in blocks(len(pixels), BATCH)])

    return np.hstack([describe(extractor) for extractor in extractors(features).values()])
