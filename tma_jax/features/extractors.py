"""The named descriptors. Models store these names, so a name's output may never change."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from tma_jax.data.arrays import as_array
from tma_jax.data.images import resized
from tma_jax.data.samples import checked_features
from tma_jax.errors import InputError, require_choice
from tma_jax.features import dinov2, lomo, networks, tuned
from tma_jax.numerics.compiled import blocks, pad_to
from tma_jax.numerics.sharding import over_devices, pictures_at_once


class Extractor(NamedTuple):
    size: tuple[int, int]
    width: int
    function: Callable[[np.ndarray], Any]
    settings: str  # part of the cache key
    kind: str = "<f4"  # of its values in the cache

    def start(self, pixels: Sequence[np.ndarray]) -> Any:
        """Hands up to `pictures_at_once` images of `size` to the device, and does not wait.

        They are padded to one compiled shape, so the result has spare rows at its end.
        """
        return self.function(pad_to(np.stack(pixels), pictures_at_once()))

    def __call__(self, pixels: Sequence[np.ndarray]) -> np.ndarray:
        return np.asarray(self.start(pixels))[: len(pixels)]


def _lomo(settings: lomo.LomoSettings, size: tuple[int, int] = lomo.IMAGE_SIZE) -> Extractor:
    function = functools.partial(over_devices, lomo.lomo, settings=settings)
    return Extractor(size, lomo.WIDTH, function, f"{settings}")


def _dinov2(size: tuple[int, int], stripes: int) -> Extractor:
    function = functools.partial(dinov2.dinov2, count=stripes)
    settings = f"small, even blocks, {stripes} stripes"
    return Extractor(size, dinov2.WIDTH_PER_STRIPE * stripes, function, settings)


_EXTRACTORS = {
    "lomo": _lomo(lomo.TUNED),
    "lomo_plain": _lomo(lomo.PLAIN),
    "dinov2": _dinov2(dinov2.IMAGE_SIZE, 8),
    "lomo_square": _lomo(lomo.TUNED, (128, 128)),
    "dinov2_square": _dinov2((168, 168), 4),
    "dinov2_wide": _dinov2((112, 224), 4),
}
FEATURES = (
    "lomo",
    "lomo_plain",
    "dinov2",
    "lomo+dinov2",
    "lomo_square",
    "dinov2_square",
    "dinov2_wide",
    "lomo_square+dinov2_square",
)
FEATURES_HELP = (
    f"The descriptor of images: {', '.join(FEATURES)}, FILE.onnx or hf://OWNER/REPO/FILE.onnx."
)
# From pictures, each uint8 RGB at its own size, to one vector each.
Describe = Callable[[list[np.ndarray]], Any]


def resolved(features: str, held: str = "") -> str:
    """Reads an ONNX file's name into its descriptor, and leaves any other as it is.

    `held` is a workspace's descriptor. Naming its network again keeps it, with no download.
    """
    if not networks.names_onnx(features):
        return features
    arguments = features.arguments if isinstance(features, networks.UnreadNetwork) else {}
    if networks.is_held(features, arguments, held):
        return held
    return networks.onnx_features(features, **arguments)


def _run_tuned(descriptor: networks.Network, images: np.ndarray) -> Any:
    return over_devices(tuned.describe, tuned.tuned_weights(descriptor), images)


def extractors(features: str) -> dict[str, Extractor]:
    if isinstance(features := resolved(features), networks.Network):
        about = networks.about(features)
        run = _run_tuned if tuned.is_tuned(features) else networks.run_network
        function = functools.partial(run, features)
        extractor = Extractor(tuple(about["size"]), about["width"], function, features)
        return {features.split()[0]: extractor}
    require_choice("features", features, [*FEATURES, "FILE.onnx"])
    return {name: _EXTRACTORS[name] for name in features.split("+")}


def describe_images(
    images: Sequence[np.ndarray] | np.ndarray, features: str | Describe = "lomo"
) -> np.ndarray:
    """One row of features for each uint8 RGB image, of any size. Nothing is cached.

    `features` is one of `FEATURES`, an ONNX network, or a function from pictures to vectors.
    """
    if callable(features):
        vectors = checked_features(features(list(images)), "The features function")
        if len(vectors) != len(images):
            raise InputError(
                f"The features function gave {len(vectors)} rows for {len(images)} pictures."
            )
        return vectors

    def describe(extractor: Extractor) -> np.ndarray:
        pictures = (Image.fromarray(as_array(image, "images")) for image in images)
        pixels = [resized(picture.convert("RGB"), extractor.size) for picture in pictures]
        return np.concatenate(
            [extractor(pixels[block]) for block in blocks(len(pixels), pictures_at_once())]
        )

    return np.hstack([describe(extractor) for extractor in extractors(features).values()])


def describe_crops(crops: Sequence[Image.Image], features: str) -> np.ndarray:
    """One by one, since a single frame seldom has enough of them to fill a batch."""
    chosen = extractors(features).values()
    rows = ([one.function(resized(crop, one.size)[None]) for one in chosen] for crop in crops)
    return np.array([np.hstack(row)[0] for row in rows], np.float32)
