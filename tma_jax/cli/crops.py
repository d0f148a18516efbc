"""Cuts a tracker's boxes out of a video, into the layout CAMERA/TRACK/FRAME.jpg."""

from pathlib import Path

from absl import flags

from tma_jax.cli import options
from tma_jax.data.crops import write_crops
from tma_jax.data.tracks import FRAMES_PER_TRACK
from tma_jax.errors import InputError
from tma_jax.progress import progress_bar


def define_flags(values: flags.FlagValues) -> None:
    options.require(values, "video", "A video file, or a folder of numbered frames.")
    options.require(
        values, "boxes", "The tracker's MOT text: frame, track, left, top, width, height."
    )
    options.require(values, "camera", "A name for the camera, the same on every day.")
    options.require(values, "out", "The folder for this delivery. Other cameras may share it.")
    options.define(values, "frames_per_track", FRAMES_PER_TRACK, "The most crops of one track.")


def run(values: flags.FlagValues) -> None:
    if Path(values.camera).name != values.camera or values.camera.startswith("."):
        raise InputError("--camera names a folder, so it holds no slash and starts with no dot.")
    folder = Path(values.out, values.camera)
    done = write_crops(
        Path(values.video), Path(values.boxes), folder, values.frames_per_track, progress_bar
    )
    if done.outside:
        options.note(
            f"Left out {len(done.outside)} boxes that are empty or outside the frame; the first is "
            f"on line {done.outside[0]} of {values.boxes}."
        )
    print(f"Data: {done.boxes} boxes, {done.tracks} tracks, camera {values.camera}")
    print(f"Wrote {done.images} crops to {folder}")
