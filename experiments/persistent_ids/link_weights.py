"""Fits all that the linker ships with, from scratch. Needs --market and --data_root.

It writes the projections of tma_jax/features and the weights of tma_jax/identity to --out. The
linker's own choices decide which pairs it meets, so linking and fitting alternate.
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
from tma_jax.features.compact import Projection, as_grids, compact
from tma_jax.identity.ids import MIN_PROBABILITY
from tma_jax.linking.cues import CUES
from tma_jax.linking.gallery import Scores, Site, score
from tma_jax.linking.metric import Scatter
from tma_jax.linking.model import Evidence, Weights, as_member, decide, log_odds
from tma_jax.linking.rounds import Links, gallery_of, held_out_scores, joined, rounds
from tma_jax.progress import progress_bar

POOLS = flags.DEFINE_integer("pools", 1500, "How many pools each turn links.")
SEED = flags.DEFINE_integer("seed", 0, "Of the pools, and of the first weights.")
REGIONS, CHANNELS, WIDTH, DINOV2_PEOPLE, PARTS = 20, 64, 384, 150, 3
TURNS, ROUNDS, NETWORKS, UNITS, STEPS, BATCH = 5, 3, 4, 48, 36_000, 512
# Each has so many people, tracks of each in a camera, and frames in a track.
DRAWN = (70, 1, 3), (50, 2, 6), (50, 2, 4), (60, 1, 5), (8, 15, 4), (30, 3, 8), (100, 1, 1)
_PAIRS_PER_PASS, _PENALTY = 60, 1e-5
# A cue that holds for a whole pool has few independent values, which a network could learn by
# heart. So training blurs it, by this share of its spread.
_BLUR = dict.fromkeys(
    ["impostor_spread", "fewer_crops", "site_to_crops", "drift", "linked_share", "gallery"], 0.3
)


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


def market_parts(samples: Samples, name: str) -> tuple[Projection, list[Pool]]:
    """The projection, and parts of the people, each under a projection that has not seen it.

    Otherwise they would be easier to tell apart than anyone at a new site.
    """
    grids = as_grids(np.asarray(sample_features(samples, name, progress_bar)), name)
    people, parts = codes(samples.identities), []
    folds = people % PARTS
    if name == "lomo":  # Market-1501 has few bright colours, which the histograms must keep.
        scenes = [draw_scene(100, shots=2, time=n / 10, seed=50 + n) for n in range(4)]
        more = as_grids(describe_images(np.concatenate([x.images for x in scenes])), name)
        grids, folds = np.concatenate([grids, more]), np.r_[folds, np.full(len(more), -1)]
        people = np.r_[people, people.max() + 1 + np.arange(len(more)) // 4]
    for held in (folds == part for part in range(PARTS)):
        vectors = fit_projection(grids[~held], people[~held])(grids[held])
        parts.append(Pool.of_samples(vectors, samples.take(np.flatnonzero(held))))
    return fit_projection(grids, people), parts


def fit_sources(folder: str) -> tuple[dict[str, Projection], dict[str, Source]]:
    market = read_samples(folder)
    market = market.take(market.parts == "train")
    market = dataclasses.replace(with_short_tracks(market), times=market_seconds(market))
    market = market.take(few_frames(market.track_numbers(), market.times))
    people = codes(market.identities)
    lomo, lomo_parts = market_parts(market.take(people < FITTED_PEOPLE), "lomo")
    dinov2, dinov2_parts = market_parts(market.take(people < DINOV2_PEOPLE), "dinov2")
    # A part with both descriptors: the people are numbered, and so dealt out, in the same way.
    both = [
        few._replace(
            vectors=np.c_[many.vectors[many.people <= few.people.max()], few.vectors] / 2**0.5
        )
        for many, few in zip(lomo_parts, dinov2_parts, strict=True)
    ]
    some = market.take(people < FITTED_PEOPLE // 2)
    # Without its last value, LOMO stands for a wide descriptor that has no projection.
    sketched = Pool.of_samples(compact(np.asarray(sample_features(some))[:, :-1]), some)
    # The leading directions stand for a re-identification network, whose outputs have few.
    narrow = [
        part._replace(vectors=part.vectors[:, :width])
        for part in lomo_parts + dinov2_parts[:1]
        for width in (40, 96, 192)
    ]
    single, drawn, colours = [], [], []
    for samples in (read_samples(data_folder(name)) for name in PAIR):
        half = samples.take(plan_trial(samples, Protocol(), 0, 1).batches[0])
        single.append(
            Pool.of_samples(lomo(as_grids(np.asarray(sample_features(half)), "lomo")), half)
        )
    for number, shape in enumerate(DRAWN):
        images, *labels = drawn_people(*shape, time=number % 4 / 5, seed=100 + number)
        drawn.append(Pool.of(lomo(as_grids(describe_images(images), "lomo")), *labels))
        bands = images.reshape(len(images), 4 << number % 3, -1, 3).mean(axis=2)
        colours.append(Pool.of(bands.reshape(len(images), -1), *labels))
    return {"lomo": lomo, "dinov2": dinov2}, {
        "LOMO": Source(0.3, lomo_parts, True),
        "DINOv2": Source(0.04, dinov2_parts, True),
        "Both": Source(0.02, both, True),
        "Sketched": Source(0.02, [sketched], False),
        "Narrow": Source(0.12, narrow, False),
        "Single images": Source(0.02, single, True),
        "Drawn": Source(0.21, drawn, True, lanes=0.35),
        "Colours": Source(0.06, colours, False),
        "Gaussian": Source(0.21, [], False, lanes=0.2),
    }


class Examples(NamedTuple):
    evidence: Evidence
    same: np.ndarray  # (queries, candidates); for two groups, the share of right pairs
    weight: np.ndarray  # (queries,)

    @classmethod
    def joined(cls, parts: list["Examples"], total: float | None = None) -> list["Examples"]:
        """As one, if there is any, with weights that add up to `total`."""
        if not sum(len(part.weight) for part in parts):
            return []
        one = jax.tree.map(lambda *columns: np.concatenate(columns), *parts)
        return [one._replace(weight=one.weight * (total / one.weight.sum() if total else 1))]


def _shares(groups: np.ndarray, people: np.ndarray) -> np.ndarray:
    """(groups, people)."""
    truth = np.eye(people.max() + 1, dtype="f4")[people]
    return group_sums(truth, groups) / np.bincount(groups)[:, None]


def _pairs(
    groups: np.ndarray, queries: np.ndarray, scores: Scores, people: np.ndarray, rng: Random
) -> Examples:
    """Pairs that are far from being linked are many, and say little, so few of them are drawn."""
    appeal = (0.02 + np.exp(scores.log_odds.clip(max=0) / 2)) * scores.evidence.allowed
    chances = (_PAIRS_PER_PASS * appeal / (appeal.sum() or 1)).clip(max=1)
    row, column = drawn = np.nonzero(rng.random(chances.shape) < chances)
    pairs, shares = np.c_[queries[row], scores.groups[drawn]], _shares(groups, people)
    columns = [values[row, column, None] for values in scores.evidence[:-1]]
    stakes = np.bincount(groups)[pairs].prod(axis=1).clip(max=400) ** 0.5
    same = np.vecdot(shares[pairs[:, :1]], shares[pairs[:, 1:]])
    evidence = Evidence(*columns, scores.evidence.gallery[row])
    return Examples(evidence, same, stakes * appeal[drawn] / chances[drawn])


def _part(site: Site, kept: np.ndarray) -> Site:
    """The site of these tracklets, in this order."""
    place = np.full(site.tracklets.size, -1)
    place[kept] = np.arange(len(kept))
    return site._replace(
        tracklets=site.tracklets.take(kept),
        apart=site.apart.among(place),
        continuity=site.continuity.among(place),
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
    (site, people, glimpses), known = labelled, np.flatnonzero(groups >= 0)
    groups = codes(groups[known])
    gallery, count = gallery_of(_part(site, known), groups, groups, seed=0), groups.max() + 1
    shares = _shares(groups, people[known])
    shares = np.pad(shares, [(0, len(others)), (0, people.max() + 1 - shares.shape[1])])
    for batch in filter(len, np.array_split(rng.permutation(others), 4)):
        both, queries = _part(site, np.r_[known, batch]), count + np.arange(len(batch))
        if rng.random() < 0.6:
            both = both._replace(tracklets=gallery.site.tracklets.plus(glimpses.take(batch)))
        if rng.random() < 0.3:  # A photo has no time.
            both.tracklets.times[len(known) :] = np.nan
            both = both._replace(apart=gallery.site.apart, continuity=gallery.site.continuity)
        asked = gallery.of_others(both, np.r_[gallery.folds, 0 * batch])
        is_known = np.arange(count + len(batch)) < count
        scores = score(weights, asked, np.r_[groups, queries], queries, is_known)
        same = shares[scores.groups, people[batch, None]] >= 0.5
        yield Examples(scores.evidence, same & scores.evidence.allowed, np.ones(len(batch)))


def link_pool(weights: Weights, labelled: Labelled, rng: Random) -> tuple:
    """Links most of a site. Returns its F1, and examples of pairs, newcomers and members."""
    labelled, pairs = labelled._replace(people=codes(labelled.people)), []
    site, people, _ = labelled
    strangers = (rng.random(people.max() + 1) < 0.05)[people]
    held = (strangers | (rng.random(len(people)) < 0.1)) & ~site.traits.any(axis=1)
    known = np.flatnonzero(~held | (np.arange(len(held)) == held.argmin()))
    linked, start, own = _part(site, known), np.arange(len(known)), people[known]
    if (named := linked.traits.any(axis=1)).any():
        start[named] = start[named][(own[named] == own[named, None]).argmax(axis=1)]

    def observe(groups: np.ndarray, queries: np.ndarray, scores: Scores) -> None:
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
    for size in (rng.integers(8, 40), rng.integers(1, 8), 0):
        found[order[size:]] = -1
        if found.max() >= 0:
            newcomers += _newcomers(weights, labelled, found, order[size : size + 8], rng)
    f1, total = evaluate_identities(groups, own).f1, len(people) ** 0.5
    return f1, Examples.joined(pairs, total), Examples.joined(newcomers, total), members


def _minimise(loss: Callable[..., jax.Array], start: Any, steps: Any, rate: float) -> Any:
    optimiser = optax.adam(optax.cosine_decay_schedule(rate, len(jax.tree.leaves(steps)[0])))

    def step(carry: tuple, batch: Any) -> tuple:
        changes, state = optimiser.update(jax.grad(loss)(carry[0], batch), carry[1])
        return (optax.apply_updates(carry[0], changes), state), None

    return jax.device_get(jax.lax.scan(step, (start, optimiser.init(start)), steps)[0][0])


def _cross_entropy(odds: jax.Array, same: jax.Array) -> jax.Array:
    """For each query, of `decide`: the right answer is any true candidate, or else someone new."""
    chances = decide(odds)
    right = jnp.where(same.any(axis=1), jnp.sum(chances * same, axis=1), 1 - chances.sum(axis=1))
    return -jnp.log(right.clip(0) + 1e-5)


def averaged(fits: list[Weights]) -> Weights:
    """One wider network, whose ratios are the mean of theirs. It depends less on chance."""
    mean = jax.tree.map(lambda *values: np.mean(values, axis=0), *fits)
    units = zip(*((one.hidden, one.bias, one.output / len(fits)) for one in fits), strict=True)
    hidden, bias, output = map(np.hstack, units)
    return mean._replace(hidden=hidden, bias=bias, output=output)


def fit_weights(pairs: Examples, newcomers: Examples, rng: Random) -> Weights:
    def batches(examples: Examples, size: int) -> np.ndarray:
        return rng.choice(
            len(examples.weight), (STEPS, size), p=examples.weight / examples.weight.sum()
        )

    inputs = np.c_[pairs.evidence.cues[:, 0], pairs.evidence.continuity, pairs.evidence.gallery]
    mean, spread, width = inputs.mean(axis=0), inputs.std(axis=0) + 0.01, len(CUES)
    shapes = (width,), (width + 3, UNITS), (UNITS,), (UNITS,)
    start = (*(rng.normal(0, 0.1, shape).astype("f4") for shape in shapes), np.ones(2), np.zeros(3))
    data = jax.device_put((pairs, newcomers))

    blur = spread * [_BLUR.get(name, 0.1) for name in (*CUES, "continuity", "gallery", "gallery")]
    noise = jax.device_put(rng.normal(0, blur, (STEPS + BATCH, 1, len(blur))).astype("f4"))

    def blurred(weights: Weights, examples: Examples, step: jax.Array) -> jax.Array:
        evidence = examples.evidence
        extra = jax.lax.dynamic_slice_in_dim(noise, step, len(examples.weight))
        cues, gallery = evidence.cues + extra[..., :-3], evidence.gallery + extra[:, 0, -2:]
        return log_odds(weights, evidence._replace(cues=cues, gallery=gallery))

    def loss(free: tuple, rows: tuple) -> jax.Array:
        weights = Weights(mean, spread, *free)
        one, many = (
            jax.tree.map(lambda x, at=at: x[at], part) for part, at in zip(data, rows, strict=False)
        )
        linking = optax.sigmoid_binary_cross_entropy(blurred(weights, one, rows[2]), one.same)
        asking = _cross_entropy(blurred(weights, many, rows[2]), many.same)
        penalty = _PENALTY * (jnp.sum(weights.hidden**2) + jnp.sum(weights.output**2))
        return linking.mean() + 0.3 * asking.mean() + penalty

    steps = batches(pairs, BATCH), batches(newcomers, BATCH // 10), np.arange(STEPS)
    return Weights(mean, spread, *_minimise(loss, start, steps, 0.02))


def fit_member(weights: Weights, members: list[tuple]) -> Weights:
    """So that a linked tracklet's stated probability is that of being rightly placed."""
    odds, home, right = map(np.concatenate, zip(*members, strict=True))
    linked = (home & np.isfinite(odds)).any(axis=1)
    odds, home, right = odds[linked].clip(-30), home[linked], right[linked]

    def loss(member: jax.Array, _: Any) -> jax.Array:
        shares = decide(as_member(weights._replace(member=member), odds, home))
        stated = jnp.sum(shares * home, axis=1).clip(1e-4, 1 - 1e-4)
        return -jnp.log(jnp.where(right, stated, 1 - stated)).mean()

    return weights._replace(member=_minimise(loss, jnp.array([1.0, 0]), np.zeros(300), 0.1))


