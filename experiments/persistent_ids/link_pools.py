"""Pools of tracklets in the shapes that sites have, to fit the linker's weights on."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tma_jax.data import Samples, draw_scene
from tma_jax.data.pairs import group_sums
from tma_jax.data.samples import codes
from tma_jax.data.tracks import evenly_spread, middles, spans
from tma_jax.linking.gallery import Site
from tma_jax.linking.metric import Scatter
from tma_jax.linking.sightings import seen_at_once
from tma_jax.linking.tracklets import Pairs, Tracklets
from tma_jax.video.first_stage.seen import LOOKS_PER_SECOND

Random = np.random.Generator


class Pool(NamedTuple):
    """One entry for each crop."""

    vectors: np.ndarray
    people: np.ndarray
    cameras: np.ndarray  # -1 marks an enrolled photo
    tracks: np.ndarray
    times: np.ndarray
    boxes: np.ndarray
    deliveries: np.ndarray

    @classmethod
    def of(cls, vectors, people, cameras, tracks, times=None) -> "Pool":
        unknown = np.full((len(vectors), 5), np.nan)
        times = unknown[:, 0] if times is None else times
        labels = map(codes, (people, cameras, tracks))
        return cls(vectors.astype("f4"), *labels, times, unknown[:, 1:], np.zeros(len(times), int))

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

    def site(self, pretrained: bool) -> "Labelled":
        """As an adapter would see it."""
        _, firsts, track = np.unique(self.tracks, return_index=True, return_inverse=True)
        views = self.deliveries[firsts] * (self.cameras.max() + 2) + self.cameras[firsts]
        pairs = seen_at_once(*spans(track, self.times)[1:], views, np.full(len(firsts), -1))
        apart, continuity = Pairs(pairs, np.ones(len(pairs))), Pairs()
        vectors, cameras = self.vectors.astype("f4"), self.cameras[firsts]
        times = middles(*spans(track, self.times)[1:])
        deliveries = codes(self.deliveries[firsts])
        tracklets = Tracklets.of(
            vectors, track, np.unique(cameras, return_inverse=True)[1], deliveries, times
        )
        named = cameras[:, None] < 0
        site = Site(tracklets, Scatter.within(vectors, track), apart, continuity, named, pretrained)
        tracklet = track
        early = _ranks(tracklet) <= tracklet % 3
        glimpses = Tracklets.of(vectors[early], tracklet[early], *site.tracklets[-3:])
        return Labelled(site, self.people[firsts], glimpses)


class Labelled(NamedTuple):
    site: Site
    people: np.ndarray  # each tracklet's
    glimpses: Tracklets  # with only the first few crops, on which a stream has to decide


class Source(NamedTuple):
    share: float  # of the pools
    parts: Sequence[Pool]  # a pool draws from one; without any, its vectors are Gaussian
    pretrained: bool
    lanes: float = 0.1  # the share of its sites that are `in_lanes`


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
    visits[0] += rng.choice([0, 0, 0, 15, 60])
    who, looks = np.arange(count).repeat(visits), rng.normal(size=(count, width))
    if rng.random() < 0.3:  # Some people look alike.
        looks = 0.8 * looks + 0.6 * rng.normal(size=(5, width))[rng.integers(5, size=count)]
    cameras, tracks = rng.integers(3, size=len(who)), np.arange(len(who)).repeat(rng.integers(1, 7))
    noise = rng.uniform(0.06, 0.24) * width**0.25 * rng.lognormal(0, rng.uniform(0, 0.5), width)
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
    rows = means + rng.uniform(0.7, 1.15) * (pool.vectors - means)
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
    noise += rng.uniform(0.3, 1) * (steps - steps.mean(axis=1, keepdims=True)).cumsum(axis=1)
    video, noise = pool.take(images.repeat(frames)), np.vstack(noise) * _between(rng, 0.3, 1.3)
    return video._replace(tracks=images.repeat(frames), vectors=video.vectors + noise)


def _walks(pool: Pool, seconds: float, rng: Random) -> list[Pool]:
    """People cross one view, and some return. A walk drifts through its person's pictures."""
    walks, returns, pace = [], rng.choice([0, 0, 0, 0.5, 2]), _between(rng, 1.5, 6)
    view = np.array([_between(rng, 1.5, 6), _between(rng, 0.2, 1.5)])
    doorway = rng.choice([0, 0, 0.1, 0.3])
    for person in np.unique(pool.people):
        own, start = pool.vectors[pool.people == person], rng.uniform(0, seconds)
        for visit in range(1 + rng.poisson(returns)):
            since = np.arange(int(_between(rng, 1.5, 16) * LOOKS_PER_SECOND)) / LOOKS_PER_SECOND
            step, share = np.divmod(rng.uniform(0, len(own)) + since / pace, 1)
            before, after = (own.take(step.astype(int) + n, axis=0, mode="wrap") for n in (0, 1))
            turns = rng.normal(0, [0.1, 0.02], (len(since), 2)).cumsum(axis=0)
            route = (rng.normal(0, [0.4, 0.06]) + turns).cumsum(axis=0) / LOOKS_PER_SECOND
            corners, same = rng.uniform(0, view) + route - route.mean(0), np.zeros(len(since), int)
            if (
                walks and not visit and rng.random() < doorway
            ):  # They appear where someone vanished.
                last = walks[rng.integers(max(len(walks) - 4, 0), len(walks))]
                start = last.times[-1] + rng.exponential(0.5)
                corners += last.boxes[-1, :2] - corners[0]
            vectors = before + share[:, None] * (after - before)
            boxes = np.c_[corners, same + 0.4, same + 1]
            walks.append(Pool(vectors, same + person, same, same, start + since, boxes, same))
            start += since[-1] + _between(rng, 2, 40)
    return walks


