"""Image files as RGB pixels."""

import io
import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from tma_jax.errors import InputError

MAX_PIXELS = 64_000_000
SUFFIXES = {".bmp", ".gif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}


def open_image(path: str | Path) -> Image.Image:
    """The upright RGB picture in a file."""
    try:
        with (
            warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
            Image.open(path) as stored,
        ):
            if stored.width * stored.height > MAX_PIXELS:
                raise ValueError(f"it has more than the limit of {MAX_PIXELS:,} pixels")
            image = ImageOps.exif_transpose(stored)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"Cannot read the image {path}: {error}") from error
    if image.mode.startswith("I"):  # Pillow would clip 16-bit grey to white.
        image = Image.fromarray((np.asarray(image) // 257).astype(np.uint8))
    if image.has_transparency_data:  # What lies under transparent pixels is arbitrary.
        image = Image.alpha_composite(Image.new("RGBA", image.size, "gray"), image.convert("RGBA"))
    return image.convert("RGB")


def resized(image: Image.Image, size: tuple[int, int]) -> np.ndarray:
    """uint8 pixels at `size` = (height, width)."""
    return np.asarray(image.resize(size[::-1], Image.Resampling.BILINEAR))


def thumbnail(path: str | Path, longest: int) -> bytes:
    """A JPEG that any browser shows, without the file's metadata."""
    image, stream = open_image(path), io.BytesIO()
    image.thumbnail((longest, longest))
    image.save(stream, "JPEG", quality=92, subsampling=0)
    return stream.getvalue()
