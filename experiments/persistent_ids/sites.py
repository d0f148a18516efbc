"""Pairwise F1 of the IDs on many sites, in one delivery and in many, beside two baselines.

The generated sites always run. --market and --ward add real ones.
"""

import re
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from absl import flags
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform
from sklearn.cluster import HDBSCAN

from experiments.common import MARKET, launch, output, show
from experiments.persistent_ids import site_data
from experiments.persistent_ids.site_data import Site, in_deliveries, write_delivery
from experiments.persistent_ids.tracked import FEATURES, RELEASED, tma
from tma_jax import Workspace, open_workspace
from tma_jax.benchmark.results import write_json
from tma_jax.data import read_samples
from tma_jax.data.tables import read_table
from tma_jax.evaluation import evaluate_identities
from tma_jax.evaluation.plots import plot_bars
from tma_jax.features import sample_features
from tma_jax.numerics.proximal import unit_length
from tma_jax.storage.rows import Answer
from tma_jax.workspace import Track

WARD = flags.DEFINE_string("ward", None, "The folder of WARD's images.")
ONLY = flags.DEFINE_string("only", "", "Run only the sites whose label matches this expression.")
DRAWS, _FEWEST_IN_A_BIN = 20, 20


def sites(scratch: Path) -> Iterator[tuple[str, Site, tuple[int, ...]]]:
    yield from site_data.generated(scratch / "generated")
    if WARD.value:
        first, second = site_data.ward_days(Path(WARD.value))
        yield "WARD", first + second, (1, 2, 10)
    if MARKET.value:
        market = site_data.market(Path(MARKET.value))
        for draw in range(DRAWS):
            few = site_data.some_people(market, 3 + draw % 10, 1000 + draw)
            yield f"Market-1501: draw {draw}", few, (1,)
        for count in (30, 100):
            yield (
                f"Market-1501: {count} people",
                site_data.some_people(market, count, count),
                (1, 3),
            )
        one = [track for track in market if track.camera == market[0].camera]
        yield "Market-1501: one camera", site_data.some_people(one, 100, 0), (1,)
        yield "Market-1501: all", market, (1, 3)
        yield "Market-1501: shifted clocks", site_data.with_shifted_clocks(market), (1,)
        yield "Market-1501: no times", site_data.without_times(market), (1,)
        yield "Market-1501: shuffled times", site_data.with_shuffled_times(market), (1,)


def true_people(site: Site, rows: Sequence[Any]) -> np.ndarray:
    people = {(track.camera, track.name): track.person for track in site}
    return np.array([people[camera, track] for camera, track, *_ in rows])


def scores(site: Site, rows: Sequence[Any]) -> dict[str, float]:
    """`rows` start with a camera, a track and an ID."""
    ids = [row[2] for row in rows]
    return {"ids": len(set(ids)), **evaluate_identities(ids, true_people(site, rows))._asdict()}


def rightly_placed(ids: np.ndarray, people: np.ndarray) -> np.ndarray:
    """Whether at least half of the other tracks of each track's ID show its person."""
    _, group, sizes = np.unique(ids, return_inverse=True, return_counts=True)
    _, cell, alike = np.unique(np.c_[ids, people], axis=0, return_inverse=True, return_counts=True)
    return 2 * (alike[cell] - 1) >= sizes[group] - 1


def calibration(site: Site, tracks: Sequence[Track]) -> list[list[float]]:
    """For linked tracks, in bins of 0.1: the stated probability, the true rate, and how many."""
    right = rightly_placed(np.array([t.identity for t in tracks]), true_people(site, tracks))
    stated = np.array([t.probability if t.status == "match" else np.nan for t in tracks])
    bins = (np.floor(10 * stated.clip(max=0.999)) == number for number in range(10))
    return [
        [float(stated[inside].mean()), float(right[inside].mean()), int(inside.sum())]
        for inside in bins
        if inside.sum() >= _FEWEST_IN_A_BIN
    ]


def identified(deliveries: Sequence[Site], folder: Path, **options: Any) -> tuple[Workspace, list]:
    workspace = open_workspace(folder / "work", **options)
    for number, delivery in enumerate(deliveries):
        workspace.add(write_delivery(delivery, folder / f"{number}.csv"))
        tracks = workspace.identify()
    return workspace, tracks


