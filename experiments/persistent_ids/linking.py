"""What each part of the linker adds, round by round; and how answers and a second day mend IDs.

Needs --market, --ward or both. Defaults are chosen on Market-1501's training people that the
weights never saw. WARD only checks the choice.
"""

import collections
import contextlib
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import jax
import numpy as np
import scipy.sparse
from tma_jax.identity.clustering import Constraints, Links, Probabilities

from experiments.common import MARKET, launch, output, show
from experiments.persistent_ids import link_pools, site_data
from experiments.persistent_ids.site_data import Site
from experiments.persistent_ids.sites import (
    WARD,
    answer,
    identified,
    rightly_placed,
    scores,
    true_people,
)
from tma_jax import InputError
from tma_jax.adaptation import linking, rounds
from tma_jax.benchmark.results import write_json
from tma_jax.evaluation import evaluate_identities
from tma_jax.evaluation.plots import plot_curves
from tma_jax.identity import linking as one_round
from tma_jax.identity.ids import MIN_PROBABILITY
from tma_jax.numerics.compiled import pad_to
from tma_jax.selection import dominant_set

PEOPLE, ANSWERS, _NEIGHBOURHOOD = 80, 48, 32
_dominant_set = jax.jit(dominant_set)


def dominant_set_groups(
    constraints: Constraints, candidates: np.ndarray, probabilities: Probabilities, _: Any
) -> tuple[Links, Links]:
    """In place of agglomeration: peels dominant sets off the graph of the tracks' probabilities."""
    leaders, groups = np.unique(constraints.start, return_inverse=True)
    pairs, links = constraints.open_pairs(groups, candidates), Links()
    graph = scipy.sparse.coo_array((probabilities(groups, pairs), pairs.T), (len(leaders),) * 2)
    graph = (graph + graph.T).toarray()
    for seed in np.argsort(-graph.max(axis=1)):
        while graph[seed].max() > 0.2:
            near = np.r_[seed, np.argsort(-graph[seed])[: _NEIGHBOURHOOD - 1]]
            near = near[(graph[seed, near] > 0) | (np.arange(len(near)) == 0)]
            affinity = pad_to(graph[np.ix_(near, near)], _NEIGHBOURHOOD, _NEIGHBOURHOOD)
            members = near[np.asarray(_dominant_set(affinity)[0])[: len(near)]]
            support = graph[np.ix_(members, members)].sum(axis=1) / max(len(members) - 1, 1)
            star = np.c_[members, np.full(len(members), members[support.argmax()])]
            links = links.plus(Links(leaders[star], support))
            graph[members], graph[:, members] = 0, 0
    return links.take(links.pairs[:, 0] != links.pairs[:, 1]), Links()


def variants() -> Iterator[tuple[str, dict[str, Any], Any]]:
    """A name, a workspace's options, and a change to the code."""
    unchanged = contextlib.nullcontext()
    yield "Default: TMA's whitening", {}, unchanged
    yield "TMA fitted in full", {"link_fits": True}, unchanged
    yield "XQDA", {"method": "xqda"}, unchanged
    yield "Euclidean distance", {"method": "euclidean"}, unchanged
    yield (
        "Groups by dominant sets",
        {},
        mock.patch.object(one_round, "agglomerate", dominant_set_groups),
    )
    yield "No transit times", {}, mock.patch.object(rounds, "fit_transit", lambda *_: None)


def ablation(site: Site) -> dict[str, dict[str, Any]]:
    rows, seen = {}, []

    def watched(state: Any, where: rounds.Site, *rest: Any) -> Iterator[tuple[Links, Links]]:
        for links, others in rounds.rounds(state, where, *rest):
            seen.append(where.tracks.constraints.groups(links, MIN_PROBABILITY))
            yield links, others

    for name, options, change in variants():
        seen.clear()
        started = time.perf_counter()
        with (
            tempfile.TemporaryDirectory() as folder,
            change,
            mock.patch.object(linking, "rounds", watched),
        ):
            _, tracks = identified([site], Path(folder), **options)
        by_round = [evaluate_identities(groups, true_people(site, tracks)).f1 for groups in seen]
        rows[name] = scores(site, tracks) | {"by_round": by_round}
        rows[name]["seconds"] = time.perf_counter() - started
    return rows


def questions(site: Site) -> dict[str, dict[str, float]]:
    rows = {}
    for selector in ("best_first", "dominant_sets"):
        with tempfile.TemporaryDirectory() as folder:
            workspace, _ = identified([site], Path(folder), selector=selector)
            answer(workspace, site, ANSWERS)
            rows[f"{ANSWERS} answers, {selector}"] = scores(site, workspace.identify())
    return rows


def second_day(first: Site, second: Site) -> dict[str, float]:
    """What becomes of the first day's wrong pairs, and of its rightly placed tracks."""
    with tempfile.TemporaryDirectory() as folder:
        workspace, tracks = identified([first], Path(folder))
        workspace.add(site_data.write_delivery(second, Path(folder, "second.csv")))
        later = workspace.identify()[: len(tracks)]
    before, after = (np.array([track.identity for track in day]) for day in (tracks, later))
    people = true_people(first, tracks)
    wrong = np.triu((before[:, None] == before) & (people[:, None] != people))
    right = rightly_placed(before, people)
    return {
        "wrong_pairs": int(wrong.sum()),
        "repaired": int(np.sum(wrong & (after[:, None] != after))),
        "rightly_placed": int(right.sum()),
        "kept_their_id": int(np.sum(right & (before == after))),
    }


def sites() -> Iterator[tuple[str, Site, Site]]:
    """Each as two days."""
    if MARKET.value:
        training = site_data.market(Path(MARKET.value), "train")
        unseen = sorted({track.person for track in training})[link_pools.MARKET_PEOPLE :][:PEOPLE]
        chosen = [track for track in training if track.person in unseen]
        late = np.random.default_rng(0).random(len(chosen)) < 1 / 3
        yield "Market-1501", *([chosen[n] for n in np.flatnonzero(day)] for day in (~late, late))
    if WARD.value:
        yield "WARD", *site_data.ward_days(Path(WARD.value))


def run() -> None:
    results: dict[str, Any] = collections.defaultdict(dict)
    for name, first, second in sites():
        for stage in (ablation, questions):
            for label, row in stage(first + second).items():
                results[name][label] = row
                show(f"{name}, {label}", row)
        results[name]["second day"] = second_day(first, second)
        show(f"{name}, second day", results[name]["second day"])
    if not results:
        raise InputError("Pass --market, --ward or both.")
    write_json(output("linking.json"), results)
    curves = {
        f"{name}: {label}": (range(1, len(row["by_round"]) + 1), row["by_round"])
        for name, rows in results.items()
        for label, row in rows.items()
        if "by_round" in row
    }
    plot_curves(
        output("linking.png"), curves, xlabel="Round", ylabel="Pairwise F1", title="Linking"
    )


if __name__ == "__main__":
    launch(run)
