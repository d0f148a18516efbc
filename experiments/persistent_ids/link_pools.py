"""Pools of tracklets in the shapes that sites have, to fit the linker's weights on."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tma_jax.data import Samples, draw_scene
from tma_jax.data.pairs import group_sums
from tma_jax.data.samples import codes
from tma_jax.data.tracks import overlapping, spans
from tma_jax.linking.gallery import Site
from tma_jax.linking.metric import Scatter
from tma_jax.linking.tracklets import Pairs, Tracklets

PHOTO, NO_WINDOW = -1, -1
Random = np.random.Generator


class Pool(NamedTuple):
    """One entry for each crop."""

    vectors: np.ndarray
    people: np.ndarray
    cameras: np.ndarray  # PHOTO marks an enrolled one
    tracks: np.ndarray
    times: np.ndarray
    deliveries: np.ndarray
    windows: np.ndarray  # in which the first stage has found who is who, or NO_WINDOW

    @classmethod
    def of(cls, vectors, people, cameras, tracks, times=None) -> "Pool":
        size = len(vectors)
        times = np.full(size, np.nan) if times is None else times
        labels = map(codes, (people, cameras, tracks))
        deliveries, windows = np.zeros(size, int), np.full(size, NO_WINDOW)
        return cls(vectors.astype("f4"), *labels, times, deliveries, windows)

    @classmethod
    def of_samples(cls, vectors: np.ndarray, samples: Samples) -> "Pool":
        tracks = samples.track_numbers()
        return cls.of(vectors, samples.identities, samples.cameras, tracks, samples.times)

    def take(self, index: np.ndarray) -> "Pool":
        return Pool._make(column[index] for column in self)

    def means(self, labels: np.ndarray) -> np.ndarray:
        """For each crop, the mean vector of those with its label."""
        labels = codes(labels)
        return (group_sums(self.vectors, labels) / np.bincount(labels)[:, None])[labels]

    def changes(self) -> np.ndarray:
        """How the crops of the longer tracks differ from their means."""
        tracks = codes(self.tracks)
        return (self.vectors - self.means(tracks))[np.bincount(tracks)[tracks] > 1]

    def site(self, pretrained: bool) -> "Labelled":
        """As a workspace would see it."""
        _, firsts, tracklet = np.unique(self.tracks, return_index=True, return_inverse=True)
        vectors, each = self.vectors.astype("f4"), self.take(firsts)
        _, starts, ends = spans(tracklet, self.times)
        columns = codes(each.cameras), codes(each.deliveries), (starts + ends) / 2
        named = each.cameras == PHOTO
        # One name, or one local person, is one group from the start.
        loose = np.where(named | (each.windows != NO_WINDOW), -1, np.arange(len(firsts)))
        labels = np.c_[each.people, each.windows, loose]
        _, leaders, start = np.unique(labels, axis=0, return_index=True, return_inverse=True)
        apart = [_seen_at_once(each, starts, ends), _kept_apart(each.windows, leaders)]
        pairs = np.vstack(apart)
        site = Site(
            Tracklets.of(vectors, tracklet, *columns),
            Scatter.within(vectors, tracklet),
            Pairs(pairs, np.ones(len(pairs))),
            named[:, None],
            pretrained,
        )
        early = _ranks(tracklet) <= tracklet % 3
        glimpses = Tracklets.of(vectors[early], tracklet[early], *columns)
        return Labelled(site, codes(each.people), start, glimpses)


class Labelled(NamedTuple):
    site: Site
    people: np.ndarray  # (tracklets,)
    start: np.ndarray  # (tracklets,): the groups before linking
    glimpses: Tracklets  # with only the first few crops, on which a stream has to decide


class Source(NamedTuple):
    share: float  # of the pools
    parts: Sequence[Pool]  # a pool draws from one; without any, its vectors are Gaussian
    pretrained: bool


def _seen_at_once(each: Pool, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    if not len(timed := np.flatnonzero(np.isfinite(starts))):
        return np.zeros((0, 2), int)
    first, second = timed[overlapping(starts[timed], ends[timed])].T
    apart = (each.cameras[first] == each.cameras[second]) & (
        each.people[first] != each.people[second]
    )
    return np.c_[first, second][apart]


def _kept_apart(windows: np.ndarray, leaders: np.ndarray) -> np.ndarray:
    weighed = leaders[windows[leaders] != NO_WINDOW]
    return weighed[np.argwhere(np.triu(windows[weighed, None] == windows[weighed], 1))]


def _ranks(tracks: np.ndarray) -> np.ndarray:
    """Each crop's place in its track."""
    order = np.argsort(tracks, kind="stable")
    return np.argsort(order) - np.searchsorted(tracks[order], tracks)


