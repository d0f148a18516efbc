"""Which of a folder's tracks are stored already.

Without footage, a track is known by its pictures. Its name says little, as a tracker reuses it.
"""

import collections
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tma_jax.errors import InputError
from tma_jax.files import content_digest
from tma_jax.storage.records import Records
from tma_jax.storage.rows import Image
from tma_jax.storage.store import Store
from tma_jax.workspace.holdings import track_key
from tma_jax.workspace.intake.arrivals import Arrival, Crop

Pair = tuple[Crop, Image | None]  # a crop, and its stored image if it has one


class Repeat(NamedTuple):
    old: list[Image]  # the stored track that an arrival repeats, if any
    pairs: list[Pair]  # the crops to take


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


def _all_digests(arrival: Arrival) -> set[str]:
    """A track that has grown is sampled at other frames than before."""
    if len(arrival.files) == len(arrival.crops):
        return {frame.image.digest for frame in arrival.crops}
    return set(map(content_digest, arrival.files))


def is_erased(image: Image, erased: Mapping[str, float | None]) -> bool:
    """A frame that expired under a wrong date is accepted again with another."""
    return image.digest in erased and erased[image.digest] in (None, image.time)


def _is_delivered_again(store: Store, new: Arrival, old: list[Image]) -> bool:
    """For tracks with a picture in common, which may be only a black frame."""
    images = [frame.image for frame in new.crops]
    first, before = images[0], old[0]
    same_name = bool(first.track) and (first.track, first.camera) == (before.track, before.camera)
    in_place = not {image.path for image in images}.isdisjoint(image.path for image in old)
    if not (same_name or in_place) and all(map(store.is_intact, old)):
        return False
    stored, digests = {image.digest for image in old}, {image.digest for image in images}
    digests = digests if stored <= digests else _all_digests(new)
    shared = len(stored & digests)
    if shared == 1 and not (same_name or in_place):
        return stored == digests and first.time == before.time
    return 2 * shared > len(stored) or shared == len(digests)


def _paired(frames: Sequence[Crop], old: list[Image]) -> list[Pair]:
    """The frames that are stored, and those by which the track has grown since."""
    unseen, last = list(old), max(image.time or 0 for image in old)
    pairs: list[Pair] = []
    for frame in frames:
        copies = [image for image in unseen if image.digest == frame.image.digest]
        if stored := min(copies, key=lambda image: image.path != frame.image.path, default=None):
            unseen.remove(stored)
        if stored or (old[0].track and (frame.image.time or 0) > last):
            pairs.append((frame, stored))
    return pairs


def repeats(store: Store, records: Records, arrivals: Sequence[Arrival]) -> list[Repeat]:
    """For each arrival, the stored track that it repeats if any, and the frames to take."""
    erased = records.erased()
    tracks = collections.defaultdict(list)
    holders = collections.defaultdict(list)
    digests = {crop.image.digest for arrival in arrivals for crop in arrival.crops}
    for image in records.images_with("digest", digests):
        holders[image.digest].append(image)
    shared = {track_key(image): image.delivery for own in holders.values() for image in own}
    for image in records.images_with("delivery", set(shared.values())) if shared else []:
        if track_key(image) in shared:
            tracks[track_key(image)].append(image)
    plan = []
    for arrival in arrivals:
        frames = [frame for frame in arrival.crops if not is_erased(frame.image, erased)]
        copies = [
            (old.path != new.image.path, old) for new in frames for old in holders[new.image.digest]
        ]
        keys = dict.fromkeys(track_key(old) for _, old in sorted(copies, key=lambda x: x[0]))
        again = (
            key
            for key in keys
            if key in tracks and _is_delivered_again(store, arrival, tracks[key])
        )
        old, whole = tracks.pop(next(again, ()), []), len(frames) == len(arrival.crops)
        if old:
            plan.append(Repeat(old, [pair for pair in _paired(frames, old) if whole or pair[1]]))
        else:
            # One erased picture among others may be a black frame. Two show the erased person.
            wanted = whole or len(_all_digests(arrival) & erased.keys()) < 2
            plan.append(Repeat(old, [(frame, None) for frame in frames if wanted]))
    _refuse_twins([*tracks.values(), *([frame.image for frame in x.crops] for x in arrivals)])
    return plan
