"""The first stage for tracks of which only a few crops are given, as in a folder."""

import numpy as np

from tma_jax.data.tracks import is_date, lacks_seconds, on_one_clock, plausible_times
from tma_jax.video.first_stage.seen import Seen
from tma_jax.video.first_stage.windows import NOT_WEIGHED, Verdict, whole_recording
from tma_jax.video.frames import DEFAULT_FPS


def _seconds(tracks: np.ndarray, times: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """For one camera's crops. They are NaN for a track of which a time or a box is unknown."""
    times = plausible_times(tracks, times)
    if lacks_seconds(times) or not on_one_clock(tracks, times):
        return np.full(len(times), np.nan)
    # Whole numbers beside boxes are taken for frame numbers, unless they are dates.
    if not (times % 1 > 0).any():
        times = np.where(is_date(times), times, times / DEFAULT_FPS)
    is_known = np.isfinite(times) & np.isfinite(boxes).all(axis=1)
    return np.where(np.isin(tracks, tracks[~is_known]), np.nan, times)


def sort_out_tracks(
    vectors: np.ndarray,
    tracks: np.ndarray,
    cameras: np.ndarray,
    times: np.ndarray,
    boxes: np.ndarray,
) -> tuple[np.ndarray, list[Verdict]]:
    """Takes one delivery's crops. A track without times and boxes is only cut at ID switches.

    Args:
        vectors: (crops, width).
        tracks: a number for each crop's track.
        cameras: any label for each crop's camera.
        times: seconds or frame numbers. NaN is unknown, and a track's crops then go as listed.
        boxes: (crops, 4) left, top, width and height. NaN is unknown.

    Returns:
        Each crop's tracklet, and the verdict on each tracklet. No two cameras share the number of
        a tracklet, a person or a window.
    """
    tracklets, verdicts = np.zeros(len(tracks), int), list[Verdict]()

    def add(rows: np.ndarray, paths: np.ndarray) -> None:
        if not len(rows):
            return
        zeros, looks = np.zeros(len(rows)), np.ones(len(rows), bool)
        seen = Seen(paths, tracks[rows], zeros, zeros, zeros, looks, vectors[rows].astype("f4"))
        own, found = whole_recording(seen)
        tracklets[rows] = len(verdicts) + own
        people = len(verdicts)
        windows = 1 + max((one.window for one in verdicts), default=-1)
        for one in found:
            window = NOT_WEIGHED if one.window == NOT_WEIGHED else windows + one.window
            verdicts.append(one._replace(person=people + one.person, window=window))

    for camera in np.unique(cameras):
        own = np.flatnonzero(cameras == camera)
        seconds = _seconds(tracks[own], times[own], boxes[own])
        order = np.argsort(seconds, kind="stable")[: np.isfinite(seconds).sum()]
        add(own[order], np.c_[seconds[order], boxes[own[order]]])
        # The others are laid end to end, on a clock of their own.
        others = own[np.isnan(seconds)]
        others = others[np.lexsort((times[others], tracks[others]))]
        add(others, np.c_[np.arange(len(others)), np.full((len(others), 4), np.nan)])
    return tracklets, verdicts
