"""What a workspace held at one moment. Reading it needs no picture, and it never changes."""

import collections
import functools
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np

from tma_jax.adaptation import State, init
from tma_jax.adaptation.intake import with_samples
from tma_jax.adaptation.state import Linked
from tma_jax.data.pairs import SAME
from tma_jax.data.tracks import spans
from tma_jax.errors import StaleError
from tma_jax.identity import Identities, Log, Source
from tma_jax.identity.ids import SURELY_NEW, Ledger, identities, missing_links
from tma_jax.learners.methods import LearnerSettings
from tma_jax.linking.sightings import Sightings, motion
from tma_jax.linking.tracklets import Pairs
from tma_jax.progress import Progress
from tma_jax.storage.records import Records
from tma_jax.storage.rows import OBJECT, Answer, Guess, Image
from tma_jax.storage.store import Store
from tma_jax.workspace.options import Options, stored_options

FRAGMENT = "fragment"
# An ID is a fragment if it is seen for under this many seconds, and this share of the usual time.
_FRAGMENT_SECONDS, _FRAGMENT_SHARE = 2.0, 0.25
_IF_NEW = 0.25  # This share of that time will do for someone who is clearly nobody else.


def person_id(number: int) -> str:
    return f"person_{number}"


def track_key(image: Image) -> tuple:
    """The same for all images of a track, whatever cuts it has."""
    return (image.delivery, image.camera, image.track) if image.track else (image.id,)


def path_rows(path: bytes) -> np.ndarray:
    return np.frombuffer(path, "<f8").reshape(-1, 5)


def grouped(items: Iterable, labels: np.ndarray) -> dict[int, list]:
    groups = collections.defaultdict(list)
    for item, label in zip(items, labels.tolist(), strict=True):
        groups[label].append(item)
    return dict(groups)


