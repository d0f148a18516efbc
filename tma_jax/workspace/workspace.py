"""The public face of a workspace. The commands, the page and the notebook work through it."""

import contextlib
import dataclasses
import logging
import threading
import uuid
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from tma_jax.data import Samples
from tma_jax.data.arrays import as_array
from tma_jax.data.samples import checked_features, normal_name
from tma_jax.errors import InputError, StaleError, require_positive
from tma_jax.features.extractors import resolved
from tma_jax.files import is_on_a_network, user_path
from tma_jax.guard import require_free
from tma_jax.identity import People
from tma_jax.linking.assignment import Assignment
from tma_jax.progress import Progress, silent
from tma_jax.storage.backup import back_up
from tma_jax.storage.earlier import workspaces as earlier_workspaces
from tma_jax.storage.records import Records
from tma_jax.storage.rows import Answer
from tma_jax.storage.store import Store
from tma_jax.workspace import linking
from tma_jax.workspace.corrections import audits, edits, exchange
from tma_jax.workspace.corrections.audits import Audit
from tma_jax.workspace.corrections.exchange import Imported
from tma_jax.workspace.corrections.methods import Corrections
from tma_jax.workspace.corrections.questions import Questions
from tma_jax.workspace.forgetting import erasing
from tma_jax.workspace.forgetting.ages import doubtful_dates, duration
from tma_jax.workspace.forgetting.erasing import Erased
from tma_jax.workspace.holdings import Holdings, OpenStore, person_id
from tma_jax.workspace.intake import sources
from tma_jax.workspace.intake.descriptions import describe_all
from tma_jax.workspace.options import Options, change_options
from tma_jax.workspace.outputs import listing, search_report, writing
from tma_jax.workspace.outputs.tables import Change, Track
from tma_jax.workspace.search import Found, Search
from tma_jax.workspace.streams.live import Live, delivery_name

if TYPE_CHECKING:
    from tma_jax.workspace.learning import Matcher, Tuned, TuningSettings

_log_warning = logging.getLogger("tma_jax").warning


def _learning() -> ModuleType:
    """The papers' learners are loaded only when a model is wanted."""
    from tma_jax.workspace import learning

    return learning


