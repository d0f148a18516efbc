"""Real trackers' files, through `tma identify` and through a live stream: IDF1, HOTA and people.

There are four groups of files. All but the terrace need --sequences, and all but `perfect` need
their folder in --data_root.

- `tracked`: weak trackers, as SEQUENCE.TRACKER.txt.
- `strong`: a modern tracker on the second halves of MOT17 sequences, with SEQUENCE.truth.txt.
- `perfect`: the truth as the tracker, which shows whether the IDs do harm.
- `terrace`: video.mp4, truth.txt, and bytetrack.txt, whose detections come from the truth.

Live IDs start from an empty workspace and count as they were shown. A box without an ID keeps its
tracker's number.
"""

import contextlib
import io
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from absl import flags
from PIL import Image

from experiments.common import RELEASED, data_folder, launch, output, show
from experiments.performance.versions import run_python
from experiments.persistent_ids.mot_scores import mot_scores, read_rows, read_truth
from tma_jax import InputError, open_workspace
from tma_jax.benchmark.results import write_json
from tma_jax.cli.main import main
from tma_jax.evaluation.plots import plot_bars
from tma_jax.video.frames import Frame, frame_rate, read_frames

_GROUPS, _PARTS = ["tracked", "strong", "perfect", "terrace"], ["commands", "live", "restart"]
SEQUENCES = flags.DEFINE_string("sequences", None, "The folder of MOT sequences.")
FEATURES = flags.DEFINE_string("features", "lomo", "The descriptor.")
GROUPS = flags.DEFINE_multi_enum("files", _GROUPS, _GROUPS, "The groups of files.")
PARTS = flags.DEFINE_list("parts", _PARTS[:2], "Also restart, which plays each video again.")
OFFSETS = flags.DEFINE_list("offsets", "0,0.04,0.2", "Live figures are means over these clocks.")
_UNDECIDED_FROM = 1_000_000
Figures = dict[str, dict[str, float]]


class Case(NamedTuple):
    name: str
    video: Path
    rows: np.ndarray  # the tracker's
    truth: np.ndarray


def tma(words: list[str], checkout: str | None = None) -> None:
    """Runs a command quietly: this version's, or that of another checkout."""
    if checkout:
        run_python("-m", "tma_jax", *words, checkout=Path(checkout).resolve())
        return
    with contextlib.redirect_stdout(io.StringIO()):
        if main(words):
            raise InputError(f"tma {' '.join(words)} failed.")


def delivered(
    video: Path, rows: np.ndarray, folder: Path, checkout: str | None = None, *more: str
) -> tuple[np.ndarray, int]:
    """The tracker's rows with persistent IDs, and the number of people in the workspace."""
    np.savetxt(boxes := folder / f"{video.stem}.boxes.txt", rows, "%.10g", ",")
    source = [f"--video={video}", f"--boxes={boxes}", "--camera=cam", *more]
    places = [f"--workspace={folder}/work", f"--out={folder}/ids.csv"]
    tma(["identify", *source, *places, f"--features={FEATURES.value}"], checkout)
    people = (folder / "ids.people.csv").read_text().splitlines()[1:]
    return read_rows(folder / "ids.cam.txt"), len(people)


def _picture(frame: Frame) -> Image.Image:
    if not frame.picture:
        raise InputError(f"Frame {frame.number + 1} cannot be decoded.")
    return frame.picture()


def in_two_deliveries(case: Case, folder: Path) -> tuple[np.ndarray, int]:
    """Each half of the video with the IDs that its own delivery wrote."""
    half, found = int(case.rows[:, 0].max()) // 2, []
    for frame in read_frames(case.video):
        later = frame.number >= half
        (frames := folder / f"half{later:d}").mkdir(exist_ok=True)
        _picture(frame).save(frames / f"{frame.number - later * half + 1}.jpg", quality=95)
    for later in (False, True):
        rows = case.rows[(case.rows[:, 0] > half) == later]
        rows[:, 0] -= later * half
        rate = f"--fps={frame_rate(case.video)}"
        rows, people = delivered(folder / f"half{later:d}", rows, folder, None, rate)
        rows[:, 0] += later * half
        found.append(rows)
    return np.vstack(found), people


def as_shown_live(case: Case, folder: Path) -> np.ndarray:
    """(offsets, rows): the IDs, or -1. Each offset of the clock has a workspace of its own."""
    ids = np.full((len(OFFSETS.value), len(case.rows)), -1)
    with contextlib.ExitStack() as stack:
        streams = []
        for offset in OFFSETS.value:
            workspace = open_workspace(folder / f"live{offset}", features=FEATURES.value)
            streams.append(stack.enter_context(stack.enter_context(workspace).live("cam")))
        for frame in read_frames(case.video):
            if not case.rows[:, 0].min() <= frame.number + 1 <= case.rows[:, 0].max():
                continue
            rows = case.rows[now := case.rows[:, 0] == frame.number + 1]
            pixels = np.asarray(_picture(frame))
            corners = np.c_[rows[:, 2:4], rows[:, 2:4] + rows[:, 4:6]]
            for shown, stream, offset in zip(ids, streams, OFFSETS.value, strict=True):
                shown[now] = stream.update(
                    pixels, corners, rows[:, 1], frame.seconds + float(offset)
                )
    return ids


