"""Transit times between cameras, learned from the links. No map or shared clock is needed.

A route is a pair of cameras, and a gap is the signed time between the middles of two tracklets. For
each route, the density of gaps among linked tracklets is divided by their density among all of
them. Nearest-neighbour windows of several sizes estimate that ratio in any unit of time. Links that
were held out weigh the sizes against a flat floor, so that meaningless times give a ratio of 1.
"""

from typing import NamedTuple

import numpy as np

from tma_jax.data.tracks import index_pairs
from tma_jax.linking.tracklets import Tracklets

_HALF_WINDOWS = 3 ** np.arange(5)  # in steps of a table
_FEWEST_LINKS = 4  # for a route to get a table
_LATER_TRACKLETS = 16  # of its group, with which each tracklet gives a gap
_BACKGROUND_PAIRS = 50_000  # at most, for each route
_MOST_PAIRS = 36  # of tracklets, by which two groups are compared
_EM_STEPS = 50
# Of more links than this, a table keeps evenly spaced quantiles, so that look-ups stay quick.
_MOST_STEPS = 512
# The floor keeps this share for those who linger.
_LEAST_FLOOR = 0.1
# All tables lie on one axis, this far apart. No arcsinh of a gap comes near half of it.
_STRIDE = 100.0


class Transit(NamedTuple):
    """A step function of the gap, for each route and fold. A fold's never saw its own links."""

    folds: int
    keys: np.ndarray  # (steps,): where they begin
    ratios: np.ndarray  # (steps,)
    worth: float  # the mean log of the ratios of the links that were held out

    def at(self, routes: np.ndarray, gaps: np.ndarray, folds: np.ndarray | int) -> np.ndarray:
        """An unknown gap lands past the last table, where the ratio is 1."""
        keys = _keys(routes * self.folds + folds, gaps)
        return self.ratios[np.searchsorted(self.keys, keys, "right") - 1]


def _keys(tables: np.ndarray | int, gaps: np.ndarray) -> np.ndarray:
    return tables * _STRIDE + np.arcsinh(gaps).clip(-_STRIDE / 3, _STRIDE / 3)


