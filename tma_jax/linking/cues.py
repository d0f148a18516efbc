"""What appearance and time say about two groups of tracklets, as cues that need no labels.

Relative cues say how a pair stands out under the site's metric. They cannot say "nobody", since the
best of five bad candidates still stands out. So absolute cues compare the pair's distance with the
distances between the crops of one tracklet, and between all tracklets.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tma_jax.linking.groups import Groups, SiteLevels
from tma_jax.numerics.compiled import blocks, inner_products

# Each of these rises with the case for a match, and the model's odds never fall as one rises.
EVIDENCE = (
    *("cosine", "mean_cosine", "margin_to_members", "margin_to_links", "transit"),
    *("standard_score", "margin_in_camera", "margin_of_smaller", "shared_neighbours"),
    *("nearness_by_crops", "nearness_by_site", "plain_cosine"),
)
# These do not depend on how alike the two groups are.
CONTEXT = (
    *("smaller_size", "larger_size", "camera_overlap", "photos", "fewer_crops"),
    *("camera_noise", "impostor_spread", "gallery_size", "linked_share", "excess"),
    *("worth_of_times", "site_to_crops", "pretrained"),
)
CUES = EVIDENCE + CONTEXT

# Of a group's nearest NEIGHBOURS by appearance, the best CANDIDATES with transit times are scored.
NEIGHBOURS, CANDIDATES = 24, 10
_ALL_BUT_EQUAL = 0.9  # a cosine
_CLOSEST = 5  # So many neighbours of two groups are compared.
# Impostors' cosines are sampled from this many groups.
_REFERENCES = 256
# Until a gallery has this many groups, its impostors' cosines are mostly taken to be 0 ± 0.1.
_PRIOR_GROUPS, _PRIOR_SPREAD = 10, 0.1
_LEAST_SPREAD = 0.01
# What a log-likelihood ratio of 1 for the transit time is worth, in spreads of the impostors.
_TRANSIT_IN_SPREADS = 0.5
_PADDING, _ABOVE_ONE = -2.0, 1.05  # Every cosine lies between them.
# Means over fewer pairs or links than this count for little.
_PRIOR_PAIRS = 4
# All groups from this size up are treated alike, so none is larger than those in the fitting.
_LARGE_GROUP = 10
# Crops are a poor yardstick, so their say halves on a site of this many tracklets.
_SMALL_SITE = 30
_LARGEST_RATIO = 20  # of two distances
_ROWS_AT_ONCE, _PAIRS_AT_ONCE = 256, 64

# From two arrays of groups to the log-likelihood ratio of the times of each pair.
TransitRatios = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Neighbours(NamedTuple):
    """For some groups, the nearest known ones, best first. A group pads its own row."""

    groups: np.ndarray  # (rows, NEIGHBOURS)
    cosines: np.ndarray  # (rows, NEIGHBOURS)
    transit: np.ndarray  # (rows, NEIGHBOURS)
    middle: np.ndarray  # (rows, 1): the median of its cosines with impostors
    spread: np.ndarray  # (rows, 1): their standard deviation

    def standing(self, cosines: np.ndarray, transit: np.ndarray) -> np.ndarray:
        """How far pairs stand above each row's impostors, by appearance and time together."""
        return (cosines - self.middle) / self.spread + _TRANSIT_IN_SPREADS * transit


