"""Each cue against its definition, written as loops. Their order is that of the shipped weights."""

import itertools

import numpy as np
import pytest

from tma_jax.linking.cues import CUES, candidates_with_cues
from tma_jax.linking.groups import Embedded, Groups, SiteLevels, camera_noise, excess, still_cameras
from tma_jax.linking.tracklets import Tracklets
from tma_jax.numerics.proximal import unit_length

GROUPS, NOISE = 30, 0.5


class Literal:
    def __init__(self, rng):
        self.groups = np.r_[:GROUPS, rng.integers(12, size=25)]
        size = len(self.groups)
        self.cameras = rng.integers(3, size=size)
        crops = np.where(self.cameras == 2, 1, rng.integers(1, 6, size))
        self.tracklet = np.arange(size).repeat(crops)
        looks = 0.5 + rng.normal(size=(10, 16))[self.groups % 10] + rng.normal(size=(size, 16)) / 2
        noise = rng.normal(size=(crops.sum(), 16)) / 2
        self.rows = (looks[self.tracklet] + noise + np.roll(noise, 1, axis=0) / 2).astype("f4")
        self.tracklets = Tracklets.of(self.rows, self.tracklet, self.cameras, 0 * crops, 0 * crops)
        self.vectors = unit_length(looks - 0.5 + rng.normal(size=(3, size, 16)) / 5).astype("f4")
        self.transit = rng.normal(size=(GROUPS, GROUPS)).astype("f4")
        self.cosines = np.array([[self.cosine(a, b) for b in range(GROUPS)] for a in range(GROUPS)])

    def mean(self, group, fold):
        return self.vectors[fold % 3, self.groups == group].mean(axis=0)

    def overlap(self, a, b):
        return np.mean(self.cameras[self.groups == a, None] == self.cameras[self.groups == b])

    def cosine(self, a, b):
        plain = unit_length(self.mean(a, b)) @ unit_length(self.mean(b, b))
        return plain / np.sqrt(1 + NOISE * self.overlap(a, b))

    def impostors(self, group):
        ranked, trust = np.sort(np.delete(self.cosines[group], group)), 29 / (29 + 10)
        return trust * ranked[14], trust * (ranked[14] - ranked[4]) + 0.11 - trust / 10

    def standings(self, group):
        """Of its 24 nearest groups, the best first."""
        middle, spread = self.impostors(group)
        nearest = [other for other in np.argsort(-self.cosines[group]) if other != group][:24]
        found = (self.cosines[group] - middle) / spread + self.transit[group] / 2
        return {n: max(found[n], 0) for n in sorted(nearest, key=lambda n: -found[n])}

    def nearest(self, group):
        return list(self.standings(group))

    def camera(self, group):
        return np.bincount(self.cameras[self.groups == group]).argmax()

    def side(self, group, other, cosine, transit):
        (middle, spread), near = self.impostors(group), self.standings(group)
        last, rivals = min(near.values()), {n: near[n] for n in list(near)[:10] if n != other}
        rivals = {
            n: last if min(cosine, self.cosines[group, n]) > 0.9 else rivals[n] for n in rivals
        }
        alongside = [x for n, x in rivals.items() if self.camera(n) == self.camera(other)]
        looks = (cosine - middle) / spread
        margins = looks + transit / 2 - np.array([max([last, *alongside]), max(rivals.values())])
        return np.r_[np.log(spread), np.arcsinh([looks, *margins])]

    def links(self, together):
        """For each tracklet that has any, the mean cosine with those of its group."""
        own = self.vectors[self.groups % 3, np.arange(len(self.groups))]
        linked = (self.groups[:, None] == self.groups) & ~np.eye(len(own), dtype=bool)
        linked &= (self.cameras[:, None] == self.cameras) == together
        means = [np.mean(own[row] @ one) for one, row in zip(own, linked, strict=True) if row.any()]
        return np.array(means) / np.sqrt(1 + NOISE * together)

    def cues(self, a, b):
        own = [np.flatnonzero(self.groups == group) for group in (a, b)]
        sizes, cosine = [len(x) for x in own], self.cosines[a, b]
        mean_cosine = cosine * np.linalg.norm(self.mean(a, a)) * np.linalg.norm(self.mean(b, b))
        inside = [
            self.vectors[group % 3, i] @ self.vectors[group % 3, j]
            for group, members in zip((a, b), own, strict=True)
            for i, j in itertools.permutations(members, 2)
        ]
        sides = [self.side(*ends, cosine, self.transit[a, b]) for ends in ((a, b), (b, a))]
        spread, standard, in_camera, _ = np.mean(sides, axis=0)
        by_size = [sides[n][-1] for n in np.argsort(sizes)]
        margins = by_size if sizes[0] != sizes[1] else [np.mean(by_size)] * 2
        means, crops = self.tracklets.means, [self.tracklets.crops[x].mean() for x in own]
        squared = np.sum((means[:, None] - means) ** 2, axis=2)
        distance, in_site = squared[np.ix_(*own)].mean(), squared.mean()
        in_crops = (
            2 * np.sum((self.rows - means[self.tracklet]) ** 2) / (len(self.rows) - len(means))
        )
        lengths = [np.sum(means[x] ** 2, axis=1).mean() ** 0.5 for x in own]
        say, beyond_noise = (
            30 / (30 + len(means)),
            distance / in_crops - np.mean(1 / np.array(crops)),
        )
        kinds = [
            (1 - self.overlap(a, b), self.links(False)),
            (self.overlap(a, b), self.links(True)),
        ]
        shared = {a, *self.nearest(a)[:5]} & {b, *self.nearest(b)[:5]}
        return {
            "cosine": cosine,
            "mean_cosine": mean_cosine,
            "margin_to_members": mean_cosine - np.mean(inside + 4 * [mean_cosine]),
            "margin_to_links": sum(
                w * len(x) / (len(x) + 4) * np.log((1.05 - x.mean()) / (1.05 - mean_cosine))
                for w, x in kinds
            ),
            "transit": self.transit[a, b],
            "standard_score": standard,
            "margin_in_camera": in_camera,
            "margin_of_smaller": margins[0],
            "shared_neighbours": len(shared) / 6,
            "nearness_by_crops": -say * np.log(max(beyond_noise, 0) + 0.05),
            "nearness_by_site": -np.log(distance / in_site + 0.05),
            "plain_cosine": np.mean(means[own[0]] @ means[own[1]].T) / np.prod(lengths),
            "smaller_size": np.log(min(sizes)),
            "larger_size": np.log(max(sizes)),
            "camera_overlap": self.overlap(a, b),
            "photos": abs(np.mean(self.cameras[own[0]] == 2) - np.mean(self.cameras[own[1]] == 2)),
            "fewer_crops": np.log(min(crops)),
            "camera_noise": np.log(1 + NOISE) * self.overlap(a, b),
            "impostor_spread": spread,
            "gallery_size": np.log(GROUPS),
            "linked_share": sum(w * len(x) / (len(means) + 4) for w, x in kinds),
            "excess": excess(means),
            "worth_of_times": 0.7,
            "site_to_crops": say * np.log(in_site / in_crops + 0.05),
            "pretrained": 1,
        }


