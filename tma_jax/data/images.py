"""Image files as RGB pixels."""

import contextlib
import io
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from tma_jax.errors import InputError
from tma_jax.files import user_path

MAX_PIXELS = 64_000_000
_WHITES, _HEADERS_READ = (1, 255, 4095, 65_535), 100
SUFFIXES = {".bmp", ".gif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}


def _is_deep(image: Image.Image) -> bool:
    return image.mode.startswith(("I", "F"))


def _in_8_bits(image: Image.Image) -> Image.Image:
    """Pillow would clip deep grey. The white is the first usual one that no pixel exceeds, so that
    a dark picture stays dark."""
    values = np.nan_to_num(np.asarray(image, np.float64), posinf=0, neginf=0)
    values -= min(values.min(), 0)
    white = next((white for white in _WHITES if values.max() <= white * 1.05), values.max())
    return Image.fromarray((255 * values / white).round().clip(max=255).astype(np.uint8))


def any_deep(paths: np.ndarray) -> bool:
    """Whether some of a sample of the pictures have over 8 bits. Only their headers are read."""
    for path in paths[:: len(paths) // _HEADERS_READ + 1]:
        with (
            contextlib.suppress(Exception),
            warnings.catch_warnings(action="ignore"),
            Image.open(path) as image,
        ):
            if _is_deep(image):
                return True
    return False


def open_image(path: str | Path) -> Image.Image:
    """The upright RGB picture in a file."""
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(str(user_path(path))) as stored:
            if stored.width * stored.height > MAX_PIXELS:
                raise ValueError(f"it has more than the limit of {MAX_PIXELS:,} pixels")
            image = stored.copy()
            with contextlib.suppress(Exception):  # Malformed EXIF does no harm to the pixels.
                image = ImageOps.exif_transpose(stored)
    except Exception as error:  # A damaged file can fail anywhere in a decoder.
        raise InputError(f"Cannot read the image {path}: {error}") from error
    image = _in_8_bits(image) if _is_deep(image) else image
    if image.has_transparency_data:  # What lies under transparent pixels is arbitrary.
        image = Image.alpha_composite(Image.new("RGBA", image.size, "gray"), image.convert("RGBA"))
    return image.convert("RGB")


def resized(image: Image.Image, size: tuple[int, int]) -> np.ndarray:
    """uint8 pixels at `size` = (height, width)."""
    return np.asarray(image.resize(size[::-1], Image.Resampling.BILINEAR))


def jpeg(image: Image.Image, quality: int) -> bytes:
    stream = io.BytesIO()
    image.save(stream, "JPEG", quality=quality, subsampling=0, optimize=True)
    return stream.getvalue()


def thumbnail(path: str | Path, longest: int, quality: int = 92) -> bytes:
    """A JPEG that any browser shows, without the file's metadata."""
    image = open_image(path)
    image.thumbnail((longest, longest))
    return jpeg(image, quality)


def strip(paths: Sequence[Path], height: int) -> bytes:
    """One JPEG of the pictures side by side."""
    pictures = [ImageOps.contain(open_image(path), (2 * height, height)) for path in paths]
    whole, left = Image.new("RGB", (sum(one.width for one in pictures), height), "white"), 0
    for picture in pictures:
        whole.paste(picture, (left, 0))
        left += picture.width
    return jpeg(whole, 92)