class Workspace(Corrections):
    """Tracks, answers, names, IDs and models in one folder. `open_workspace` makes one.

    Any number of threads and programs can use it side by side.

    Attributes:
        folder: where it is.
        changes: the tracks whose ID the latest `identify` found changed since the one before.
        last_written: the files that it wrote.
        stale: its earlier outputs in which IDs or names are no longer right.
    """

    def __init__(self, store: OpenStore):
        self._store, self.folder, self.questions = store, store.folder, Questions(store)
        self.changes: list[Change] = []
        self.last_written: list[Path] = []
        self.stale: list[Path] = []
        self._live: dict[str, Live] = {}
        self._live_delivery, self._opening = "", threading.Lock()
        self._search: Search | None = None

    def __enter__(self) -> "Workspace":
        return self

    def __exit__(self, *_: object) -> None:
        for stream in list(self._live.values()):
            stream.close()

    def add(self, data: str | Path, **reading: Any) -> int:
        """Adds one delivery, links it, and returns how many images are new. It can be repeated.

        Args:
            data: a folder of tracks or images, or a CSV manifest.
            reading: `layout`, `pattern`, `time_format`, `embeddings` and `use_identities`, as the
                flags.
        """
        samples = sources.read_delivery(data, **reading)
        return self.add_samples(samples, data, *filter(None, [reading.get("embeddings")]))

    def add_samples(self, samples: Samples, source: str | Path, *others: str | Path) -> int:
        """`add` for samples that have been read already, from `source` and any `others`."""
        files = [user_path(name).resolve() for name in (source, *others)]
        return self._link_added(
            sources.add_samples(self._store, samples, files[0].name, inputs=files)
        )

    def add_video(
        self, video: str | Path, boxes: str | Path, *, camera: str, **settings: Any
    ) -> int:
        """`add` for a video. If its footage has come before, these tracks replace the earlier ones.

        Args:
            video: a file, or a folder of numbered frames.
            boxes: the tracker's file.
            camera: its name, the same on every day.
            settings: the other flags of `tma crops`, such as `start` and `fps`.
        """
        files = user_path(video), user_path(boxes)
        return self._link_added(sources.add_video(self._store, *files, camera, **settings))

    def _link_added(self, added: int) -> int:
        self.link()
        if added and (remark := doubtful_dates(self.holdings())):
            self._store.note(remark)
        return added

    def enrol(self, name: str, photos: Any, *, features: Any = None, bgr: bool = False) -> str:
        """Makes a person known by name, and returns their ID. Photos do not count as visits.

        Args:
            name: theirs. More photos can be added to it later.
            photos: a whole-body crop, as a file or as (height, width, 3) uint8; or a list of them.
            features: a row for each photo, if the workspace holds your own vectors.
            bgr: the pixels have blue first, as OpenCV gives them.
        """
        sources.enrol(self._store, name := edits.checked_name(name), photos, features, bgr=bgr)
        self.link()
        with self._store.reading() as records:
            if not records.images_with("identity", [name]):
                raise InputError("These photos are those of someone who was erased.")
            return person_id(edits.find_person(records, name))

    def backup(self, folder: str | Path) -> None:
        """Makes a consistent copy in a new folder, also while cameras and the page are running."""
        with listing.being_written(self._store, [target := user_path(folder)], reader=True):
            back_up(self._store, target, self._store.progress)

    def _start_clustering(self) -> None:
        if not self._store.book().options.get("self_link"):
            with self._store.writing() as records:
                change_options(self._store, records, self_link=True)

    def identify(
        self,
        out: str | Path | None = None,
        *,
        visit_gap: str | None = None,
        render: str | Path | None = None,
        camera: str = "",
    ) -> list[Track]:
        """Brings the links up to date, and returns a record with the persistent ID of each track.

        Args:
            out: a CSV file for the records. Beside it go the people, the visits, the changes, a
                report, a picture, and the tracker's file of each camera's latest video.
            visit_gap: the absence that begins a new visit, as a number with s, m, h, d or w. The
                workspace remembers it, and begins with 30 minutes.
            render: an MP4 file for the latest video, with the IDs drawn in.
            camera: whose latest video to render, if there are several.
        """
        table, video = (user_path(name) if name else None for name in (out, render))
        gap = duration(visit_gap, "visit_gap", "s") if visit_gap else None
        outputs = writing.planned(self._store, table, video, normal_name(camera))
        if gap:
            with self._store.writing() as records:
                records.note(visit_gap=gap)
        self._start_clustering()
        self.link()
        tracks, self.changes, self.stale = writing.write_ids(self._store, outputs)
        self.last_written = outputs.files
        return tracks

    def _current_search(self) -> Search:
        with self._store.reading() as records:
            search, change = self._search, records.last_change
        if not search or search.held.last_change != change:
            search = self._search = Search(self._store)
        return search

    def find(
        self,
        photo: Any,
        *,
        camera: str = "",
        top: int = 10,
        features: Any = None,
        bgr: bool = False,
    ) -> list[Found]:
        """The people whom a photo may show, the likeliest first. It changes nothing.

        Args:
            photo: one person's crop, as a file or as (height, width, 3) RGB pixels of uint8.
            camera: the one that took it, if that is one of the workspace's.
            top: the most people to return, up to 10.
            features: its vector, if the workspace holds your own vectors.
            bgr: the pixels have blue first, as OpenCV gives them.
        """
        require_positive(top=top)
        vector = (
            None
            if features is None
            else checked_features(as_array(features, "features").reshape(1, -1), "features")[0]
        )
        picture = sources.read_photo(photo, bgr=bgr)
        return self._current_search().people(picture, vector, camera, top)

    def write_search(
        self, queries: Samples, folder: str | Path, top: int = 10
    ) -> list[list[Found]]:
        """`find` for each sample, with two tables and a report in `folder`."""
        store, folder = self._store, user_path(folder)

        def write() -> list[list[Found]]:
            search, numbers = (
                self._current_search(),
                store.progress(range(len(queries)), "Searching"),
            )
            results = [search.for_sample(queries, n, top) for n in numbers]
            search_report.write_search(search.held, queries, results, folder, store.progress)
            return results

        with listing.being_written(store, [folder / x for x in search_report.FILES], reader=True):
            return listing.without_the_erased(store, write)

    def live(
        self,
        camera: str,
        *,
        forget_after: str | None = None,
        visit_gap: str | None = None,
        bgr: bool = False,
    ) -> Live:
        """Opens a camera's stream, which gives IDs frame by frame. Use it in a `with` block.

        Args:
            camera: its name. Several can be open, and their tracks are then one delivery.
            forget_after: as for `forget`, which the stream then calls now and then.
            visit_gap: the absence after which someone counts as returning. Unset, the workspace's.
            bgr: the frames have blue first, as OpenCV gives them.
        """
        if not isinstance(camera, str) or not (name := normal_name(camera)):
            raise InputError(f"A camera needs a name, not {camera!r}.")
        patience = None if forget_after is None else duration(forget_after)
        gap = duration(visit_gap, "visit_gap", "s") if visit_gap else self._store.book().visit_gap
        self._start_clustering()
        describe_all(self._store, self._store.progress)
        with self._opening:
            if name in self._live:
                raise InputError(f"The camera {name} is open already.")
            delivery = self._live_delivery = self._live_delivery if self._live else delivery_name()
            self._live[name] = Live(
                self._store, name, delivery, patience, gap, bgr, lambda: self._live.pop(name)
            )
            return self._live[name]

    def _link_waiting_tracks(self) -> None:
        """Only the links say whom a delivery shows that another program is still adding."""
        with self._store.reading() as records:
            waiting = records.last_unlinked()
        if waiting:
            self.link()

    def erase(self, person: str) -> Erased:
        """Deletes a person's tracks, answers and features, and every model that has seen them.

        Args:
            person: as for `name`. Their pictures are refused if they are delivered again.
        """

        def tracklets_in(records: Records) -> set[int]:
            return set(records.tracklets_of([edits.find_person(records, str(person))]))

        # Linking may add tracks to the ID, but those that it moves out were meant too.
        meant: set[int] = set()
        with self._store.reading() as records, contextlib.suppress(InputError):
            meant = tracklets_in(records)
        self._link_waiting_tracks()
        with erasing.transaction(self._store) as records:
            tracklets = [one.id for one in records.tracklets(meant | tracklets_in(records))]
            erased = erasing.erase(self._store, records, tracklets)
        return erasing.with_outputs(self._store, erased)

    def forget(self, after: str) -> Erased:
        """Erases everyone who has not been seen for a time. One delivery's dates erase nobody.

        Args:
            after: a number of days, or a number with s, m, h, d or w, such as "30d".
        """
        patience = duration(after)
        self._start_clustering()
        self.link()  # It says who has just been seen again.
        return erasing.with_outputs(self._store, erasing.forget(self._store, patience))

    def write_questions(self, out: str | Path, count: int = 100) -> int:
        """Writes the most useful pairs to a new CSV file, and returns how many there are."""
        exchange.require_unused(user_path(out))
        require_free([user_path(out)])
        exchange.write_questions(
            self._store, pairs := self.questions.propose(count), user_path(out)
        )
        return len(pairs)

    def start_audit(self, count: int = audits.QUESTIONS) -> None:
        """Brings the links up to date, and draws the questions of a new audit."""
        self._start_clustering()
        self.link()
        audits.start(self._store, count)

    def write_audit(self, out: str | Path, count: int = audits.QUESTIONS) -> int:
        """Starts an audit, writes its pairs to a new CSV file, and returns their number."""
        exchange.require_unused(user_path(out))
        require_free([user_path(out)])
        self.start_audit(count)
        exchange.write_questions(
            self._store, pairs := audits.open_questions(self.holdings()), user_path(out)
        )
        return len(pairs)

    def audit(self, ask: Callable[[Path, Path], bool | None] | None = None) -> Audit | None:
        """The precision of the IDs and the number of people, by the last audit that was answered.

        Args:
            ask: starts a new audit. It is called with about 60 pairs of pictures, and returns True
                for one person, False for two, or None if unsure. Its answers are stored.
        """
        if ask:
            self.start_audit()
        while ask and (pairs := audits.open_questions(self.holdings())):
            (first, second), token = pairs[0], uuid.uuid4().hex
            same = ask(self._store.file(first), self._store.file(second))
            if same not in (True, False, None):
                raise InputError(f"`ask` must return True, False or None, not {same!r}.")
            self.answer(
                [
                    Answer(
                        token, token, first.id, second.id, 0 if same is None else 1 if same else -1
                    )
                ]
            )
        return audits.result(self.holdings())

    def import_answers(self, file: str | Path) -> Imported:
        """Adds the answers in a CSV file. If any line is refused, none is added."""
        answers, counts = exchange.read_answers(self._store, user_path(file))
        with self._store.writing() as records:
            records.add_inputs(0, [self._store.relative(user_path(file))])
        self.answer(answers)
        return counts

    def export(self, folder: str | Path) -> None:
        """Writes answers.csv, and identities.csv, a manifest with each image's name or ID."""
        people, answers = (user_path(folder) / name for name in ("identities.csv", "answers.csv"))

        def write() -> None:
            exchange.write_identities(self._store, held := self.holdings(), people)
            exchange.write_answers(held, answers)

        with listing.being_written(self._store, [people, answers], reader=True):
            listing.without_the_erased(self._store, write)

    def model(self, progress: Progress | None = None) -> "Matcher | None":
        """The model for new pictures, which is fitted if the data or the answers have changed.

        It is None until there are two images of one person, and one of another.
        """
        return _learning().model(self._store, progress or self._store.progress)

    def roll_back(self, model: int) -> None:
        """Makes the model of that number the current one, until the data or the answers change."""
        with self._store.writing() as records:
            _learning().roll_back(self._store, records, model)

    def tune(self, settings: "TuningSettings | None" = None) -> "Tuned":
        """Trains the network on the tracks, links and answers, and keeps it if it is better."""
        self._start_clustering()
        self.link()
        self.model()  # The one to roll back to.
        tuned = _learning().tune_network(self._store, settings)
        self.link()
        return tuned

    # What follows serves the front ends. Tracks are given by the number of any of their images.

    def holdings(self) -> Holdings:
        """All that the workspace holds now."""
        return self._store.holdings()

    def has_images(self, numbers: set[int]) -> bool:
        with self._store.reading() as records:
            return records.owners(numbers).keys() == numbers

    def picture(self, image: int) -> Path:
        with self._store.reading() as records:
            found = records.images_with("id", [image])
        if not found or not self._store.is_intact(found[0]):
            raise StaleError(f"The image {image} is missing, has changed or was erased.")
        return self._store.file(found[0])

    @property
    def model_file(self) -> Path | None:
        return self._store.current_model()

    def link(self, progress: Progress | None = None) -> None:
        """Takes in new tracks and answers, if there are any. Only this moves tracks by itself."""
        linking.link(self._store, progress or self._store.progress)

    def erase_tracks(self, tracks: Sequence[int]) -> Erased:
        """`erase` for some of a person's tracks. The others keep the ID and the name."""
        with erasing.transaction(self._store) as records:
            held = edits.holdings_around(self._store, records, tracks)
            erased = erasing.erase(
                self._store, records, [held.tracklets[held.place(n)].id for n in tracks]
            )
        return erasing.with_outputs(self._store, erased)


