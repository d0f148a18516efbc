"""What a workspace held at one moment, tracklet by tracklet."""

import collections
import copy
import functools
import operator
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path

import numpy as np

from tma_jax.data.pairs import DIFFERENT, SAME
from tma_jax.errors import StaleError
from tma_jax.identity import Identities, Log, People, Source
from tma_jax.identity.ids import identities
from tma_jax.identity.log import OUTRIGHT
from tma_jax.linking.assignment import NO_ID, Assignment
from tma_jax.linking.sightings import seen_at_once
from tma_jax.linking.tracklets import Pairs
from tma_jax.progress import Progress
from tma_jax.storage.records import Records
from tma_jax.storage.rows import FRAGMENT, OBJECT, Answer, Image, StoredTracklet
from tma_jax.storage.store import Store
from tma_jax.workspace.options import Options, stored_options

DISMISSED = "dismissed"
_MOMENT = 0.4  # Two boxes that share fewer seconds may be one person's, changing track.


def person_id(number: int) -> str:
    return f"person_{number}"


def track_key(row: Image | StoredTracklet) -> tuple:
    """The same for all images and tracklets of a track, whatever cuts it has."""
    return (row.delivery, row.camera, row.track) if row.track else (row.id,)


def grouped(items: Iterable, labels: np.ndarray) -> dict[int, list]:
    groups = collections.defaultdict(list)
    for item, label in zip(items, labels.tolist(), strict=True):
        groups[label].append(item)
    return dict(groups)


class _Rows:
    """The rows of some tracklets, or of all, by their numbers."""

    def __init__(self, records: Records, numbers: Collection[int] | None):
        self.tracklets = {one.id: one for one in records.tracklets(numbers)}
        self.anchors, self.links = records.anchors(numbers), records.links(numbers)

    def patched(self, records: Records, changed: set[int]) -> "_Rows":
        """A copy for which only the `changed` tracklets are read again."""
        fresh, rows = _Rows(records, changed), copy.copy(self)
        rows.tracklets = self.tracklets | fresh.tracklets
        for number in changed - fresh.tracklets.keys():
            rows.tracklets.pop(number, None)
        rows.anchors = {n: at for n, at in self.anchors.items() if at not in changed}
        rows.anchors |= fresh.anchors
        untouched = np.isin(self.links.pairs, list(changed)).sum(axis=1) == 0
        rows.links = self.links.take(untouched).plus(fresh.links)
        return rows


