"""Each cue against its definition, written as loops. Their order is that of the shipped weights."""

import itertools

import numpy as np
import pytest

from tma_jax.linking.cues import CUES, Groups, LinkLevels, camera_noise, candidates_with_cues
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
        self.cosines = np.array([[self.cosine(a, b) for b in range(GROUPS)] for a in range(GROUPS)])

    def mean(self, group, fold):
        return self.vectors[fold % 3, self.groups == group].mean(axis=0)

    def overlap(self, a, b):
        return np.mean(self.cameras[self.groups == a, None] == self.cameras[self.groups == b])

    def cosine(self, a, b):
        plain = unit_length(self.mean(a, b)) @ unit_length(self.mean(b, b))
        return plain / np.sqrt(1 + NOISE * self.overlap(a, b))

    def nearest(self, group):
        return [other for other in np.argsort(-self.cosines[group]) if other != group]

    def camera(self, group):
        return np.bincount(self.cameras[self.groups == group]).argmax()

    def side(self, group, other, cosine):
        ranked = self.cosines[group, self.nearest(group)]
        trust = 29 / (29 + 10)
        middle, spread = trust * ranked[14], trust * (ranked[14] - ranked[24]) + 0.11 - trust / 10
        near = dict(zip(self.nearest(group)[:20], np.maximum(ranked, middle), strict=False))
        last, rivals = min(near.values()), {n: x for n, x in near.items() if n != other}
        alongside = [x for n, x in rivals.items() if self.camera(n) == self.camera(other)]
        levels = [middle, max(ranked[4], middle), max([last, *alongside]), max(rivals.values())]
        return np.r_[np.log(spread / 0.1), np.arcsinh((cosine - np.array(levels)) / spread)]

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
        sides = [self.side(a, b, cosine), self.side(b, a, cosine)]
        spread, standard, to_closest, in_camera, _ = np.mean(sides, axis=0)
        by_size = [sides[n][-1] for n in np.argsort(sizes)]
        margins = by_size if sizes[0] != sizes[1] else [np.mean(by_size)] * 2
        means, crops = self.tracklets.means, [self.tracklets.crops[x].mean() for x in own]
        squared = np.sum((means[:, None] - means) ** 2, axis=2)
        distance, in_site = squared[np.ix_(*own)].mean(), squared.mean()
        in_crops = (
            2 * np.sum((self.rows - means[self.tracklet]) ** 2) / (len(self.rows) - len(means))
        )
        lengths = [np.sum(means[x] ** 2, axis=1).mean() ** 0.5 for x in own]
        steps = [np.diff(self.rows[self.tracklet == n], axis=0) for n in range(len(means))]
        kinds = [
            (1 - self.overlap(a, b), self.links(False)),
            (self.overlap(a, b), self.links(True)),
        ]
        shared = {a, *self.nearest(a)[:5]} & {b, *self.nearest(b)[:5]}
        return {
            "cosine": cosine,
            "mean_cosine": mean_cosine,
            "margin_to_members": mean_cosine - np.mean(inside + 4 * [mean_cosine]),
            "shared_neighbours": len(shared) / 6,
            "camera_overlap": self.overlap(a, b),
            "standard_score": standard,
            "impostor_spread": spread,
            "margin_to_closest": to_closest,
            "margin_in_camera": in_camera,
            "margin_of_smaller": margins[0],
            "margin_of_larger": margins[1],
            "smaller_size": np.log(min(sizes)),
            "larger_size": np.log(max(sizes)),
            "fewer_crops": np.log(min(crops)),
            "distance_to_crops": np.log(
                max(distance / in_crops - np.mean(1 / np.array(crops)), 0) + 0.1
            ),
            "site_to_crops": np.log(in_site / in_crops),
            "distance_to_site": np.log(distance / in_site),
            "plain_cosine": np.mean(means[own[0]] @ means[own[1]].T) / np.prod(lengths),
            "drift": 1 - np.mean(np.sum(np.vstack(steps) ** 2, axis=1)) / in_crops,
            "pretrained": 1,
            "photos": abs(np.mean(self.cameras[own[0]] == 2) - np.mean(self.cameras[own[1]] == 2)),
            "margin_to_links": sum(w * np.sum(mean_cosine - x) / (len(x) + 4) for w, x in kinds),
            "linked_share": sum(w * len(x) / (len(means) + 4) for w, x in kinds),
        }


@pytest.fixture(scope="module")
def both():
    site, queries = Literal(np.random.default_rng(0)), np.arange(0, GROUPS, 3)
    groups = Groups.of(site.tracklets, site.vectors, site.groups % 3, site.groups, NOISE)
    own = site.vectors[site.groups % 3, np.arange(len(site.groups))]
    links = LinkLevels.of(own, site.groups, site.cameras)
    others, cues = candidates_with_cues(
        site.tracklets, groups, queries, np.ones(GROUPS, bool), True, links
    )
    assert others.tolist() == [site.nearest(query)[:20] for query in queries]
    expected = [site.cues(a, b) for a, row in zip(queries, others, strict=True) for b in row[::4]]
    return cues[:, ::4].reshape(len(expected), -1), expected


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
