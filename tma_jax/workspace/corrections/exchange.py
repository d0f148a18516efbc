"""Questions, answers and identities as CSV, for labelling without the page."""

import collections
import re
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tma_jax.data.samples import normal_name
from tma_jax.data.tables import NUMBER, read_table, write_table
from tma_jax.errors import InputError
from tma_jax.files import relative_path
from tma_jax.storage.rows import Answer, Image
from tma_jax.storage.store import Store
from tma_jax.wording import counted
from tma_jax.workspace.holdings import Holdings, OpenStore, grouped, person_id

VOTES = {"same": 1, "different": -1, "unsure": 0}
WORDS = {vote: word for word, vote in VOTES.items()}
_SPELLINGS = {
    **VOTES,
    **dict.fromkeys(["s", "yes", "y", "true", "1", "1.0"], 1),
    **dict.fromkeys(["d", "no", "n", "false", "0", "0.0", "-1", "-1.0"], -1),
    **dict.fromkeys(["u", "?"], 0),
}


def _link(store: Store, image: Image, table: Path) -> str:
    return relative_path(store.file(image), table.resolve().parent)


def require_unused(path: Path) -> None:
    if path.exists():
        raise InputError(f"{path} exists and may hold answers; choose another --out.")


def write_questions(store: Store, pairs: Sequence[tuple[Image, Image]], path: Path) -> None:
    rows = [
        # The letter keeps a spreadsheet from reading an id as a number.
        [a.name, b.name, "", *(_link(store, i, path) for i in (a, b)), f"q{uuid.uuid4().hex}"]
        for a, b in pairs
    ]
    write_table(path, ["first", "second", "answer", "first_path", "second_path", "id"], rows)


def write_answers(held: Holdings, path: Path) -> None:
    names = {image.id: image.name for image in held.images}
    rows = [[names[a.first], names[a.second], WORDS[a.vote], a.token] for a in held.answers]
    write_table(path, ["first", "second", "answer", "id"], rows)


def write_identities(store: OpenStore, held: Holdings, path: Path) -> None:
    """A manifest that every command reads. An image with no match is a person of its own."""
    rows, left_out, people = (
        [],
        [],
        grouped(held.images, held.ids[[held.places[x.tracklet] for x in held.images]]),
    )
    for number in sorted(people, key=lambda number: number not in held.names):
        person = held.names.get(number) or person_id(number)
        while number not in held.names and person in held.names.values():
            person += "_"
        for image in people[number]:
            if store.is_intact(image):
                rows.append([_link(store, image, path), person, image.camera, image.name])
            else:
                left_out.append(image)
    write_table(path, ["path", "identity", "camera", "name"], rows)
    if left_out:
        count = counted(len(left_out), "missing or changed image")
        store.note(f"Left out {count}, such as {left_out[0].name}")


class Imported(NamedTuple):
    """How many lines of a file of answers were new or corrections, already known, and blank."""

    new: int
    known: int
    blank: int


def _loose_name(name: str) -> str:
    return normal_name(name).replace("\\", "/")


def _images_by_name(images: Sequence[Image]) -> dict[str, Image]:
    """By their exact names, and by their loose ones where that leaves no doubt."""
    loose = [_loose_name(image.name) for image in images]
    counts = collections.Counter(loose)
    by_name = {name: image for name, image in zip(loose, images, strict=True) if counts[name] == 1}
    return by_name | {image.name: image for image in images}


def _plain(token: str) -> str:
    """A spreadsheet rewrites 007 as 7, and pandas as 7.0."""
    return re.sub(r"^0*(\d+)([.,]0+)?$", r"\1", token)


def _row_answer(images: dict[str, Image], names: list[str], word: str) -> tuple[Image, Image, int]:
    first, second = (images.get(name) or images.get(_loose_name(name)) for name in names)
    if not first or not second:
        raise InputError(f"no image is named {names[1 if first else 0]!r}.")
    if first == second:
        raise InputError(f"both images are {names[0]!r}.")
    if (vote := _SPELLINGS.get(word.lower())) is None:
        raise InputError(f"{word!r} is not same, different or unsure.")
    return first, second, vote


def read_answers(store: OpenStore, path: Path) -> tuple[list[Answer], Imported]:
    """Those that are new. If any line is refused, it raises."""
    held, needed = store.holdings(), ("first", "second", "answer")
    table = read_table(path, lambda row: set(needed) <= set(row), "first, second and answer")
    images, known = _images_by_name(held.images), {_plain(a.token): a for a in held.answers}
    given = {(frozenset((a.first, a.second)), a.vote) for a in known.values()}
    tokens = table.column("id") or [""] * len(table.rows)
    columns = [table.column(name) or [] for name in needed]
    answers, refusals = [], []
    for line, token, *names, word in zip(table.lines, tokens, *columns, strict=True):
        if not word:
            continue
        try:
            first, second, vote = _row_answer(images, names, word)
        except InputError as error:
            refusals.append(f"{path}, line {line}: {error}")
            continue
        pair, earlier = frozenset((first.id, second.id)), known.get(_plain(token))
        if earlier and {earlier.first, earlier.second} != pair:
            earlier, token = None, ""  # Ids of someone's own, such as row numbers.
        # A number may have been rewritten past recognition, so it cannot vouch for a repeat.
        vouches = token and not NUMBER.fullmatch(token)
        is_repeat = not vouches and (pair, vote) in given
        if earlier:
            is_repeat = earlier.vote == vote
        if is_repeat:
            continue
        if changed := [
            i.name for i in (first, second) if store.file(i).exists() and not store.is_intact(i)
        ]:
            refusals.append(f"{path}, line {line}: {changed[0]} is now another picture.")
            continue
        token = earlier.token if earlier else token or f"q{uuid.uuid4().hex}"
        answers.append(Answer(token, token, first.id, second.id, vote))
        known[_plain(token)] = answers[-1]
        given.add((pair, vote))
    blank = columns[2].count("")
    counts = Imported(len(answers), len(table.rows) - blank - len(answers) - len(refusals), blank)
    if refusals:
        for refusal in refusals[1:]:
            store.note(refusal)
        raise InputError(
            f"{refusals[0]} Nothing was imported: {len(refusals)} lines are refused, {counts.new} "
            f"are new, {counts.known} were already known, and {blank} are blank."
        )
    return answers, counts