def open_workspace(
    folder: str | Path,
    *,
    create: bool = True,
    progress: Progress = silent,
    note: Callable[[str], None] = _log_warning,
    **options: Any,
) -> Workspace:
    """Opens the folder that remembers people. Nothing is computed until a method needs it.

    Args:
        folder: where the workspace is, or is to be.
        create: whether to make one if there is none.
        progress: wraps each long loop, as `progress(items, description)`.
        note: is called with remarks on the data, such as a doubtful date.
        options: those of `tma identify`, such as `features`. The workspace remembers them.

    >>> import tempfile
    >>> from tma_jax.data import draw_scene
    >>> with tempfile.TemporaryDirectory() as site, open_workspace(f"{site}/work") as workspace:
    ...     _ = draw_scene(6, shots=2).save_tracks(f"{site}/monday", frames=2)
    ...     workspace.add(f"{site}/monday"), len(workspace.identify())
    (24, 12)
    """
    if unknown := options.keys() - {field.name for field in dataclasses.fields(Options)}:
        raise InputError(f"A workspace has no option {min(unknown)!r}.")
    if options.get("method"):
        _learning().learner_settings(options["method"])  # It refuses an unknown one.
    if "features" in options:  # A download comes first, so that its failure leaves nothing behind.
        exists = (user_path(folder) / "workspace.sqlite").is_file()
        held = Store(folder).book().options.get("features", "") if exists else ""
        options["features"] = resolved(options["features"], held=held)
    store = OpenStore(folder, create, progress, note)
    if is_on_a_network(store.folder):
        note(
            f"{store.folder} is on a network file system, whose locks may not protect the "
            "answers. Use it from one machine only, or move it to a local disk."
        )

    def read_all(records: Records) -> tuple[People, Assignment]:
        held = Holdings(store, records, unlinked_up_to=records.last_unlinked())
        return held.people, held.assignment

    earlier_workspaces.complete(store, read_all, note)
    if options:
        with store.writing() as records:
            change_options(store, records, **options)
    return Workspace(store)
