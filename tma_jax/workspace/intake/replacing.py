"""A recording counts once. When its footage comes again, the new tracks replace the old ones.

Names, answers, IDs and erasures carry over to the boxes that show the same people.
"""

import collections
from collections.abc import Hashable, Mapping, Sequence

import numpy as np

from tma_jax.features import cache
from tma_jax.linking.assignment import NO_ID
from tma_jax.storage.own_crops import is_own
from tma_jax.storage.recordings import StoredRecording, TrackletBoxes
from tma_jax.storage.records import Records
from tma_jax.storage.rows import StoredTracklet
from tma_jax.video.marks import same_footage
from tma_jax.video.overlaps import covering_paths
from tma_jax.workspace.corrections import edits
from tma_jax.workspace.holdings import Holdings, OpenStore, store_assignment
from tma_jax.workspace.intake.recordings import Recording

_FEWEST_BOXES = 5  # A passer-by may lie on an erased place for fewer.
Shared = dict[int, collections.Counter[int]]  # for each new tracklet, its boxes on each old one


def earlier_recording(records: Records, marks: Sequence[str]) -> StoredRecording | None:
    candidates = records.recordings.beginning_with(marks[0]) if marks else []
    return next((one for one in candidates if same_footage(one.marks.split(), marks)), None)


def refuse_the_erased(records: Records, recording: Recording, earlier: StoredRecording) -> None:
    """Marks the boxes that lie on an erased place, and all others of the people who mostly do."""
    start = recording.clock.start if recording.clock else None
    if not (erased := records.recordings.erased_places(earlier.id, start)):
        return
    others = [one.places for one in records.recordings.boxes(earlier.id).values()]
    covering = covering_paths(recording.places, [*others, *erased])
    on_erased = covering >= len(others)
    on_others = (covering >= 0) & ~on_erased

    def is_erased(rows: np.ndarray) -> bool:
        count = on_erased[rows].sum()
        return count > on_others[rows].sum() and count >= min(_FEWEST_BOXES, len(rows) / 2)

    people = collections.defaultdict(list)
    for track in filter(recording.is_cut, list(recording.extents)):
        for part, extent in enumerate(recording.extents[track]):
            people[extent.person].append(recording.rows(track, part))
    recording.refused = on_erased.copy()
    for tracklets in people.values():
        person_is_erased = is_erased(np.concatenate(tracklets))
        for rows in tracklets:
            if is_erased(rows) or (person_is_erased and on_others[rows].mean() < 0.5):
                recording.refused[rows] = True


def _shared_boxes(new: Mapping[int, TrackletBoxes], old: Mapping[int, TrackletBoxes]) -> Shared:
    shared: Shared = collections.defaultdict(collections.Counter)
    if new:
        owners = np.repeat(list(new), [len(one.places) for one in new.values()])
        places, numbers = np.vstack([one.places for one in new.values()]), list(old)
        covering = covering_paths(places, [one.places for one in old.values()])
        for owner, path in np.c_[owners, covering][covering >= 0].tolist():
            shared[owner][numbers[path]] += 1
    return shared


def _id(tracklet: StoredTracklet) -> int:
    return NO_ID if tracklet.person is None else tracklet.person


class _Heirs:
    """A new tracklet shows the ID that most of its boxes had, and inherits only from that ID."""

    def __init__(self, old: Mapping[int, StoredTracklet], shared: Shared):
        self.earlier_ids: dict[int, int] = {}
        self._claims: dict[Hashable, collections.Counter[int]] = collections.defaultdict(
            collections.Counter
        )
        for new, counts in shared.items():
            by_id = collections.Counter[int]()
            for number, count in counts.items():
                by_id[_id(old[number])] += count
            self.earlier_ids[new] = person = by_id.most_common(1)[0][0]
            for number, count in counts.items():
                if _id(old[number]) == person:
                    for key in self._keys(old[number]):
                        self._claims[key][new] += count

    @staticmethod
    def _keys(old: StoredTracklet) -> list[Hashable]:
        return [old.id, (old.person, old.local_person), (old.person,)]

    def of(self, old: StoredTracklet, *, as_person: bool) -> int | None:
        """The new tracklet with the most boxes on that one, or else on others of its person."""
        keys = self._keys(old)[1:] if as_person else self._keys(old)
        claims = next((self._claims[key] for key in keys if key in self._claims), None)
        return claims.most_common(1)[0][0] if claims else None


def _carry_answers(records: Records, old: Mapping[int, StoredTracklet], heirs: _Heirs) -> int:
    """Returns how many have no tracks left to be about."""
    answers, lost = records.answers(), 0
    owners = records.owners(image for one in answers for image in (one.first, one.second))
    for answer in answers:
        ends = [owners[answer.first], owners[answer.second]]
        if old.keys() & ends:
            first, second = (heirs.of(old[n], as_person=False) if n in old else n for n in ends)
            if first is None or second is None:
                lost += 1
            elif first != second:
                records.add_answers([answer._replace(first=first, second=second)])
    return lost


def replace(
    store: OpenStore,
    records: Records,
    old_boxes: Mapping[int, TrackletBoxes],
    new_boxes: Mapping[int, TrackletBoxes],
) -> None:
    """Takes out the old tracklets, after passing on what the user has said of them."""
    old = {one.id: one for one in records.tracklets(old_boxes)}
    heirs = _Heirs(old, _shared_boxes(new_boxes, old_boxes))
    held = Holdings(store, records, {one.person for one in old.values() if one.person is not None})
    # An ID that other recordings show too stays with those.
    anchors = edits.leave(records, held, np.isin(held.numbers, list(old))).anchors
    store_assignment(records, held, held.assignment._replace(anchors=anchors))
    for person, anchor in records.anchors(old).items():
        if heir := heirs.of(old[anchor], as_person=True):
            records.assign([], {person: heir})
    for one in old.values():
        if one.name and (heir := heirs.of(one, as_person=True)):
            records.put_name([heir], one.name)
    dismissed = {one.person for one in old.values() if one.dismissed}
    for new, person in heirs.earlier_ids.items():
        if person != NO_ID:
            records.succeed(new, person)
        if person in dismissed:
            records.dismiss([new], True)
            records.assign([(new, person, 1.0)], {})
    lost_answers = _carry_answers(records, old, heirs)

    images = records.images(old)
    records.delete_tracklets(list(old), {})
    records.extend_models(since=min(old))
    records.note("revision", "evidence", "erasures")
    kept = {image.digest for image in records.images_with("digest", (x.digest for x in images))}
    for digest in {image.digest for image in images} - kept:
        cache.forget(digest)
    # The user's earlier crops still show these people, so an erasure must name them.
    folders = {store.file(image).parents[1] for image in images if not is_own(image.path)}
    records.list_outputs(list(map(store.relative, folders)))
    names = {one.name for one in old.values()} - {""}
    if lost := names - {image.identity for image in records.images_with("identity", names)}:
        store.note(f"No new box shows {', '.join(sorted(lost))}, so that name is gone.")
    if lost_answers:
        store.note(f"{lost_answers} of your answers were about boxes that the new tracks lack.")
