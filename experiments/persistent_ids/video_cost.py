"""Time and memory of `tma crops` and `tma identify` on long videos, beside decoding alone.

Needs --sequences and --data_root. One clip and its tracker's file are repeated to each length.
"""

import os
import tempfile
from pathlib import Path

import av
import numpy as np
from absl import flags

from experiments.common import data_folder, launch, output, show
from experiments.performance.versions import run_python
from experiments.persistent_ids.mot_scores import read_rows
from experiments.persistent_ids.tracked import SEQUENCES
from tma_jax import InputError
from tma_jax.benchmark.results import write_json
from tma_jax.evaluation.plots import plot_bars
from tma_jax.video.frames import frame_rate, frame_size, read_frames

CLIP = flags.DEFINE_string("clip", "MOT16-09.deepsort", "The tracker's file, as SEQUENCE.TRACKER.")
MINUTES = flags.DEFINE_multi_float("minutes", [2, 20], "The lengths of video.")
_DECODE = """import av, sys
video = av.open(sys.argv[1])
video.streams.video[0].thread_type = "AUTO"
for frame in video.decode(video=0): pass"""


def encode(sequence: Path, file: Path) -> None:
    with av.open(file, "w") as video:
        (width, height), rate = frame_size(sequence), round(frame_rate(sequence))
        options = {"preset": "veryfast", "b": "8M"}
        stream = video.add_stream("h264", rate, options, width=width, height=height)
        for frame in read_frames(sequence):
            video.mux(stream.encode(av.VideoFrame.from_image(frame.picture())))
        video.mux(stream.encode())


def repeat(clip: Path, rows: np.ndarray, minutes: float, file: Path) -> None:
    """Writes the video, and the boxes beside it. They shift, so that no crop comes twice."""
    with av.open(clip) as source, av.open(file, "w") as video:
        original, boxes = source.streams.video[0], []
        stream = video.add_stream_from_template(original)
        for turn in range(max(round(60 * minutes / (original.duration * original.time_base)), 1)):
            source.seek(0)
            for packet in (packet for packet in source.demux(original) if packet.size):
                packet.pts += turn * original.duration
                packet.dts += turn * original.duration
                packet.stream = stream
                video.mux(packet)
            shift = [turn * original.frames, turn * (rows[:, 1].max() + 1), *divmod(turn, 9), 0, 0]
            boxes.append(rows[:, :6] + shift)
    np.savetxt(file.with_suffix(".txt"), np.vstack(boxes), "%d", ",")


def run() -> None:
    if not SEQUENCES.value:
        raise InputError("Pass --sequences, the folder of MOT sequences.")
    boxes, rows = read_rows(data_folder("tracked") / f"{CLIP.value}.txt"), {}
    with tempfile.TemporaryDirectory() as scratch:
        encode(Path(SEQUENCES.value, CLIP.value.split(".")[0]), clip := Path(scratch, "clip.mp4"))
        for minutes in MINUTES.value:
            at = f"{scratch}/{minutes:g}min"
            os.environ["TMA_CACHE"] = f"{at}.cache"
            repeat(clip, boxes, minutes, Path(f"{at}.mp4"))
            crops = "crops", f"--video={at}.mp4", f"--boxes={at}.txt", "--camera=cam", f"--out={at}"
            identify = "identify", f"--data={at}", f"--workspace={at}.work", f"--out={at}.csv"
            steps = {"decoding": ("-c", _DECODE, f"{at}.mp4")}
            steps |= {words[0]: ("-m", "tma_jax", *words) for words in (crops, identify)}
            for step, words in steps.items():
                label = f"{step}, {minutes:g} minutes"
                rows[label] = run_python(*words)[1]
                show(label, rows[label])
    write_json(output("video_cost.json"), rows)
    seconds = {label: row["seconds"] for label, row in rows.items()}
    plot_bars(output("video_cost.png"), seconds, "Seconds")


if __name__ == "__main__":
    launch(run)
