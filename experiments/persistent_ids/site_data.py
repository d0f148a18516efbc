"""Sites to link: tracks with their true people, written as the deliveries that a user brings."""

import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from tma_jax.benchmark.made_tracks import with_short_tracks
from tma_jax.data import Samples, draw_scene, read_samples
from tma_jax.data.tables import write_table
from tma_jax.data.tracks import frames_in_order

# Market-1501's further training people are left for choosing settings.
FITTED_PEOPLE = 650
_MARKET_START, _MARKET_RATE = 1.4e9, 25


class Track(NamedTuple):
    camera: str
    name: str
    person: str
    files: Sequence[Path]
    times: np.ndarray | None = None
    vectors: np.ndarray | None = None


Site = list[Track]


def write_delivery(tracks: Site, path: Path) -> Path:
    """As a manifest."""
    width = 0 if tracks[0].vectors is None else tracks[0].vectors.shape[1]
    rows = (
        [file, track.camera, track.name]
        + ["" if track.times is None else f"{track.times[frame]:.2f}"]
        + ([] if track.vectors is None else track.vectors[frame].round(4).tolist())
        for track in tracks
        for frame, file in enumerate(track.files)
    )
    write_table(path, ["path", "camera", "track", "time", *(f"f{n}" for n in range(width))], rows)
    return path


def in_deliveries(site: Site, count: int) -> list[Site]:
    """Equal parts, in the site's order."""
    return [[site[n] for n in part] for part in np.array_split(np.arange(len(site)), count)]


def market_seconds(samples: Samples) -> np.ndarray:
    """Each camera's sequences are laid end to end, at 25 frames per second."""
    found = [re.search(r"_c\d+s(\d+)_(\d+)_", name).groups() for name in samples.names]
    sequences, frames = np.array(found, int).T
    seconds = np.zeros(len(samples))
    for camera in np.unique(samples.cameras):
        start = 0
        for sequence in np.unique(sequences[samples.cameras == camera]):
            own = (samples.cameras == camera) & (sequences == sequence)
            seconds[own] = _MARKET_START + (start + frames[own]) / _MARKET_RATE
            start += frames[own].max()
    return seconds


def market(folder: Path, part: str = "gallery") -> Site:
    """In the order of time. The tracks are made from the labels."""
    samples = read_samples(folder.resolve())
    samples = samples.take((samples.parts == part) & ~np.isin(samples.identities, ["", "0000"]))
    seconds, tracks = market_seconds(samples), with_short_tracks(samples).track_numbers()
    site = [
        Track(
            samples.cameras[rows[0]],
            str(rows[0]),
            samples.identities[rows[0]],
            list(map(Path, samples.paths[rows])),
            seconds[rows],
        )
        for rows in frames_in_order(tracks, seconds)
    ]
    return sorted(site, key=lambda track: track.times[0])


def some_people(site: Site, count: int, seed: int) -> Site:
    everyone = sorted({track.person for track in site})
    chosen = set(np.random.default_rng(seed).permutation(everyone)[:count])
    return [track for track in site if track.person in chosen]


def without_times(site: Site) -> Site:
    return [track._replace(times=None) for track in site]


def with_shifted_clocks(site: Site, seconds: float = 1800) -> Site:
    rng, cameras = np.random.default_rng(0), sorted({track.camera for track in site})
    shifts = dict(zip(cameras, rng.uniform(-seconds, seconds, len(cameras)), strict=True))
    return [track._replace(times=track.times + shifts[track.camera]) for track in site]


def with_shuffled_times(site: Site) -> Site:
    """Each track starts when another did, and is too brief to overlap any."""
    starts = np.random.default_rng(0).permutation([track.times[0] for track in site])
    return [
        track._replace(times=np.full(len(track.files), start + 0.01 * (number % 4)))
        for number, (track, start) in enumerate(zip(site, starts, strict=True))
    ]


