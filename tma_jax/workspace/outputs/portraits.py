"""The pictures that show a track, or a person, most clearly."""

import functools
from collections.abc import Iterable, Sequence

import numpy as np

from tma_jax.storage.rows import Image
from tma_jax.workspace.holdings import Holdings, grouped

# With more of it behind someone else, a picture is easily taken for one of the person in front.
_MOST_HIDDEN = 0.4
_PICTURES_WEIGHED, _TRACKS_WEIGHED = 4, 12
_POINTS = (np.arange(8) + 0.5) / 8  # across and down a box, at which it is tested


def hidden_shares(boxes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """How much of each box lies behind others. Someone whose feet are lower stands in front.

    Args:
        boxes: (pictures, 4): left, top, width and height.
        others: (others, pictures, 4): the other boxes in each picture's frame. NaN is none.

    >>> box, lower, higher = [0, 0, 8, 8], [4, 0, 8, 9], [0, 0, 8, 7]
    >>> hidden_shares(np.array([box, box]), np.array([[lower, higher]])).tolist()
    [0.5, 0.0]
    """
    points = boxes[:, :2, None] + boxes[:, 2:, None] * _POINTS  # (pictures, 2, points)
    low, high = others[..., :2, None], (others[..., :2] + others[..., 2:])[..., None]
    within = (low <= points) & (points <= high)  # (others, pictures, 2, points)
    in_front = high[:, :, 1] > (boxes[:, 1] + boxes[:, 3])[:, None]  # (others, pictures, 1)
    covered = (within[:, :, 0] & in_front)[..., None] & within[:, :, 1, None]
    return covered.any(axis=0).mean(axis=(1, 2))


def _boxes_at(path: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    sides = [np.interp(seconds, path[:, 0], side, np.nan, np.nan) for side in path[:, 1:].T]
    return np.column_stack(sides)


class Portraits:
    """Tracks are given by their places. It reads their images and paths as they are needed."""

    def __init__(self, held: Holdings):
        self._held = held
        self._images: dict[int, list[Image]] = {}
        self._hidden: dict[int, np.ndarray] = {}  # for each of those images
        self._heights: dict[int, float] = {}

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
        if not (wanted := {n: self._neighbours(n) for n in places if n not in self._images}):
            return
        with held.store.reading() as records:
            images = records.images(held.numbers[list(wanted)].tolist())
            paths = records.paths({number for near in wanted.values() for number in near})
        by_tracklet = grouped(images, np.array([image.tracklet for image in images]))
        for place, near in wanted.items():
            row = held.tracklets[place]
            own = self._images[place] = by_tracklet.get(row.id, [])
            self._hidden[place], self._heights[place] = np.zeros(len(own)), 1.0
            if own and row.seconds and (span := held.span(place)) and all(x.box for x in own):
                boxes = np.array([image.box.split() for image in own], float)
                seconds = np.interp(np.array([x.time for x in own], float), span, row.seconds)
                others = [_boxes_at(paths[number], seconds) for number in near if number in paths]
                self._hidden[place] = hidden_shares(boxes, np.reshape(others, (-1, *boxes.shape)))
                self._heights[place] = float(boxes[:, 3].mean())

    def is_clear(self, place: int) -> bool:
        """Whether the track has a picture by which it can be judged."""
        self.read([place])
        return bool(self._hidden[place].min(initial=1) <= _MOST_HIDDEN)

    def frames(self, place: int, most: int) -> list[Image]:
        """Clear pictures that are on disk, from along the track, with the clearest first."""
        self.read([place])
        images, hidden = self._images[place], self._hidden[place]
        usable = np.flatnonzero([self._held.store.is_intact(image) for image in images])
        usable = usable[hidden[usable] <= max(hidden[usable].min(initial=1), _MOST_HIDDEN)]
        if not len(usable):
            return []
        # At a track's ends, the person is often cut off by the edge of the frame.
        from_middle = np.abs(np.linspace(-1, 1, len(images)))
        flaws = hidden + 0.1 * from_middle
        runs = np.array_split(usable, min(most, len(usable)))
        best = sorted((run[flaws[run].argmin()] for run in runs), key=flaws.__getitem__)
        return [images[n] for n in best]

    def clearest(self, place: int) -> Image | None:
        """One that is on disk, or else one that is missing. None if the track has been erased."""
        return next(iter(self.frames(place, 1) or self._images[place]), None)

    def _candidates(self, person: int) -> list[int]:
        rows = self._held.tracklets
        surest = sorted(
            self._held.members[person], key=lambda n: -rows[n].probability * rows[n].images
        )
        return surest[:_TRACKS_WEIGHED]

    def _merit(self, place: int) -> float:
        clearest = np.sort(self._hidden[place])[:_PICTURES_WEIGHED]
        clarity = np.sum((1 - clearest) ** 4) * self._heights[place] ** 0.25
        return clarity * self._held.tracklets[place].probability ** 2

    def of_people(self, people: Sequence[int]) -> list[int]:
        """For each ID, the track that stands for it: a clear one that surely belongs to it."""
        candidates = list(map(self._candidates, people))
        self.read(place for own in candidates for place in own)

        def is_on_disk(place: int) -> bool:
            return any(map(self._held.store.is_intact, self._images[place]))

        ranked = (sorted(own, key=self._merit, reverse=True) for own in candidates)
        return [next(filter(is_on_disk, own), own[0]) for own in ranked]
