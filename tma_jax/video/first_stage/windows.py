"""Takes a recording through the first stage window by window, in linear time and flat memory."""

from typing import NamedTuple

import numpy as np

from tma_jax.data.tracks import frames_in_order
from tma_jax.video.first_stage.local_people import WINDOW, weigh
from tma_jax.video.first_stage.past import Past, settled
from tma_jax.video.first_stage.seen import Seen

_MOST_LOOKS, _MOST_TRACKS, _STRIDE = 4096, 256, 64
_HINDSIGHT = 10.0  # A window's last seconds are decided again in the next.
NOT_WEIGHED, FRAGMENT = -1, "fragment"


class Verdict(NamedTuple):
    """What the first stage says of a tracklet."""

    person: int  # shared by the tracklets that show one person in this recording
    probability: float  # that it belongs with the others of its person
    window: int  # Two people with tracklets in one window were weighed, and kept apart.
    kind: str = ""  # FRAGMENT if its person has too few clear crops to be counted


class Windows:
    """Give it what is seen, in order. It numbers the tracklets from 0."""

    def __init__(self) -> None:
        self._past: Past | None = None
        self._waiting: list[Seen] = []
        self._looks, self._tracks = 0, set[int]()
        self._current: dict[int, int] = {}  # each track's latest tracklet
        self._verdicts: list[Verdict] = []
        self._renamed: dict[int, int] = {}
        self._is_fragment: dict[int, bool] = {}
        self._next_window = 0

    def add(self, seen: Seen) -> np.ndarray:
        """The tracklets of the oldest boxes that had none so far. Mostly, there are none."""
        self._waiting.append(seen)
        self._looks += len(seen.vectors)
        self._tracks.update(seen.tracks.tolist())
        is_full = self._looks >= _MOST_LOOKS or len(self._tracks) >= _MOST_TRACKS
        return self._settle(_HINDSIGHT) if is_full and self._looks else np.zeros(0, int)

    def finish(self) -> np.ndarray:
        """The tracklets of all remaining boxes. If nothing was ever described, there are none."""
        return self._settle(0) if self._looks or self._past else np.zeros(0, int)

    def _settle(self, hindsight: float) -> np.ndarray:
        if not (seen := Seen.joined(self._waiting)).size:
            return np.zeros(0, int)
        past = self._past or Past.none(seen.vectors.shape[1])
        (grouping, _), times = weigh(past, seen), seen.times
        # At least half is settled, so that even a dense crowd takes linear time.
        until = max(times[-1] - hindsight, times[len(times) // 2])
        boxes = int(times.searchsorted(until, "right"))
        self._past = settled(past, seen, grouping, boxes)
        rest = seen.take(np.arange(len(times)) >= boxes)
        self._waiting, self._looks, self._tracks = [rest], len(rest.vectors), set()

        self._renamed.update(
            zip(past.people.numbers.tolist(), grouping.renamed.tolist(), strict=True)
        )
        people = grouping.totals.numbers
        has_box = np.isfinite(seen.paths[:, 1])
        is_fragment = np.isin(people, grouping.fragments) & has_box.all()
        self._is_fragment.update(zip(people.tolist(), is_fragment.tolist(), strict=True))
        windows = self._next_window + ((times[:boxes] - times[0]) // WINDOW).astype(int)
        self._next_window = int(windows[-1]) + 1
        windows[~(has_box[:boxes] & grouping.tells_apart)] = NOT_WEIGHED

        tracklets = np.zeros(boxes, int)
        for own in frames_in_order(seen.tracks[:boxes], times[:boxes]):
            track = int(seen.tracks[own[0]])
            for rows in np.split(own, 1 + np.flatnonzero(grouping.begins[own[1:]])):
                if grouping.begins[first := rows[0]]:
                    self._current[track] = len(self._verdicts)
                    person, chance = int(grouping.people[first]), grouping.probabilities[rows].max()
                    self._verdicts.append(Verdict(person, float(chance), int(windows[first])))
                tracklets[rows] = self._current[track]
        return tracklets

    def verdicts(self) -> list[Verdict]:
        """For each tracklet, after `finish`. People are numbered from 0, as they appear."""
        last_name: dict[int, int] = {}
        for old, new in sorted(self._renamed.items()):  # A new number is never the larger.
            last_name[old] = last_name.get(new, new)
        people = [last_name.get(one.person, one.person) for one in self._verdicts]
        numbers = np.unique(people, return_inverse=True)[1].tolist()
        found = []
        for one, person, number in zip(self._verdicts, people, numbers, strict=True):
            found.append(
                one._replace(person=number, kind=FRAGMENT if self._is_fragment[person] else "")
            )
        return found


def whole_recording(seen: Seen) -> tuple[np.ndarray, list[Verdict]]:
    """Each box's tracklet, and the verdict on each tracklet."""
    windows, found = Windows(), []
    frames = np.flatnonzero(np.diff(seen.times, prepend=-np.inf))
    starts = np.unique(frames[frames.searchsorted(np.arange(0, frames[-1] + 1, _STRIDE))])
    looks = np.r_[0, np.cumsum(seen.is_look)]
    for start, stop in zip(starts, [*starts[1:], seen.size], strict=True):
        columns = [column[start:stop] for column in seen[:-1]]
        found.append(windows.add(Seen._make([*columns, seen.vectors[looks[start] : looks[stop]]])))
    return np.concatenate([*found, windows.finish()]), windows.verdicts()