class Holdings:
    """Arrays have an entry for each image, in order. A tracklet's place is that of its first image.

    Args:
        people: only these IDs, which is all that an edit needs.
        unlinked_up_to: tracklets that have no ID yet are left out, except up to this one.
    """

    def __init__(
        self,
        store: Store,
        records: Records,
        people: Iterable[int] | None = None,
        unlinked_up_to: int = 0,
    ):
        self.store, self.book, self.last_change = store, records.book, records.last_change
        self.deliveries, self.vector_width = records.deliveries(), records.vector_width()
        some = None if people is None else records.tracklets_of(people)
        self.tracklets = {
            one.id: one
            for one in records.tracklets(some)
            if one.person is not None or one.id <= unlinked_up_to
        }
        self.images = [image for image in records.images(some) if image.tracklet in self.tracklets]
        self.places = places = {image.id: place for place, image in enumerate(self.images)}
        some = None if people is None else list(places)
        self.answers = [
            x for x in records.answers(some) if x.first in places and x.second in places
        ]
        self._guesses = [
            x for x in records.guesses(some) if x.first in places and x.second in places
        ]

        self.numbers = np.array(list(places), int)
        self.track = np.searchsorted(self.numbers, [image.tracklet for image in self.images])
        self.firsts, row = np.unique(self.track, return_inverse=True)
        self.times = np.array([image.time for image in self.images], float)
        rows = self.tracklets.values()
        self.ids = np.array([-1 if one.person is None else one.person for one in rows], int)[row]
        anchors = {
            old: places[image] for old, image in records.anchors().items() if image in places
        }
        chances = np.array([one.probability for one in rows], float)[row]
        self.ledger = Ledger(self.numbers, self.ids, chances, anchors)
        ids = self.ids.tolist()
        self.names = {
            ids[n]: image.identity for n, image in enumerate(self.images) if image.identity
        }

    def image(self, number: int) -> Image:
        if number not in self.places:
            raise StaleError(f"This workspace has no image {number}.")
        return self.images[self.places[number]]

    @functools.cached_property
    def options(self) -> Options:
        return stored_options(self.store, self.book)

    @property
    def feature_name(self) -> str:
        """For a person to read."""
        return "ready-made" if self.vector_width else self.options.features.split()[0]

    @functools.cached_property
    def frames(self) -> dict[int, list[Image]]:
        """Of each tracklet, by its place."""
        return grouped(self.images, self.track)

    @functools.cached_property
    def members(self) -> dict[int, list[int]]:
        """The places of each ID's tracklets."""
        return grouped(self.firsts.tolist(), self.ids[self.firsts])

    @functools.cached_property
    def aliases(self) -> dict[int, list[str]]:
        """The IDs that were merged into each ID."""
        merged = self.ledger.aliases()
        return grouped(map(person_id, merged), np.array(list(merged.values())))

    @functools.cached_property
    def spans(self) -> dict[int, tuple[float, float]]:
        """The first and last time or frame number of the tracklets that have any."""
        _, starts, ends = spans(self.track, self.times)
        found = zip(self.firsts.tolist(), self.tracklets.values(), starts, ends, strict=True)
        return {
            place: (float(start), float(end)) if one.end is None else (one.start or 0, one.end)
            for place, one, start, end in found
            if not np.isnan(start)
        }

    @functools.cached_property
    def paths(self) -> dict[int, np.ndarray]:
        """Of the tracklets that come from a video or a stream."""
        return {
            self.places[n]: path_rows(one.path) for n, one in self.tracklets.items() if one.path
        }

    def kind(self, place: int) -> str:
        return self.tracklets[self.images[place].tracklet].kind

    def in_view(self, now: float) -> list[int]:
        """The tracklets that a live stream is following."""
        return [number for number, one in self.tracklets.items() if one.in_view_until > now]

    def _log(self, entries: Sequence[Answer] | Sequence[Guess], *columns: object) -> Log:
        pairs = np.reshape([(entry.first, entry.second) for entry in entries], (-1, 2))
        return Log.of_pairs(np.searchsorted(self.numbers, pairs), *columns)

    def answer_log(self, answers: Sequence[Answer]) -> Log:
        return self._log(answers, [answer.vote for answer in answers], Source.ANSWER)

    def as_guesses(self, log: Log) -> list[Guess]:
        ends = self.numbers[log.first], self.numbers[log.second]
        columns = *ends, log.weight, log.source == Source.REPORTED
        return list(map(Guess, *(column.tolist() for column in columns)))

    def link_log(self, guesses: Sequence[Guess]) -> Log:
        """Without those whose images are gone."""
        guesses = [x for x in guesses if x.first in self.places and x.second in self.places]
        sources = [Source.REPORTED if guess.reported else Source.GUESS for guess in guesses]
        return self._log(guesses, SAME, sources, [guess.probability for guess in guesses])

    @functools.cached_property
    def _sightings(self) -> Sightings:
        firsts: dict[tuple, int] = {}
        tracks = [firsts.setdefault(track_key(image), n) for n, image in enumerate(self.images)]
        boxes = " ".join(image.box or "nan nan nan nan" for image in self.images)
        deliveries = np.array([image.delivery for image in self.images], int)
        places = np.array(boxes.split(), float).reshape(-1, 4)
        return Sightings(np.array(tracks, int), self.track, deliveries, self.times, places)

    @functools.cached_property
    def box_evidence(self) -> tuple[Pairs, Pairs]:
        """The cannot-links, and the tracklets that continue each other."""
        cameras = np.unique([image.camera for image in self.images], return_inverse=True)[1]
        return motion(self._sightings, cameras, self.paths)

    def _linked(self) -> Linked:
        book = self.book
        outdated, (descriptor, in_full) = book.evidence != book.linked_evidence, book.wholly_linked
        samples = int(np.searchsorted(self.numbers, book.linked_up_to, "right"))
        answers = book.linked_answers if outdated else len(self.answers)
        return Linked(samples, in_full, descriptor, answers, book.linked_min_probability, outdated)

    @functools.cached_property
    def stored_state(self) -> State:
        """The loop's state with the stored links alone."""
        options, images = self.options, self.images
        descriptor = None if self.vector_width else options.features
        state = init(LearnerSettings(options.method), options.selection(), descriptor=descriptor)
        labels = [image.camera for image in images], [image.identity for image in images]
        state = with_samples(state, *labels, self._sightings, self.numbers, self.box_evidence[0])
        state = state.appended(self.link_log(self._guesses if options.self_link else []))
        state = state.appended(self.answer_log(self.answers))
        return state.replace(ledger=self.ledger, linked=self._linked())

    @functools.cached_property
    def implied_links(self) -> Log:
        """Those that the stored IDs call for, beside the stored links and answers."""
        groups = self.ids if self.options.self_link else np.full(len(self.ids), -1)
        return missing_links(self.stored_state.people, groups, self.ledger.probabilities)

    @functools.cached_property
    def state(self) -> State:
        """The loop's state, without any features."""
        return self.stored_state.appended(self.implied_links)

    @functools.cached_property
    def not_people(self) -> dict[int, str]:
        """The IDs that are not counted, each with the reason. A name makes anything count."""
        seconds, objects = collections.Counter[int](), collections.Counter[int]()
        for place, path in self.paths.items():
            seconds[person := int(self.ids[place])] += (length := path[-1, 0] - path[0, 0])
            objects[person] += length * (self.kind(place) == OBJECT)
        reasons = {person: OBJECT for person in seconds if 2 * objects[person] > seconds[person]}
        times = np.array([length for person, length in seconds.items() if person not in reasons])
        least = min(_FRAGMENT_SECONDS, _FRAGMENT_SHARE * (times @ times) / (times.sum() or 1))
        for person, length in seconds.items():
            first, *others = places = self.members[person]
            is_new = not others and self.ledger.probabilities[first] >= SURELY_NEW
            if length < least * (_IF_NEW if is_new else 1) and self.paths.keys() >= set(places):
                reasons.setdefault(person, FRAGMENT)
        return {person: reason for person, reason in reasons.items() if person not in self.names}

    @functools.cached_property
    def identities(self) -> Identities:
        found = identities(self.stored_state.people, self.ledger)
        reasons = np.array([self.not_people.get(person, "") for person in self.ids.tolist()], str)
        return found._replace(status=np.where(reasons == "", found.status, reasons))


class OpenStore(Store):
    """A store with the user's ways of showing progress and remarks."""

    def __init__(
        self, folder: str | Path, create: bool, progress: Progress, note: Callable[[str], None]
    ):
        super().__init__(folder, create=create)
        self.progress, self.note = progress, note
        self._latest: Holdings | None = None

    def holdings_in(self, records: Records) -> Holdings:
        """They are read again only if the log has grown."""
        if not (latest := self._latest) or latest.last_change != records.last_change:
            latest = self._latest = Holdings(self, records)
        return latest

    def holdings(self) -> Holdings:
        with self.reading() as records:
            return self.holdings_in(records)