def live_scores(case: Case, ids: np.ndarray, folder: Path) -> dict[str, float]:
    scores = []
    for shown, offset in zip(ids, OFFSETS.value, strict=True):
        rows = case.rows.copy()
        rows[:, 1] = np.where(shown < 0, _UNDECIDED_FROM + rows[:, 1], shown)
        with open_workspace(folder / f"live{offset}") as workspace:
            tracks = [x for x in workspace.identify() if x.status not in ("fragment", "object")]
        scores.append(mot_scores(case.truth, rows) | {"people": len({x.identity for x in tracks})})
    means = {key: float(np.mean([one[key] for one in scores])) for key in scores[0]}
    return means | {"idf1_range": float(np.ptp([one["idf1"] for one in scores]))}


def measure(case: Case, folder: Path, *, in_halves: bool) -> Figures:
    def scored(rows: np.ndarray, people: int) -> dict[str, float]:
        return mot_scores(case.truth, rows) | {"people": people}

    def subfolder(name: str) -> Path:
        (folder / name).mkdir()
        return folder / name

    row = {"truth": {"people": float(len(set(case.truth[:, 1])))}}
    row["tracker"] = scored(case.rows, len(set(case.rows[:, 1])))
    if "commands" in PARTS.value:
        row["commands"] = scored(*delivered(case.video, case.rows, subfolder("commands")))
        if in_halves:
            row["two_deliveries"] = scored(*in_two_deliveries(case, subfolder("halves")))
    if RELEASED.value:
        found = delivered(case.video, case.rows, subfolder("released"), RELEASED.value)
        row["released"] = scored(*found)
    if {"live", "restart"} & set(PARTS.value):
        row["live"] = live_scores(case, ids := as_shown_live(case, folder), folder)
    if "restart" in PARTS.value:
        again = as_shown_live(case, folder)
        both = (ids >= 0) & (again >= 0)
        row["restart"] = {"same_id": 100 * np.mean(ids[both] == again[both])}
    return row


def cases(group: str) -> Iterator[Case]:
    if group == "terrace":
        video = data_folder(group) / "video.mp4"
        truth, rows = (read_rows(video.with_name(x)) for x in ("truth.txt", "bytetrack.txt"))
        yield Case("terrace.bytetrack", video, rows, truth)
        yield Case("terrace.perfect", video, truth[:, :7], truth)
        return
    if not SEQUENCES.value:
        raise InputError("Pass --sequences, the folder of MOT sequences.")
    sequences = Path(SEQUENCES.value)
    if group == "perfect":
        for video in sorted(file.parents[1] for file in sequences.glob("*/gt/gt.txt")):
            truth = read_truth(video)
            # No detector finds the boxes that the truth calls mostly hidden.
            rows = truth[truth[:, 8] > 0.3] if "MOT16" in video.name else truth
            yield Case(f"{video.name}.perfect", video, rows[:, :7], truth)
        return
    for file in sorted(data_folder(group).glob("*.txt")):
        name, rows = file.name.split(".")[0], read_rows(file)
        if group == "tracked":
            yield Case(file.stem, sequences / name, rows, read_truth(sequences / name))
        elif not file.stem.endswith(".truth"):
            truth = read_rows(file.with_name(f"{name}.truth.txt"))
            scored = (truth[:, 6] == 1) & (truth[:, 7] == 1) & (truth[:, 0] >= rows[:, 0].min())
            # MOT17 has MOT16's frames.
            yield Case(file.stem, sequences / name.replace("MOT17", "MOT16"), rows, truth[scored])


def summary(rows: Sequence[Figures]) -> Figures:
    """The means, and the most IDF1 that any file loses against its tracker."""
    means = {}
    for name, figures in rows[0].items():
        means[name] = {key: float(np.mean([row[name][key] for row in rows])) for key in figures}
        if "idf1" in figures and name != "tracker":
            losses = (row["tracker"]["idf1"] - row[name]["idf1"] for row in rows)
            means[name]["largest_loss"] = max(0.0, *losses)
    return means


def run() -> None:
    files, means, bars = {}, {}, dict[str, float]()
    for group in GROUPS.value:
        rows = []
        for case in cases(group):
            with tempfile.TemporaryDirectory() as folder:
                rows.append(measure(case, Path(folder), in_halves=group == "terrace"))
            files[case.name] = rows[-1]
            show(case.name, rows[-1])
        if not rows:
            raise InputError(f"There are no files for the group {group}; --files chooses others.")
        means[group] = summary(rows)
        show(f"Means of {group}", means[group])
        bars |= {f"{group}, {name}": x["idf1"] for name, x in means[group].items() if "idf1" in x}
    write_json(output("tracked.json"), {"features": FEATURES.value, "files": files, "means": means})
    plot_bars(output("tracked.png"), bars, "Mean IDF1")


if __name__ == "__main__":
    launch(run)
