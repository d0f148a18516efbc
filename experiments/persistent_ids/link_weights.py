"""Fits all that the linker ships with, from scratch. Needs --market and --data_root.

It writes the projections of tma_jax/features and the weights of tma_jax/linking to --out. The
linker's own choices posterior which pairs it meets, so linking and fitting alternate.
"""

import collections
import dataclasses
import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
import scipy.linalg
from absl import flags

from experiments.common import MARKET, PAIR, data_folder, launch, output, show
from experiments.persistent_ids.link_pools import (
    Labelled,
    Pool,
    Random,
    Source,
    drawn_people,
    random_sites,
)
from experiments.persistent_ids.site_data import FITTED_PEOPLE, market_seconds
from tma_jax import InputError
from tma_jax.benchmark.made_tracks import with_short_tracks
from tma_jax.benchmark.protocol import Protocol, plan_trial
from tma_jax.data import Samples, draw_scene, read_samples
from tma_jax.data.pairs import group_sums
from tma_jax.data.samples import codes
from tma_jax.data.tracks import few_frames
from tma_jax.evaluation import evaluate_identities
from tma_jax.features import describe_images, sample_features
from tma_jax.features.compact import Projection, as_grids, compact, shipped_projection
from tma_jax.identity.ids import MIN_PROBABILITY
from tma_jax.linking.cues import CONTEXT, CUES, EVIDENCE
from tma_jax.linking.gallery import Comparison, Site, score
from tma_jax.linking.metric import Scatter
from tma_jax.linking.model import Weights, as_member, log_odds, posterior
from tma_jax.linking.rounds import Links, gallery_of, held_out_scores, joined, rounds
from tma_jax.progress import progress_bar

POOLS = flags.DEFINE_integer("pools", 800, "How many pools each turn links.")
SEED = flags.DEFINE_integer("seed", 0, "Of the pools, and of the first weights.")
PROJECTIONS = flags.DEFINE_bool("projections", False, "Also write the projections of features.")
REGIONS, CHANNELS, WIDTH, DINOV2_PEOPLE, PARTS = 20, 64, 384, 150, 3
TURNS, ROUNDS, NETWORKS, UNITS, STEPS, BATCH = 4, 3, 4, 20, 12_000, 512
# Each has so many people, tracks of each in a camera, and frames in a track.
DRAWN = (70, 1, 3), (50, 2, 6), (50, 2, 4), (60, 1, 5), (8, 15, 4), (30, 3, 8), (100, 1, 1)
_PAIRS_PER_PASS, _PENALTY, _NEWCOMERS_WEIGHT, _UNCLIPPED = 60, 3e-5, 0.3, 1e6
# Training blurs each cue by a share of its spread. One that holds for a whole pool has few
# independent values, which a network could learn by heart, so it is blurred more.
_OF_A_POOL = CONTEXT[CONTEXT.index("fewer_crops") :]
_BLUR = np.where(np.isin(CUES, _OF_A_POOL), 0.3, 0.07)


def _axes(rows: np.ndarray, count: int) -> np.ndarray:
    return np.linalg.eigh(rows.T @ rows)[1][:, : -count - 1 : -1].copy()


def fit_projection(grids: np.ndarray, people: np.ndarray) -> Projection:
    """Keeps the directions in which people differ most, in units of how one person varies."""
    some = grids[::4] - grids.mean(axis=0)
    channels = _axes(some.reshape(-1, grids.shape[2]), CHANNELS)
    regions = _axes((some @ channels).swapaxes(1, 2).reshape(-1, grids.shape[1]), REGIONS)
    core = (regions.T @ (grids @ channels)).reshape(len(grids), -1)
    centred = core - core.mean(axis=0)
    within = Scatter.within(centred, people).matrix
    within += within.diagonal().mean() * np.eye(len(within), dtype="f4")
    axes = scipy.linalg.eigh(centred.T @ centred, within)[1][:, : -WIDTH - 1 : -1]
    length = np.linalg.norm(centred @ axes, axis=1).mean()
    return Projection(regions, channels, core.mean(axis=0), axes / length)