class Holdings:
    """Each list and array has an entry for each tracklet, whose *place* is its index in them.

    A tracklet's *number* is that of its first image, and never changes. Images are read on demand.

    Args:
        people: only these IDs, which is all that an edit needs.
        unlinked_up_to: tracklets that have no ID yet are left out, except up to this number.
        earlier: holdings of the whole workspace, so that only what has changed is read.
    """

    def __init__(
        self,
        store: Store,
        records: Records,
        people: Iterable[int] | None = None,
        unlinked_up_to: int = 0,
        earlier: "Holdings | None" = None,
    ):
        self.store, self.book, self.last_change = store, records.book, records.latest_change()
        self.deliveries, self.vector_width = records.deliveries(), records.vector_width()
        self._rows: _Rows
        if earlier and (changed := records.changed_since_linking(earlier.last_change)) is not None:
            self._rows = earlier._rows.patched(records, changed)
        else:
            self._rows = _Rows(records, None if people is None else records.tracklets_of(people))
        self.tracklets = [
            one
            for one in self._rows.tracklets.values()
            if one.person is not None or one.id <= unlinked_up_to
        ]
        self.numbers = np.array([one.id for one in self.tracklets], int)
        self.ids = np.array([NO_ID if x.person is None else x.person for x in self.tracklets], int)
        self.places = {number: place for place, number in enumerate(self.numbers.tolist())}
        self.names = {int(self.ids[n]): x.name for n, x in enumerate(self.tracklets) if x.name}

        answers = records.answers(None if people is None else self.places)
        owners = records.owners(image for one in answers for image in (one.first, one.second))
        self._answered = {
            image: self.places[owner] for image, owner in owners.items() if owner in self.places
        }
        self.answers = [x for x in answers if self._answered.keys() >= {x.first, x.second}]

    def column(self, name: str, kind: type = float) -> np.ndarray:
        """(tracklets,) one field of the rows. None becomes NaN."""
        return np.array(list(map(operator.attrgetter(name), self.tracklets)), kind)

    def image(self, number: int) -> Image:
        with self.store.reading() as records:
            found = records.images_with("id", [number])
        if not found or found[0].tracklet not in self.places:
            raise StaleError(f"This workspace has no image {number}.")
        return found[0]

    def place(self, image: int) -> int:
        """That of the tracklet of any image."""
        if (known := self.places.get(image, self._answered.get(image))) is not None:
            return known
        return self.places[self.image(image).tracklet]

    def frames(self, place: int) -> list[Image]:
        """A tracklet's images. It has none if it has been erased since."""
        with self.store.reading() as records:
            return records.images([self.tracklets[place].id])

    @functools.cached_property
    def images(self) -> list[Image]:
        """Of all tracklets, which is slow in a large workspace."""
        with self.store.reading() as records:
            return records.images(self.places)

    @functools.cached_property
    def options(self) -> Options:
        return stored_options(self.store, self.book)

    @property
    def feature_name(self) -> str:
        """For a person to read."""
        return "ready-made" if self.vector_width else self.options.features.split()[0]

    @functools.cached_property
    def assignment(self) -> Assignment:
        places, (pairs, chances) = self.places, self._rows.links
        anchors = {old: places[at] for old, at in self._rows.anchors.items() if at in places}
        links = Pairs(self.numbers.searchsorted(pairs), chances)
        links = links.take(np.isin(pairs, self.numbers).sum(axis=1) == 2)
        return Assignment(self.numbers, self.ids, self.column("probability"), anchors, links)

    @functools.cached_property
    def members(self) -> dict[int, list[int]]:
        """The places of each ID's tracklets."""
        return grouped(range(len(self.ids)), self.ids)

    @functools.cached_property
    def aliases(self) -> dict[int, list[str]]:
        """The IDs that were merged into each ID."""
        merged = self.assignment.aliases()
        return grouped(map(person_id, merged), np.array(list(merged.values())))

    def span(self, place: int) -> tuple[float, float] | None:
        """A tracklet's first and last time or frame number."""
        one = self.tracklets[place]
        return None if one.start is None or one.end is None else (one.start, one.end)

    def in_view(self, now: float) -> np.ndarray:
        """The mask of the tracklets that a live stream is following."""
        return self.column("in_view_until") > now

    @functools.cached_property
    def cameras(self) -> np.ndarray:
        """(tracklets,) numbered in the order of their arrival; -1 is unknown."""
        codes = {"": -1}
        return np.array([codes.setdefault(x.camera, len(codes) - 1) for x in self.tracklets], int)

    def answer_log(self, answers: Sequence[Answer]) -> Log:
        """Between the places of their tracklets."""
        pairs = [(self._answered[one.first], self._answered[one.second]) for one in answers]
        weights = [OUTRIGHT if one.firm else 1 for one in answers]
        return Log.of_pairs(pairs, [one.vote for one in answers], Source.ANSWER, weights)

    @functools.cached_property
    def _seconds(self) -> np.ndarray:
        """(tracklets, 2) of the first and the last box. NaN unless it is from a video or stream."""
        return np.array([one.seconds or (np.nan, np.nan) for one in self.tracklets]).reshape(-1, 2)

    @functools.cached_property
    def vouched_for(self) -> np.ndarray:
        """The mask of the tracklets in an ID that the user has named or merged.

        An enrolled photo's name does not count, since nobody has seen the tracks linked to it.
        """
        named = [n for n, one in enumerate(self.tracklets) if one.name and not one.is_photo]
        merges = self.answer_log([one for one in self.answers if one.firm and one.vote == SAME])
        places = np.r_[named, merges.first].astype(int)
        return np.isin(self.ids, self.ids[places]) & (self.ids != NO_ID)

    @functools.cached_property
    def cannot_links(self) -> np.ndarray:
        """Pairs (m, 2) that one camera saw at once, unless the user has made them one person."""
        first, last = self._seconds.T
        margin = np.minimum(_MOMENT, last - first) / 2
        starts = np.where(np.isnan(first), self.column("first_time"), first + margin)
        ends = np.where(np.isnan(first), self.column("last_time"), last - margin)
        views = self.column("delivery", int) * (self.cameras.max(initial=0) + 2) + self.cameras
        pairs = seen_at_once(starts, np.fmax(starts, ends), views, self.column("local_person", int))
        return pairs[~self.vouched_for[pairs[:, 0]] | (np.diff(self.ids[pairs])[:, 0] != 0)]

    @functools.cached_property
    def people(self) -> People:
        """What names, answers and cannot-links say of the tracklets, without the model."""
        first_with_name: dict[str, int] = {}
        given = [
            (first_with_name.setdefault(one.name, place), place)
            for place, one in enumerate(self.tracklets)
            if one.name
        ]
        log = Log.of_pairs(given, SAME, Source.GIVEN)
        log = log.plus(Log.of_pairs(self.cannot_links, DIFFERENT, Source.TOGETHER, OUTRIGHT))
        return People(self.cameras, log.plus(self.answer_log(self.answers)), self.options.rules)

    @functools.cached_property
    def not_people(self) -> dict[int, str]:
        """The IDs that are not counted, each with the reason. A name makes a fragment count."""
        ids, person = np.unique(self.ids, return_inverse=True)
        kinds, seconds = self.column("kind", object), np.nan_to_num(np.diff(self._seconds)[:, 0])
        is_object = 2 * np.bincount(person, seconds * (kinds == OBJECT)) > np.bincount(
            person, seconds
        )
        is_fragment = np.bincount(person, kinds != FRAGMENT) == 0
        reasons = dict.fromkeys(ids[is_fragment].tolist(), FRAGMENT)
        reasons |= dict.fromkeys(ids[is_object].tolist(), OBJECT)
        reasons = {person: reason for person, reason in reasons.items() if person not in self.names}
        return reasons | dict.fromkeys(self.ids[self.column("dismissed", bool)].tolist(), DISMISSED)

    @functools.cached_property
    def counted(self) -> np.ndarray:
        """The mask of the tracklets whose ID counts as a person."""
        return ~np.isin(self.ids, list(self.not_people))

    @functools.cached_property
    def identities(self) -> Identities:
        found = identities(self.people, self.ids, self.column("probability"))
        reasons = np.array([self.not_people.get(person, "") for person in self.ids.tolist()], str)
        return found._replace(status=np.where(reasons == "", found.status, reasons))