@pytest.fixture(scope="module")
def both():
    site, queries = Literal(np.random.default_rng(0)), np.arange(0, GROUPS, 3)
    tracklets = site.tracklets
    embedded = Embedded(site.vectors.swapaxes(0, 1), tracklets.means, site.groups % 3)
    groups = Groups.of(tracklets, embedded, site.groups, still_cameras(tracklets))
    levels = SiteLevels.of(tracklets, embedded, site.groups, True, 0.7)._replace(camera_noise=NOISE)
    others, cues = candidates_with_cues(
        groups, levels, queries, np.ones(GROUPS, bool), lambda a, b: site.transit[a, b]
    )
    assert others.tolist() == [site.nearest(query)[:10] for query in queries]
    expected = [site.cues(a, b) for a, row in zip(queries, others, strict=True) for b in row[::3]]
    return cues[:, ::3].reshape(len(expected), -1), expected


def test_the_excess_tells_whether_anyone_is_seen_twice(rng):
    strangers = rng.normal(size=(200, 64))
    assert abs(excess(strangers)) < 0.05
    assert excess(strangers[np.arange(200) // 2] + rng.normal(size=(200, 64)) / 2) > 0.7


@pytest.mark.parametrize("place", range(len(CUES)), ids=CUES)
def test_a_cue_is_what_its_definition_says(both, place):
    found, expected = both
    assert tuple(expected[0]) == CUES
    np.testing.assert_allclose(found[:, place], [x[CUES[place]] for x in expected], atol=2e-4)


@pytest.mark.parametrize("pose", [0, 0.4, 0.6])
def test_camera_noise_is_the_extra_variance_within_a_camera(rng, pose):
    cameras, vectors = np.arange(250) % 3, rng.normal(size=(250, 128))
    for camera in range(3):
        own = cameras == camera
        vectors[own] += pose * rng.normal(size=(own.sum(), 12)) @ rng.normal(size=(12, 128)) / 3
    vectors, (a, b) = unit_length(vectors), np.triu_indices(250, 1)
    cosines, together = np.vecdot(vectors[a], vectors[b]), cameras[a] == cameras[b]
    expected = cosines[together].var() / cosines[~together].var() - 1
    assert camera_noise(vectors, cameras) == pytest.approx(expected, rel=0.15, abs=0.1)
    assert camera_noise(vectors, 0 * cameras) == 0
