"""Time and memory of `tma identify` on 50,000 generated tracks of one frame each."""

import resource
import tempfile
import time
from pathlib import Path

from absl import flags
from PIL import Image

from experiments.common import launch
from tma_jax.cli.main import main
from tma_jax.data import draw_scene
from tma_jax.progress import progress_bar

PEOPLE = flags.DEFINE_integer("people", 12_500, "Each passes four cameras.")


def run() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for person in progress_bar(range(PEOPLE.value), "Drawing"):
            images, _, cameras = draw_scene(1, first_identity=person, cameras=4, time=0.4)
            for image, camera in zip(images, cameras, strict=True):
                track = (person * 7919 + ord(camera[-1]) * 131) % PEOPLE.value
                file = Path(folder, "day", camera, str(track), f"{track // 5 + 2:06d}.jpg")
                file.parent.mkdir(parents=True, exist_ok=True)
                Image.fromarray(image).save(file, quality=92)
        started = time.perf_counter()
        main(
            ["identify", f"--workspace={folder}/w", f"--data={folder}/day", f"--out={folder}/i.csv"]
        )
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{time.perf_counter() - started:.0f} s, {peak:.2f} GiB")


if __name__ == "__main__":
    launch(run)
