"""Cuts a tracker's boxes out of a video, into the layout CAMERA/TRACK/FRAME.jpg."""

import functools
from collections.abc import Callable
from pathlib import Path

from absl import flags

from tma_jax.cleaning.crops import write_crops
from tma_jax.cli import options
from tma_jax.data.box_settings import BoxSettings
from tma_jax.data.boxes import PREVIEW_FILE
from tma_jax.data.tracks import FRAMES_PER_TRACK
from tma_jax.progress import progress_bar
from tma_jax.workspace.intake import camera_folder, start_date


def define_video(values: flags.FlagValues, define: Callable[[str, str], None]) -> None:
    """`define` makes the flags without which there is no video to crop."""
    define("video", "A video file, or a folder of numbered frames.")
    define(
        "boxes", "The tracker's MOT text, a CSV file with a header, or Ultralytics' labels folder."
    )
    define("camera", "A name for the camera, the same on every day.")
    options.define(values, "frames_per_track", FRAMES_PER_TRACK, "The most crops of one tracklet.")
    text = "The first frame's date and time, like '2026-12-24 18:00:05'."
    options.define(values, "start", str, text)
    options.define_time_format(values)
    options.define(values, "fps", float, "Frames per second. Unset, the video's timestamps.")
    options.define_settings(values, BoxSettings)


def define_flags(values: flags.FlagValues) -> None:
    options.require(values, "out", "The folder for this delivery. Other cameras may share it.")
    define_video(values, functools.partial(options.require, values))


def run(values: flags.FlagValues) -> None:
    camera, start = camera_folder(values.camera), start_date(values.start, values.time_format)
    folder = Path(values.out, camera)
    files, clock = (Path(values.video), Path(values.boxes), folder), (start, values.fps)
    settings = options.settings_from(values, BoxSettings)
    done = write_crops(*files, values.frames_per_track, progress_bar, *clock, settings)
    for note in done.notes:
        options.note(note)
    print(f"Data: {done.boxes} boxes, {done.tracks} tracks, camera {camera}")
    print(f"Wrote {done.images} crops of {len(done.extents)} tracklets to {folder}")
    print(f"Check that the boxes fit the people in {folder / PREVIEW_FILE}")