def answer(workspace: Workspace, site: Site, count: int) -> None:
    """Answers the workspace's questions truly. It links again as often as the page would."""
    questions, people = workspace.questions, {(t.camera, t.name): t.person for t in site}
    given = len(workspace.holdings().answers)
    while given < count and (pairs := questions.propose(min(count - given, 8))):
        same = [people[a.camera, a.track] == people[b.camera, b.track] for a, b in pairs]
        workspace.answer(
            [
                Answer(str(number), str(number), a.id, b.id, 1 if vote else -1)
                for number, ((a, b), vote) in enumerate(zip(pairs, same, strict=True), given)
            ]
        )
        given += len(pairs)
        if questions.update_due():
            workspace.link()
            questions.steer()


def released(deliveries: Sequence[Site], folder: Path) -> list[tuple]:
    folder.mkdir()
    places = [f"--workspace={folder}/work", f"--out={folder}/ids.csv"]
    for number, delivery in enumerate(deliveries):
        data = write_delivery(delivery, folder / f"{number}.csv")
        tma(["identify", *places, f"--data={data}", f"--features={FEATURES.value}"], RELEASED.value)
    table = read_table(folder / "ids.csv", lambda names: "identity" in names, "identity")
    return [tuple(row[:3]) for row in table.rows]


def baselines(site: Site, folder: Path) -> dict[str, float]:
    """On the cosines of the tracks' mean features. The truth picks the best threshold."""
    samples = read_samples(write_delivery(site, folder / "whole.csv"))
    rows, ends = sample_features(samples, FEATURES.value), np.cumsum([len(t.files) for t in site])
    runs = np.split(np.arange(len(rows)), ends[:-1])
    means = np.array([np.asarray(rows[run]).mean(axis=0) for run in runs])
    people = [track.person for track in site]
    means = unit_length(means - means.mean(axis=0))
    distances = (1 - means @ means.T).clip(0)
    tree = hierarchy.linkage(squareform(distances, checks=False), "average")
    heights = np.r_[-1, np.quantile(tree[:, 2], np.linspace(0, 1, 200), method="nearest")]
    cuts = (hierarchy.fcluster(tree, height, "distance") for height in heights)
    clusters = HDBSCAN(2, metric="precomputed", copy=True).fit_predict(distances)
    clusters = np.where(clusters < 0, -1 - np.arange(len(clusters)), clusters)
    return {
        "average_linkage": max(evaluate_identities(cut, people).f1 for cut in cuts),
        "hdbscan": evaluate_identities(clusters, people).f1,
    }


def measure(site: Site, count: int) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as name:
        deliveries, started = in_deliveries(site, count), time.perf_counter()
        _, tracks = identified(deliveries, Path(name), features=FEATURES.value)
        row = {"seconds": time.perf_counter() - started, **scores(site, tracks)}
        row |= {"tracks": len(site), "people": len({track.person for track in site})}
        row |= {"calibration": calibration(site, tracks)}
        row |= {"least_probability": min(track.probability for track in tracks)}
        row |= baselines(site, Path(name))
        if RELEASED.value:
            row["released"] = scores(site, released(deliveries, Path(name, "released")))
    return row


def print_row(name: str, row: dict[str, Any]) -> None:
    old = f"{row['released']['f1']:.2f} ({row['released']['ids']})" if RELEASED.value else ""
    gaps = [abs(stated - true) for stated, true, _ in row["calibration"]]
    cells = [
        name,
        f"{row['tracks']} / {row['people']}",
        row["ids"],
        *(f"{row[key]:.2f}" for key in ("precision", "recall", "f1")),
        f"{max(gaps):.2f}" if gaps else "",
        old,
        *(f"{row[key]:.2f}" for key in ("average_linkage", "hdbscan")),
    ]
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def run() -> None:
    rows = {}
    print(
        "| Site, deliveries | Tracks / people | IDs | Precision | Recall | F1 | Calibration error "
        "| Released: F1 (IDs) | Average linkage | HDBSCAN |"
    )
    with tempfile.TemporaryDirectory() as scratch:
        for name, site, counts in sites(Path(scratch)):
            for count in counts:
                if re.search(ONLY.value, label := f"{name}, {count}"):
                    rows[label] = measure(site, count)
                    print_row(label, rows[label])
    if draws := [rows.pop(label) for label in list(rows) if "draw " in label]:
        rows["Market-1501: draws"] = {
            key: np.mean([row[key] for row in draws])
            for key in ("f1", "average_linkage", "hdbscan")
        }
        show("Mean over the draws of 3 to 12 people", rows["Market-1501: draws"])
    write_json(output("sites.json"), {"features": FEATURES.value, "rows": rows})
    plot_bars(output("sites.png"), {name: row["f1"] for name, row in rows.items()}, "Pairwise F1")


if __name__ == "__main__":
    launch(run)
