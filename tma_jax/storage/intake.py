"""How a delivery of images or tracks enters a workspace: wholly, once, or not at all."""

import collections
import math
import os
from pathlib import Path
from typing import Any

import numpy as np

from tma_jax.data.images import open_image
from tma_jax.data.samples import Samples, codes, identity_column, text_column
from tma_jax.data.tracks import (
    box_rows,
    few_frames,
    frames_in_order,
    require_one_identity,
    seen_at_once,
)
from tma_jax.errors import InputError
from tma_jax.features.cache import content_digest
from tma_jax.progress import Progress, silent
from tma_jax.storage.workspace import Image, Workspace

MAX_TRACKS = 60_000


def track_key(image: Image) -> tuple:
    return (image.delivery, image.camera, image.track, image.part) if image.track else (image.id,)


def _check_count(tracks: int, workspace: Workspace) -> None:
    if tracks > MAX_TRACKS:
        raise InputError(
            f"{workspace.folder} would hold {tracks:,} tracks, over the limit of {MAX_TRACKS:,}. "
            "Start another workspace, or drop old ones with --forget_after."
        )


def _arriving(workspace: Workspace, samples: Samples, progress: Progress) -> list[list[Image]]:
    """A few frames of each track, in order."""
    if samples.paths is None:
        raise InputError("A workspace needs images to look at, and this data holds only features.")
    numbers, size = samples.track_numbers(), len(samples)
    _check_count(len(np.unique(numbers)), workspace)
    times = np.full(size, np.nan) if samples.times is None else samples.times
    seen_at_once(numbers, codes(samples.cameras), times)  # It refuses senseless times.
    identities, names = (
        identity_column(samples.identities, size),
        text_column(samples.tracks, size, "track"),
    )
    require_one_identity(numbers, identities)
    kept, boxes = few_frames(numbers, times), box_rows(samples.boxes, size)
    tracks: list[list[Image]] = []
    for rows in progress(frames_in_order(numbers[kept], times[kept]), "Checking images"):
        tracks.append([])
        for row in kept[rows]:
            file, time = (
                Path(samples.paths[row]),
                None if math.isnan(times[row]) else float(times[row]),
            )
            path = Path(os.path.relpath(file.parent.resolve(), workspace.folder), file.name)
            texts = (
                samples.names[row],
                path.as_posix(),
                content_digest(file),
                samples.cameras[row],
                identities[row],
            )
            box = " ".join(f"{x:g}" for x in boxes[row]) if np.isfinite(boxes[row]).all() else ""
            tracks[-1].append(Image._make([0, *map(str, texts), 0, str(names[row]), 0, time, box]))
    return tracks


def _refuse_twins(tracks: list[list[Image]]) -> None:
    seen: dict[frozenset[str], Image] = {}
    for frames in tracks:
        digests, image = frozenset(frame.digest for frame in frames), frames[0]
        twin = seen.setdefault(digests, image) if image.track and len(digests) > 1 else image
        if twin.camera != image.camera:
            raise InputError(
                f"One track is in two cameras: {twin.camera}/{twin.track} and {image.camera}/"
                f"{image.track} hold the same pictures. Remove one; nothing was added."
            )


def add_images(
    workspace: Workspace, samples: Samples, delivery_name: str = "", progress: Progress = silent
) -> int:
    """Adds new images, follows moved ones by their content, and returns how many are new.

    A track is known by its pictures and never by its name, which a tracker uses again.
    """
    arriving, known, erased = (
        _arriving(workspace, samples, progress),
        workspace.images(),
        workspace.erased(),
    )
    by_content, by_track = collections.defaultdict(list), collections.defaultdict(list)
    for image in known:
        by_content[image.digest].append(image)
        by_track[track_key(image)[:3]].append(image)
    names, changed, added, deliveries, still = (
        {image.name for image in known},
        [],
        [],
        [],
        dict(by_track),
    )

    def stored_as(new: Image) -> Image | None:
        copies = by_content[new.digest]
        in_place = [old for old in copies if old.path == new.path]
        moved = (old for old in copies if not workspace.is_intact(old))
        copied = (
            old
            for old in copies
            if new.track and (old.camera, old.track) == (new.camera, new.track)
        )
        if old := next(iter(in_place), None) or next(moved, None) or next(copied, None):
            copies.remove(old)
        return old

    for frames in arriving:
        if erased.intersection(frame.digest for frame in frames):
            continue
        last = None
        for new in frames:
            if old := stored_as(new):
                labels: dict[str, Any] = {
                    "camera": new.camera or old.camera,
                    "identity": new.identity or old.identity,
                }
                changed += [x for x in [old._replace(path=new.path, **labels)] if x != old]
                last = by_track[track_key(old)[:3]][-1]
                still.pop(track_key(old)[:3], None)
                deliveries += [old.delivery] * bool(old.track or old.time is not None)
            elif not last:
                added.append(new)
            elif last.track and (new.time or 0) > (last.time or 0):  # The track has grown since.
                added.append(new._replace(delivery=last.delivery, track=last.track, part=last.part))
    _refuse_twins([*still.values(), *arriving])
    delivery = max(deliveries, default=max(workspace.deliveries()) + 1)
    for index, image in enumerate(progress(added, "Opening images")):
        open_image(workspace.file(image))
        copies = (f"{image.name} ({copy})" for copy in range(2, len(names) + 2))
        name = (
            next(copy for copy in copies if copy not in names)
            if image.name in names
            else image.name
        )
        names.add(name)
        added[index] = image._replace(name=name, delivery=image.delivery or delivery)
    keys = {track_key(image)[:3] for image in added if image.track} | set(by_track)
    _check_count(len(keys) + sum(not image.track for image in added), workspace)
    workspace.store_images([*changed, *added], delivery_name)
    return len(added)
