"""Fits the linker's appearance network from scratch. Needs --market and --data_root.

The linker's own choices decide which pairs it meets, so linking and fitting alternate. The result,
link_weights.json in --out, is the file that tma_jax/identity ships.
"""

import collections
import itertools
import json

import jax
import numpy as np
import optax
from tma_jax.adaptation.rounds import rounds, site_of
from tma_jax.identity.clustering import Links
from tma_jax.identity.evidence import Evidence, Weights, appearance_log_odds

from experiments.common import MARKET, launch, output, show
from experiments.persistent_ids import link_pools
from tma_jax import InputError, adaptation
from tma_jax.data import Samples
from tma_jax.data.pairs import group_sums
from tma_jax.data.samples import codes
from tma_jax.evaluation import evaluate_identities
from tma_jax.evaluation.plots import plot_curves
from tma_jax.identity.cues import CUES
from tma_jax.identity.ids import MIN_PROBABILITY
from tma_jax.progress import progress_bar

TURNS, ROUNDS, HIDDEN, STEPS, BATCH = 4, 3, 32, 12_000, 1024
_PAIRS_PER_PASS, _PENALTY = 300, 3e-5

# Generated vectors are easy and many. At full weight, they cost accuracy on pictures.
_GAUSSIAN_WEIGHT = 0.5


def first_weights() -> Weights:
    """A rough rule for the first turn: mutual nearest neighbours that stand out, or are close."""
    rule = {"worse_rank": -1.5, "standard_score": 1.0, "distance_to_far": -1.5, "constant": -1.0}
    rule |= {"fewer_tracks": -0.5, "more_tracks": -0.5, "one_person_site": 4.0}
    linear = np.array([rule.get(name, 0) for name in CUES], np.float32)
    return Weights(linear, np.zeros((len(CUES), HIDDEN), "f4"), np.zeros(HIDDEN, "f4"))


def examples(pool: Samples, weights: Weights) -> tuple[np.ndarray, float]:
    """Rows of cues, transit log-odds, the share of true pairs and a weight; and the pool's F1."""
    state = adaptation.add_batch(
        adaptation.init(), pool.features, pool.cameras, tracks=pool.tracks, times=pool.times
    ).self_linking()
    site, rng = site_of(state, state.people), np.random.default_rng(0)
    people, rows = codes(pool.identities)[site.samples], [np.zeros((0, len(CUES) + 3))]
    truth = np.eye(people.max() + 1, dtype=np.float32)[people]

    def observe(groups: np.ndarray, pairs: np.ndarray, cues: np.ndarray, found: Evidence) -> None:
        # Pairs that are far from being linked are many, and say little, so few of them are drawn.
        appeal = 0.02 + np.exp(found.log_odds.clip(max=0) / 2)
        chances = (_PAIRS_PER_PASS * appeal / appeal.sum()).clip(max=1)
        drawn = rng.random(len(pairs)) < chances
        shares = group_sums(truth, groups) / np.bincount(groups)[:, None]
        same = np.sum(shares[pairs[drawn, 0]] * shares[pairs[drawn, 1]], axis=1)
        stakes = np.bincount(groups)[pairs].prod(axis=1).clip(max=400) ** 0.5
        weight = appeal / chances * stakes
        rows.append(np.c_[cues[drawn], found.transit[drawn], same, weight[drawn]])

    *_, (links, _) = itertools.islice(rounds(state, site, Links(), weights, observe), ROUNDS)
    table = np.vstack(rows)
    table[:, -1] *= len(people) ** 0.5 / max(table[:, -1].sum(), 1e-9)
    groups = site.tracks.constraints.groups(links, MIN_PROBABILITY)
    return table, evaluate_identities(groups, people).f1


def link_all(pools: list[Samples], weights: Weights) -> list[tuple[np.ndarray, float]]:
    return [examples(pool, weights) for pool in progress_bar(pools, "Linking the pools")]


def fitted_weights(table: np.ndarray) -> Weights:
    rng, width = np.random.default_rng(0), len(CUES)
    batches = rng.choice(len(table), (STEPS, BATCH), p=table[:, -1] / table[:, -1].sum())
    shapes = ((width,), (width, HIDDEN), (HIDDEN,))
    weights = Weights._make(rng.normal(0, 0.2, shape).astype(np.float32) for shape in shapes)
    optimiser, rows = optax.adam(optax.cosine_decay_schedule(0.02, STEPS)), jax.numpy.asarray(table)

    def loss(weights: Weights, batch: jax.Array) -> jax.Array:
        odds = appearance_log_odds(batch[:, :width], weights) + batch[:, width]
        penalty = _PENALTY * ((weights.hidden**2).sum() + (weights.output**2).sum())
        return optax.losses.sigmoid_binary_cross_entropy(odds, batch[:, -2]).mean() + penalty

    def step(carry: tuple, batch: jax.Array) -> tuple:
        changes, state = optimiser.update(jax.grad(loss)(carry[0], rows[batch]), carry[1])
        return (optax.apply_updates(carry[0], changes), state), None

    (weights, _), _ = jax.lax.scan(step, (weights, optimiser.init(weights)), batches)
    return jax.device_get(weights)


def fit(pools: list[tuple[str, Samples]]) -> tuple[Weights, dict[str, list[float]]]:
    """Also returns each source's mean F1, under the weights with which each turn began."""
    weights, tables, history = first_weights(), [], collections.defaultdict(list)
    for turn in range(TURNS):
        found = link_all([pool for _, pool in pools], weights)
        sources = np.array([name.split(",")[0] for name, _ in pools])
        for source in np.unique(sources).tolist():
            history[source].append(
                float(np.array([f1 for _, f1 in found])[sources == source].mean())
            )
        show(f"Turn {turn + 1}", {name: f1[-1] for name, f1 in history.items()})
        # Earlier turns still count, so that what they got wrong is not forgotten.
        for source, (table, _) in zip(sources, found, strict=True):
            table[:, -1] *= _GAUSSIAN_WEIGHT if source == "Gaussian" else 1
            tables.append(table)
        weights = fitted_weights(np.vstack(tables))
    return weights, history


def save(weights: Weights, names: list[str]) -> None:
    record = {
        "command": "python -m experiments.persistent_ids.link_weights "
        "--market MARKET --data_root DATA",
        "features": "lomo",
        "market_people": f"the first {link_pools.MARKET_PEOPLE} training identities",
        "pools": collections.Counter(name.split(",")[0] for name in names),
        "cues": CUES,
    }
    arrays = {name: x.astype(float).round(3).tolist() for name, x in weights._asdict().items()}
    output("link_weights.json").write_text(json.dumps(record | arrays) + "\n")


def run() -> None:
    if not MARKET.value:
        raise InputError("Pass --market, the folder of Market-1501.")
    pools = list(link_pools.training_pools(link_pools.market_training(MARKET.value)))
    weights, history = fit(pools)
    save(weights, [name for name, _ in pools])
    curves = {name: (range(1, TURNS + 1), scores) for name, scores in history.items()}
    labels = {"xlabel": "Turn", "ylabel": "Mean pairwise F1", "title": "The training pools"}
    plot_curves(output("link_weights.png"), curves, **labels)


if __name__ == "__main__":
    launch(run)
