"""Time and memory of `tma identify`: a first delivery of generated tracks, then 500 more."""

import os
import tempfile
from pathlib import Path

from absl import flags
from PIL import Image

from experiments.common import launch, output, show
from experiments.performance.versions import run_python
from tma_jax.benchmark.results import write_json
from tma_jax.data import draw_scene
from tma_jax.evaluation.plots import plot_bars
from tma_jax.progress import progress_bar

SIZES = flags.DEFINE_multi_integer("sizes", [5000, 50_000], "Tracks of a first delivery.")
_CAMERAS, _LATER = 4, 500


def draw_delivery(folder: Path, people: range, light: float) -> None:
    for place, person in enumerate(progress_bar(people, "Drawing")):
        images, _, cameras = draw_scene(1, first_identity=person, cameras=_CAMERAS, time=light)
        for image, camera in zip(images, cameras, strict=True):
            track = (place * 7919 + ord(camera[-1]) * 131) % len(people)
            file = folder / camera / str(track) / f"{track // 5 + 2:06d}.jpg"
            file.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(file, quality=92)


def identify(delivery: Path) -> dict[str, float]:
    folder = delivery.parent
    options = [f"--workspace={folder}/work", f"--data={delivery}", f"--out={folder}/ids.csv"]
    return run_python("-m", "tma_jax", "identify", *options)[1]


def run() -> None:
    rows = {}
    for size in SIZES.value:
        with tempfile.TemporaryDirectory() as name:
            os.environ["TMA_CACHE"] = str(Path(name, "cache"))
            known, later = size // _CAMERAS, _LATER // _CAMERAS
            draw_delivery(Path(name, "first"), range(known), 0.4)
            # Half of these people were in the first delivery.
            returning = known - later // 2
            draw_delivery(Path(name, "second"), range(returning, returning + later), 0.45)
            rows[f"{size:,} tracks"] = identify(Path(name, "first"))
            rows[f"{_LATER} more after {size:,}"] = identify(Path(name, "second"))
    for name, row in rows.items():
        show(name, row)
    write_json(output("many_tracks.json"), rows)
    seconds = {label: row["seconds"] for label, row in rows.items()}
    plot_bars(output("many_tracks.png"), seconds, "Seconds of tma identify")


if __name__ == "__main__":
    launch(run)
