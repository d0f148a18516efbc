"""Generated pedestrians, seen by cameras whose lighting drifts. No real person is shown."""

import colorsys
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from tma_jax.files import user_path

_WIDTH, _HEIGHT, _SUPERSAMPLE = 48, 128, 2
_SKINS = [(236, 196, 164), (205, 155, 115), (150, 104, 72), (98, 66, 48)]
_HAIRS = [(28, 24, 22), (84, 56, 34), (190, 160, 96), (160, 160, 160)]
_SHADE = 35
Colour = tuple[int, ...]


class Scene(NamedTuple):
    images: np.ndarray  # (n, 128, 48, 3) uint8
    identities: np.ndarray
    cameras: np.ndarray

    def save(self, folder: str | Path) -> None:
        """Writes one sub-folder per camera, with the identity first in each file name."""
        for index, (image, person, camera) in enumerate(zip(*self, strict=True)):
            path = user_path(folder) / camera / f"{person:05d}_{index:05d}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(path)

    def save_tracks(self, folder: str | Path, frames: int, seed: int = 0) -> dict[tuple, int]:
        """Writes each run of `frames` images as a track, numbered from 1 in each camera as by a
        tracker. Returns the identity of each (camera, track)."""
        folder = user_path(folder)
        truth: dict[tuple, int] = {}
        for start in np.random.default_rng(seed).permutation(len(self.images) // frames) * frames:
            camera = str(self.cameras[start])
            track = 1 + sum(seen_by == camera for seen_by, _ in truth)
            truth[camera, str(track)] = int(self.identities[start])
            Path(folder, camera, str(track)).mkdir(parents=True, exist_ok=True)
            for time, image in enumerate(self.images[start : start + frames], track * frames):
                Image.fromarray(image).save(Path(folder, camera, str(track), f"{time:06d}.png"))
        return truth


class _Person(NamedTuple):
    skin: Colour
    hair: Colour
    shirt: Colour
    trim: Colour
    trousers: Colour
    pattern: int
    shorts: bool
    girth: float


def _cloth(rng: np.random.Generator, brightest: float) -> Colour:
    hue = (rng.integers(8) + rng.normal(0, 0.12)) / 8 % 1
    rgb = colorsys.hsv_to_rgb(hue, rng.uniform(0.25, 0.8), rng.uniform(0.35, brightest))
    return tuple(int(255 * channel) for channel in rgb)


def _person(rng: np.random.Generator) -> _Person:
    return _Person(
        skin=_SKINS[rng.integers(len(_SKINS))],
        hair=_HAIRS[rng.integers(len(_HAIRS))],
        shirt=_cloth(rng, 0.9),
        trim=_cloth(rng, 0.9),
        trousers=_cloth(rng, 0.65),
        pattern=int(rng.integers(4)),
        shorts=bool(rng.random() < 0.25),
        girth=rng.uniform(8, 11),
    )


def _draw(person: _Person, rng: np.random.Generator) -> np.ndarray:
    wall = tuple(int(value) for value in rng.uniform(110, 160) + rng.normal(0, 4, 3))
    image = Image.new("RGB", (_WIDTH * _SUPERSAMPLE, _HEIGHT * _SUPERSAMPLE), wall)
    pen = ImageDraw.Draw(image)
    middle, top = _WIDTH / 2 + rng.normal(0, 2), rng.normal(0, 2)
    half, stride = person.girth * rng.uniform(0.85, 1.1), rng.uniform(0, 7)

    def points(*values: float) -> list[float]:
        return [_SUPERSAMPLE * (v + (top if i % 2 else middle)) for i, v in enumerate(values)]

    for side in (-1, 1):
        hip, foot = side * half / 2, side * (half / 2 + stride)
        pen.line(points(hip, 66, foot, 118), person.skin, 12)
        hem = ((hip + foot) / 2, 92) if person.shorts else (foot, 117)
        pen.line(points(hip, 64, *hem), person.trousers, int(half * 1.9))
        pen.ellipse(points(foot - 5, 116, foot + 5, 122), (35, 32, 30))
        hand = side * (half + 2 + stride / 2)
        pen.line(points(side * half, 27, hand, 62), person.shirt, 11)
        pen.ellipse(points(hand - 2.5, 61, hand + 2.5, 68), person.skin)
    pen.rounded_rectangle(points(-half, 24, half, 67), 8, person.shirt)
    stripes = [(-half, y, half, y + 3) for y in range(30, 64, 8)]
    for box in ([], stripes, [(-3, 25, 3, 66)], [(-half, 36, half, 48)])[person.pattern]:
        pen.rectangle(points(*box), person.trim)
    pen.ellipse(points(-6.5, 5, 6.5, 20), person.hair)
    pen.ellipse(points(-5.5, 10, 5.5, 24), person.skin)
    return np.asarray(image.reduce(_SUPERSAMPLE)) / 255


def _light(pixels: np.ndarray, camera: int, time: float, rng: np.random.Generator) -> np.ndarray:
    # As time passes, one camera turns to evening sun and the next to a cold street lamp.
    cast = np.array([0.3, 0.0, -0.4]) * (-1) ** camera * (0.15 + time)
    shade = np.linspace(-1, 1, _HEIGHT)[:, None, None] * rng.normal(0.3 * time, 0.08)
    gain = np.exp(cast + shade + rng.normal(0, 0.03, 3) + rng.normal(0, 0.08))
    lit = (pixels * gain).clip(0, 1) ** (1 + 0.15 * (camera % 3))
    return (255 * (lit + rng.normal(0, 0.015, pixels.shape))).clip(0, 255).astype(np.uint8)


def draw_look_alikes(people: range, *, outfits: int, shots: int, time: float, seed: int) -> Scene:
    """Under three cameras. They share a few outfits, in slightly different shades."""
    views = []
    for identity in people:
        rng, outfit = np.random.default_rng([seed, identity]), identity % outfits
        person = _person(np.random.default_rng([seed, outfit]))
        shades = np.array([person.shirt, person.trousers]) + rng.normal(0, _SHADE, (2, 3))
        shirt, trousers = map(tuple, shades.clip(0, 255).astype(int).tolist())
        person = person._replace(shirt=shirt, trousers=trousers, girth=rng.uniform(8, 11))
        rng = np.random.default_rng([seed, identity, round(100 * time)])
        for camera in np.repeat(np.arange(3), shots).tolist():
            image = _light(_draw(person, rng), camera, time, rng)
            views.append((image, identity, f"cam_{chr(ord('a') + camera)}"))
    return Scene(*map(np.array, zip(*views, strict=True)))


def draw_scene(
    people: int,
    *,
    time: float = 0.0,
    first_identity: int = 0,
    cameras: int = 2,
    shots: int = 1,
    seed: int = 0,
) -> Scene:
    """Draws each person `shots` times per camera. The light drifts as `time` goes from 0 to 1."""
    views = []
    for identity in range(first_identity, first_identity + people):
        rng = np.random.default_rng([seed, identity])
        person = _person(rng)
        for camera in np.repeat(np.arange(cameras), shots).tolist():
            image = _light(_draw(person, rng), camera, time, rng)
            views.append((image, identity, f"cam_{chr(ord('a') + camera)}"))
    return Scene(*map(np.array, zip(*views, strict=True)))
