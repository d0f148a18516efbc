"""Random sequences of calls from two programs, against the eight rules of `docs/tracks.md`.

They are seeded, unless TMA_SEQUENCES asks for a number of new ones.
"""

import collections
import contextlib
import os
import pathlib
import sqlite3
import tempfile

import numpy as np
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from tests.workspace.made_site import Camera, Site, all_bytes, table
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
        images = held.images
        with contextlib.closing(sqlite3.connect(self.site.work / "workspace.sqlite")) as database:
            vectors = dict(database.execute("SELECT * FROM vectors"))
        yield
        after = self.now()
        gone = [image for image in images if image.tracklet not in after]
        self.erased_bytes += [vectors[image.id] for image in gone]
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
            self.camera.show(self.in_view, frames)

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
        assert {self.now()[n] for n in named} == {(int(person.removeprefix("person_")), name)}

    @has_tracks
    @rule(track=picks)
    def split(self, track):
        if len(self.with_id_of(track := self.pick(track))) > 1:
            with self.changing_only({track}):
                self.workspace.split([track])
            assert list(self.now().values()).count(self.now()[track]) == 1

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
        assert listed == changed or not before

    @rule(killed=st.booleans())
    def restart(self, killed):
        """Rule 8."""
        with self.changing_only(set()):
            if killed:
                self.camera.stream._closed.set()
                self.camera.stream._upkeep.join()
            self.camera.stream.close()
            self.start(self.camera.time + 60)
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
