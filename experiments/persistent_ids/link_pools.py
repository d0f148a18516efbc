"""The pools of tracks that the linker's weights are fitted on. None holds a test person or WARD."""

import dataclasses
import itertools
from collections.abc import Iterator

import numpy as np

from experiments.common import PAIR, data_folder
from experiments.persistent_ids.site_data import market_seconds
from tma_jax.benchmark.made_tracks import with_short_tracks
from tma_jax.benchmark.protocol import Protocol, plan_trial
from tma_jax.data import Samples, draw_scene, read_samples
from tma_jax.data.pairs import group_sums
from tma_jax.data.samples import codes
from tma_jax.data.tracks import few_frames
from tma_jax.embedding.subspace import grow_subspace
from tma_jax.features import describe_images, sample_features
from tma_jax.progress import progress_bar

# The other training people of Market-1501 are left for choosing the remaining settings.
MARKET_PEOPLE = 500
MARKET_SIZES, LARGE_POOL, GAUSSIAN_POOLS = (6, 12, 20, 30, 50, 80), 200, 130
# People, cameras, frames per track, and tracks per camera.
DRAWN = [(1, 1, 4, 25), (1, 1, 3, 6), (2, 1, 8, 10), (3, 2, 4, 3), (6, 2, 4, 3), (12, 1, 8, 2)]
DRAWN += [(25, 1, 4, 2), (40, 3, 3, 1), (60, 2, 1, 1), (50, 1, 4, 1), (20, 1, 3, 1), (8, 1, 6, 1)]
Pools = Iterator[tuple[str, Samples]]


def _reduced(samples: Samples, rows: np.ndarray, most: int = 256) -> Samples:
    """Linking a small pool uses no more principal components than this."""
    subspace, _ = grow_subspace(None, rows, min(len(rows), most))
    return dataclasses.replace(samples, paths=None, features=subspace.project(rows))


def market_training(folder: str) -> Samples:
    """Its training people, in tracks made from the labels, on 1,024 principal components."""
    samples = read_samples(folder)
    samples = samples.take(samples.parts == "train")
    samples = dataclasses.replace(with_short_tracks(samples), times=market_seconds(samples))
    samples = samples.take(few_frames(samples.track_numbers(), samples.times))
    return _reduced(samples, sample_features(samples, "lomo", progress_bar), 1024)


def as_video(pool: Samples, rng: np.random.Generator) -> Samples:
    """Market-1501's frames are a second apart. Those of a video differ far less, so each of up to
    two images of a track becomes a track of its own, whose frames vary only a little."""
    track = np.unique(pool.track_numbers(), return_inverse=True)[1]
    means = group_sums(pool.features, track) / np.bincount(track)[:, None]
    changes = (pool.features - means[track])[np.bincount(track)[track] > 1]
    first = np.unique(track, return_index=True)[1]
    second = np.setdiff1d(first + 1, [*first, len(track)])
    images = np.sort(np.r_[first, second[rng.random(len(second)) < 0.5]]).repeat(4)
    noise = changes[rng.integers(len(changes), size=len(images))] * np.exp(rng.uniform(-0.7, 0.8))
    video = pool.take(images)
    return dataclasses.replace(video, tracks=images.astype(str), features=video.features + noise)


def distorted(pool: Samples, rng: np.random.Generator) -> Samples:
    """As if from another site: people vary more or less, cameras differ more, or detail is lost.

    Without this, the network learns to recognise Market-1501 instead of learning to link.
    """
    person, rows = codes(pool.identities), pool.features[:, : rng.choice([32, 96, 256, 256])]
    means = (group_sums(rows, person) / np.bincount(person)[:, None])[person]
    rows, strength = means + rng.uniform(0.65, 1.1) * (rows - means), rng.uniform(0, 0.9)
    for camera in np.unique(pool.cameras):
        own, width = pool.cameras == camera, rows.shape[1]
        turn = np.linalg.qr(rng.normal(size=(width, width)))[0]
        rows[own] += strength * (rows[own] @ turn + rows.std(axis=0) * rng.normal(size=width))
    return dataclasses.replace(pool, features=rows.astype(np.float32))


def _one_track_each(pool: Samples) -> np.ndarray:
    tracks = pool.track_numbers()
    return np.isin(tracks, tracks[np.unique(pool.identities, return_index=True)[1]])


