"""Takes a video's frames through the first stage, and saves a few crops of each tracklet."""

import collections
import contextlib
import hashlib
import io
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from tma_jax.data.crop_folders import PREVIEW_FILE
from tma_jax.data.images import open_image
from tma_jax.errors import InputError
from tma_jax.features.compact import compact
from tma_jax.features.extractors import describe_images
from tma_jax.numerics.sharding import pictures_at_once
from tma_jax.video.background import OBJECT, Background, is_object, is_still
from tma_jax.video.boxes import Boxes
from tma_jax.video.detections import pixel_corners
from tma_jax.video.extents import Extent
from tma_jax.video.first_stage.seen import Seen, Watch, clearest
from tma_jax.video.first_stage.windows import Windows
from tma_jax.video.frames import Frame
from tma_jax.video.preview import with_boxes

_BATCHES = 8  # So many are described at once, since the last of them is padded.


class _Crop(NamedTuple):
    row: int  # of its box
    hidden: float
    content: bytes  # JPEG; empty once it is saved
    vector: np.ndarray = np.zeros(0)
    digest: str = ""


class Cropper:
    """`damaged` lists the numbers of the frames that could not be decoded."""

    def __init__(self, boxes: Boxes, size: tuple[int, int], folder: Path, most: int, features: str):
        self._boxes, self._size, self._folder = boxes, size, folder
        self._most, self._features = most, features
        self._corners = pixel_corners(boxes.corners, size)
        self._watch, self._windows, self._background = Watch(), Windows(), Background()
        # A box waits to be described, then for its tracklet, and then its crop may be kept.
        self._frames: list[Seen] = []
        self._undescribed: list[_Crop] = []
        self._rows: collections.deque[int] = collections.deque()
        self._described: dict[int, _Crop] = {}
        self._tracklets = np.full(len(boxes.frames), -1)
        self._kept: dict[int, list[_Crop]] = {}
        self.damaged: list[int] = []

    def _file(self, row: int) -> Path:
        return self._folder / str(self._boxes.tracks[row]) / f"{self._boxes.frames[row]:06d}.jpg"

    def _picture(self, frame: Frame) -> Image.Image | None:
        if frame.picture:
            with contextlib.suppress(InputError):  # One damaged file in a folder of frames.
                picture = frame.picture()
                # OpenCV gives a tracker every frame at the first size.
                return picture if picture.size == self._size else picture.resize(self._size)
        self.damaged.append(frame.number)
        return None

    def _saved(self, crop: _Crop) -> _Crop:
        if not crop.content:
            return crop
        (file := self._file(crop.row)).parent.mkdir(exist_ok=True)
        file.write_bytes(crop.content)
        digest = hashlib.sha256(crop.content).hexdigest()
        return crop._replace(content=b"", vector=crop.vector.copy(), digest=digest)

    def _keep(self, tracklets: np.ndarray) -> None:
        """Takes the tracklets of the boxes that have waited longest."""
        gained = collections.defaultdict(list)
        for tracklet in tracklets.tolist():
            self._tracklets[row := self._rows.popleft()] = tracklet
            if row in self._described:
                gained[tracklet].append(self._described.pop(row))
        for tracklet, new in gained.items():
            crops = self._kept.get(tracklet, []) + new
            frames = self._boxes.frames[[crop.row for crop in crops]]
            chosen = clearest(frames, np.array([crop.hidden for crop in crops]), self._most)
            for place in set(range(len(crops) - len(new))) - set(chosen.tolist()):
                self._file(crops[place].row).unlink()
            self._kept[tracklet] = [self._saved(crops[place]) for place in chosen]

    def _describe(self) -> None:
        seen = Seen.joined(self._frames)
        if crops := self._undescribed:
            # As they will be read back, so that a vector is the same wherever it is made.
            pictures = [np.asarray(Image.open(io.BytesIO(crop.content))) for crop in crops]
            vectors = compact(describe_images(pictures, self._features), self._features)
            seen = seen._replace(vectors=vectors)
            for crop, vector in zip(crops, vectors, strict=True):
                self._described[crop.row] = crop._replace(vector=vector)
        self._frames, self._undescribed = [], []
        self._keep(self._windows.add(seen))

    def add(self, frame: Frame, rows: np.ndarray, *, preview: bool) -> None:
        """`rows` are those of the frame's boxes."""
        time, tracks = frame.seconds, self._boxes.tracks[rows]
        seen = self._watch.frame(time, tracks, self._boxes.places[rows], self._size)
        is_due = seen.is_look.any()
        wanted = is_due or preview or self._background.is_due(time) or not frame.picture
        if wanted and (picture := self._picture(frame)):
            if self._background.is_due(time):
                self._background = self._background.plus(time, picture)
            for row, hidden in zip(rows[seen.is_look], seen.hidden[seen.is_look], strict=True):
                crop, content = picture.crop(tuple(self._corners[row])), io.BytesIO()
                crop.save(content, "JPEG", quality=95, subsampling=0)
                self._undescribed.append(_Crop(int(row), hidden, content.getvalue()))
            # An earlier frame stands in, in case the busiest one is damaged.
            if preview or (is_due and not (self._folder / PREVIEW_FILE).exists()):
                with_boxes(picture, self._corners[rows], tracks).save(self._folder / PREVIEW_FILE)
        else:
            seen.is_look[:] = False
        if len(rows):
            self._frames.append(seen)
            self._rows.extend(rows.tolist())
        if len(self._undescribed) >= _BATCHES * pictures_at_once():
            self._describe()

    def _is_object(self, rows: np.ndarray, crops: list[_Crop]) -> bool:
        if not is_still(self._boxes.places[rows]):
            return False
        row = min(crops, key=lambda crop: crop.hidden).row
        return is_object(self._boxes.places[row], open_image(self._file(row)), self._background)

    def finish(self) -> list[Extent]:
        """The tracklets that have a crop."""
        if self._frames:
            self._describe()
        self._keep(self._windows.finish())
        extents, verdicts = [], self._windows.verdicts()
        order = np.argsort(self._tracklets, kind="stable")
        bounds = self._tracklets[order].searchsorted(np.arange(len(verdicts) + 1))
        for tracklet, crops in sorted(self._kept.items()):
            rows = order[bounds[tracklet] : bounds[tracklet + 1]]
            person, probability, window, kind = verdicts[tracklet]
            kind = OBJECT if self._is_object(rows, crops) else kind
            track, frames = str(self._boxes.tracks[rows[0]]), self._boxes.frames[rows]
            span = int(frames.min()), int(frames.max())
            extents.append(Extent(track, *span, kind, person, round(probability, 4), window))
        return extents

    @property
    def images(self) -> int:
        return sum(map(len, self._kept.values()))

    @property
    def vectors(self) -> dict[str, np.ndarray]:
        return {crop.digest: crop.vector for crops in self._kept.values() for crop in crops}
