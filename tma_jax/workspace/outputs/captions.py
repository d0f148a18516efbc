"""What a track is called, and when it was seen, on the page and in the reports."""

import collections
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tma_jax.evaluation.timeline import Sighting, Timeline, span_text, timelines
from tma_jax.storage.rows import Image, StoredTracklet
from tma_jax.workspace.holdings import Holdings, track_key


class Caption(NamedTuple):
    camera: str
    title: str  # such as "track 7, part 1 of 2", or a single image's name
    when: str
    delivery: str  # blank while the workspace has only one


def track_terms(rows: Iterable[Image | StoredTracklet]) -> list[str]:
    """What someone may type to search for these tracks."""
    tracks = dict.fromkeys((row.camera, row.track) for row in rows if row.track)
    return [f"{by} track {track}".strip() for camera, track in tracks for by in ("", camera)]


class Captions:
    """A tracklet is given by its place."""

    def __init__(self, held: Holdings):
        self._rows, self._span = held.tracklets, held.span
        self._parts = collections.defaultdict(list)
        for place, row in enumerate(self._rows):
            self._parts[track_key(row)].append(place)
        several = len({row.delivery for row in self._rows}) > 1
        self._deliveries = held.deliveries if several else {}

    def _title(self, place: int) -> str:
        row = self._rows[place]
        if not row.track:
            return row.first_image
        if len(parts := self.in_order(self._parts[track_key(row)])) == 1:
            return f"track {row.track}"
        return f"track {row.track}, part {parts.index(place) + 1} of {len(parts)}"

    def _times(self, place: int) -> tuple[float, float, bool] | None:
        """A start, an end, and whether they are known to be seconds."""
        if seconds := self._rows[place].seconds:
            return *seconds, True
        return (*span, False) if (span := self._span(place)) else None

    def of(self, place: int) -> Caption:
        row, times = self._rows[place], self._times(place)
        when = span_text(*times) if times else ""
        delivery = self._deliveries.get(row.delivery, "")
        return Caption(row.camera, self._title(place), when, delivery)

    def in_order(self, tracks: Sequence[int]) -> list[int]:
        """By delivery, and then by time."""
        return sorted(tracks, key=lambda n: (self._rows[n].delivery, self._span(n) or (), n))

    def timelines(self, tracks: Sequence[int], doubtful: Sequence[int]) -> list[Timeline]:
        """Of those tracks that have times."""
        sightings = []
        for track in tracks:
            if times := self._times(track):
                camera, title, when, delivery = self.of(track)
                start, end, in_seconds = times
                about = f"{title}, {when}", track in doubtful, in_seconds
                sightings.append(Sighting(camera, start, end, delivery, *about))
        return timelines(sightings)
