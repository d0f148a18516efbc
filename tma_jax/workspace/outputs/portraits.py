"""The pictures that show a track, or a person, most clearly."""

import functools
import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from tma_jax.storage.rows import Image
from tma_jax.workspace.holdings import Holdings, grouped

# With more of it behind someone else, a picture is easily taken for one of the person in front.
_MOST_HIDDEN = 0.4
_AT_AN_END = 0.1  # as a flaw
_PICTURES_WEIGHED, _TRACKS_WEIGHED = 4, 12
_POINTS = (np.arange(8) + 0.5) / 8  # across and down a box, at which it is tested


def covered_shares(boxes: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How much of each box lies behind others, and how much of it others touch at all.

    Someone whose feet are lower stands in front.

    Args:
        boxes: (pictures, 4): left, top, width and height.
        others: (others, pictures, 4): the other boxes in each picture's frame. NaN is none.

    >>> box, lower, higher = [0, 0, 8, 8], [4, 0, 8, 9], [0, 0, 8, 6]
    >>> np.array(covered_shares(np.array([box, box]), np.array([[lower, higher]]))).tolist()
    [[0.5, 0.0], [0.5, 0.75]]
    """
    points = boxes[:, :2, None] + boxes[:, 2:, None] * _POINTS  # (pictures, 2, points)
    low, high = others[..., :2, None], (others[..., :2] + others[..., 2:])[..., None]
    within = (low <= points) & (points <= high)  # (others, pictures, 2, points)
    touched = within[:, :, 0, :, None] & within[:, :, 1, None]  # (others, pictures, points, points)
    in_front = high[:, :, 1, 0] > boxes[:, 1] + boxes[:, 3]  # (others, pictures)
    hidden = touched & in_front[..., None, None]
    return hidden.any(axis=0).mean(axis=(1, 2)), touched.any(axis=0).mean(axis=(1, 2))


class _Pictures(NamedTuple):
    """Those of one track."""

    images: list[Image]
    hidden: np.ndarray  # (images,) the share that lies behind someone else
    flaws: np.ndarray  # (images,) from 0 to 1: also someone in the background is one
    height: float  # of its boxes; 1 if unknown


def _boxes_at(path: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    sides = [np.interp(seconds, path[:, 0], side, np.nan, np.nan) for side in path[:, 1:].T]
    return np.column_stack(sides)


class Portraits:
    """Tracks are given by their places. It reads their images and paths as they are needed."""

    def __init__(self, held: Holdings):
        self._held = held
        self._pictures: dict[int, _Pictures] = {}

    @functools.cached_property
    def _views(self) -> tuple[np.ndarray, dict[int, np.ndarray], np.ndarray]:
        """Each tracklet's camera and clock, the places in each of those, and all spans."""
        held = self._held
        views = held.column("delivery", int) * (held.cameras.max() + 2) + held.cameras
        spans = np.array([one.seconds or (np.nan, np.nan) for one in held.tracklets])
        places = {view: np.array(own) for view, own in grouped(range(len(views)), views).items()}
        return views, places, spans

    def _neighbours(self, place: int) -> list[int]:
        """The numbers of other people's tracklets that its camera saw meanwhile."""
        held = self._held
        if not (seconds := held.tracklets[place].seconds):
            return []
        views, places, spans = self._views
        near = places[views[place]]
        near = near[(spans[near, 0] <= seconds[1]) & (spans[near, 1] >= seconds[0])]
        return held.numbers[near[held.ids[near] != held.ids[place]]].tolist()

    def read(self, places: Iterable[int]) -> None:
        """Many tracks at once are read faster than one by one."""
        held = self._held
        if not (wanted := {n: self._neighbours(n) for n in places if n not in self._pictures}):
            return
        with held.store.reading() as records:
            images = records.images(held.numbers[list(wanted)].tolist())
            paths = records.paths({number for near in wanted.values() for number in near})
        by_tracklet = grouped(images, np.array([image.tracklet for image in images]))
        for place, near in wanted.items():
            own = by_tracklet.get(held.tracklets[place].id, [])
            others = [paths[number] for number in near if number in paths]
            self._pictures[place] = self._judged(place, own, others)

    def _judged(self, place: int, images: list[Image], paths: list[np.ndarray]) -> _Pictures:
        in_seconds, span = self._held.tracklets[place].seconds, self._held.span(place)
        if not (images and in_seconds and span and all(image.box for image in images)):
            return _Pictures(images, np.zeros(len(images)), np.zeros(len(images)), 1.0)
        boxes = np.array([image.box.split() for image in images], float)
        seconds = np.interp(np.array([image.time for image in images], float), span, in_seconds)
        others = np.reshape([_boxes_at(path, seconds) for path in paths], (-1, *boxes.shape))
        hidden, touched = covered_shares(boxes, others)
        return _Pictures(images, hidden, (2 * hidden + touched) / 3, float(boxes[:, 3].mean()))

    def _of(self, place: int) -> _Pictures:
        self.read([place])
        return self._pictures[place]

    def is_clear(self, place: int) -> bool:
        """Whether the track has a picture by which it can be judged."""
        return bool(self._of(place).hidden.min(initial=1) <= _MOST_HIDDEN)

    def frames(self, place: int, most: int) -> list[Image]:
        """Clear pictures that are on disk, from along the track, with the clearest first."""
        images, hidden, flaws, _ = self._of(place)
        # At a track's ends, the person is often cut off by the edge of the frame.
        flaws = flaws + _AT_AN_END * np.abs(np.linspace(-1, 1, len(images)))
        clear = np.flatnonzero(hidden <= max(hidden.min(initial=1), _MOST_HIDDEN))
        best: list[int] = []
        for run in np.array_split(clear, most):
            in_turn = run[np.argsort(flaws[run], kind="stable")].tolist()
            best += itertools.islice(
                (n for n in in_turn if self._held.store.is_intact(images[n])), 1
            )
        return [images[n] for n in sorted(best, key=flaws.__getitem__)]

    def clearest(self, place: int) -> Image | None:
        """One that is on disk, or else one that is missing. None if the track has been erased."""
        return next(iter(self.frames(place, 1) or self._of(place).images), None)

    def _candidates(self, person: int) -> list[int]:
        rows = self._held.tracklets
        surest = sorted(
            self._held.members[person], key=lambda n: -rows[n].probability * rows[n].images
        )
        return surest[:_TRACKS_WEIGHED]

    def _merit(self, place: int) -> float:
        """Several flawless pictures count most, then how sure the track is, and then its size."""
        _, _, flaws, height = self._of(place)
        clarity = np.sum((1 - np.sort(flaws)[:_PICTURES_WEIGHED]) ** 4) * height**0.25
        return clarity * self._held.tracklets[place].probability ** 2

    def of_people(self, people: Sequence[int]) -> list[int]:
        """For each ID, the track that stands for it: a clear one that surely belongs to it."""
        candidates = list(map(self._candidates, people))
        self.read(place for own in candidates for place in own)

        ranked = (sorted(own, key=self._merit, reverse=True) for own in candidates)
        return [next((n for n in own if self.frames(n, 1)), own[0]) for own in ranked]