def first_weights() -> Weights:
    """A rough rule for the first turn: pairs that stand out from their rivals, or are close."""
    rule = {"standard_score": 1.0, "margin_of_smaller": 0.7, "margin_of_larger": 0.7}
    linear = np.array([(rule | {"distance_to_site": -2.5}).get(name, 0) for name in CUES], "f4")
    mean, units = np.zeros(len(CUES) + 3, "f4"), np.zeros(UNITS, "f4")
    return Weights(
        mean, mean + 1, linear, np.outer(mean, units), units, units, np.ones(2), np.r_[3.0, 0, 0]
    )


def link_all(weights: Weights, sites: list[tuple[str, Labelled]], rng: Random) -> list[list]:
    """The examples of pairs, newcomers and members."""
    found = [link_pool(weights, site, rng) for _, site in progress_bar(sites, "Linking pools")]
    by_label = collections.defaultdict(list)
    for (label, _), (f1, *_) in zip(sites, found, strict=True):
        by_label[label].append(f1)
    show("Mean F1", {label: round(np.mean(f1), 2) for label, f1 in sorted(by_label.items())})
    return [list(itertools.chain(*column)) for column in list(zip(*found, strict=True))[1:]]


def fit(sources: dict[str, Source], pools: int, seed: int) -> Weights:
    rng, weights, pairs, newcomers = np.random.default_rng(seed), first_weights(), [], []
    for turn in range(TURNS):
        # The rough rule's examples only give a start. Later turns add up.
        sites = random_sites(sources, pools if turn else pools // 4, rng)
        more_pairs, more_newcomers, members = link_all(weights, sites, rng)
        pairs, newcomers = pairs * (turn > 1) + more_pairs, newcomers * (turn > 1) + more_newcomers
        examples = Examples.joined(pairs) + Examples.joined(newcomers)
        count = NETWORKS if turn == TURNS - 1 else 1
        weights = averaged([fit_weights(*examples, rng) for _ in range(count)])
    return fit_member(weights, members)


def save(name: str, arrays: Any, kind: str) -> None:
    np.savez(output(name), **{key: np.asarray(x, kind) for key, x in arrays._asdict().items()})


def run() -> None:
    if not MARKET.value:
        raise InputError("Pass --market, the folder of Market-1501.")
    projections, sources = fit_sources(MARKET.value)
    for name, projection in projections.items():
        save(f"{name}_projection.npz", projection, "f2")
    save("weights.npz", fit(sources, POOLS.value, SEED.value), "f4")


if __name__ == "__main__":
    launch(run)
