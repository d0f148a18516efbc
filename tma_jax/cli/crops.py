"""Cuts a tracker's boxes out of a video, into the layout CAMERA/TRACK/FRAME.jpg."""

from pathlib import Path

from absl import flags

from tma_jax.cleaning.crops import write_crops
from tma_jax.cli import options
from tma_jax.data.box_settings import BoxSettings
from tma_jax.data.boxes import PREVIEW_FILE
from tma_jax.data.samples import normal_name
from tma_jax.data.times import time_column
from tma_jax.data.tracks import FRAMES_PER_TRACK, is_date
from tma_jax.errors import InputError, require_positive
from tma_jax.progress import progress_bar


def define_flags(values: flags.FlagValues) -> None:
    options.require(values, "video", "A video file, or a folder of numbered frames.")
    text = "The tracker's MOT text, a CSV file with a header, or Ultralytics' labels folder."
    options.require(values, "boxes", text)
    options.require(values, "camera", "A name for the camera, the same on every day.")
    options.require(values, "out", "The folder for this delivery. Other cameras may share it.")
    options.define(values, "frames_per_track", FRAMES_PER_TRACK, "The most crops of one track.")
    text = "The first frame's date and time, like '2026-12-24 18:00:05'."
    options.define(values, "start", str, text)
    options.define_time_format(values)
    options.define(values, "fps", float, "Frames per second. Unset, the video's timestamps.")
    options.define_settings(values, BoxSettings)


def _start(values: flags.FlagValues) -> float | None:
    require_positive(fps=values.fps)
    if values.start is None:
        return None
    start = time_column([values.start], 1, "--start", values.time_format)
    if not is_date(start)[0]:
        raise InputError(
            f"--start takes a date and time like 2026-12-24 18:00:05, not {values.start!r}."
        )
    return float(start[0])


def run(values: flags.FlagValues) -> None:
    camera = normal_name(values.camera)
    if not camera or Path(camera).name != camera or camera.startswith("."):
        raise InputError("--camera names a folder, so it holds no slash and starts with no dot.")
    folder = Path(values.out, camera)
    files, clock = (Path(values.video), Path(values.boxes), folder), (_start(values), values.fps)
    settings = options.settings_from(values, BoxSettings)
    done = write_crops(*files, values.frames_per_track, progress_bar, *clock, settings)
    for note in done.notes:
        options.note(note)
    print(f"Data: {done.boxes} boxes, {done.tracks} tracks, camera {camera}")
    print(f"Wrote {done.images} crops to {folder}")
    print(f"Check that the boxes fit the people in {folder / PREVIEW_FILE}")
