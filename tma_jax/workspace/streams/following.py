"""Keeps a stream's tracklets in line with the first stage's present grouping. It stores nothing."""

import collections
import dataclasses
from collections.abc import Sequence

import numpy as np

from tma_jax.storage.rows import StoredTracklet
from tma_jax.video.first_stage.present import NOBODY, Decision, Present
from tma_jax.video.first_stage.seen import LOST, Seen
from tma_jax.workspace.streams.live_tracks import LiveTrack, LocalPerson, Look

_MOST_TRACKLETS = 16  # of one local person


class Following:
    """Tracklets are only ever cut. If a cut is taken back, both parts have one local person.

    Attributes:
        tracks: the open tracklets, by the tracker's numbers.
        ended: those that have yet to be stored whole.
        recent: those whose local people the first stage remembers, and the open ones.
    """

    def __init__(self) -> None:
        self.tracks: dict[int, LiveTrack] = {}
        self.ended: list[LiveTrack] = []
        self.recent: list[LiveTrack] = []
        self._present: Present | None = None
        self._people: dict[int, LocalPerson] = {}  # by the first stage's numbers

    def end(self, names: Sequence[int]) -> None:
        for name in names:
            self.ended.append(track := self.tracks.pop(name))
            track.has_ended = True

    def drop(self, track: LiveTrack) -> None:
        """Nothing more is stored of it. `restart` must follow."""
        self.ended = [one for one in self.ended if one is not track]
        if self.tracks.get(track.name) is track:
            del self.tracks[track.name]

    def restart(self) -> None:
        """The first stage forgets all that it has seen. The open tracklets go on."""
        self._present, self.recent = None, list(self.tracks.values())
        self._people = {}
        for track in self.recent:
            track.box, track.local = NOBODY, dataclasses.replace(track.local, tracklets=[track])
            if track.local.person != track.person:  # It may have been about to take an erased ID.
                track.local.person, track.local.is_new = track.person, False
            track.row = StoredTracklet()  # So that it moves to a new window.

    def with_due_looks(self, now: float, frame: Seen) -> Seen:
        """Ends the tracklets that are lost. A track that the stage does not know needs a look."""
        lost = dict(zip(frame.tracks.tolist(), frame.lost.tolist(), strict=True))
        self.end([n for n, one in self.tracks.items() if lost.get(n, now - one.end) > LOST])
        unknown = [name not in self.tracks or self.tracks[name].box == NOBODY for name in lost]
        return frame._replace(is_look=frame.is_look | np.array(unknown, bool))

    def take(self, frame: Seen, looks: Sequence[Look]) -> None:
        for name, row in zip(frame.tracks.tolist(), frame.paths.tolist(), strict=True):
            if name not in self.tracks:
                self._open(LiveTrack(name))
            self.tracks[name].add_box(row)
        for name, look in zip(frame.tracks[frame.is_look].tolist(), looks, strict=True):
            self.tracks[name].add_look(look)
        if frame.size:
            self._present = self._present or Present(frame.vectors.shape[1])
            if decision := self._present.add(frame):
                self._cut(decision, frame.size)
                self._group(decision, self._present.past.boxes)
        for name in frame.tracks[frame.is_look].tolist():
            self.tracks[name].local.looks += 1

    def _open(self, track: LiveTrack) -> None:
        self.tracks[track.name] = track
        self.recent.append(track)

    def _cut(self, decision: Decision, boxes: int) -> None:
        """Looks for ID switches in the tracks of the last so many boxes."""
        past, seen, grouping = decision
        rows = np.arange(seen.size - boxes, seen.size)
        tracks = [self.tracks[name] for name in seen.tracks[rows].tolist()]
        so_far = decision.people(np.array([track.box for track in tracks]))
        for row, track, person in zip(rows.tolist(), tracks, so_far, strict=True):
            if person == grouping.people[row]:
                continue
            since = seen.times[grouping.begins & (seen.tracks == track.name)].max(initial=-np.inf)
            # A tracklet that mostly shows the later person just changes hands.
            if person != NOBODY and since - track.start > track.end - since:
                self.end([track.name])
                self._open(track := track.cut_off(since))
            elif person != NOBODY:
                track.looks = [look for look in track.looks if look.time >= since]
            track.box = past.boxes + row

    def _group(self, decision: Decision, settled: int) -> None:
        past, _, grouping = decision
        people = decision.people(np.array([track.box for track in self.recent])).tolist()
        groups = collections.defaultdict(list)
        for track, person in zip(self.recent, people, strict=True):
            if person != NOBODY:
                groups[person].append(track)
            if track.box >= past.boxes:
                track.local_probability = float(grouping.probabilities[track.box - past.boxes])
            if track.box < settled or person == NOBODY:
                track.box = person

        # Someone who has been joined to another may return, for as long as that can be taken back.
        staying = {one for number, one in self._people.items() if number in groups}
        self._people = {n: one for n, one in self._people.items() if n in groups or n >= past.boxes}
        fragments, kept = set(grouping.fragments.tolist()), set(self.tracks.values())
        for number, group in groups.items():
            local = self._people.setdefault(number, LocalPerson())
            for other in dict.fromkeys(
                track.local for track in group if track.local not in staying
            ):
                if other.looks > local.looks:  # The ID that has been on the screen longer stays.
                    local = self._people[number] = dataclasses.replace(other)
            # The first tracklet gives the local person its number in the workspace.
            local.tracklets = [group[0], *group[1:][-_MOST_TRACKLETS:]]
            local.is_fragment, local.is_weighed = number in fragments, grouping.tells_apart
            kept.update(local.tracklets)
            for track in group:
                track.local = local
        self.recent = [track for track in self.recent if track in kept]
