"""The methods of a workspace that correct who is who. The page and the commands have the same."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tma_jax.errors import InputError
from tma_jax.storage.rows import Answer
from tma_jax.workspace.corrections import edits, history
from tma_jax.workspace.corrections.conflicts import ASK, LEAVE_OUT, MERGE, ConflictError
from tma_jax.workspace.corrections.history import Edit
from tma_jax.workspace.holdings import OpenStore, person_id
from tma_jax.workspace.outputs.portraits import Portraits
from tma_jax.workspace.outputs.tables import Track

_CONFLICTS_NAMED = 3


class Corrections:
    """A person is given by an ID, an earlier ID, a name, or the name of one of their images."""

    _store: OpenStore

    def _edit(self, edit: Callable[..., Any], *arguments: Any) -> Any:
        with self._store.writing() as records:
            return edit(self._store, records, *arguments)

    def _portraits(self, *people: str) -> list[int]:
        """The number of each person's clearest track."""
        with self._store.reading() as records:
            ids = [edits.find_person(records, str(person)) for person in people]
            held = self._store.holdings_in(records)
        return held.numbers[Portraits(held).of_people(ids)].tolist()

    def _numbers(self, tracks: Sequence[Track | int]) -> list[int]:
        held = self._store.holdings()
        numbers = {
            (row.camera, row.track or row.first_image, held.deliveries[row.delivery], row.start): n
            for n, row in zip(held.places, held.tracklets, strict=True)
        }

        def number(track: Track) -> int:
            if not (found := numbers.get((track.camera, track.track, track.delivery, track.start))):
                raise InputError(f"{track.camera} track {track.track} is not in this workspace.")
            return found

        return [number(track) if isinstance(track, Track) else track for track in tracks]

    def _id_of(self, image: int) -> str:
        with self._store.reading() as records:
            return person_id(min(records.people_of([image])))

    def name(self, person: str, name: str) -> str:
        """Names a person, and returns their ID. Giving two IDs one name merges them.

        Args:
            person: an ID, an earlier ID, a name, or the name of one of their images.
            name: the new name.
        """
        if edits.AN_ID.fullmatch(name := edits.checked_name(name)):
            self._store.note(
                f"The name {name} looks like an ID. From now on, it means this person."
            )
        with self._store.writing() as records:
            found = edits.find_person(records, str(person))
            return person_id(edits.name(self._store, records, found, name))

    def remove_name(self, person: str) -> None:
        """Takes a person's name away. They keep their ID."""
        with self._store.writing() as records:
            edits.name(self._store, records, edits.find_person(records, str(person)), "")

    def merge(self, person: str, *others: str, leave_out: bool = False) -> str:
        """Says that these are one person, and returns their ID. Linking never undoes it.

        It is never refused. What speaks against it, such as two tracks that one camera saw at
        once, goes to `note`.

        Args:
            person: as for `name`. Of several names, the first one stays.
            others: likewise.
            leave_out: the clashing tracks get an ID of their own, and only the rest is merged.
        """
        images = self._portraits(person, *others)
        try:
            self._edit(edits.merge, images, ASK)
        except ConflictError as error:
            self._edit(edits.merge, images, LEAVE_OUT if leave_out else MERGE)
            held = self._store.holdings()
            for reason, *pair, _ in error.conflicts[:_CONFLICTS_NAMED]:
                rows = (held.tracklets[held.place(number)] for number in pair)
                tracks = (f"{x.camera}/{x.track}" if x.track else x.first_image for x in rows)
                self._store.note(f"Merged despite {' and '.join(tracks)}. {reason}")
        return self._id_of(images[0])

    def separate(self, person: str, other: str) -> None:
        """Says that two IDs are two people, so that linking never merges them."""
        self._edit(edits.part, self._portraits(person, other))

    def split(self, tracks: Sequence[Track | int]) -> str:
        """Takes tracks out of their ID, whose other tracks keep it and its name.

        Args:
            tracks: records that `identify` gave.

        Returns:
            The ID that the first of them then has.
        """
        self._edit(edits.split, numbers := self._numbers(tracks))
        return self._id_of(numbers[0])

    def confirm(self, person: str) -> None:
        """Says that all of an ID's tracks show one person."""
        with self._store.writing() as records:
            tracks = records.tracklets_of([edits.find_person(records, str(person))])
            edits.confirm(self._store, records, tracks)

    def dismiss(self, person: str) -> None:
        """Marks an ID as not a person. It keeps its rows and boxes, but is not counted."""
        self._edit(edits.dismiss, self._portraits(person))

    def history(self) -> list[Edit]:
        """The edits so far, the oldest first. Erasing a track deletes those that concern it."""
        with self._store.reading() as records:
            return [history.described(records, edit) for edit in history.listed(records)]

    def undo(self, edit: int | None = None) -> str:
        """Restores the IDs, names and answers from before an edit, and says so in a sentence.

        Args:
            edit: its number in `history`. By default, the latest that has not been undone.
        """
        if edit is None:
            if not (standing := [one.number for one in self.history() if not one.undone]):
                raise InputError("There is no edit to undo.")
            edit = standing[-1]
        return self._edit(edits.undo, edit)

    def answer(self, new: Sequence[Answer] = (), amended: Mapping[str, int | None] = {}) -> None:
        """Stores answers, or changes their votes by their tokens. None withdraws one."""
        self._edit(edits.answer, new, amended)