def routes_and_gaps(
    tracklets: Tracklets, first: np.ndarray, second: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A gap is from the lower camera to the higher, and NaN if it is unknown."""
    a, b, clocks = tracklets.cameras[first], tracklets.cameras[second], tracklets.clocks
    gaps = tracklets.times[second] - tracklets.times[first]
    gaps = np.where(a == b, np.abs(gaps), np.where(a < b, gaps, -gaps))
    # Routes are numbered along a triangle, so a further camera changes no number.
    higher = np.maximum(a, b)
    routes = higher * (higher + 1) // 2 + np.minimum(a, b)
    return routes, np.where(clocks[first] == clocks[second], gaps, np.nan)


def linked_pairs(tracklets: Tracklets, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each timed tracklet with the next few of its group, on one clock."""
    timed, clocks = np.flatnonzero(np.isfinite(tracklets.times)), tracklets.clocks
    timed = timed[np.lexsort((tracklets.times[timed], clocks[timed], groups[timed]))]
    following = 1 + np.arange(len(timed))
    group_ends = np.searchsorted(groups[timed], groups[timed], "right")
    earlier, later = index_pairs(following, np.minimum(group_ends, following + _LATER_TRACKLETS))
    first, second = timed[earlier], timed[later]
    comparable = clocks[first] == clocks[second]
    return first[comparable], second[comparable]


def _background_gaps(tracklets: Tracklets, cameras: np.ndarray) -> np.ndarray:
    """Of random pairs of tracklets in these two cameras, sorted."""
    rng = np.random.default_rng(0)
    timed, clocks = np.isfinite(tracklets.times), tracklets.clocks
    here, there = (np.flatnonzero(timed & (tracklets.cameras == camera)) for camera in cameras)
    there = there[np.argsort(clocks[there], kind="stable")]
    count = min(4 * len(here) * len(there), _BACKGROUND_PAIRS)
    first = rng.choice(here[np.isin(clocks[here], clocks[there])], count)
    low, high = (clocks[there].searchsorted(clocks[first], side) for side in ("left", "right"))
    second = there[rng.integers(low, high)]
    return np.sort(routes_and_gaps(tracklets, first, second)[1][first != second])


def _window_ratios(gaps: np.ndarray, background: np.ndarray) -> np.ndarray:
    """(gaps + 1, windows): estimates of the ratio below, between and above the sorted gaps."""
    edges: np.ndarray = np.r_[-np.inf, gaps, np.inf]
    count = len(gaps)
    below, up_to = (background.searchsorted(edges, side) for side in ("left", "right"))
    steps = np.arange(count + 1)[:, None]
    low, high = (steps - _HALF_WINDOWS).clip(0), (steps + 1 + _HALF_WINDOWS).clip(max=count + 1)
    share_of_links = (high - low) / (count + 1)
    share_of_all = (up_to[high] - below[low] + 1) / len(background)
    return share_of_links / share_of_all


def _window_weights(held_out: np.ndarray) -> np.ndarray:
    """The floor's weight, then each window's: the mixture that best predicts these links, by EM."""
    ratios = np.c_[np.ones(len(held_out)), held_out]
    weights = np.full(ratios.shape[1], 1 / ratios.shape[1])
    prior = np.zeros_like(weights)
    prior[0] = _FEWEST_LINKS + _LEAST_FLOOR * len(ratios)
    for _ in range(_EM_STEPS):
        totals = prior + weights * ((1 / (ratios @ weights)) @ ratios)
        weights = totals / totals.sum()
    return weights


def fit_transit(
    tracklets: Tracklets, groups: np.ndarray, folds: np.ndarray, count: int
) -> Transit | None:
    """From the tracklets that `groups` join. None if no route has enough of them."""
    first, second = linked_pairs(tracklets, groups)
    routes, gaps = routes_and_gaps(tracklets, first, second)
    tables, held_out = [], []
    for route in np.flatnonzero(np.bincount(routes) >= _FEWEST_LINKS).tolist():
        own = np.flatnonzero(routes == route)
        background = _background_gaps(tracklets, tracklets.cameras[[first[own[0]], second[own[0]]]])
        for fold in range(count):
            held = folds[first[own]] == fold
            known = np.sort(gaps[own[~held]])
            stride = len(known) // _MOST_STEPS + 1
            known = known[stride // 2 :: stride]
            ratios = _window_ratios(known, background)
            tables.append((_keys(route * count + fold, np.r_[-np.inf, known]), ratios))
            held_out.append(ratios[np.searchsorted(known, gaps[own[held]], "right")])
    if not tables:
        return None
    weights = _window_weights(tested := np.vstack(held_out))
    worth = float(np.log(weights[0] + tested @ weights[1:]).mean())
    # Each table ends with a step of 1, for the unknown gaps and routes that follow it.
    keys = [np.r_[starts, starts[0] + 0.8 * _STRIDE] for starts, _ in tables]
    steps = [np.r_[weights[0] + ratios @ weights[1:], 1] for _, ratios in tables]
    return Transit(count, np.concatenate([[-np.inf], *keys]), np.concatenate([[1], *steps]), worth)


def transit_log_ratios(
    transit: Transit | None,
    tracklets: Tracklets,
    folds: np.ndarray,
    groups: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
) -> np.ndarray:
    """For pairs of groups, the log of the mean ratio over their pairs of tracklets, or some."""
    if transit is None:
        return np.zeros(first.shape, np.float32)
    shape = first.shape
    first, second = first.ravel(), second.ravel()
    sizes, members = np.bincount(groups), np.argsort(groups, kind="stable")
    starts = np.cumsum(sizes) - sizes  # of each group, in `members`
    total = sizes[first] * sizes[second]
    taken = np.minimum(total, _MOST_PAIRS)
    pair, number = index_pairs(np.zeros_like(taken), taken)
    # Evenly spread over the grid of the two groups' tracklets.
    row, column = np.divmod(number * total[pair] // taken[pair], sizes[second][pair])
    a, b = members[starts[first][pair] + row], members[starts[second][pair] + column]
    ratios = transit.at(*routes_and_gaps(tracklets, a, b), folds[b])
    means = np.add.reduceat(ratios, np.cumsum(taken) - taken) / taken
    return np.where(first != second, np.log(means), 0).reshape(shape).astype(np.float32)


def transit_curves(
    tracklets: Tracklets, groups: np.ndarray, most: int
) -> dict[tuple[int, int], tuple[np.ndarray, np.ndarray]]:
    """For the pairs of cameras with the most links: gaps around the peak, and their ratios."""
    if not (transit := fit_transit(tracklets, groups, groups % 3, 3)):
        return {}
    first, second = linked_pairs(tracklets, groups)
    routes, gaps = routes_and_gaps(tracklets, first, second)
    counts, curves = np.bincount(routes), {}
    for route in np.argsort(-counts, kind="stable")[: min(most, np.sum(counts >= _FEWEST_LINKS))]:
        own, link = np.sort(gaps[routes == route]), np.argmax(routes == route)
        half = len(own) // 2
        start = np.argmin(own[half:] - own[: len(own) - half])  # The densest half of the links.
        width = own[start + half] - own[start] or 1.0
        shown = np.linspace(own[start] - 1.5 * width, own[start + half] + 1.5 * width, 300)
        lower, higher = sorted(tracklets.cameras[[first[link], second[link]]].tolist())
        shown = shown[shown >= 0] if lower == higher else shown
        ratios = [transit.at(route, shown, fold) for fold in range(transit.folds)]
        curves[lower, higher] = shown, np.mean(ratios, axis=0)
    return curves