def ward_days(folder: Path, seed: int = 7919) -> tuple[Site, Site]:
    """Two days of tracks of six consecutive frames, without times.

    A pass in front of a camera is missed, or gives one track or two. Every fifth person comes
    only on the second day, and so do 15% of the others' tracks.
    """
    files = sorted(folder.resolve().glob("*.png"))  # Named by person, camera and frame.
    passes = [list(frames) for _, frames in itertools.groupby(files, lambda file: file.stem[:8])]
    newcomers = sorted({file.stem[:4] for file in files})[::5]
    rng, names, days = np.random.default_rng(seed), itertools.count(1000), ([], [])
    for frames in (passes[number] for number in rng.permutation(len(passes))):
        if rng.random() < 0.15:
            continue
        person, camera, middle = frames[0].stem[:4], frames[0].stem[4:8], -(-len(frames) // 2)
        for start, end in [(0, middle), (middle, None)][: 1 + (rng.random() < 0.5)]:
            day = days[person in newcomers or rng.random() < 0.15]
            day.append(Track(f"cam{camera}", str(next(names)), person, frames[start:end][:6]))
    return days


def _pictures(folder: Path, images: np.ndarray) -> list[Path]:
    folder.mkdir(parents=True)
    for number, image in enumerate(images):
        Image.fromarray(image).save(folder / f"{number}.png")
    return [folder / f"{number}.png" for number in range(len(images))]


def vectors(people: Sequence[int], folder: Path, shift: float = 0.0) -> Site:
    """A track for each entry. A person is a standard normal vector of 64 values, and each track
    and each of its 3 frames adds noise of 0.5. The later half of the tracks share a `shift`."""
    rng, site = np.random.default_rng(len(people)), []
    looks, light = rng.normal(size=(max(people) + 1, 64)), shift * rng.normal(size=64)
    for number, person in enumerate(people):
        frames = looks[person] + rng.normal(size=64) / 2 + rng.normal(size=(3, 64)) / 2
        frames += light * (2 * number >= len(people))
        files = _pictures(folder / str(number), rng.integers(256, size=(3, 4, 4, 3), dtype="u1"))
        site.append(Track(f"cam{number % 2}", str(number), str(person), files, None, frames))
    return site


def drawn(people: int, tracks_each: int, folder: Path) -> Site:
    scene = draw_scene(people, cameras=1, shots=4 * tracks_each, time=0.3, seed=5)
    return [
        Track("cam", str(n), str(n // tracks_each), _pictures(folder / str(n), frames))
        for n, frames in enumerate(np.split(scene.images, people * tracks_each))
    ]


def generated(folder: Path) -> Iterator[tuple[str, Site, tuple[int, ...]]]:
    """Easy sites of unusual shapes, each with the numbers of deliveries to try."""
    rng = np.random.default_rng(0)
    people = {
        "90 tracks of 40 people": (
            rng.permutation(np.r_[:40, rng.integers(40, size=50)]),
            3,
            9,
            30,
        ),
        "15 regulars, 40 visitors": (np.c_[[range(15)] * 5, np.r_[15:55].reshape(5, 8)].ravel(), 5),
        "a regular, 100 visitors": (rng.permutation(np.r_[[0] * 300, 1:101]), 10),
        "2 tracks of one person": ([0, 0], 2),
    }
    for name, (who, *deliveries) in people.items():
        yield f"Vectors: {name}", vectors(list(who), folder / name), (1, *deliveries)
    who = np.r_[rng.permutation(60) % 20, rng.permutation(60) % 20 + 10].tolist()
    yield "Vectors: other light on day 2", vectors(who, folder / "light", shift=1.5), (2,)
    yield "Drawn: 30 tracks of one person", drawn(1, 30, folder / "one"), (1, 3)
    yield "Drawn: 60 tracks of 60 people", drawn(60, 1, folder / "sixty"), (1, 3)