def _between(rng: Random, low: float, high: float) -> float:
    return np.exp(rng.uniform(np.log(low), np.log(high)))


def _like(rng: Random, rows: np.ndarray, count: int) -> np.ndarray:
    """Random vectors that vary as these rows do."""
    mixed = rows[rng.integers(len(rows), size=(4, count))]
    return (mixed[0] + mixed[1] - mixed[2] - mixed[3]) / 2


def drawn_people(count: int, tracks: int, frames: int, **scene: Any) -> tuple[np.ndarray, ...]:
    """Pictures, people, cameras and tracks: so many of each person in each of two cameras."""
    images, people, cameras = draw_scene(count, shots=frames * tracks, **scene)
    return images, people, cameras, np.arange(len(people)) // frames


def gaussian_people(rng: Random, count: int) -> Pool:
    """Users' own embeddings are narrower and cleaner than descriptors of pictures."""
    width = rng.choice([16, 32, 64, 64, 128, 256])
    visits = 1 + rng.poisson(_between(rng, 0.7, 6) + _between(rng, 1, 30) / count, count)
    who, looks = np.arange(count).repeat(visits), rng.normal(size=(count, width))
    own = 1.0  # How far apart the most similar people are.
    if rng.random() < 0.4:  # Some people look alike.
        own, kinds = rng.uniform(0.45, 0.85), rng.integers(2, 12)
        shared = rng.normal(size=(kinds, width))[rng.integers(kinds, size=count)]
        looks = own * looks + (1 - own**2) ** 0.5 * shared
    cameras, tracks = rng.integers(3, size=len(who)), np.arange(len(who)).repeat(rng.integers(1, 7))
    noise = own * rng.uniform(0.06, 0.25) * width**0.25
    noise *= rng.lognormal(0, rng.uniform(0, 0.5), width)
    looks = looks[who] + rng.normal(0, rng.uniform(0, 0.4), (3, width))[cameras]
    looks += rng.normal(size=looks.shape) * noise
    rows = looks[tracks] + rng.normal(size=(len(tracks), width)) * noise * _between(rng, 0.3, 1.4)
    if rng.random() < 0.3:  # Light moves simple features far, in a few directions.
        light = (
            rng.normal(size=(len(rows), 3)) + rng.uniform() * rng.normal(size=(len(who), 3))[tracks]
        )
        rows += light @ rng.normal(size=(3, width)) * _between(rng, 0.2, 1.2)
    # A network's outputs share an offset, and some of its directions are much stronger.
    rows += rng.choice([0, 0, 0.7, 1.5, 4]) * rng.normal(size=width)
    rows *= np.arange(1, width + 1) ** -rng.choice([0, 0, 0.3, 0.5])
    return Pool.of(rows, who[tracks], cameras[tracks], tracks)


def distorted(pool: Pool, rng: Random) -> Pool:
    """As if from another site. Without this, the model would learn to recognise Market-1501."""
    means, width = pool.means(pool.people), pool.vectors.shape[1]
    # A better descriptor brings one person's pictures closer, and keeps the look-alikes.
    rows = means + rng.uniform(0.4, 1.15) * (pool.vectors - means)
    strength, offsets = rng.uniform(0, 0.7), _like(rng, rows, pool.cameras.max() + 2)
    poses = rng.normal(size=(pool.tracks.max() + 1, 4))[pool.tracks] * rng.uniform(0, 0.3)
    shift = rng.uniform(0, 1.2)
    for camera in np.unique(pool.cameras):
        own = pool.cameras == camera
        rows[own] += strength * rows[own][:, rng.permutation(width)] + shift * offsets[camera]
        rows[own] += poses[own] @ _like(rng, pool.vectors, 4)
    return pool._replace(vectors=rows + rng.uniform(0, 1.5) * offsets[-1])