def as_scene(pool: Pool, changes: np.ndarray, rng: Random) -> Pool:
    """One camera, as a tracker and the cutter leave it: walks in pieces, some of them doubled, on
    loose boxes that show the background and whoever is in front."""
    means, count = pool.means(pool.people), len(np.unique(pool.people))
    walks = _walks(
        pool._replace(vectors=pool.vectors - rng.uniform(0, 0.3) * means),
        count * _between(rng, 0.15, 2),
        rng,
    )
    everyone = Pool._make(map(np.concatenate, zip(*walks, strict=True)))
    backdrop, waves = (
        _like(rng, pool.vectors, 8) * rng.uniform(0.15, 0.55),
        rng.normal(0, 1.5, (2, 8)),
    )
    length, noise, pieces = _between(rng, 4, 20), _between(rng, 0.6, 2), []
    for walk in walks:
        cuts = np.flatnonzero(rng.random(len(walk.times)) < 1 / length)
        runs = [run[rng.poisson(0.7) :] for run in np.split(np.arange(len(walk.times)), cuts)]
        runs += [run[: rng.integers(1, 6)] for run in runs if rng.random() < 0.1]
        for piece in (walk.take(evenly_spread(run)) for run in runs if len(run)):
            size, loose = len(piece.times), rng.exponential(1.2 / len(piece.times) ** 0.5)
            near = np.abs(everyone.boxes[:, None, :2] - piece.boxes[:, :2]).sum(axis=2)
            near += np.abs(everyone.times[:, None] - piece.times)
            near[everyone.people == walk.people[0]] = np.inf
            hidden = rng.uniform(0, 0.7) * (1 - near.min(axis=0) / 0.8).clip(0)[:, None]
            rows = piece.vectors + hidden * (everyone.vectors[near.argmin(axis=0)] - piece.vectors)
            rows += np.sin(piece.boxes[:, :2] @ waves + np.arange(8)) @ backdrop
            rows += loose * _like(rng, changes, 1) + noise * _like(rng, changes, size)
            boxes = piece.boxes + rng.normal(0, 0.03 + 0.04 * loose, (size, 4)) * [1, 1, 0, 1]
            pieces.append(
                piece._replace(vectors=rows, boxes=boxes, tracks=piece.tracks + len(pieces))
            )
    return Pool._make(map(np.concatenate, zip(*pieces, strict=True))) if pieces else pool


def _first_tracks(pool: Pool) -> np.ndarray:
    return np.isin(pool.tracks, pool.tracks[np.unique(pool.people, return_index=True)[1]])


def _some(pool: Pool, share: float, rng: Random) -> np.ndarray:
    """The crops of about that share of the people."""
    return (rng.random(pool.people.max() + 1) < share)[pool.people]


