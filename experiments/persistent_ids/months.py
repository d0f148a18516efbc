"""Do IDs last, and do deliveries stay cheap? Two generated sites get a delivery a day, for months.

A person is a standard normal vector of 64 values. Each track adds noise of 0.5, and so does each
of its three crops. The quiet site takes in every day. The busy one takes in only the measured
days, through `tma identify`; its other days are written into the workspace with their true IDs.
"""

import hashlib
import tempfile
from pathlib import Path

import numpy as np
from absl import flags
from PIL import Image

from experiments.common import launch, output, show
from experiments.performance.versions import run_python
from experiments.persistent_ids.site_data import Site, Track, write_delivery
from tma_jax import open_workspace
from tma_jax.benchmark.results import write_json
from tma_jax.evaluation import evaluate_identities
from tma_jax.evaluation.plots import plot_bars
from tma_jax.progress import progress_bar
from tma_jax.storage import rows
from tma_jax.storage.store import Store
from tma_jax.workspace.intake.descriptions import as_bytes
from tma_jax.workspace.options import change_options

DAYS = flags.DEFINE_multi_integer("days", [10, 60], "The days to measure.")
SITES = flags.DEFINE_list("sites", ["quiet", "busy"], "Which sites to run.")
# The numbers of regulars and of their daily tracks, and the same for each day's new visitors.
QUIET, BUSY = (20, 4, 20, 1), (500, 2, 1000, 2)
_WIDTH, _CROPS, _NOISE, _START, _DAY, _TRACK_SECONDS = 64, 3, 0.5, 1.7e9, 86_400, 10


def one_day(shape: tuple[int, ...], day: int, files: list[Path]) -> Site:
    """`files` has a picture for each crop. Nobody is seen with anyone else."""
    regulars, passes, visitors, sightings = shape
    newcomers = regulars + day * visitors + np.arange(visitors)
    rng, site = np.random.default_rng([0, day]), []
    people = rng.permutation(np.r_[np.arange(regulars).repeat(passes), newcomers.repeat(sightings)])
    for number, person in enumerate(people.tolist()):
        looks = np.random.default_rng([1, person]).normal(size=_WIDTH)
        crops = looks + rng.normal(0, _NOISE, _WIDTH) + rng.normal(0, _NOISE, (_CROPS, _WIDTH))
        times = _START + day * _DAY + number * _TRACK_SECONDS + np.arange(_CROPS)
        own = files[number * _CROPS : (number + 1) * _CROPS]
        site.append(Track(f"cam{number % 2}", f"d{day}t{number}", str(person), own, times, crops))
    return site


def pictures(shape: tuple[int, ...], folder: Path) -> list[Path]:
    """For one day. They are noise, since the vectors stand in for them."""
    folder.mkdir()
    count = _CROPS * (shape[0] * shape[1] + shape[2] * shape[3])
    files, rng = [folder / f"{n}.png" for n in range(count)], np.random.default_rng()
    for file in files:
        Image.fromarray(rng.integers(256, size=(4, 4, 3), dtype="u1")).save(file)
    return files


def quiet_site(folder: Path) -> dict[str, dict[str, float]]:
    workspace, truth, changes, found = open_workspace(folder / "work"), {}, 0, {}
    for day in progress_bar(range(1, max(DAYS.value) + 1), "Days"):
        site = one_day(QUIET, day, pictures(QUIET, folder / str(day)))
        truth |= {track.name: int(track.person) for track in site}
        workspace.add(write_delivery(site, folder / f"{day}.csv"))
        tracks = workspace.identify()
        changes += len(workspace.changes)
        if day in DAYS.value:
            ids = np.array([track.identity for track in tracks])
            people = np.array([truth[track.track] for track in tracks])
            found[f"quiet, day {day}"] = {
                "ids_of_regulars": len(set(ids[people < QUIET[0]])),
                "ids": len(set(ids)),
                "people": len(set(people)),
                "changes": changes,
                "f1": evaluate_identities(ids, people).f1,
            }
    return found


def store_as_linked(folder: Path, site: Site, ids: dict[str, int]) -> None:
    """Writes a day as if it had been linked without a mistake. `ids` gains the new people."""
    store, file = Store(folder, create=True), site[0].files[0]
    path, digest = store.relative(file), hashlib.sha256(file.read_bytes()).hexdigest()
    with store.writing() as records:
        delivery, first_new = records.add_delivery(site[0].name), records.next_id()
        assigned, anchors, vectors = [], {}, {}
        for track in site:
            tracklet = 0
            for time, vector in zip(
                track.times.tolist(), map(as_bytes, track.vectors), strict=True
            ):
                image = rows.Image(0, str(time), path, digest, track.camera, "", delivery)
                image = image._replace(track=track.name, tracklet=tracklet, time=time, arrived=time)
                image = records.add_image(image, vector)
                tracklet, vectors[image.id] = image.tracklet, vector
            records.put_tracklet(rows.StoredTracklet(tracklet))
            if track.person not in ids:
                ids[track.person] = first_new + len(anchors)
                anchors[ids[track.person]] = tracklet
            assigned.append((tracklet, ids[track.person], 1.0))
        records.put_descriptions(vectors, "own")
        records.assign(assigned, anchors)
        records.note(linked_up_to=records.last_image())
        change_options(store, records, self_link=True)
        records.note(linked_evidence=records.book.evidence)


def busy_site(folder: Path) -> dict[str, dict[str, float]]:
    work, stand_ins = folder / "work", pictures(BUSY, folder / "earlier")
    ids, truth, found = {}, {}, {}
    for day in progress_bar(range(1, max(DAYS.value) + 1), "Days"):
        measured = day in DAYS.value
        site = one_day(BUSY, day, pictures(BUSY, folder / str(day)) if measured else stand_ins)
        truth |= {track.name: track.person for track in site}
        if not measured:
            store_as_linked(work, site, ids)
            continue
        data = write_delivery(site, folder / f"{day}.csv")
        words = f"--workspace={work}", f"--data={data}", f"--out={folder}/ids.csv"
        cost = run_python("-m", "tma_jax", "identify", *words)[1]
        with Store(work, create=False).reading() as records:
            tracklets = records.tracklets()
        given, people = [one.person for one in tracklets], [truth[one.track] for one in tracklets]
        ids |= dict(zip(people, given, strict=True))
        counts = {"tracks": len(given), "ids": len(set(given)), "people": len(set(people))}
        found[f"busy, day {day}"] = cost | counts
    return found


def run() -> None:
    results = {}
    for name in SITES.value:
        with tempfile.TemporaryDirectory() as folder:
            results |= {"quiet": quiet_site, "busy": busy_site}[name](Path(folder))
    for name, row in results.items():
        show(name, row)
    write_json(output("months.json"), results)
    surplus = {name: row["ids"] / row["people"] for name, row in results.items()}
    plot_bars(output("months.png"), surplus, "IDs per person")


if __name__ == "__main__":
    launch(run)
