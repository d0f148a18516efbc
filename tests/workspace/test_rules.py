"""Random sequences of calls from two programs, against the rules of `docs/tracks.md`.

They are seeded, unless TMA_SEQUENCES asks for a number of new ones.
"""

import collections
import contextlib
import os
import pathlib
import sqlite3
import tempfile
from unittest import mock

import numpy as np
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from tests.workspace.made_site import Camera, Site, all_bytes, table
from tma_jax import InputError
from tma_jax.storage.records import Records
from tma_jax.storage.rows import Answer

people, picks = st.integers(0, 5), st.integers(0, 99)
has_tracks = precondition(lambda self: len(self.known) > 1)


class Programs(RuleBasedStateMachine):
    """The model is the last ID and name of each tracklet, and what may never come back."""

    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.site = Site(pathlib.Path(self.folder.name))
        self.known, self.holders = {}, collections.defaultdict(set)
        self.erased_ids, self.erased_bytes, self.answers = set(), [], []
        self.in_view, self.numbers = {}, iter(range(1, 10**6))
        self.erased_in_view, self.erased_places = set(), set()
        self.start(0.0)

    def start(self, time):
        self.camera_program, self.workspace = self.site.open(), self.site.open()
        self.camera = Camera(self.site, self.camera_program.live("gate"), time)

    def teardown(self):
        self.camera.stream.close()
        self.folder.cleanup()

    def now(self):
        held = self.workspace.holdings()
        return {x.id: (x.person, held.names.get(x.person, "")) for x in held.tracklets}

    def places(self):
        """The film, lane and frame of each box, by tracklet."""
        with self.workspace.holdings().store.reading() as records:
            return {
                number: {(one.camera, left // 20, frame) for frame, left, *_ in boxes.places}
                for one in records.recordings.latest()
                for number, boxes in records.recordings.boxes(one.id).items()
            }

    def pick(self, number):
        return sorted(self.known)[number % len(self.known)]

    def with_id_of(self, *tracks):
        return {n for n, value in self.known.items() if value in map(self.known.get, tracks)}

    @contextlib.contextmanager
    def changing_only(self, tracks):
        """Rule 2."""
        yield
        after = self.now()
        assert all(after.get(n) == value for n, value in self.known.items() if n not in tracks)

    @contextlib.contextmanager
    def erasing(self):
        """Remembers what must stay away, for rule 6."""
        held, before = self.workspace.holdings(), self.now()
        images, places = held.images, self.places()
        following = {x.number: name for name, x in self.camera.stream._stream.tracks.items()}
        with contextlib.closing(sqlite3.connect(self.site.work / "workspace.sqlite")) as database:
            vectors = dict(database.execute("SELECT * FROM vectors"))
        yield
        after = self.now()
        gone = [image for image in images if image.tracklet not in after]
        self.erased_bytes += [vectors[image.id] for image in gone]
        erased = before.keys() - after.keys()
        self.erased_in_view |= {following[n] for n in erased & following.keys()}
        self.erased_places |= {place for n in erased & places.keys() for place in places[n]}
        # The linking before an erasure may merge IDs away, and a split may bring those back.
        alive = {x[0] for x in after.values()} | {before[n][0] for n in after.keys() & before}
        self.erased_ids |= {x[0] for x in before.values()} - alive
        self.erased_bytes += [
            x.encode()
            for x in {x[1] for x in before.values()} - {x[1] for x in after.values()}
            if x
        ]
        assert not any(held.store.file(x).exists() for x in gone if x.path.startswith("live/"))
        self.answers = [x for x in self.answers if x.first in after and x.second in after]

    @initialize(who=st.lists(people, min_size=3, max_size=8))
    def first_delivery(self, who):
        self.deliver(who)

    @rule(who=st.lists(people, min_size=1, max_size=3))
    def deliver(self, who):
        rows = self.site.rows(who, camera="hall", frames=2)
        assert self.workspace.add(self.site.write(rows)) == len(rows)

    @rule(who=st.lists(people, max_size=2, unique=True), frames=st.integers(1, 12))
    def show(self, who, frames):
        numbers = {person: number for number, person in self.in_view.items()}
        self.in_view = {numbers.get(person) or next(self.numbers): person for person in who}
        following = {track.number for track in self.camera.stream._stream.tracks.values()}
        with self.changing_only(following):
            shown = self.camera.show(self.in_view, frames)
        assert all(
            n == -1 for n, x in zip(shown, self.in_view, strict=True) if x in self.erased_in_view
        )

    @rule(seconds=st.sampled_from([2.2, 40, 3e6]))
    def pause(self, seconds):
        self.camera.time += seconds
        with contextlib.suppress(InputError):  # A leap is believed once a second frame follows it.
            self.camera.show(self.in_view, 1)
        self.known = self.now()
        self.show(list(self.in_view.values()), 3)

    @rule()
    def failed_write(self):
        full = sqlite3.OperationalError("database or disk is full")
        with (
            mock.patch.object(Records, "put_tracklet", side_effect=full),
            contextlib.suppress(sqlite3.Error),
        ):
            self.camera.show(self.in_view, 6)
        self.known = self.now()
        self.show(list(self.in_view.values()), 6)

    @rule(
        footage=st.integers(0, 1),
        starts=st.lists(st.sampled_from([[1], [1, 7]]), min_size=2, max_size=3),
    )
    def deliver_footage(self, footage, starts):
        """Rule 9. Each film shows its own three people, of whom a tracker may miss the last."""
        lanes = {lane: (10 + 3 * footage + lane, own) for lane, own in enumerate(starts)}
        before = {n: x for n, x in self.places().items() if min(x)[0] == f"film{footage}"}
        carriers = {x.id: x.name for x in self.workspace.holdings().tracklets if x.name}
        self.workspace.add(self.site.film(footage, lanes))
        places, after = self.places(), self.now()
        new = {n: own for n, own in places.items() if n not in self.known}
        assert not before.keys() & after.keys()
        boxes = [place for own in places.values() for place in own]
        assert len(boxes) == len(set(boxes))
        for lane in lanes:
            whole = {(f"film{footage}", lane, frame) for frame in range(12)}
            assert whole <= set(boxes) or whole & self.erased_places
        for old, own in before.items():
            heirs = {n for n in new if new[n] & own}
            for holders in self.holders.values():
                if old in holders:  # Any box of its local person may inherit the ID.
                    holders |= {n for n in new if min(new[n])[:2] == min(own)[:2]}
            # Of two IDs that one new tracklet covers, only one can live on in it.
            rivals = {self.known[n][0] for n in before if any(before[n] & new[x] for x in heirs)}
            if old in carriers and len(rivals) == 1:
                assert carriers[old] in {name for _, name in after.values()}
        self.answers = [x for x in self.answers if x.first in after and x.second in after]

    @has_tracks
    @rule(first=picks, second=picks, undone=st.booleans())
    def merge(self, first, second, undone):
        """Rule 10."""
        tracks = self.pick(first), self.pick(second)
        if len({self.known[n][0] for n in tracks}) == 2:
            merged = self.with_id_of(*tracks)
            with self.changing_only(merged):
                self.workspace.merge(*(f"person_{self.known[n][0]}" for n in tracks))
            assert len({self.now()[n] for n in merged}) == 1
            if undone:
                self.workspace.undo()
                assert {self.now()[n] for n in tracks} == {self.known[n] for n in tracks}
            else:
                self.superseded(-1, merged)

    def superseded(self, vote, tracks):
        """An edit takes the place of the answers that it contradicts."""
        self.answers = [
            x for x in self.answers if x.vote != vote or not tracks >= {x.first, x.second}
        ]

    @has_tracks
    @rule(first=picks, step=picks, vote=st.sampled_from([1, -1, 0]))
    def answer(self, first, step, vote):
        pair = self.pick(first), self.pick(first + 1 + step % (len(self.known) - 1))
        answer = Answer(token := f"t{next(self.numbers)}", token, *pair, vote)
        with self.changing_only(self.with_id_of(*pair)):
            self.workspace.answer([answer])
        self.answers.append(answer)

    @precondition(lambda self: self.answers)
    @rule()
    def undo(self):
        answer = self.answers.pop()
        with self.changing_only(self.with_id_of(answer.first, answer.second)):
            self.workspace.answer(amended={answer.token: None})

    @has_tracks
    @rule(track=picks, namesake=st.none() | picks)
    def name(self, track, namesake):
        track, other = self.pick(track), self.pick(namesake or track)
        name = self.known[other][1] or f"Name {next(self.numbers)}."
        named = self.with_id_of(track) | {n for n, value in self.known.items() if value[1] == name}
        with self.changing_only(named):
            person = self.workspace.name(f"person_{self.known[track][0]}", name)
        self.superseded(-1, named)
        assert {self.now()[n] for n in named} == {(int(person.removeprefix("person_")), name)}

    @has_tracks
    @rule(track=picks)
    def split(self, track):
        if len(self.with_id_of(track := self.pick(track))) > 1:
            with self.changing_only({track}):
                self.workspace.split([track])
            assert list(self.now().values()).count(self.now()[track]) == 1
            for other in self.with_id_of(track):
                self.superseded(1, {track, other})

    @has_tracks
    @rule(track=picks, whole=st.booleans())
    def erase(self, track, whole):
        track = self.pick(track)
        tracks = self.with_id_of(track) if whole else {track}
        with self.erasing(), self.changing_only(tracks):
            if whole:
                self.workspace.erase(f"person_{self.known[track][0]}")
            else:
                self.workspace.erase_tracks([track])
        assert not tracks & self.now().keys()

    @has_tracks
    @rule(track=picks, who=people)
    def erase_during_linking(self, track, who):
        def progress(items, description):
            if description == "Linking" and track in self.now():
                with self.erasing():
                    self.workspace.erase(f"person_{self.now()[track][0]}")
            return items

        track, rows = self.pick(track), self.site.rows([who], camera="hall", frames=2)
        self.site.open(progress=progress).add(self.site.write(rows))
        assert track not in self.now()

    @has_tracks
    @rule(track=picks)
    def erase_during_writing(self, track):
        def progress(items, description):
            if track in self.now() and list(out.parent.glob(".*.writing")):
                with self.erasing():
                    named.extend(self.workspace.erase(f"person_{self.now()[track][0]}").outputs)
            return items

        track, named = self.pick(track), []
        out = self.site.folder / f"day{next(self.numbers)}/ids.csv"
        self.site.open(progress=progress).identify(out)
        assert out in named and out.with_suffix(".html") in named
        assert len(table(out)) == len(self.now())

    @rule()
    def forget(self):
        """Rule 5."""
        self.link()
        self.ids_stay_with_their_people()
        following = {track.number for track in self.camera.stream._stream.tracks.values()}
        with self.erasing():
            self.workspace.forget("0.000001s")
        assert following & self.known.keys() <= self.now().keys()
        assert (
            len(self.now()) < len(self.known)
            or self.known.keys() <= self.with_id_of(*following) | self.leased()
        )

    def leased(self):
        held = self.workspace.holdings()
        return self.with_id_of(*(x.id for x in held.tracklets if x.in_view_until))

    @has_tracks
    @rule(who=people)
    def read(self, who):
        """Rule 1."""
        with self.camera.stream._lock:  # Or else the camera may store its tracks meanwhile.
            before = all_bytes(self.site.work)
            found = self.workspace.find(np.zeros((4, 4, 3), np.uint8), features=self.site.look(who))
            self.workspace.questions.propose(2)
            self.site.open().export(self.site.folder / "export")
            assert all_bytes(self.site.work) == before
        assert sum(one.probability for one in found) <= 1 + 1e-6

    @rule()
    def link(self):
        self.workspace.link()
        after = self.now()
        assert all(after[n][1] == name for n, (_, name) in self.known.items() if name)

    @rule()
    def identify(self):
        """Rule 3."""

        def ids():
            rows = table(out) if out.exists() else []
            return {
                (x["delivery"], x["camera"], x["track"], x["start"]): x["identity"] for x in rows
            }

        out = self.site.folder / "ids.csv"
        before = ids()
        self.workspace.identify(out)
        listed = {
            (x["delivery"], x["camera"], x["track"], x["start"]): (x["before"], x["identity"])
            for x in table(out.with_suffix(".changes.csv"))
        }
        changed = {
            key: (before[key], now) for key, now in ids().items() if before.get(key, now) != now
        }
        # The tracks that replace a film's others are listed with the IDs that their boxes had.
        listed = {key: ids for key, ids in listed.items() if key in before or "film" not in key[1]}
        assert listed == changed or not before

    @rule(killed=st.booleans(), moved=st.booleans())
    def restart(self, killed, moved):
        """Rule 8."""
        with self.changing_only(set()):
            if killed:
                self.camera.stream._closed.set()
                self.camera.stream._upkeep.join()
            self.camera.stream.close()
            if moved:
                (place := self.site.folder / f"place{next(self.numbers)}").mkdir()
                self.site.work = self.site.work.rename(place / "work")
            self.start(self.camera.time + 60)
        held = self.workspace.holdings()
        assert all(map(held.store.is_intact, held.images))
        self.in_view = {}

    @invariant()
    def ids_stay_with_their_people(self):
        """Rule 4."""
        self.known, members = self.now(), collections.defaultdict(set)
        for track, (person, _) in self.known.items():
            members[person].add(track)
        for person, tracks in members.items():
            assert person not in self.erased_ids
            assert tracks & self.holders[person] or not self.holders[person]
            self.holders[person] |= tracks
        names = [name for _, name in set(self.known.values()) if name]
        assert len(names) == len(set(names))

    @invariant()
    def the_camera_shows_what_is_stored(self):
        """Rules 5 and 7."""
        stored = {(f"person_{person}", name) for person, name in self.now().values()}
        assert {person[:2] for person in self.camera.stream.people} <= stored | {("", "")}

    @invariant()
    def nothing_erased_is_left_and_no_answer_is_lost(self):
        """Rule 6."""
        for content in all_bytes(self.site.work).values():
            assert not any(trace in content for trace in self.erased_bytes)
        assert not any(own & self.erased_places for own in self.places().values())
        stored = {answer.token for answer in self.workspace.holdings().answers}
        assert {answer.token for answer in self.answers} <= stored


TestPrograms = Programs.TestCase
TestPrograms.settings = settings(
    max_examples=int(os.environ.get("TMA_SEQUENCES", 12)),
    stateful_step_count=25,
    derandomize="TMA_SEQUENCES" not in os.environ,
    deadline=None,
    database=None,
    phases=[Phase.generate],  # Shrinking would take minutes.
    suppress_health_check=list(HealthCheck),
)