def market_grids(samples: Samples, name: str) -> tuple[np.ndarray, np.ndarray]:
    """The features as `as_grids` gives them, and their people. Drawn people may follow."""
    grids = as_grids(np.asarray(sample_features(samples, name, progress_bar)), name)
    people = codes(samples.identities)
    if name == "lomo":  # Market-1501 has few bright colours, which the histograms must keep.
        scenes = [draw_scene(100, shots=2, time=n / 10, seed=50 + n) for n in range(4)]
        more = as_grids(describe_images(np.concatenate([x.images for x in scenes])), name)
        grids = np.concatenate([grids, more])
        people = np.r_[people, people.max() + 1 + np.arange(len(more)) // 4]
    return grids, people


def held_out_pool(samples: Samples) -> Pool:
    """Each person under a projection that has not seen them, rotated to match the shipped one.

    Otherwise they would be easier to tell apart than anyone at a new site.
    """
    grids, people = market_grids(samples, "lomo")
    parts = np.where(np.arange(len(grids)) < len(samples), people % PARTS, -1)
    shipped = shipped_projection("lomo")(grids)
    vectors = np.zeros_like(shipped)
    for held in (parts == part for part in range(PARTS)):
        own = fit_projection(grids[~held], people[~held])(grids)
        vectors[held] = own[held] @ scipy.linalg.orthogonal_procrustes(own, shipped)[0]
    return Pool.of_samples(vectors[: len(samples)], samples)


def training_people(folder: str, count: int) -> Samples:
    market = read_samples(folder)
    market = market.take(market.parts == "train")
    market = dataclasses.replace(with_short_tracks(market), times=market_seconds(market))
    market = market.take(few_frames(market.track_numbers(), market.times))
    return market.take(codes(market.identities) < count)


def fit_sources(folder: str) -> dict[str, Source]:
    market = held_out_pool(training_people(folder, FITTED_PEOPLE))
    # Without its name, LOMO stands for a wide descriptor that has no projection.
    some = training_people(folder, FITTED_PEOPLE // 2)
    sketched = Pool.of_samples(compact(sample_features(some), ""), some)
    single, drawn, colours = [], [], []
    for samples in (read_samples(data_folder(name)) for name in PAIR):
        half = samples.take(plan_trial(samples, Protocol(), 0, 1).batches[0])
        single.append(Pool.of_samples(compact(sample_features(half), "lomo"), half))
    for number, shape in enumerate(DRAWN):
        images, *labels = drawn_people(*shape, time=number % 4 / 5, seed=100 + number)
        drawn.append(Pool.of(compact(describe_images(images), "lomo"), *labels))
        bands = images.reshape(len(images), 4 << number % 3, -1, 3).mean(axis=2)
        colours.append(Pool.of(bands.reshape(len(images), -1), *labels))
    return mixed(market, sketched, single, drawn, colours)


def mixed(
    market: Pool, sketched: Pool, single: list[Pool], drawn: list[Pool], colours: list[Pool]
) -> dict[str, Source]:
    # The leading directions stand for a re-identification network, whose outputs have few.
    narrow = [market._replace(vectors=market.vectors[:, :width]) for width in (32, 64, 128, 192)]
    return {
        "LOMO": Source(0.33, [market], True),
        "Sketched": Source(0.01, [sketched], False),
        "Narrow": Source(0.22, narrow, False),
        "Single images": Source(0.04, single, True),
        "Drawn": Source(0.14, drawn, True),
        "Colours": Source(0.04, colours, False),
        "Gaussian": Source(0.22, [], False),
    }


class Examples(NamedTuple):
    cues: np.ndarray  # (queries, candidates, cues)
    allowed: np.ndarray  # (queries, candidates)
    same: np.ndarray  # (queries, candidates); for two groups, the share of right pairs
    weight: np.ndarray  # (queries,)

    @classmethod
    def joined(cls, parts: list["Examples"], total: float | None = None) -> list["Examples"]:
        """As one, if there is any, with weights that add up to `total`."""
        if not sum(len(part.weight) for part in parts):
            return []
        one = cls._make(map(np.concatenate, zip(*parts, strict=True)))
        return [one._replace(weight=one.weight * (total / one.weight.sum() if total else 1))]


def _shares(groups: np.ndarray, people: np.ndarray) -> np.ndarray:
    """(groups, people)."""
    truth = np.eye(people.max() + 1, dtype="f4")[people]
    return group_sums(truth, groups) / np.bincount(groups)[:, None]


def _pairs(
    groups: np.ndarray, queries: np.ndarray, scores: Comparison, people: np.ndarray, rng: Random
) -> Examples:
    """Pairs that are far from being linked are many, and say little, so few of them are drawn."""
    allowed = np.isfinite(scores.log_odds)
    appeal = (0.02 + np.exp(scores.log_odds.clip(max=0) / 2)) * allowed
    chances = (_PAIRS_PER_PASS * appeal / (appeal.sum() or 1)).clip(max=1)
    row, column = np.nonzero(rng.random(chances.shape) < chances)
    drawn = row, column, None
    first, second = queries[row], scores.groups[row, column]
    sizes, shares = np.bincount(groups), _shares(groups, people)
    stakes = (sizes[first] * sizes[second]).clip(max=400) ** 0.5
    same = np.vecdot(shares[first], shares[second])[:, None]
    weight = stakes * appeal[row, column] / chances[row, column]
    return Examples(scores.cues[drawn], allowed[drawn], same, weight)


def _part(site: Site, kept: np.ndarray) -> Site:
    """The site of these tracklets, in this order."""
    place = np.full(site.tracklets.size, -1)
    place[kept] = np.arange(len(kept))
    return site._replace(
        tracklets=site.tracklets.take(kept),
        apart=site.apart.among(place),
        traits=site.traits[kept],
    )


def _newcomers(
    weights: Weights,
    labelled: Labelled,
    groups: np.ndarray,
    others: np.ndarray,
    rng: Random,
) -> Iterator[Examples]:
    """Scores `others` as a search or a live stream would. Tracklets in no group have -1."""
    (site, people, _, glimpses), known = labelled, np.flatnonzero(groups >= 0)
    groups = codes(groups[known])
    gallery, count = gallery_of(_part(site, known), groups, groups, seed=0), groups.max() + 1
    shares = _shares(groups, people[known])
    shares = np.pad(shares, [(0, len(others)), (0, people.max() + 1 - shares.shape[1])])
    for batch in filter(len, np.array_split(rng.permutation(others), 2)):
        both, queries = _part(site, np.r_[known, batch]), count + np.arange(len(batch))
        if rng.random() < 0.6:
            both = both._replace(tracklets=gallery.site.tracklets.plus(glimpses.take(batch)))
        if rng.random() < 0.3:  # A photo has no time.
            both.tracklets.times[len(known) :] = np.nan
            both = both._replace(apart=gallery.site.apart)
        asked = gallery.of_others(both, np.r_[gallery.embedded.folds, 0 * batch])
        is_known = np.arange(count + len(batch)) < count
        scores = score(weights, asked, np.r_[groups, queries], queries, is_known)
        same = shares[scores.groups, people[batch, None]] >= 0.5
        allowed = np.isfinite(scores.log_odds)
        yield Examples(scores.cues, allowed, same & allowed, np.ones(len(batch)))


def link_pool(weights: Weights, labelled: Labelled, rng: Random) -> tuple:
    """Links most of a site. Returns its F1, and examples of pairs, newcomers and members."""
    (site, people, start, _), pairs = labelled, []
    strangers = (rng.random(people.max() + 1) < 0.05)[people]
    held = (strangers | (rng.random(len(people)) < 0.1)) & ~site.traits.any(axis=1)
    known = np.flatnonzero(~held | (np.arange(len(held)) == held.argmin()))
    linked, start, own = _part(site, known), codes(start[known]), people[known]

    def observe(groups: np.ndarray, queries: np.ndarray, scores: Comparison) -> None:
        pairs.append(_pairs(groups, queries, scores, own, rng))

    turns = rounds(weights, linked, start, start >= 0, Links(), observe)
    *_, (gallery, links) = itertools.islice(turns, ROUNDS - (len(own) < 50))
    groups, members = joined(start, links.made, MIN_PROBABILITY), []
    sizes, shares = np.bincount(groups)[groups], _shares(groups, own)[groups, own]
    right = 2 * (np.rint(shares * sizes) - 1) >= sizes - 1
    for rows, candidates, odds in held_out_scores(
        weights, gallery, groups, np.arange(len(groups)), np.flatnonzero(sizes > 1)
    ):
        members.append((odds, candidates == groups[rows, None], right[rows]))
    found = np.full(len(people), -1)
    found[known] = groups
    newcomers = list(_newcomers(weights, labelled, found, np.flatnonzero(found < 0), rng))
    # A stream starts from nothing, or from enrolled photos, so young galleries count too.
    order = np.lexsort((rng.random(len(found)), site.tracklets.times))
    order = order[~site.traits.any(axis=1)[order]]
    size = int(np.exp(rng.uniform(0, np.log(40)))) - 1
    found[order[size:]] = -1
    if found.max() >= 0:
        newcomers += _newcomers(weights, labelled, found, order[size : size + 16], rng)
    f1, total = evaluate_identities(groups, own).f1, (len(people) * (people.max() + 1)) ** 0.25
    return f1, Examples.joined(pairs, total), Examples.joined(newcomers, total), members


def _minimise(loss: Callable[..., jax.Array], start: Any, steps: Any, rate: float) -> Any:
    optimiser = optax.adam(optax.cosine_decay_schedule(rate, len(jax.tree.leaves(steps)[0])))

    def step(carry: tuple, batch: Any) -> tuple:
        changes, state = optimiser.update(jax.grad(loss)(carry[0], batch), carry[1])
        return (optax.apply_updates(carry[0], changes), state), None

    return jax.device_get(jax.lax.scan(step, (start, optimiser.init(start)), steps)[0][0])


def _cross_entropy(odds: jax.Array, same: jax.Array) -> jax.Array:
    """For each query, the right answer is any true candidate, or else someone new."""
    chances = posterior(odds)
    right = jnp.where(same.any(axis=1), jnp.sum(chances * same, axis=1), 1 - chances.sum(axis=1))
    return -jnp.log(right.clip(0) + 1e-5)


def _rising(free: Weights) -> Weights:
    """With no negative weight on any path from the evidence to the odds."""
    evidence = np.isin(CUES, EVIDENCE)
    return free._replace(
        first=jnp.where(evidence[:, None], jnp.abs(free.first), free.first),
        second=jnp.abs(free.second),
        output=jnp.abs(free.output),
        linear=jnp.where(evidence, jnp.abs(free.linear), free.linear),
    )


def _for_raw_cues(weights: Weights, mean: np.ndarray, spread: np.ndarray) -> Weights:
    """From weights for the standardised cues."""
    first, linear = weights.first / spread[:, None], weights.linear / spread
    return weights._replace(
        first=first,
        first_bias=weights.first_bias - mean @ first,
        linear=linear,
        bias=weights.bias - mean @ linear,
    )


def _random_weights(rng: Random) -> Weights:
    return Weights(
        lowest=np.full(len(CUES), -_UNCLIPPED),
        highest=np.full(len(CUES), _UNCLIPPED),
        first=rng.normal(0, 0.15, (len(CUES), UNITS)),
        first_bias=rng.normal(0, 1, UNITS),
        second=rng.normal(0, 0.08, (UNITS, UNITS)),
        second_bias=rng.normal(0, 0.5, UNITS),
        output=rng.normal(0, 0.2, UNITS),
        linear=rng.normal(0, 0.05, len(CUES)),
        bias=np.array(-1.0),
    )


def fit_weights(pairs: Examples, newcomers: Examples, rng: Random) -> Weights:
    def batches(examples: Examples, size: int) -> np.ndarray:
        chances = examples.weight / examples.weight.sum()
        return rng.choice(len(chances), (STEPS, size), p=chances)

    mean, spread = pairs.cues.mean(axis=(0, 1), dtype="f8"), pairs.cues.std(axis=(0, 1)) + 0.01
    noise = jnp.asarray(rng.normal(0, _BLUR, (STEPS + BATCH, 1, len(CUES))))
    data = jax.device_put((pairs, newcomers))

    def blurred_odds(weights: Weights, examples: Examples, step: jax.Array) -> jax.Array:
        blur = jax.lax.dynamic_slice_in_dim(noise, step, len(examples.weight))
        odds = log_odds(weights, (examples.cues - mean) / spread + blur)
        return jnp.where(examples.allowed, odds, -jnp.inf)

    def loss(free: Weights, batch: tuple) -> jax.Array:
        weights, (pair_rows, newcomer_rows, step) = _rising(free), batch
        one = Examples._make(column[pair_rows] for column in data[0])
        many = Examples._make(column[newcomer_rows] for column in data[1])
        linking = optax.sigmoid_binary_cross_entropy(blurred_odds(weights, one, step), one.same)
        asking = _cross_entropy(blurred_odds(weights, many, step), many.same)
        size = sum(jnp.sum(x**2) for x in (weights.first, weights.second, weights.output))
        return linking.mean() + _NEWCOMERS_WEIGHT * asking.mean() + _PENALTY * size

    steps = batches(pairs, BATCH), batches(newcomers, BATCH // 10), np.arange(STEPS)
    fitted = jax.device_get(_rising(_minimise(loss, _random_weights(rng), steps, 0.01)))
    usual = np.quantile(pairs.cues[steps[0][:200].ravel(), 0], [0.005, 0.995], axis=0)
    lowest, highest = np.where(np.isin(CUES, CONTEXT), usual, [[-_UNCLIPPED], [_UNCLIPPED]])
    weights = _for_raw_cues(fitted, mean, spread)._replace(lowest=lowest, highest=highest)
    return jax.tree.map(np.float32, weights)


def averaged(fits: list[Weights]) -> Weights:
    """One wider network, whose log-odds are the mean of theirs. It depends less on chance."""
    each = Weights._make(map(np.array, zip(*fits, strict=True)))
    return jax.tree.map(lambda values: values.mean(axis=0), each)._replace(
        first=np.hstack(each.first),
        first_bias=np.hstack(each.first_bias),
        second=scipy.linalg.block_diag(*each.second),
        second_bias=np.hstack(each.second_bias),
        output=np.hstack(each.output) / len(fits),
    )


def fit_member(weights: Weights, members: list[tuple]) -> Weights:
    """So that a linked tracklet's stated probability is that of being rightly placed."""
    odds, home, right = map(np.concatenate, zip(*members, strict=True))
    linked = (home & np.isfinite(odds)).any(axis=1)
    odds, home, right = odds[linked].clip(-30), home[linked], right[linked]

    def loss(member: jax.Array, _: Any) -> jax.Array:
        shares = posterior(as_member(weights._replace(member=member), odds, home))
        stated = jnp.sum(shares * home, axis=1).clip(1e-4, 1 - 1e-4)
        return -jnp.log(jnp.where(right, stated, 1 - stated)).mean()

    return weights._replace(member=_minimise(loss, jnp.array([1.0, 0]), np.zeros(300), 0.1))


def first_weights() -> Weights:
    """A rough rule for the first turn: pairs that stand out from their rivals, or are close."""
    rule = {"standard_score": 1.0, "margin_of_smaller": 1.4, "nearness_by_site": 2.5}
    nothing = _random_weights(np.random.default_rng(0))._replace(output=np.zeros(UNITS))
    linear = np.array([rule.get(name, 0) for name in CUES])
    return nothing._replace(linear=linear, bias=np.array(-3.0))


def link_all(weights: Weights, sites: Iterator[tuple[str, Labelled]], rng: Random) -> list[list]:
    """The examples of pairs, newcomers and members."""
    scores, pairs, newcomers, members = collections.defaultdict(list), [], [], []
    for name, site in sites:
        f1, *examples = link_pool(weights, site, rng)
        scores[name].append(f1)
        for kept, more in zip((pairs, newcomers, members), examples, strict=True):
            kept += more
    show("Mean F1", {name: round(np.mean(f1), 3) for name, f1 in scores.items()})
    return [pairs, newcomers, members]


def fit(sources: dict[str, Source], pools: int, seed: int) -> Weights:
    rng, weights = np.random.default_rng(seed), first_weights()
    pairs, newcomers = [], []
    for turn in progress_bar(range(TURNS), "Linking and fitting"):
        if turn == 1:  # The rough rule's examples only give a start. Later turns add up.
            pairs, newcomers = [], []
        sites = random_sites(sources, pools if turn else pools // 4, rng)
        more_pairs, more_newcomers, members = link_all(weights, sites, rng)
        pairs, newcomers = pairs + more_pairs, newcomers + more_newcomers
        examples = Examples.joined(pairs) + Examples.joined(newcomers)
        count = NETWORKS if turn == TURNS - 1 else 1
        weights = averaged([fit_weights(*examples, rng) for _ in range(count)])
    return fit_member(weights, members)


def save(name: str, arrays: Any, kind: str) -> None:
    np.savez(output(name), **{key: np.asarray(x, kind) for key, x in arrays._asdict().items()})


def run() -> None:
    if not MARKET.value:
        raise InputError("Pass --market, the folder of Market-1501.")
    if PROJECTIONS.value:
        for name, count in {"lomo": FITTED_PEOPLE, "dinov2": DINOV2_PEOPLE}.items():
            grids, people = market_grids(training_people(MARKET.value, count), name)
            save(f"{name}_projection.npz", fit_projection(grids, people), "f2")
    save("weights.npz", fit(fit_sources(MARKET.value), POOLS.value, SEED.value), "f4")


if __name__ == "__main__":
    launch(run)
