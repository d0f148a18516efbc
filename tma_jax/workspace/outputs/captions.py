"""What a track is called, and when it was seen, on the page and in the reports."""

import collections
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tma_jax.evaluation.timeline import Sighting, Timeline, span_text, timelines
from tma_jax.storage.rows import Image
from tma_jax.workspace.holdings import Holdings, track_key


class Caption(NamedTuple):
    camera: str
    title: str  # such as "track 7, part 1 of 2", or a single image's name
    when: str
    delivery: str  # blank while the workspace has only one


def track_terms(images: Iterable[Image]) -> list[str]:
    """What someone may type to search for these images' tracks."""
    tracks = dict.fromkeys((image.camera, image.track) for image in images if image.track)
    return [f"{by} track {track}".strip() for camera, track in tracks for by in ("", camera)]


class Captions:
    """A track is given by the place of any of its images."""

    def __init__(self, held: Holdings):
        self._held, self._images = held, held.images
        self._parts = collections.defaultdict(list)
        for place in self.in_order(held.firsts.tolist()):
            self._parts[track_key(held.images[place])].append(place)
        several = len({image.delivery for image in held.images}) > 1
        self._deliveries = held.deliveries if several else {}

    def _title(self, place: int) -> str:
        image, parts = self._images[place], self._parts[track_key(self._images[place])]
        if not image.track:
            return image.name
        if len(parts) == 1:
            return f"track {image.track}"
        return (
            f"track {image.track}, part {parts.index(self._held.track[place]) + 1} of {len(parts)}"
        )

    def _span(self, place: int) -> tuple[float, float] | None:
        return self._held.spans.get(int(self._held.track[place]))

    def of(self, place: int) -> Caption:
        image, span = self._images[place], self._span(place)
        when = span_text(*span) if span else ""
        delivery = self._deliveries.get(image.delivery, "")
        return Caption(image.camera, self._title(place), when, delivery)

    def in_order(self, tracks: Sequence[int]) -> list[int]:
        """By delivery, and then by time."""
        return sorted(tracks, key=lambda n: (self._images[n].delivery, self._span(n) or (), n))

    def timelines(self, tracks: Sequence[int], doubtful: Sequence[int]) -> list[Timeline]:
        """Of those tracks that have times."""
        sightings = []
        for track in tracks:
            if span := self._span(track):
                camera, title, when, delivery = self.of(track)
                text = f"{title}, {when}"
                sightings.append(Sighting(camera, *span, delivery, text, track in doubtful))
        return timelines(sightings)
