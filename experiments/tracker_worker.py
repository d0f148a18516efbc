"""Runs two public trackers on the public detections of MOT sequences. It needs no tma_jax:

pip install supervision==0.25.1 motpy
python experiments/tracker_worker.py SEQUENCES OUT
"""

import configparser
import sys
from collections.abc import Callable
from pathlib import Path

import motpy
import numpy as np
import supervision

Tracker = Callable[[np.ndarray, np.ndarray], list[tuple]]  # a frame's boxes -> (id, corners)


def bytetrack(rate: int) -> Tracker:
    tracker = supervision.ByteTrack(frame_rate=rate)

    def step(corners: np.ndarray, confidence: np.ndarray) -> list[tuple]:
        found = tracker.update_with_detections(
            supervision.Detections(corners, confidence=confidence)
        )
        return list(zip(found.tracker_id, found.xyxy, strict=True))

    return step


def kalman(rate: int) -> Tracker:
    """It takes every box that it is given, so it gets those above ByteTrack's threshold."""
    tracker = motpy.MultiObjectTracker(dt=1 / rate)

    def step(corners: np.ndarray, confidence: np.ndarray) -> list[tuple]:
        tracker.step([motpy.Detection(box) for box in corners[confidence > 0.25]])
        return [(t.id, t.box) for t in tracker.active_tracks(max_staleness=1, min_steps_alive=3)]

    return step


def track(sequence: Path, make: Callable[[int], Tracker]) -> str:
    about = configparser.ConfigParser()
    about.read(sequence / "seqinfo.ini")
    rate, length = (about["Sequence"].getint(key) for key in ("frameRate", "seqLength"))
    found = np.loadtxt(sequence / "det" / "det.txt", delimiter=",")
    # These detectors' scores have no fixed scale, and trackers want them between 0 and 1.
    confidence = found[:, 6].argsort().argsort() / len(found)
    corners = np.c_[found[:, 2:4], found[:, 2:4] + found[:, 4:6]]
    step, numbers, lines = make(rate), {}, []
    for frame in range(1, length + 1):
        now = found[:, 0] == frame
        for name, (left, top, right, bottom) in step(corners[now], confidence[now]):
            box = f"{left:.1f},{top:.1f},{right - left:.1f},{bottom - top:.1f}"
            lines.append(f"{frame},{numbers.setdefault(name, len(numbers) + 1)},{box},1,-1,-1,-1\n")
    return "".join(lines)


if __name__ == "__main__":
    sequences, out = map(Path, sys.argv[1:])
    for name, make in (("bytetrack", bytetrack), ("motpy", kalman)):
        (out / name).mkdir(parents=True, exist_ok=True)
        for about in sorted(sequences.glob("*/seqinfo.ini")):
            (out / name / f"{about.parent.name}.txt").write_text(track(about.parent, make))
