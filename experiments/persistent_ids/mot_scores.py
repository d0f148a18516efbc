"""IDF1 and HOTA of MOT rows (frame, ID, left, top, width, height), by TrackEval."""

from pathlib import Path

import numpy as np

# PETS09's truth gives a person a new number when they return. These joins are model-labelled.
_PETS_RETURNS = {19: 1, 13: 2, 11: 3, 12: 4, 9: 5, 10: 6, 14: 8, 15: 8, 18: 8}


def read_rows(file: Path) -> np.ndarray:
    return np.loadtxt(file, delimiter=",", ndmin=2)


def read_truth(sequence: Path, *, ignored_too: bool = False) -> np.ndarray:
    truth = read_rows(sequence / "gt" / "gt.txt")
    if not ignored_too:
        truth = truth[(truth[:, 6] == 1) & ((truth[:, 7] == 1) | ("MOT16" not in sequence.name))]
    if sequence.name == "PETS09-S2L1":
        truth[:, 1] = [_PETS_RETURNS.get(number, number) for number in truth[:, 1]]
    return truth


def _once_a_frame(rows: np.ndarray) -> np.ndarray:
    """IDs from 0. TrackEval takes an ID once in a frame, so all but its largest box are false."""
    order = np.argsort(-rows[:, 4] * rows[:, 5], kind="stable")
    largest = order[np.unique(rows[order, :2], axis=0, return_index=True)[1]]
    ids = np.unique(rows[:, 1], return_inverse=True)[1]
    spare = np.setdiff1d(order, largest)
    ids[spare] = ids.max() + 1 + np.arange(len(spare))
    return ids


def mot_scores(truth: np.ndarray, found: np.ndarray) -> dict[str, float]:
    """In percent."""
    # Only the dev extra has it, and the other experiments run without it.
    from trackeval.datasets import MotChallenge2DBox
    from trackeval.metrics import HOTA, Identity

    people, ids, frames = (
        _once_a_frame(truth),
        _once_a_frame(found),
        np.union1d(truth[:, 0], found[:, 0]),
    )
    real, ours = ([rows[:, 0] == frame for frame in frames] for rows in (truth, found))
    overlaps = MotChallenge2DBox._calculate_box_ious
    data = {
        "num_gt_ids": people.max() + 1,
        "num_tracker_ids": ids.max() + 1,
        "num_gt_dets": len(truth),
        "num_tracker_dets": len(found),
        "gt_ids": [people[now] for now in real],
        "tracker_ids": [ids[now] for now in ours],
        "similarity_scores": [
            overlaps(truth[a, 2:6], found[b, 2:6]) for a, b in zip(real, ours, strict=True)
        ],
    }
    idf1 = Identity({"PRINT_CONFIG": False}).eval_sequence(data)["IDF1"]
    return {
        "idf1": 100 * float(idf1),
        "hota": 100 * float(HOTA().eval_sequence(data)["HOTA"].mean()),
    }
