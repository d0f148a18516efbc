"""Real trackers' files, through the commands and through a live stream: IDF1, HOTA and people.

Needs --sequences, and --data_root with tracked/SEQUENCE.TRACKER.txt. Live IDs start from an empty
workspace and count as they were shown. A box without an ID keeps its tracker's number.
"""

import contextlib
import io
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from absl import flags

from experiments.common import RELEASED, data_folder, launch, output, show
from experiments.performance.versions import run_python
from experiments.persistent_ids.mot_scores import mot_scores, read_rows, read_truth
from tma_jax import InputError, open_workspace
from tma_jax.benchmark.results import write_json
from tma_jax.cli.main import main
from tma_jax.evaluation.plots import plot_bars
from tma_jax.video.frames import read_frames

SEQUENCES = flags.DEFINE_string("sequences", None, "The folder of MOT sequences.")
FEATURES = flags.DEFINE_string("features", "lomo", "The descriptor.")
PARTS = flags.DEFINE_list("parts", "commands,live", "Also restart, which plays each video again.")
PERFECT = flags.DEFINE_bool("perfect", False, "Take the truth as the tracker: can IDs do harm?")
_UNDECIDED_FROM = 1_000_000


def tma(words: list[str], checkout: str | None = None) -> None:
    """Runs a command quietly: this version's, or that of another checkout."""
    if checkout:
        run_python("-m", "tma_jax", *words, checkout=Path(checkout).resolve())
        return
    with contextlib.redirect_stdout(io.StringIO()):
        if main(words):
            raise InputError(f"tma {' '.join(words)} failed.")


def through_commands(video: Path, boxes: Path, checkout: str | None) -> tuple[np.ndarray, int]:
    """The tracker's rows with persistent IDs, and the number of people."""
    with tempfile.TemporaryDirectory() as folder:
        source = [f"--video={video}", f"--boxes={boxes}", "--camera=cam"]
        tma(["crops", *source, f"--out={folder}/crops"], checkout)
        places = [f"--data={folder}/crops", f"--workspace={folder}/work", f"--out={folder}/ids.csv"]
        tma(["identify", *places, f"--features={FEATURES.value}"], checkout)
        people = Path(folder, "ids.people.csv").read_text().splitlines()[1:]
        return read_rows(Path(folder, "ids.cam.txt")), len(people)


def as_shown_live(video: Path, tracked: np.ndarray, folder: str) -> np.ndarray:
    """The ID of each row, or -1."""
    ids = np.full(len(tracked), -1)
    with (
        open_workspace(folder, features=FEATURES.value) as workspace,
        workspace.live("cam") as stream,
    ):
        for number, frame in enumerate(read_frames(video), 1):
            rows = tracked[now := tracked[:, 0] == number]
            corners = np.c_[rows[:, 2:4], rows[:, 2:4] + rows[:, 4:6]]
            ids[now] = stream.update(frame.picture(), corners, rows[:, 1], time=frame.seconds)
    return ids


def measure(sequence: Path, boxes: Path) -> dict[str, dict[str, float]]:
    truth, tracked = read_truth(sequence), read_rows(boxes)
    row = {"truth": {"people": len(set(truth[:, 1]))}}
    row["tracker"] = mot_scores(truth, tracked) | {"people": len(set(tracked[:, 1]))}
    versions = {"commands": None} if "commands" in PARTS.value else {}
    for name, checkout in (
        versions | ({"released": RELEASED.value} if RELEASED.value else {})
    ).items():
        rows, people = through_commands(sequence, boxes, checkout)
        row[name] = mot_scores(truth, rows) | {"people": people}
    with tempfile.TemporaryDirectory() as folder:
        if {"live", "restart"} & set(PARTS.value):
            ids, shown = as_shown_live(sequence, tracked, folder), tracked.copy()
            shown[:, 1] = np.where(ids < 0, _UNDECIDED_FROM + tracked[:, 1], ids)
            row["live"] = mot_scores(truth, shown)
        if "restart" in PARTS.value:
            again = as_shown_live(sequence, tracked, folder)
            both = (ids >= 0) & (again >= 0)
            row["restart"] = {"same_id": 100 * np.mean(ids[both] == again[both])}
    return row


def perfect_files(folder: Path) -> Iterator[Path]:
    """Without the boxes that the truth calls mostly hidden, since no detector finds those."""
    for truth in sorted(Path(SEQUENCES.value).glob("*/gt/gt.txt")):
        rows = read_truth(sequence := truth.parents[1])
        rows = rows[rows[:, 8] > 0.3] if "MOT16" in sequence.name else rows
        np.savetxt(file := folder / f"{sequence.name}.perfect.txt", rows[:, :7], "%g", ",")
        yield file


def run() -> None:
    if not SEQUENCES.value:
        raise InputError("Pass --sequences, the folder of MOT sequences.")
    rows = {}
    with tempfile.TemporaryDirectory() as folder:
        files = (
            perfect_files(Path(folder)) if PERFECT.value else data_folder("tracked").glob("*.txt")
        )
        for boxes in sorted(files):
            rows[boxes.stem] = measure(Path(SEQUENCES.value, boxes.name.split(".")[0]), boxes)
            show(boxes.stem, rows[boxes.stem])
    means = {
        name: {key: np.mean([row[name][key] for row in rows.values()]) for key in figures}
        for name, figures in next(iter(rows.values())).items()
    }
    show("Means", means)
    write_json(output("tracked.json"), {"features": FEATURES.value, "files": rows, "means": means})
    bars = {name: figures["idf1"] for name, figures in means.items() if "idf1" in figures}
    plot_bars(output("tracked.png"), bars, "Mean IDF1")


if __name__ == "__main__":
    launch(run)