def once_per_camera(pool: Pool, _: Random) -> Pool:
    passes = pool.people * (pool.cameras.max() + 1) + pool.cameras
    return pool.take(np.isin(pool.tracks, pool.tracks[np.unique(passes, return_index=True)[1]]))


def as_video(pool: Pool, changes: np.ndarray, rng: Random) -> Pool:
    """Market-1501's frames are a second apart, and a video's differ far less. So each of up to two
    images of a track becomes a track of its own, whose frames vary by a little of `changes`."""
    pool = once_per_camera(pool, rng) if rng.random() < 0.5 else pool
    means = pool.means(pool.tracks)
    pool = pool._replace(vectors=means + rng.uniform(0.4, 1) * (pool.vectors - means))
    images = np.flatnonzero(_ranks(pool.tracks) <= (rng.random(len(pool.tracks)) < 0.5))
    frames = rng.integers(4, 9)
    noise, steps = _like(rng, changes, 2 * frames * len(images)).reshape(2, len(images), frames, -1)
    walk = steps.cumsum(axis=1) / frames**0.5 * 2
    drifting = rng.uniform()
    noise = (1 - drifting) ** 0.5 * noise + drifting**0.5 * (walk - walk.mean(1, keepdims=True))
    video, noise = pool.take(images.repeat(frames)), np.vstack(noise) * _between(rng, 0.3, 1.8)
    return video._replace(tracks=images.repeat(frames), vectors=video.vectors + noise)


def with_regulars(pool: Pool, rng: Random) -> Pool:
    """A few people come up to hundreds of times. Each visit varies one of their tracks."""
    tracks, means = codes(pool.tracks), pool.means(pool.people)
    firsts = np.unique(tracks, return_index=True)[1]
    varying = (pool.means(tracks) - means)[firsts]
    regulars = rng.permutation(np.unique(pool.people))[: rng.choice([1, 3, 8, 20])]
    visits = rng.choice(np.flatnonzero(np.isin(pool.people[firsts], regulars)), _visit_count(rng))
    visit, rows = np.nonzero(visits[:, None] == tracks)
    kept = rng.uniform(0, 0.5)  # of the track that it varies
    shifts = (kept - 1) * varying[visits] + (1 - kept**2) ** 0.5 * _like(rng, varying, len(visits))
    more = pool.take(rows)
    more = more._replace(vectors=more.vectors + shifts[visit], tracks=len(firsts) + visit)
    both = Pool._make(map(np.concatenate, zip(pool._replace(tracks=tracks), more, strict=True)))
    return both._replace(times=both.times * np.nan)


def _visit_count(rng: Random) -> int:
    return int(_between(rng, 20, 600))


def in_windows(pool: Pool, rng: Random) -> Pool:
    """As the first stage leaves videos: in each, a person's tracks are joined and others apart."""
    recordings = rng.integers(2, 5)
    recording = rng.integers(recordings, size=pool.tracks.max() + 1)[pool.tracks]
    windows = pool.cameras * recordings + recording
    return pool._replace(windows=windows, deliveries=windows, times=pool.times * np.nan)


def _first_tracks(pool: Pool) -> np.ndarray:
    return np.isin(pool.tracks, pool.tracks[np.unique(pool.people, return_index=True)[1]])


def _some(pool: Pool, share: float, rng: Random) -> np.ndarray:
    """The crops of about that share of the people."""
    return (rng.random(pool.people.max() + 1) < share)[pool.people]


def with_visitors(pool: Pool, rng: Random) -> Pool:
    return pool.take(_first_tracks(pool) | _some(pool, rng.choice([0, 0, 0.1, 0.3]), rng))


def with_brief_tracks(pool: Pool, rng: Random) -> Pool:
    """As those that have just come into view."""
    brief = (rng.random(pool.tracks.max() + 1) < 0.4)[pool.tracks]
    brief[np.unique(pool.tracks, return_index=True)[1]] = False
    return pool.take(~brief | (rng.random(len(brief)) < 0.2))


