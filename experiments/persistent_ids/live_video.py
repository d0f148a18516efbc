"""IDF1 of live IDs as they were shown, on MOT sequences, beside the tracker's own and norfair's.

--tracker_output holds ByteTrack's files, as tracker_worker.py writes them. norfair's are read
from the folders beside it. A box that is still undecided keeps the tracker's number.
"""

import configparser
import tempfile
from pathlib import Path

import numpy as np

from experiments.common import launch, output, show
from experiments.persistent_ids.video import FEATURES, SEQUENCES, TRACKED, idf1
from tma_jax import open_workspace
from tma_jax.benchmark.results import write_json
from tma_jax.data.images import open_image
from tma_jax.evaluation.plots import plot_bars
from tma_jax.progress import progress_bar

_UNDECIDED_FROM = 1_000_000


def shown(sequence: Path, tracked: np.ndarray) -> np.ndarray:
    """The tracker's rows with our IDs, from an empty workspace."""
    about, result = configparser.ConfigParser(), tracked.copy()
    about.read(sequence / "seqinfo.ini")
    rate, files = about.getfloat("Sequence", "frameRate"), sorted(sequence.glob("img1/*"))
    with (
        tempfile.TemporaryDirectory() as folder,
        open_workspace(folder, features=FEATURES.value) as workspace,
        workspace.live("camera") as stream,
    ):
        for number, file in enumerate(progress_bar(files, sequence.name), 1):
            rows = tracked[now := tracked[:, 0] == number]
            corners = np.c_[rows[:, 2:4], rows[:, 2:4] + rows[:, 4:6]]
            people = stream.update(open_image(file), corners, rows[:, 1], time=number / rate)
            result[now, 1] = np.where(people < 0, _UNDECIDED_FROM + rows[:, 1], people)
    return result


def run() -> None:
    results, folder = {}, Path(TRACKED.value)
    for about in sorted(Path(SEQUENCES.value).glob("*/seqinfo.ini")):
        sequence, name = about.parent, about.parent.name
        files = {"tracker": folder / f"{name}.txt"}
        files |= {file.parent.name: file for file in folder.parent.glob(f"norfair*/{name}.txt")}
        boxes = {label: np.loadtxt(file, delimiter=",") for label, file in files.items()}
        boxes["live"] = shown(sequence, boxes["tracker"])
        truth = np.loadtxt(sequence / "gt/gt.txt", delimiter=",")
        results[name] = {label: idf1(truth, rows) for label, rows in boxes.items()}
        show(name, results[name])
    means = {label: np.mean([row[label] for row in results.values()]) for label in boxes}
    show("Mean IDF1", means)
    write_json(output("live_video.json"), {"idf1": results, "means": means})
    plot_bars(output("live_video.png"), means, "Mean IDF1")


if __name__ == "__main__":
    launch(run)
