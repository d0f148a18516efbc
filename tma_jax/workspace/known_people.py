"""The gallery that searches and live streams ask, kept in step with the workspace's log."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from tma_jax.data.tracks import middles
from tma_jax.linking.known import Known, Ranking, fit_known, rankings, worth_keeping
from tma_jax.linking.metric import Scatter
from tma_jax.linking.tracklets import Tracklets
from tma_jax.storage.records import Records
from tma_jax.storage.rows import Bookkeeping, StoredTracklet
from tma_jax.storage.store import Store
from tma_jax.workspace.intake.descriptions import Descriptor
from tma_jax.workspace.linking import is_comparable
from tma_jax.workspace.options import stored_options

_QUICK_TO_FIT = 256


class Query(NamedTuple):
    """A photo, or a tracklet in view."""

    vectors: np.ndarray
    camera: str
    delivery: int = -1
    path: np.ndarray | None = None
    number: int = 0  # if it is stored already

    @property
    def time(self) -> float:
        return np.nan if self.path is None else self.path[[0, -1], 0].mean()


class _Entries(NamedTuple):
    numbers: np.ndarray
    people: np.ndarray
    tracklets: Tracklets
    vectors: np.ndarray
    owners: np.ndarray  # of the vectors


class KnownPeople:
    """The metric is fitted on the first question, so that no transaction has to wait for it."""

    def __init__(self, store: Store, records: Records):
        self._store = store
        self._read(records)

    def _read(self, records: Records) -> None:
        self.book, self._change = records.book, records.latest_change()
        self.descriptor = Descriptor.of(self._store, records)
        self.min_probability = stored_options(self._store, self.book).min_probability
        self._cameras: dict[str, int] = {}
        self._deliveries: dict[int, int] = {}
        rows = [one for one in records.tracklets() if one.person is not None]
        people = np.array([one.person for one in rows], int)
        kept = worth_keeping(people, list(records.names(set(people.tolist()))))
        self._unfitted = self._entries(records, [rows[n] for n in kept])
        self._fitted: Known | None = None
        self._changes = 0
        self._first_size = len(self._unfitted.numbers) if self._unfitted else 0

    def _entries(self, records: Records, rows: Sequence[StoredTracklet]) -> _Entries | None:
        rows = [one for one in rows if one.person is not None and is_comparable(one)]
        _, owned_by, vectors = records.descriptions([one.id for one in rows], self.descriptor.key)
        if not len(owned_by):
            return None
        numbers, owners = np.unique(owned_by, return_inverse=True)
        described = set(numbers.tolist())
        rows = [one for one in rows if one.id in described]
        cameras = _codes(self._cameras, (one.camera for one in rows))
        deliveries = _codes(self._deliveries, (one.delivery for one in rows))
        times = middles(*np.array([(one.first_time, one.last_time) for one in rows], float).T)
        tracklets = Tracklets.of(vectors, owners, cameras, deliveries, times)
        return _Entries(numbers, np.array([one.person for one in rows]), tracklets, vectors, owners)

    def fit(self) -> Known | None:
        if entries := self._unfitted:
            scatter = Scatter.within(entries.vectors, entries.owners)
            self._fitted = fit_known(*entries[:3], scatter, self.descriptor.pretrained)
            self._unfitted = None
        return self._fitted

    def follow(self, records: Records) -> None:
        """Takes in the log's new entries. A small gallery is fitted anew as it changes."""
        if self._change == records.latest_change():
            return
        changed, known = records.changed_since(self._change), self.fit()
        self._changes += len(changed)
        outgrown = self._first_size <= self._changes and self._first_size < _QUICK_TO_FIT
        if not known or outgrown or records.book.options != self.book.options:
            return self._read(records)
        self._change = records.latest_change()
        entries = self._entries(records, records.tracklets(changed))
        if entries and not known.has(*entries[:3]):
            known = known.put(*entries[:3])
        gone = changed.difference(entries.numbers.tolist() if entries else ())
        self._fitted = known.without(list(gone)) if np.isin(known.numbers, [*gone]).any() else known

    def is_outdated(self, book: Bookkeeping) -> bool:
        """Whether a new fit would differ by more than a few tracks."""
        return (book.linked_at, book.erasures) != (self.book.linked_at, self.book.erasures)

    def _camera(self, known: Known, query: Query) -> int:
        if query.path is None and not (query.camera and query.camera in self._cameras):
            return known.nearest_camera(query.vectors[0])
        return _codes(self._cameras, [query.camera])[0]

    def ranking(self, query: Query, beside: Sequence[int] = ()) -> Ranking:
        """The people of the tracklets `beside` the query are no candidates."""
        if not (known := self.fit()):
            return {}
        camera, delivery = self._camera(known, query), _codes(self._deliveries, [query.delivery])
        owners = np.zeros(len(query.vectors), int)
        tracklet = Tracklets.of(query.vectors, owners, [camera], delivery, [query.time])
        known = known.put(np.array([query.number]), np.array([-1]), tracklet)
        return rankings(known, known.people[np.isin(known.numbers, beside)])[0]


def _codes(table: dict, labels: Iterable) -> list[int]:
    return [table.setdefault(label, len(table)) for label in labels]
