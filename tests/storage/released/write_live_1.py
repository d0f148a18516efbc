"""Wrote the folder live_1: two live tracks of version 1, and a progress file of version 1."""

from pathlib import Path

import numpy as np
from PIL import Image
from tma_jax.storage.progress import Start, save_start
from tma_jax.storage.spool import Spooled, write_track

from tma_jax.data import draw_scene
from tma_jax.data.images import jpeg

FOLDER = Path(__file__).with_name("live_1")

if __name__ == "__main__":
    for person, pair in enumerate(np.split(draw_scene(2, cameras=1, shots=2).images, 2)):
        crops = [np.frombuffer(jpeg(Image.fromarray(image), 50), np.uint8) for image in pair]
        times, boxes = 1_767_600_000.0 + np.arange(2), np.array([[60 * person, 0, 48, 128]] * 2)
        shown = 41 + person, 0.9
        write_track(FOLDER, Spooled("live monday", "gate", person, *shown, times, boxes, crops))
    save_start(FOLDER / "progress.npz", Start(np.arange(1, 5), np.array([41, 41, 42, 42]), ["a"]))
