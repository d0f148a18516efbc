"""Runs a public tracker on the public detections of MOT sequences. It needs no tma_jax:

pip install supervision==0.25.1
python experiments/tracker_worker.py SEQUENCES OUT
"""

import configparser
import sys
from pathlib import Path

import numpy as np
import supervision


def track(sequence: Path) -> list[str]:
    about = configparser.ConfigParser()
    about.read(sequence / "seqinfo.ini")
    rate, length = (about["Sequence"].getint(key) for key in ("frameRate", "seqLength"))
    found = np.loadtxt(sequence / "det" / "det.txt", delimiter=",")
    # These detectors' scores have no fixed scale, and ByteTrack wants them between 0 and 1.
    confidence = found[:, 6].argsort().argsort() / len(found)
    corners = np.c_[found[:, 2:4], found[:, 2:4] + found[:, 4:6]]
    tracker, lines = supervision.ByteTrack(frame_rate=rate), []
    for frame in range(1, length + 1):
        now = found[:, 0] == frame
        detections = supervision.Detections(corners[now], confidence=confidence[now])
        tracked = tracker.update_with_detections(detections)
        for (left, top, right, bottom), number in zip(
            tracked.xyxy, tracked.tracker_id, strict=True
        ):
            box = f"{left:.1f},{top:.1f},{right - left:.1f},{bottom - top:.1f}"
            lines.append(f"{frame},{number},{box},1,-1,-1,-1\n")
    return lines


if __name__ == "__main__":
    sequences, out = map(Path, sys.argv[1:])
    out.mkdir(parents=True, exist_ok=True)
    for sequence in sorted(sequences.glob("*/seqinfo.ini")):
        (out / f"{sequence.parent.name}.txt").write_text("".join(track(sequence.parent)))
