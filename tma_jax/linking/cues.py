"""What appearance says about two groups of tracklets, as cues that need no labels.

Relative cues say how a pair stands out under the site's metric. They cannot say "nobody", since the
best of five bad candidates still stands out. So absolute cues compare the pair's distance
with the distances between the crops of one tracklet, and between all tracklets.
"""

from typing import NamedTuple

import numpy as np

from tma_jax.data.pairs import group_sums, membership
from tma_jax.linking.tracklets import Tracklets
from tma_jax.numerics.compiled import blocks, inner_products, pad_to

CANDIDATES, _CLOSEST, _REFERENCES = 20, 5, 256
# Until a gallery has this many groups, its impostors' cosines are mostly taken to be 0 ± 0.1.
_PRIOR_GROUPS, _PRIOR_SPREAD = 10, 0.1
_PRIOR_LINKED = 4
CUES = (
    *("cosine", "mean_cosine", "margin_to_members", "shared_neighbours", "camera_overlap"),
    *("standard_score", "impostor_spread", "margin_to_closest", "margin_in_camera"),
    *("margin_of_smaller", "margin_of_larger", "smaller_size", "larger_size", "fewer_crops"),
    *("distance_to_crops", "site_to_crops", "distance_to_site", "plain_cosine", "drift"),
    *("pretrained", "photos", "margin_to_links", "linked_share"),
)


class Groups(NamedTuple):
    """One entry for each group of tracklets."""

    sizes: np.ndarray
    crops: np.ndarray  # per tracklet
    folds: np.ndarray
    directions: np.ndarray  # (folds, groups, width): of the mean of its unit vectors
    cohesion: np.ndarray  # the length of that mean
    cameras: np.ndarray  # (groups, cameras): the share of its tracklets in each
    means: np.ndarray  # of the levelled vectors
    squares: np.ndarray  # the mean of their squared lengths
    camera_noise: float

    @classmethod
    def of(
        cls,
        tracklets: Tracklets,
        vectors: np.ndarray,
        folds: np.ndarray,
        groups: np.ndarray,
        noise: float,
    ) -> "Groups":
        sizes = np.bincount(groups)
        mean = membership(groups, (1 / sizes[groups]).astype(np.float32))
        directions = np.stack([mean @ under_one_metric for under_one_metric in vectors])
        lengths = np.sqrt(np.vecdot(directions, directions)) + 1e-12
        directions /= lengths[..., None]
        folds = folds[np.unique(groups, return_index=True)[1]]
        return cls(
            sizes=sizes,
            crops=mean @ tracklets.crops,
            folds=folds,
            directions=directions,
            cohesion=lengths[folds, np.arange(len(sizes))],
            cameras=mean @ np.eye(tracklets.cameras.max() + 1, dtype="f4")[tracklets.cameras],
            means=mean @ tracklets.means,
            squares=mean @ np.vecdot(tracklets.means, tracklets.means),
            camera_noise=noise,
        )

    def take(self, index: np.ndarray, cameras: int) -> "Groups":
        """A copy with that many cameras. An index past the end gives a place to overwrite."""
        taken = {x: getattr(self, x).take(index, axis, mode="clip") for x, axis in _AXES.items()}
        taken["cameras"] = pad_to(taken["cameras"][:, :cameras], len(index), cameras)
        return self._replace(**taken)

    def overwrite(self, places: np.ndarray, new: "Groups") -> None:
        new = new.take(np.arange(len(places)), self.cameras.shape[1])
        for name, axis in _AXES.items():
            getattr(self, name).swapaxes(0, axis)[places] = getattr(new, name).swapaxes(0, axis)


# Each field's axis of groups.
_AXES = {name: int(name == "directions") for name in Groups._fields if name != "camera_noise"}


class Neighbours(NamedTuple):
    """For some groups, the nearest known ones. A group pads its own row."""

    groups: np.ndarray  # (rows, CANDIDATES), the nearest first
    cosines: np.ndarray
    middle: np.ndarray  # of its cosines with impostors
    spread: np.ndarray


