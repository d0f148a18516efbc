"""Search by photo: one frame of each second-day track, among the people of the first day.

Needs --market, --ward or both. The baseline is the nearest first-day track by the cosine of centred
features, with the threshold that the truth shows to be best.
"""

import tempfile
from pathlib import Path

import numpy as np

from experiments.common import launch, output, show
from experiments.persistent_ids.linking import sites
from experiments.persistent_ids.site_data import Site
from experiments.persistent_ids.sites import identified
from tma_jax import InputError
from tma_jax.benchmark.results import write_json
from tma_jax.data.images import open_image
from tma_jax.evaluation.plots import plot_bars
from tma_jax.features import describe_images
from tma_jax.numerics.proximal import unit_length
from tma_jax.progress import progress_bar


def recall_at_90(scores: np.ndarray, right: np.ndarray, present: int) -> float:
    found = np.cumsum(right[np.argsort(-scores)])
    return found[found >= 0.9 * np.arange(1, len(found) + 1)].max(initial=0) / present


def nearest_tracks(first: Site, photos: list[Path]) -> tuple[np.ndarray, np.ndarray]:
    def described(files: list[Path]) -> np.ndarray:
        return describe_images([np.asarray(open_image(file)) for file in files])

    gallery = np.array([described(track.files).mean(axis=0) for track in first])
    centre = gallery.mean(axis=0)
    cosines = unit_length(described(photos) - centre) @ unit_length(gallery - centre).T
    return cosines.max(axis=1), np.array([first[n].person for n in cosines.argmax(axis=1)])


def measure(first: Site, second: Site) -> dict[str, float]:
    """A result is right if at least half of the ID's tracks show the photo's person."""
    people, truth = {(t.camera, t.name): t.person for t in first}, [t.person for t in second]
    photos = [track.files[len(track.files) // 2] for track in second]
    with tempfile.TemporaryDirectory() as folder:
        workspace, _ = identified([first], Path(folder))
        best = [workspace.find(photo)[0] for photo in progress_bar(photos, "Searching")]
    right = np.array(
        [
            np.mean([people[t.camera, t.track] == person for t in found.tracks]) >= 0.5
            for found, person in zip(best, truth, strict=True)
        ]
    )
    status, present = np.array([x.status for x in best]), np.isin(truth, list(people.values()))
    (cosines, nearest), count = nearest_tracks(first, photos), int(present.sum())
    return {
        "photos": len(photos),
        "present": count,
        "rank1": right.sum() / count,
        "matched": np.sum(right & (status == "match")) / count,
        "precision": np.sum(right & (status == "match")) / max(np.sum(status == "match"), 1),
        "called_absent": int(np.sum(status == "absent")),
        "rightly_absent": int(np.sum((status == "absent") & ~present)),
        "recall_at_90": recall_at_90(np.array([x.probability for x in best]), right, count),
        "baseline_rank1": np.sum(nearest == truth) / count,
        "baseline_recall_at_90": recall_at_90(cosines, nearest == truth, count),
    }


def run() -> None:
    if not (rows := {name: measure(first, second) for name, first, second in sites()}):
        raise InputError("Pass --market, --ward or both.")
    for name, row in rows.items():
        show(name, row)
    write_json(output("photo_search.json"), rows)
    matched = {name: row["matched"] for name, row in rows.items()}
    plot_bars(output("photo_search.png"), matched, "Share of those present who are matched")


if __name__ == "__main__":
    launch(run)