def with_few_tracks(pool: Pool, rng: Random) -> Pool:
    few = rng.permutation(np.unique(pool.tracks[pool.people <= np.quantile(pool.people, 0.2)]))
    return pool.take(np.isin(pool.tracks, few[: rng.integers(2, 5)]))


def with_photos(pool: Pool, rng: Random) -> Pool:
    """Some people are enrolled from a photo or two, and most of those never come."""
    staff = _some(pool, rng.uniform(0.1, 0.5), rng)
    photos, spare = staff & _first_tracks(pool), rng.random(len(staff)) < 0.6
    spare[np.unique(pool.people, return_index=True)[1]] = False
    pool = pool._replace(
        cameras=np.where(photos, PHOTO, pool.cameras),
        windows=np.where(photos, NO_WINDOW, pool.windows),
        times=np.where(photos, np.nan, pool.times),
        deliveries=pool.deliveries + ~photos,
        tracks=np.where(photos, -1 - np.arange(len(photos)), pool.tracks),
    )
    return pool.take(np.where(photos, ~spare, ~staff | _some(pool, 0.35, rng)))


def in_rooms(pool: Pool, rng: Random) -> Pool:
    """The cameras share nobody."""
    rooms = codes(pool.people) // rng.integers(1, 6) % 12
    offsets = _like(rng, pool.vectors, 12) * rng.uniform(0, 0.6)
    return pool._replace(
        vectors=pool.vectors + offsets[rooms], cameras=rooms, times=pool.times * np.nan
    )


def with_other_light(pool: Pool, rng: Random) -> Pool:
    """A later delivery, with newcomers, is shifted as a whole."""
    later = (rng.random(pool.tracks.max() + 1) < 0.3)[pool.tracks] | _some(pool, 0.3, rng)
    shift = later[:, None] * _like(rng, pool.vectors, 1) * rng.uniform(0, 2)
    return pool._replace(vectors=pool.vectors + shift, deliveries=pool.deliveries + later)


def as_images(pool: Pool, rng: Random) -> Pool:
    pool = pool._replace(tracks=np.arange(len(pool.tracks)), times=pool.times * np.nan)
    return pool.take(_first_tracks(pool) | (rng.random(len(pool.tracks)) < 0.35))


# Each shape that a site may take, with its chance. Several may apply, in this order.
_SHAPES = {
    as_images: 0.06,
    with_visitors: 0.2,
    in_rooms: 0.08,
    with_other_light: 0.12,
    once_per_camera: 0.06,
    with_regulars: 0.04,
    in_windows: 0.15,
    with_few_tracks: 0.05,
    with_brief_tracks: 0.2,
    with_photos: 0.14,
}
_LARGE_SHARE = 0.03


def random_pool(source: Source, rng: Random) -> Pool:
    large = bool(source.parts) and rng.random() < _LARGE_SHARE
    count = int(_between(rng, 150, 650) if large else _between(rng, 1.5, 110))
    if source.parts:
        whole = source.parts[rng.integers(len(source.parts))]
    else:
        whole = gaussian_people(rng, min(count, 200))
    cameras = rng.permutation(np.unique(whole.cameras))[: rng.choice([1, 2, 3, 3, 6, 6])]
    seen = np.isin(whole.cameras, cameras) | large
    people = rng.permutation(np.unique(whole.people[seen]))[:count]
    pool = whole.take(seen & np.isin(whole.people, people))
    pool = distorted(pool, rng) if source.parts and rng.random() < 0.5 else pool
    if not large and len(changes := pool.changes()) and rng.random() < 0.45:
        pool = as_video(pool._replace(times=pool.times * np.nan), changes, rng)
    pool = pool._replace(times=pool.times * rng.choice([1, 1, 1, np.nan]))
    for shape, chance in _SHAPES.items():
        if rng.random() < chance and not large:
            pool = shape(pool, rng)
    return pool


def random_sites(
    sources: Mapping[str, Source], count: int, rng: Random
) -> Iterator[tuple[str, Labelled]]:
    """Each with the name of its source."""
    for name, source in sources.items():
        for _ in range(round(source.share * count)):
            pool = random_pool(source, rng)
            if len(np.unique(pool.tracks)) > 1:
                yield name, pool.site(source.pretrained)