def camera_noise(vectors: np.ndarray, cameras: np.ndarray) -> float:
    """By what share the variance of impostors' cosines is larger within a camera than across two.

    Strangers in one view often share a pose or a piece of background.
    """
    some = slice(None, None, len(cameras) // _REFERENCES + 1)
    first, second = np.triu_indices(len(cameras[some]), 1)
    cosines = (vectors[some] @ vectors[some].T)[first, second]
    together = cameras[some][first] == cameras[some][second]
    if not (count := min(together.sum(), (~together).sum())):
        return 0.0
    within, across = (np.ptp(np.quantile(cosines[x], [0.05, 0.5])) for x in (together, ~together))
    return float(np.clip((within / (across + 1e-6)) ** 2 - 1, 0, 8) * count / (count + _REFERENCES))


class LinkLevels(NamedTuple):
    """What the site's links look like: first those across cameras, and then those within one."""

    cosines: np.ndarray  # the mean
    counts: np.ndarray  # of the tracklets that have such a link

    @classmethod
    def of(cls, vectors: np.ndarray, groups: np.ndarray, cameras: np.ndarray) -> "LinkLevels":
        """Each of the unit `vectors` is under a metric that has not seen its group."""
        rows = np.c_[vectors, np.ones(len(vectors), "f4")]  # The last column counts.
        cells = np.unique(groups * (cameras.max() + 1) + cameras, return_inverse=True)[1]
        in_group, in_cell = (group_sums(rows, labels)[labels] for labels in (groups, cells))
        sums = np.stack([in_group - in_cell, in_cell - rows])
        partners = sums[..., -1]
        cosines, counts = (
            np.vecdot(sums[..., :-1], vectors) / partners.clip(1),
            (partners > 0).sum(1),
        )
        return cls(cosines.sum(axis=1) / counts.clip(1), counts)


def neighbours(groups: Groups, rows: np.ndarray, known: np.ndarray) -> Neighbours:
    """Each cosine is under the metric of the known group's fold, which has not seen that group.
    It is shrunk as far as the two groups share cameras, to make up for the `camera_noise`."""
    columns = [np.flatnonzero(known & (groups.folds == n)) for n in range(len(groups.directions))]
    sides = [(under, under[own]) for under, own in zip(groups.directions, columns, strict=True)]
    others, found = np.concatenate(columns), []
    views = groups.cameras[others].T
    for block in (rows[part] for part in blocks(len(rows), 512)):
        cosines = np.hstack([inner_products(under[block], own) for under, own in sides])
        cosines /= np.sqrt(1 + groups.camera_noise * groups.cameras[block] @ views)
        cosines[block[:, None] == others] = np.inf
        # The lower half holds impostors, even where one person has many groups.
        some = np.sort(cosines[:, :: len(others) // _REFERENCES + 1], axis=1)
        count = max(some.shape[1] - 1, 1)
        middle, low = np.nan_to_num(some[:, [(count - 1) // 2, count // 6]].T, posinf=0)
        trust = count / (count + _PRIOR_GROUPS)
        cosines[block[:, None] == others] = -2  # Padding comes after any cosine.
        cosines = np.hstack([cosines, np.full((len(block), CANDIDATES), -2, np.float32)])
        row = np.arange(len(block))[:, None]
        nearest = np.argpartition(cosines, -CANDIDATES, axis=1)[:, -CANDIDATES:]
        nearest = nearest[row, np.argsort(-cosines[row, nearest], axis=1)]
        names = np.where(nearest < len(others), others.take(nearest, mode="clip"), block[:, None])
        spread = trust * (middle - low) + (1 - trust) * _PRIOR_SPREAD + 0.01
        found.append((names, cosines[row, nearest], trust * middle, spread))
    return Neighbours._make(map(np.concatenate, zip(*found, strict=True)))


def _one_side(
    near: Neighbours, row: np.ndarray, other: np.ndarray, cosine: np.ndarray, camera: np.ndarray
) -> np.ndarray:
    """How `other` stands among the neighbours in each `row`, in units of the impostors' spread."""
    names, middle, spread = near.groups[row], near.middle[row], near.spread[row]
    cosines = np.maximum(near.cosines, near.middle[:, None])[row]
    rivals = np.where(names != other[..., None], cosines, cosines[..., -1:])
    in_camera = np.where(camera[names] == camera[other][..., None], rivals, cosines[..., -1:])
    levels = middle, cosines[..., _CLOSEST - 1], in_camera.max(axis=-1), rivals.max(axis=-1)
    margins = [np.arcsinh((cosine - level) / spread) for level in levels]
    return np.stack(np.broadcast_arrays(np.log(spread / _PRIOR_SPREAD), *margins))


def _relative_cues(
    groups: Groups, near: Neighbours, place: np.ndarray, a: np.ndarray, b: np.ndarray
) -> dict[str, np.ndarray]:
    sizes, camera, cosine = (
        groups.sizes,
        groups.cameras.argmax(axis=1),
        near.cosines[place[a[:, 0]]],
    )
    sides = (
        _one_side(near, place[a], b, cosine, camera),
        _one_side(near, place[b], a, cosine, camera),
    )
    spread, standard, to_closest, in_camera, _ = np.mean(sides, axis=0)
    smaller_first = (np.sign(sizes[b] - sizes[a]) + 1) / 2
    closest = [np.dstack([x, near.groups[:, :_CLOSEST][place[x]]]) for x in (a, b)]
    mean_cosine = cosine * groups.cohesion[a] * groups.cohesion[b]
    inside, pairs = (sizes * groups.cohesion) ** 2 - sizes, sizes * (sizes - 1)
    among_members = (inside[a] + inside[b] + 4 * mean_cosine) / (pairs[a] + pairs[b] + 4)
    return {
        "cosine": cosine,
        "mean_cosine": mean_cosine,
        "margin_to_members": mean_cosine - among_members,
        "shared_neighbours": (closest[0][..., None] == closest[1][..., None, :]).any(-1).mean(-1),
        "camera_overlap": np.vecdot(groups.cameras[a], groups.cameras[b]),
        "standard_score": standard,
        "impostor_spread": spread,
        "margin_to_closest": to_closest,
        "margin_in_camera": in_camera,
        "margin_of_smaller": smaller_first * sides[0][-1] + (1 - smaller_first) * sides[1][-1],
        "margin_of_larger": smaller_first * sides[1][-1] + (1 - smaller_first) * sides[0][-1],
        "smaller_size": np.log(np.minimum(sizes[a], sizes[b])).clip(max=3),
        "larger_size": np.log(np.maximum(sizes[a], sizes[b])).clip(max=3),
        "fewer_crops": np.log(np.minimum(groups.crops[a], groups.crops[b])).clip(max=2),
    }


def _absolute_cues(
    tracklets: Tracklets, groups: Groups, a: np.ndarray, b: np.ndarray
) -> dict[str, np.ndarray]:
    """Distances are squared, and means over pairs of tracklets."""
    means, squares, shares = groups.means, groups.squares, groups.sizes / tracklets.size
    products = np.concatenate([np.vecdot(means[a[x]], means[b[x]]) for x in blocks(len(a), 128)])
    distance = (squares[a] + squares[b] - 2 * products).clip(0)
    in_site = 2 * (shares @ squares - np.sum((shares.astype("f4") @ means) ** 2)) + 1e-20
    in_crops = 2 * tracklets.scatter.sum() / max(np.sum(tracklets.crops - 1), 1) + 1e-30
    has_crops = in_crops > 1e-6 * squares.mean()
    noise = in_crops * (1 / groups.crops[a] + 1 / groups.crops[b]) / 2
    # Where looks drift along a track, its crops understate how far apart two tracklets can be.
    drift = 1 - tracklets.steps.sum() / (tracklets.scatter.sum() + 1e-30)
    return {
        "drift": has_crops * np.clip(drift, 0, 0.3),
        "distance_to_crops": has_crops * np.log(((distance - noise) / in_crops).clip(0, 30) + 0.1),
        "site_to_crops": has_crops * np.log(np.clip(in_site / in_crops, 0.05, 30)),
        "distance_to_site": np.log((distance / in_site).clip(0.03, 3)),
        "plain_cosine": products / (np.sqrt(squares[a] * squares[b]) + 1e-30),
    }


def _link_cues(
    links: LinkLevels, groups: Groups, cues: dict[str, np.ndarray], size: int
) -> dict[str, np.ndarray]:
    """Against the links of the pair's own kind. A few links count for little."""
    kinds = np.stack([1 - cues["camera_overlap"], cues["camera_overlap"]], axis=-1)
    margins = cues["mean_cosine"][..., None] - links.cosines / np.sqrt([1, 1 + groups.camera_noise])
    return {
        "margin_to_links": np.vecdot(
            kinds, margins * links.counts / (links.counts + _PRIOR_LINKED)
        ),
        "linked_share": kinds @ (links.counts / (size + _PRIOR_LINKED)).clip(max=1),
    }


def candidates_with_cues(
    tracklets: Tracklets,
    groups: Groups,
    queries: np.ndarray,
    known: np.ndarray,
    pretrained: bool,
    links: LinkLevels,
) -> tuple[np.ndarray, np.ndarray]:
    """Each query's nearest `known` groups (queries, CANDIDATES), and the CUES of those pairs."""
    near = neighbours(groups, queries, known)
    a, b, rows = queries[:, None], near.groups, queries
    if len(others := np.setdiff1d(b, queries)):
        further = neighbours(groups, others, known)
        near = Neighbours._make(map(np.concatenate, zip(near, further, strict=True)))
        rows = np.r_[queries, others]
    place = np.zeros(len(known), int)
    place[rows] = np.arange(len(rows))
    cues = _relative_cues(groups, near, place, a, b) | _absolute_cues(tracklets, groups, a, b)
    # The share of each group in cameras that give only single pictures, as enrolment does.
    photos = groups.cameras @ (np.bincount(tracklets.cameras, tracklets.crops > 1) == 0)
    cues |= {"pretrained": np.array(pretrained), "photos": abs(photos[a] - photos[b])}
    cues |= _link_cues(links, groups, cues, tracklets.size)
    return b, np.stack(np.broadcast_arrays(*(cues[name] for name in CUES)), -1, dtype=np.float32)
