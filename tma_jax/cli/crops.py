"""Cuts a tracker's boxes out of a video, into the layout CAMERA/TRACK/FRAME.jpg."""

import functools
from pathlib import Path

from absl import flags

from tma_jax.cli import options
from tma_jax.data.crop_folders import PREVIEW_FILE
from tma_jax.features.extractors import FEATURES_HELP, resolved
from tma_jax.progress import progress_bar
from tma_jax.video.box_settings import BoxSettings
from tma_jax.video.crops import write_crops
from tma_jax.wording import counted
from tma_jax.workspace.intake.sources import camera_folder, start_date


def define_flags(values: flags.FlagValues) -> None:
    options.require(values, "out", "The folder for this delivery. Other cameras may share it.")
    options.define_video(values, functools.partial(options.require, values))
    options.define(values, "features", "lomo", FEATURES_HELP)
    options.define_network(values)


def run(values: flags.FlagValues) -> None:
    camera, start = camera_folder(values.camera), start_date(values.start, values.time_format)
    folder = Path(values.out, camera)
    files, clock = (Path(values.video), Path(values.boxes), folder), (start, values.fps)
    settings = options.settings_from(values, BoxSettings)
    features = resolved(options.descriptor(values))
    done = write_crops(*files, values.frames_per_track, progress_bar, *clock, settings, features)
    for note in done.notes:
        options.note(note)
    print(f"Data: {counted(done.boxes, 'box')}, {counted(done.tracks, 'track')}, camera {camera}")
    crops, tracklets = counted(done.images, "crop"), counted(len(done.extents), "tracklet")
    print(f"Wrote {crops} of {tracklets} to {folder}")
    print(f"Check that the boxes fit the people in {folder / PREVIEW_FILE}")
