"""Time and memory of `Live.update` on generated traffic: a crowd, and an hour of passers-by.

The crowd comes at the camera's own pace, so that the linking in the background runs as it would
for a user. Only the updates are timed.
"""

import itertools
import os
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from absl import flags

from experiments.common import launch, output, show
from experiments.performance.many_tracks import draw_delivery
from tma_jax import open_workspace
from tma_jax.benchmark.results import write_json
from tma_jax.data import draw_scene
from tma_jax.evaluation.plots import plot_curves
from tma_jax.progress import progress_bar
from tma_jax.workspace import Workspace

PARTS = flags.DEFINE_multi_enum("runs", ["crowd", "hour"], ["crowd", "hour"], "What to measure.")
KNOWN_PEOPLE, CROWD_SECONDS, LONG_SECONDS = 1250, 120, 3600
_POSES, _WINDOWS = 3, 12


def traffic(in_view: int, stay: int, people: int) -> Iterator[tuple[np.ndarray, ...]]:
    """Frames, boxes, tracker IDs and people without end. Each track lasts `stay` frames."""
    rng, frame = np.random.default_rng(0), np.zeros((720, 1280, 3), np.uint8)
    lanes, poses, who = np.arange(in_view), {}, np.zeros(in_view, int)
    for number in itertools.count():
        turn, step = np.divmod(number + lanes * stay // in_view, stay)
        tracks = turn * in_view + lanes
        left, top = 120 * (lanes % 10) + 60 * step // stay, 170 * (lanes // 10) + 340 * (turn % 2)
        for lane, track in enumerate(tracks.tolist()):
            if track not in poses:
                who[lane] = person = int(rng.integers(people))
                poses[track] = draw_scene(1, first_identity=person, cameras=1, shots=_POSES).images
                poses.pop(track - in_view, None)
            frame[top[lane] :, left[lane] :][:128, :48] = poses[track][number % _POSES]
        yield frame, np.c_[left, top, left + 48, top + 128], tracks, who


def megabytes() -> float:
    """This process's resident memory now, on Linux."""
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 1e6


def unshared_ids(shown: np.ndarray, people: np.ndarray) -> int:
    """How many tracks end with an ID that no other person's track ends with."""
    ids, holders = np.unique(np.unique(np.c_[shown, people], axis=0)[:, 0], return_counts=True)
    return int(np.isin(shown, ids[(holders == 1) & (ids >= 0)]).sum())


def play(
    workspace: Workspace, frames: Iterator[tuple], count: int, fps: float, *, paced: bool
) -> tuple[np.ndarray, np.ndarray, dict[str, float]]:
    """The milliseconds of each update, the memory after it, and figures of the whole run."""
    rows, start, cpu_seconds = [], time.time(), 0.0
    last_shown: dict[int, np.ndarray] = {}
    with workspace.live("cam_a") as stream:
        began = time.perf_counter()
        for number in progress_bar(range(count), "Frames"):
            pixels, boxes, tracks, people = next(frames)
            time.sleep(max(began + number / fps - time.perf_counter(), 0) * paced)
            before, cpu_before = time.perf_counter(), time.process_time()
            shown = stream.update(pixels, boxes, tracks, time=start + number / fps)
            cpu_seconds += time.process_time() - cpu_before
            rows.append((1000 * (time.perf_counter() - before), megabytes()))
            last_shown.update(zip(tracks, np.c_[shown, people], strict=True))
    figures = {"frames_per_cpu_second": count / cpu_seconds, "tracks": len(last_shown)}
    figures["unshared_ids"] = unshared_ids(*np.array(list(last_shown.values())).T)
    times, memory = np.array(rows).T
    return times, memory, figures


def crowd(folder: Path) -> tuple[dict[str, float], np.ndarray]:
    """20 people in view, each for 8 seconds. Half of them are known."""
    draw_delivery(folder / "known", range(KNOWN_PEOPLE), 0.0)
    with open_workspace(folder / "crowd", progress=progress_bar) as workspace:
        workspace.add(folder / "known")
        frames = traffic(20, 200, 2 * KNOWN_PEOPLE)
        times, _, figures = play(workspace, frames, 25 * CROWD_SECONDS, 25, paced=True)
    row = {"frames_per_second": 1000 / times.mean(), "p99_ms": np.quantile(times, 0.99)}
    return row | {"longest_ms": times.max()} | figures, times


def hour(folder: Path) -> tuple[dict[str, float], np.ndarray]:
    """From an empty workspace: 5 people in view, each for 5 seconds, at 10 frames per second."""
    with open_workspace(folder / "hour") as workspace:
        times, memory, row = play(
            workspace, traffic(5, 50, 2000), 10 * LONG_SECONDS, 10, paced=False
        )
    for name, values in (("ms", times), ("megabytes", memory)):
        windows = [part.mean() for part in np.array_split(values, _WINDOWS)]
        row |= {f"{name}_at_10_minutes": np.mean(windows[1:3]), f"{name}_at_the_end": windows[-1]}
    return row, times


def run() -> None:
    rows, curves = {}, {}
    for name in PARTS.value:
        with tempfile.TemporaryDirectory() as folder:
            rows[name], times = {"crowd": crowd, "hour": hour}[name](Path(folder))
        show(name, rows[name])
        means = [part.mean() for part in np.array_split(times, _WINDOWS)]
        curves[name] = range(1, _WINDOWS + 1), means
    write_json(output("live_speed.json"), rows)
    labels = {"xlabel": "Twelfth of the run", "ylabel": "Milliseconds per update", "title": "Live"}
    plot_curves(output("live_speed.png"), curves, **labels)


if __name__ == "__main__":
    launch(run)