def _impostors(cosines: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The middle and the spread (rows, 1). A group's cosine with itself is given as infinite."""
    # The lower half holds impostors, even where one person has many groups.
    some = np.sort(cosines[:, :: cosines.shape[1] // _REFERENCES + 1], axis=1)
    count = max(some.shape[1] - 1, 1)
    quantiles = some[:, [(count - 1) // 2, count // 6]]  # One standard deviation lies between them.
    middle, low = np.hsplit(np.where(quantiles < np.inf, quantiles, 0), 2)
    trust = count / (count + _PRIOR_GROUPS)
    return trust * middle, trust * (middle - low) + (1 - trust) * _PRIOR_SPREAD + _LEAST_SPREAD


def neighbours(
    groups: Groups, rows: np.ndarray, known: np.ndarray, noise: float, ratios: TransitRatios
) -> Neighbours:
    """Each cosine is under the metric of the known group's fold, which has not seen that group.

    It is shrunk as far as the two groups share cameras, to make up for the cameras' `noise`.
    """
    in_fold = [np.flatnonzero(known & (groups.folds == n)) for n in range(groups.vectors.shape[1])]
    sides = [groups.vectors[own, fold] for fold, own in enumerate(in_fold)]
    columns = np.concatenate(in_fold)
    views = noise * groups.cameras[columns].T
    found = []
    for part in blocks(len(rows), _ROWS_AT_ONCE):
        block = rows[part]
        products = [inner_products(groups.vectors[block, n], side) for n, side in enumerate(sides)]
        cosines = np.hstack(products)  # (block, known groups)
        if noise:
            cosines /= np.sqrt(1 + groups.cameras[block] @ views)
        itself = block[:, None] == columns
        cosines[itself] = np.inf
        middle, spread = _impostors(cosines)
        cosines[itself] = _PADDING
        if (missing := NEIGHBOURS - len(columns)) > 0:
            cosines = np.hstack([cosines, np.full((len(block), missing), _PADDING, "f4")])
        nearest = np.argpartition(cosines, -NEIGHBOURS, axis=1)[:, -NEIGHBOURS:]
        names = np.where(nearest < len(columns), columns.take(nearest, mode="clip"), block[:, None])
        found.append((names, np.take_along_axis(cosines, nearest, axis=1), middle, spread))
    names, cosines, middle, spread = map(np.concatenate, zip(*found, strict=True))
    transit = ratios(np.broadcast_to(rows[:, None], names.shape), names)
    near = Neighbours(names, cosines, transit, middle, spread)
    order = np.argsort(-near.standing(cosines, transit), axis=1)
    best = np.arange(len(rows))[:, None], order
    return Neighbours(names[best], cosines[best], transit[best], middle, spread)


class _Pairs(NamedTuple):
    """Each query with each of its CANDIDATES. All are (pairs,)."""

    a: np.ndarray
    b: np.ndarray
    cosine: np.ndarray
    transit: np.ndarray


def _margins(
    near: Neighbours, rows: np.ndarray, other: np.ndarray, pairs: _Pairs, camera: np.ndarray
) -> np.ndarray:
    """(3, pairs): how `other` stands among the neighbours in each of the `rows`.

    The margins are over the impostors, over the best rival from the same camera as `other`, and
    over the best rival of all.
    """
    standings = near.standing(near.cosines, near.transit).clip(0)
    names, last = near.groups[rows, :CANDIDATES], standings[rows, -1:]
    rivals = np.where(names != other[:, None], standings[rows, :CANDIDATES], last)
    # Further groups of the same regular are no rivals.
    alike = np.minimum(near.cosines[rows, :CANDIDATES], pairs.cosine[:, None]) > _ALL_BUT_EQUAL
    rivals = np.where(alike, last, rivals)
    in_camera = np.where(camera[names] == camera[other, None], rivals, last)
    looks = (pairs.cosine - near.middle[rows, 0]) / near.spread[rows, 0]
    own = looks + _TRANSIT_IN_SPREADS * pairs.transit
    return np.arcsinh([looks, own - in_camera.max(axis=1), own - rivals.max(axis=1)])


def _rival_cues(
    groups: Groups, near: Neighbours, place: np.ndarray, pairs: _Pairs
) -> dict[str, np.ndarray]:
    """Against each group's other neighbours. `place` gives each group's row in `near`."""
    a, b, camera = pairs.a, pairs.b, groups.cameras.argmax(axis=1)
    from_a = _margins(near, place[a], b, pairs, camera)
    from_b = _margins(near, place[b], a, pairs, camera)
    standard, in_camera, _ = (from_a + from_b) / 2
    a_is_smaller = (np.sign(groups.sizes[b] - groups.sizes[a]) + 1) / 2  # 0.5 for a tie
    around_a, around_b = (np.column_stack([x, near.groups[place[x], :_CLOSEST]]) for x in (a, b))
    return {
        "standard_score": standard,
        "margin_in_camera": in_camera,
        "margin_of_smaller": a_is_smaller * from_a[-1] + (1 - a_is_smaller) * from_b[-1],
        "shared_neighbours": (around_a[:, :, None] == around_b[:, None]).any(axis=2).mean(axis=1),
        "impostor_spread": np.log(near.spread[place[a], 0] * near.spread[place[b], 0]) / 2,
    }


def _member_cues(groups: Groups, pairs: _Pairs) -> dict[str, np.ndarray]:
    """From all pairs of tracklets, between the two groups and inside them."""
    a, b, sizes = pairs.a, pairs.b, groups.sizes
    mean_cosine = pairs.cosine * groups.cohesion[a] * groups.cohesion[b]
    inside = (sizes * groups.cohesion) ** 2 - sizes  # the sum of the cosines in each group
    counts = sizes * (sizes - 1)
    members = inside[a] + inside[b] + _PRIOR_PAIRS * mean_cosine
    members /= counts[a] + counts[b] + _PRIOR_PAIRS
    log_sizes = np.log(np.minimum(sizes, _LARGE_GROUP))
    return {
        "mean_cosine": mean_cosine,
        "margin_to_members": mean_cosine - members,
        "smaller_size": np.minimum(log_sizes[a], log_sizes[b]),
        "larger_size": np.maximum(log_sizes[a], log_sizes[b]),
        "fewer_crops": np.log(np.minimum(groups.crops[a], groups.crops[b])),
        "photos": abs(groups.photos[a] - groups.photos[b]),
        "camera_overlap": np.vecdot(groups.cameras[a], groups.cameras[b]),
    }


def _absolute_cues(groups: Groups, levels: SiteLevels, pairs: _Pairs) -> dict[str, np.ndarray]:
    """Distances are squared, and are means over pairs of tracklets."""
    a, b, means, squares = pairs.a, pairs.b, groups.means, groups.squares
    others, queries = b.reshape(-1, CANDIDATES), means[a[::CANDIDATES], :, None]
    products = [means[others[part]] @ queries[part] for part in blocks(len(others), _PAIRS_AT_ONCE)]
    product = np.concatenate(products).ravel()
    distance = (squares[a] + squares[b] - 2 * product).clip(0)
    by_crops, site_to_crops = np.zeros(len(a)), np.zeros(1)
    if levels.crop_distance:
        noise = (1 / groups.crops[a] + 1 / groups.crops[b]) / 2  # of a mean of so few crops
        by_crops -= _log_ratio(distance / levels.crop_distance - noise)
        site_to_crops += _log_ratio(levels.site_distance / levels.crop_distance)
    say_of_crops = _SMALL_SITE / (_SMALL_SITE + levels.tracklets)
    return {
        "nearness_by_crops": say_of_crops * by_crops,
        "site_to_crops": say_of_crops * site_to_crops,
        "nearness_by_site": -_log_ratio(distance / levels.site_distance),
        "plain_cosine": product / (np.sqrt(squares[a] * squares[b]) + 1e-30),
    }


def _log_ratio(ratio: np.ndarray | float) -> np.ndarray:
    return np.log(np.clip(ratio, 0, _LARGEST_RATIO) + 1 / _LARGEST_RATIO)


def _link_cues(
    levels: SiteLevels, overlap: np.ndarray, mean_cosine: np.ndarray
) -> dict[str, np.ndarray]:
    """Against the site's links of the pair's own kind: across cameras, or within one."""
    kinds = np.c_[1 - overlap, overlap]
    usual = levels.link_cosines / np.sqrt([1, 1 + levels.camera_noise])
    trust = levels.link_counts / (levels.link_counts + _PRIOR_PAIRS)
    nearness = np.log((_ABOVE_ONE - usual) / (_ABOVE_ONE - mean_cosine[:, None]))
    return {
        "margin_to_links": np.vecdot(kinds, trust * nearness),
        "camera_noise": np.log1p(levels.camera_noise) * overlap,
        "linked_share": kinds @ (levels.link_counts / (levels.tracklets + _PRIOR_PAIRS)),
    }


def candidates_with_cues(
    groups: Groups,
    levels: SiteLevels,
    queries: np.ndarray,
    known: np.ndarray,
    ratios: TransitRatios,
) -> tuple[np.ndarray, np.ndarray]:
    """Each query's best `known` groups (queries, CANDIDATES), and the CUES of those pairs."""
    near = neighbours(groups, queries, known, levels.camera_noise, ratios)
    candidates = near.groups[:, :CANDIDATES]
    # A candidate has rivals of its own.
    if len(others := np.setdiff1d(candidates, queries)):
        further = neighbours(groups, others, known, levels.camera_noise, ratios)
        near = Neighbours._make(map(np.concatenate, zip(near, further, strict=True)))
    place = np.zeros(len(known), int)
    place[np.r_[queries, others]] = np.arange(len(near.groups))
    cosine, transit = (x[: len(queries), :CANDIDATES].ravel() for x in (near.cosines, near.transit))
    pairs = _Pairs(queries.repeat(CANDIDATES), candidates.ravel(), cosine, transit)
    cues: dict[str, np.ndarray | float] = {
        "cosine": cosine,
        "transit": transit,
        "gallery_size": np.log(known.sum()),
        "excess": levels.excess,
        "worth_of_times": levels.worth_of_times,
        "pretrained": levels.pretrained,
    }
    members = _member_cues(groups, pairs)
    cues |= members | _link_cues(levels, members["camera_overlap"], members["mean_cosine"])
    cues |= _rival_cues(groups, near, place, pairs) | _absolute_cues(groups, levels, pairs)
    table = np.empty((len(CUES), len(cosine)), np.float32)
    for row, name in enumerate(CUES):
        table[row] = cues[name]
    return candidates, table.T.reshape(len(queries), CANDIDATES, len(CUES))
