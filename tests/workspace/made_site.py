"""A small site of easy vectors, delivered as files or shown to a live stream."""

import csv
import datetime
import itertools

import numpy as np
from PIL import Image

from tma_jax import open_workspace
from tma_jax.data.crop_folders import Clock
from tma_jax.video.clocks import write_clock
from tma_jax.video.extents import Extent, write_extents
from tma_jax.video.footage_file import Origin, write_footage
from tma_jax.workspace.linking import is_due

TODAY = datetime.datetime.now(datetime.UTC).replace(hour=0, minute=0, second=0, microsecond=0)


class Site:
    """Deliveries of easy vectors beside small pictures, as manifests."""

    def __init__(self, folder):
        self.folder, self.work, self.notes = folder, folder / "work", []
        self._rng, self._tracks, self.truth = np.random.default_rng(0), itertools.count(1), {}

    def open(self, **options):
        return open_workspace(self.work, note=self.notes.append, **options)

    def look(self, person):
        """Of one track. Two of a person have a cosine near 0.75, and strangers' near 0."""
        return np.random.default_rng([7, person]).normal(size=64) + self._rng.normal(size=64) / 2

    def rows(self, people, days_ago=None, camera="gate", frames=3):
        """A track for each of `people`, a minute apart: path, camera, track, time and vector."""
        rows = []
        for person in people:
            track = next(self._tracks)
            self.truth[str(track)] = person
            look = self.look(person)
            for frame in range(frames):
                file = self.folder / "crops" / f"{track}_{frame}.png"
                file.parent.mkdir(exist_ok=True)
                Image.fromarray(self._rng.integers(256, size=(4, 4, 3), dtype=np.uint8)).save(file)
                time = 60 * track + frame
                if days_ago is not None:
                    time = f"{TODAY + datetime.timedelta(-days_ago, time):%Y-%m-%d %H:%M:%S}"
                vector = (look + self._rng.normal(size=64) / 2).round(3)
                rows.append([f"crops/{file.name}", camera, track, time, *vector])
        return rows

    def film(self, footage, lanes):
        """What `tma crops` would leave of a video of 12 frames, with a manifest of vectors.

        `lanes` maps each lane to its person, and to the frames at which the tracker starts anew.
        """
        folder = self.folder / f"film{(run := next(self._tracks))}" / f"film{footage}"
        folder.mkdir(parents=True)
        boxes, extents, rows = [], [], []
        for lane, (person, starts) in lanes.items():
            for first, after in itertools.pairwise([*starts, 13]):
                track, look, left = next(self._tracks), self.look(person), 20 * lane + run % 2
                boxes += [f"{frame},{track},{left},0,10,20" for frame in range(first, after)]
                extents.append(Extent(str(track), first, after - 1, person=lane, window=0))
                (folder / str(track)).mkdir()
                for frame in (first, after - 1):
                    file = folder / str(track) / f"{frame:06d}.png"
                    Image.fromarray(self._rng.integers(256, size=(4, 4, 3), dtype="u1")).save(file)
                    vector = (look + self._rng.normal(size=64) / 2).round(3)
                    rows.append([file.relative_to(self.folder), folder.name, track, frame, *vector])
        (folder / "boxes.txt").write_text("\n".join(boxes))
        write_extents(folder, extents)
        write_clock(folder, Clock(None, [1, 12], [0, 2.2]))
        write_footage(folder, Origin([f"12:{footage}"], "video.mp4", "boxes.txt", None))
        return self.write(rows, f"film{run}")

    def write(self, rows, name="day"):
        header = ["path", "camera", "track", "time", *(f"f{n}" for n in range(64))]
        file = self.folder / f"{name}.csv"
        file.write_text("\n".join(",".join(map(str, row)) for row in [header, *rows]))
        return file

    def deliver(self, rows, name="day", forget=None):
        """Returns the people who are then in the workspace."""
        with self.open() as workspace:
            workspace.add(self.write(rows, name))
            if forget:
                workspace.forget(forget)
            return {self.truth[track.track] for track in workspace.identify()}


class Camera:
    """Feeds a stream with a tracker's own embeddings, five frames per second."""

    def __init__(self, site, stream, time=0.0):
        self.stream, self.time, self._site, self._looks = stream, time, site, {}

    def show(self, people, frames=6):
        """`people` maps track numbers to people. Returns the IDs of the last frame."""
        rng = self._site._rng
        boxes = [[10 * (number % 20), 0, 10 * (number % 20) + 8, 16] for number in people]
        looks = [self._looks.setdefault(pair, self._site.look(pair[1])) for pair in people.items()]
        for _ in range(frames):
            self.time += 0.2
            frame = rng.integers(256, size=(16, 200, 3), dtype=np.uint8)
            features = np.reshape(looks, (-1, 64)) + rng.normal(size=(len(looks), 64)) / 2
            shown = self.stream.update(frame, boxes, list(people), self.time, features=features)
        return shown.tolist()

    def wait(self, seconds):
        self.time += seconds
        self.show({}, 1)


def who_is_who(workspace):
    """The ID and the name of each track, by its camera and its name. It only reads."""
    held = workspace.holdings()
    return {(x.camera, x.track): (x.person, held.names.get(x.person, "")) for x in held.tracklets}


def links_are_due(workspace):
    with workspace.holdings().store.reading() as records:
        return is_due(records)


def first_image(workspace, track):
    return next(image.id for image in workspace.holdings().images if image.track == str(track))


def all_bytes(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def table(path):
    return list(csv.DictReader(path.read_text().splitlines()))
