"""The cost of everyday commands: `tma identify` on WARD's first day, and then with nothing new; a
name, a split and an erasure among 5,000 tracks; and rendering beside decoding and encoding alone.

Needs --ward. With --released, that checkout is timed in turn with this one. Caches are warm.
"""

import json
import tempfile
import time
from pathlib import Path

import av
import numpy as np
from absl import flags
from PIL import Image

from experiments.common import launch, output, show
from experiments.performance.versions import checkouts, run_python
from experiments.persistent_ids import site_data
from experiments.persistent_ids.sites import WARD
from tma_jax import InputError, open_workspace
from tma_jax.benchmark.results import write_json
from tma_jax.evaluation.plots import plot_bars
from tma_jax.video.footage import draw_footage

COSTS = flags.DEFINE_list("costs", "identify,edits,render", "What to measure.")
TRACKS, SIZE = 5000, (1920, 1080)
_EDITS = """
import json, time, tma_jax
tma_jax.open_workspace("work").add("../day.csv")
tracks = tma_jax.open_workspace("work").identify()
edits = {"name": lambda w: w.name(tracks[0].identity, "Ann"), "erase": lambda w: w.erase("Ann")}
if hasattr(tma_jax.Workspace, "split"):
    edits = {"split": lambda w: w.split([1])} | edits
seconds = {}
for name, edit in edits.items():
    workspace, start = tma_jax.open_workspace("work"), time.perf_counter()
    edit(workspace)
    seconds[name] = time.perf_counter() - start
print(json.dumps(seconds))
"""


def identify_seconds(folder: Path) -> dict[str, float]:
    if not WARD.value:
        raise InputError("Pass --ward, the folder of WARD's images.")
    data = site_data.write_delivery(site_data.ward_days(Path(WARD.value))[0], folder / "day.csv")
    seconds = {}
    for turn in range(2):  # The first fills the caches.
        for name, checkout in checkouts().items():
            places = f"--workspace={folder}/{name}{turn}", f"--out={folder}/{name}{turn}.csv"
            for run in ("first day", "nothing new"):
                words = "-m", "tma_jax", "identify", f"--data={data}", *places
                seconds[f"{run}, {name}"] = run_python(*words, checkout=checkout)[1]["cpu_seconds"]
    return seconds


def edit_seconds(folder: Path) -> dict[str, float]:
    """On tracks of four frames each, which come with their own vectors."""
    rng = np.random.default_rng(0)
    lines = [",".join(["path,camera,track,time", *(f"f{n}" for n in range(64))])]
    for track, look in enumerate(np.tile(rng.normal(size=(TRACKS // 5, 64)), (5, 1))):
        for frame, vector in enumerate((look + rng.normal(size=(4, 64)) / 2).round(2).tolist()):
            Image.fromarray(rng.integers(256, size=(4, 4, 3), dtype=np.uint8)).save(
                folder / f"{track}_{frame}.png"
            )
            lines.append(
                ",".join(
                    map(str, [f"{track}_{frame}.png", track % 3, track, 9 * track + frame, *vector])
                )
            )
    (folder / "day.csv").write_text("\n".join(lines))
    seconds = {}
    for name, checkout in checkouts().items():
        (folder / name).mkdir()
        found = json.loads(run_python("-c", _EDITS, checkout=checkout, folder=folder / name)[0])
        seconds |= {f"{edit}, {name}": value for edit, value in found.items()}
    return seconds


def _encode(frames: object, file: Path) -> None:
    with av.open(file, "w") as out:
        stream = out.add_stream(
            "libx264", 10, {"preset": "veryfast"}, width=SIZE[0], height=SIZE[1]
        )
        stream.thread_type = "AUTO"
        for frame in frames:
            frame.pict_type = 0  # The encoder chooses it anew.
            out.mux(stream.encode(frame))
        out.mux(stream.encode())


def render_seconds(folder: Path) -> dict[str, float]:
    """On the generated footage, enlarged and with a sensor's noise."""
    footage, rng = draw_footage(), np.random.default_rng(0)
    scale = np.divide(SIZE, footage.frames[0].size)
    noise = rng.integers(6, size=(7, *SIZE[::-1], 1), dtype=np.uint8)
    pixels = (
        np.asarray(x.resize(SIZE)).clip(max=250) + noise[n % 7]
        for n, x in enumerate(footage.frames)
    )
    _encode((av.VideoFrame.from_ndarray(x, "rgb24") for x in pixels), video := folder / "gate.mp4")
    np.savetxt(folder / "gate.txt", footage.boxes * [1, 1, *scale, *scale], "%g", ",")
    workspace = open_workspace(folder / "work")
    workspace.add_video(video, folder / "gate.txt", camera="gate", first_frame=1)
    start = time.perf_counter()
    with av.open(video) as file:
        file.streams.video[0].thread_type = "AUTO"
        _encode(file.decode(video=0), folder / "plain.mp4")
    plain = time.perf_counter() - start
    workspace.identify(render=folder / "ids.mp4")
    return {"decode and encode": plain, "render": time.perf_counter() - start - plain}


def run() -> None:
    parts = {"identify": identify_seconds, "edits": edit_seconds, "render": render_seconds}
    rows = {}
    for name in COSTS.value:
        with tempfile.TemporaryDirectory() as folder:
            rows[name] = parts[name](Path(folder))
        show(name, rows[name])
    write_json(output("workspace_cost.json"), rows)
    plot_bars(
        output("workspace_cost.png"),
        {k: v for row in rows.values() for k, v in row.items()},
        "Seconds",
    )


if __name__ == "__main__":
    launch(run)