def with_visitors(pool: Pool, rng: Random) -> Pool:
    return pool.take(_first_tracks(pool) | _some(pool, rng.choice([0, 0.1, 0.3]), rng))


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
        cameras=np.where(photos, -1, pool.cameras),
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


def in_lanes(pool: Pool, rng: Random) -> Pool:
    """As at turnstiles: each track begins where and when another has ended, whoever that was."""
    tracks = codes(pool.tracks)
    turn, lane = np.divmod(rng.permutation(tracks.max() + 1)[tracks], rng.integers(1, 5))
    share = _ranks(tracks) / np.maximum(np.bincount(tracks)[tracks] - 1, 1)
    boxes = np.c_[lane + rng.uniform(0, 0.3) * share, np.tile([0, 0.4, 1], (len(lane), 1))]
    # One person is never in two lanes at once.
    firsts = np.unique(np.c_[turn, pool.people], axis=0, return_index=True)[1]
    pool = pool._replace(cameras=0 * lane, times=2 * turn + 1.8 * share + 0.1, boxes=boxes)
    return pool.take(np.isin(tracks, tracks[firsts]))


def with_other_light(pool: Pool, rng: Random) -> Pool:
    """A later delivery, with newcomers, is shifted as a whole."""
    later = (rng.random(pool.tracks.max() + 1) < 0.3)[pool.tracks] | _some(pool, 0.3, rng)
    shift = later[:, None] * _like(rng, pool.vectors, 1) * rng.uniform(0, 2)
    return pool._replace(vectors=pool.vectors + shift, deliveries=pool.deliveries + later)


def as_images(pool: Pool, rng: Random) -> Pool:
    pool = pool._replace(tracks=np.arange(len(pool.tracks)), times=pool.times * np.nan)
    return pool.take(_first_tracks(pool) | (rng.random(len(pool.tracks)) < 0.35))


def random_pool(source: Source, rng: Random) -> tuple[str, Pool]:
    """Also says whether it is a scene or a site."""
    count = 1000 if rng.random() < 0.02 else int(_between(rng, 1.5, 80))
    if source.parts:
        whole = source.parts[rng.integers(len(source.parts))]
    else:
        whole = gaussian_people(rng, min(count, 150))
    changes = (whole.vectors - whole.means(whole.tracks))[
        np.bincount(whole.tracks)[whole.tracks] > 1
    ]
    scene = len(changes) > 0 and rng.random() < 0.25
    lanes = count < 1000 and rng.random() < source.lanes
    cameras = rng.permutation(np.unique(whole.cameras))[: rng.choice([1, 1, 2, 3, 6, 6])]
    cameras = cameras[:1] if lanes else cameras
    pool = whole.take(np.isin(whole.cameras, cameras) | (count == 1000))
    count = min(count + 2, 40) if scene else count
    pool = pool.take(np.isin(pool.people, rng.permutation(np.unique(pool.people))[:count]))
    pool = distorted(pool, rng) if source.parts and rng.random() < 0.5 else pool
    if scene:
        return "scene", as_scene(pool, changes, rng)
    if len(changes) and rng.random() < 0.3:
        pool = as_video(pool._replace(times=pool.times * np.nan), changes, rng)
    pool = pool._replace(times=pool.times * rng.choice([1, 1, np.nan]))
    shapes = {as_images: 0.06, with_visitors: 0.22, in_rooms: 0.12, with_other_light: 0.15}
    shapes |= {
        in_lanes: lanes,
        once_per_camera: 0.06,
        with_few_tracks: 0.06,
        with_brief_tracks: 0.25,
        with_photos: 0.16,
    }
    for shape, chance in shapes.items():
        pool = shape(pool, rng) if rng.random() < chance else pool
    return "site", pool


def random_sites(
    sources: Mapping[str, Source], count: int, rng: Random
) -> list[tuple[str, Labelled]]:
    """Each with the name of its kind."""
    sites = []
    for name, source in sources.items():
        for _ in range(round(source.share * count)):
            kind, pool = random_pool(source, rng)
            if len(np.unique(pool.tracks)) > 1:
                sites.append((f"{name} {kind}", pool.site(source.pretrained)))
    return sites
