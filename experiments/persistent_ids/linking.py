"""What each part of the linker adds, and how answers and a second day mend IDs.

Needs --market, --ward or both. Defaults are chosen on Market-1501's training people that the
weights never saw. WARD only checks the choice.
"""

import collections
import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from experiments.common import MARKET, launch, output, show
from experiments.persistent_ids import site_data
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
from tma_jax.benchmark.results import write_json
from tma_jax.evaluation.plots import plot_bars
from tma_jax.linking import gallery
from tma_jax.linking import link as linking
from tma_jax.linking.metric import SiteMetric, fit_metric

ANSWERS = 48


def _centred_only(*arguments: Any) -> SiteMetric:
    metric = fit_metric(*arguments)
    return metric._replace(
        whitenings=0 * metric.whitenings + np.eye(len(metric.centre), dtype="f4")
    )


def ablation(site: Site) -> dict[str, dict[str, float]]:
    changes = {
        "Default": contextlib.nullcontext(),
        "One round": mock.patch.object(linking, "_ROUNDS", 1),
        "No whitening": mock.patch.object(gallery, "fit_metric", _centred_only),
        "No transit times": mock.patch.object(gallery, "fit_transit", lambda *_: None),
    }
    rows = {}
    for name, change in changes.items():
        with tempfile.TemporaryDirectory() as folder, change:
            rows[name] = scores(site, identified([site], Path(folder))[1])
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
        unseen = sorted({track.person for track in training})[site_data.FITTED_PEOPLE :]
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
    bars = {
        f"{name}: {label}": row["f1"]
        for name, rows in results.items()
        for label, row in rows.items()
        if "f1" in row
    }
    plot_bars(output("linking.png"), bars, "Pairwise F1")


if __name__ == "__main__":
    launch(run)