def store_assignment(records: Records, held: Holdings, new: Assignment) -> None:
    """Writes the IDs, probabilities and anchors that differ."""
    old = held.assignment
    changed = (new.ids != old.ids) | (new.probabilities != old.probabilities)
    columns = (column[changed].tolist() for column in (new.numbers, new.ids, new.probabilities))
    moved = {n: place for n, place in new.anchors.items() if place != old.anchors.get(n)}
    anchors = {n: int(held.numbers[place]) for n, place in moved.items()}
    records.assign(list(zip(*columns, strict=True)), anchors)


class OpenStore(Store):
    """A store with the user's ways of showing progress and remarks."""

    def __init__(
        self, folder: str | Path, create: bool, progress: Progress, note: Callable[[str], None]
    ):
        super().__init__(folder, create=create)
        self.progress, self.note = progress, note
        self._latest: Holdings | None = None

    def holdings_in(self, records: Records, unlinked_up_to: int = 0) -> Holdings:
        """Of the whole workspace. Only the rows that have changed are read again."""
        latest = self._latest
        if latest and latest.last_change > records.last_change:
            latest = None  # Another thread has a later snapshot.
        if latest and latest.last_change == records.latest_change() and not unlinked_up_to:
            return latest
        held = Holdings(self, records, unlinked_up_to=unlinked_up_to, earlier=latest)
        if not unlinked_up_to and not records.has_written:
            self._latest = held
        return held

    def holdings(self) -> Holdings:
        with self.reading() as records:
            return self.holdings_in(records)
