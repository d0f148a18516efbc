"""Video in, ByteTrack, persistent IDs, and out comes a video with names and time in view.

pip install supervision trackers
python live_supervision.py VIDEO OUT.mp4 --detections FILE.txt    # MOT text
python live_supervision.py VIDEO OUT.mp4 --yolo yolo11n.pt        # needs ultralytics
"""

import argparse
import time
from collections.abc import Callable

import numpy as np
import supervision as sv
from trackers import ByteTrackTracker

import tma_jax
from tma_jax.workspace import InView

Detector = Callable[[np.ndarray, int], sv.Detections]  # from a BGR frame and its number, from 0


def from_file(path: str) -> Detector:
    rows = np.loadtxt(path, delimiter=",", ndmin=2)
    # MOT files often hold -1, or scores on another scale. The tracker needs probabilities.
    if not 0 <= rows[:, 6].min() <= rows[:, 6].max() <= 1:
        rows[:, 6] = 1

    def detect(_: np.ndarray, number: int) -> sv.Detections:
        now = rows[rows[:, 0] == number + 1]
        return sv.Detections(sv.xywh_to_xyxy(now[:, 2:6]), confidence=now[:, 6])

    return detect


def from_yolo(weights: str) -> Detector:
    from ultralytics import YOLO

    model = YOLO(weights)
    return lambda frame, _: sv.Detections.from_ultralytics(model(frame, classes=[0])[0])


def caption(person: InView) -> str:
    again = ", back again" if person.returning else ""
    return f"{person.name or person.identity or '?'} {person.seconds:.0f} s{again}"


def annotate(video: str, out: str, detect: Detector, workspace: str, camera: str) -> None:
    fps, start = sv.VideoInfo.from_video_path(video).fps, time.time()
    tracker = ByteTrackTracker(frame_rate=fps)
    boxes = sv.BoxAnnotator(color_lookup=sv.ColorLookup.TRACK)
    labels = sv.LabelAnnotator(color_lookup=sv.ColorLookup.TRACK)
    with tma_jax.open_workspace(workspace) as work, work.live(camera, bgr=True) as stream:

        def on_frame(frame: np.ndarray, number: int) -> np.ndarray:
            found = tracker.update(detect(frame, number))
            people = stream.update(frame, found.xyxy, found.tracker_id, time=start + number / fps)
            found.tracker_id = people  # So that each person keeps one colour.
            texts = list(map(caption, stream.people))
            return labels.annotate(boxes.annotate(frame, found), found, texts)

        sv.process_video(video, out, on_frame, show_progress=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("video")
    parser.add_argument("out")
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--detections", help="MOT text: frame, any number, box, confidence.")
    source.add_argument("--yolo", help="Ultralytics weights.")
    parser.add_argument("--workspace", default="work")
    parser.add_argument("--camera", default="gate")
    parser.add_argument("--enrol", nargs=2, action="append", default=[], metavar=("NAME", "PHOTO"))
    flags = parser.parse_args()
    for name, photo in flags.enrol:
        tma_jax.open_workspace(flags.workspace).enrol(name, photo)
    detector = from_yolo(flags.yolo) if flags.yolo else from_file(flags.detections)
    annotate(flags.video, flags.out, detector, flags.workspace, flags.camera)