def market_pool(pool: Samples, kind: str, rng: np.random.Generator) -> Samples:
    if kind == "timed tracks":
        return pool
    pool = dataclasses.replace(pool, times=None)
    if kind == "images":
        return dataclasses.replace(pool.take(rng.random(len(pool)) < 0.4), tracks=None)
    if kind == "visitors":  # Most come once, and some not at all often.
        regulars = np.isin(pool.identities, rng.choice(pool.identities, rng.integers(3)))
        return pool.take(_one_track_each(pool) | regulars)
    return as_video(pool, rng) if kind == "video" else pool


def market_pools(market: Samples, rng: np.random.Generator) -> Pools:
    people = codes(market.identities)
    kinds = ("timed tracks", "tracks", "video", "video", "images", "visitors")
    shapes = [*itertools.product(MARKET_SIZES, (1, 3, 6), kinds)]
    for count, cameras, kind in [*shapes, *((LARGE_POOL, 6, kind) for kind in kinds[:2])]:
        views = np.unique(market.cameras)
        seen = np.isin(market.cameras, rng.permutation(views)[:cameras]) & (people < MARKET_PEOPLE)
        chosen = seen & np.isin(people, rng.permutation(np.unique(people[seen]))[:count])
        pool = market.take(chosen)
        if count != LARGE_POOL and rng.random() < 0.6:
            pool = distorted(pool, rng)
        pool = market_pool(pool, kind, rng)
        if len(pool) > 2:
            pool = pool if count == LARGE_POOL else _reduced(pool, pool.features)
            yield f"Market-1501, {count} people, {cameras} cameras, {kind}", pool


def single_image_pools() -> Pools:
    for name in PAIR:
        samples = read_samples(data_folder(name))
        train = samples.take(plan_trial(samples, Protocol(), 0, 1).batches[0])
        yield f"{name}, training half", _reduced(train, sample_features(train), 1024)


def drawn_pools() -> Pools:
    for seed, (count, cameras, frames, visits) in enumerate(DRAWN, 100):
        images, people, seen_by = draw_scene(
            count, time=seed % 4 / 5, cameras=cameras, shots=frames * visits, seed=seed
        )
        tracks, blank = (np.arange(len(people)) // frames).astype(str), np.full(len(people), "")
        scene = Samples(blank, people.astype(str), seen_by, blank, tracks=tracks)
        yield (
            f"Drawn, {count} people, {len(set(tracks))} tracks",
            _reduced(scene, describe_images(images)),
        )


def gaussian_pool(rng: np.random.Generator) -> Samples:
    """Users' own embeddings are narrower and cleaner than descriptors of pictures."""
    count, width = rng.choice([4, 6, 10, 15, 25, 40, 60, 100]), rng.choice([24, 48, 128])
    visits = 1 + rng.poisson(rng.choice([0, 0, 0.3, 1.5, 4]), count)
    visits[0] += rng.choice([0, 0, 1, 15, 150])
    who, frames = np.repeat(np.arange(count), visits), rng.choice([1, 2, 4, 6])
    cameras, tracks = (
        rng.integers(rng.choice([1, 3]), size=len(who)),
        np.arange(len(who)).repeat(frames),
    )
    noise = (
        rng.uniform(0.07, 0.26) * width**0.25 * np.exp(rng.normal(0, rng.uniform(0, 0.5), width))
    )
    offsets = rng.normal(size=(3, width)) * rng.uniform(0, 0.5)
    looks = rng.normal(size=(count, width))
    if count > 5 and rng.random() < 0.3:  # Some people look alike.
        looks = 0.8 * looks + rng.normal(size=(5, width))[rng.integers(5, size=count)]
    looks = looks[who] + offsets[cameras]
    looks += rng.normal(size=looks.shape) * noise
    rows = looks[tracks] + rng.normal(size=(len(tracks), width)) * noise * rng.uniform(0.5, 1.6)
    labels = (x.astype(str) for x in (tracks, who[tracks], cameras[tracks], tracks))
    return Samples(*labels, features=rows, tracks=tracks.astype(str))


def training_pools(market: Samples) -> Pools:
    rng = np.random.default_rng(0)
    yield from market_pools(market, rng)
    yield from single_image_pools()
    yield from drawn_pools()
    for pool in (gaussian_pool(rng) for _ in range(GAUSSIAN_POOLS)):
        people, tracks = len(set(pool.identities)), len(set(pool.tracks))
        yield f"Gaussian, {people} people, {tracks} tracks", pool
