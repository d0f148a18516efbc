"""Questions, answers and identities as CSV, for labelling without the page."""

import os
import uuid
from collections.abc import Sequence
from pathlib import Path

from tma_jax.data.tables import read_table, write_table
from tma_jax.errors import InputError
from tma_jax.labelling.directory import people
from tma_jax.labelling.session import VOTES
from tma_jax.storage.workspace import Answer, Image, Workspace

_WORDS = {vote: word for word, vote in VOTES.items()}
_SPELLINGS = {
    **VOTES,
    **dict.fromkeys(["s", "yes", "y", "true", "1", "1.0"], 1),
    **dict.fromkeys(["d", "no", "n", "false", "0", "0.0", "-1", "-1.0"], -1),
    **dict.fromkeys(["u", "?"], 0),
}


def _link(workspace: Workspace, image: Image, table: Path) -> str:
    return Path(os.path.relpath(workspace.file(image), table.resolve().parent)).as_posix()


def write_questions(workspace: Workspace, pairs: Sequence[tuple[Image, Image]], path: Path) -> None:
    rows = [
        # The letter keeps a spreadsheet from reading an id as a number.
        [a.name, b.name, "", *(_link(workspace, i, path) for i in (a, b)), f"q{uuid.uuid4().hex}"]
        for a, b in pairs
    ]
    write_table(path, ["first", "second", "answer", "first_path", "second_path", "id"], rows)


def write_answers(workspace: Workspace, path: Path) -> None:
    names = {image.id: image.name for image in workspace.images()}
    rows = [[names[a.first], names[a.second], _WORDS[a.vote], a.token] for a in workspace.answers()]
    write_table(path, ["first", "second", "answer", "id"], rows)


def write_identities(workspace: Workspace, path: Path) -> None:
    """A manifest that every command reads. An image with no match is a person of its own."""
    rows = [
        [_link(workspace, image, path), person, image.camera, image.name]
        for person, images in people(workspace).items()
        for image in images
    ]
    write_table(path, ["path", "identity", "camera", "name"], rows)


def read_answers(workspace: Workspace, path: Path) -> list[Answer]:
    """The rows that are new, or that correct the answer with their id. Blank ones are skipped."""
    needed = ("first", "second", "answer")
    table = read_table(path, lambda row: set(needed) <= set(row), "first, second and answer")
    ids = {image.name: image.id for image in workspace.images()}
    known = {answer.token: answer for answer in workspace.answers()}
    given = {(frozenset((a.first, a.second)), a.vote) for a in known.values()}
    tokens = table.column("id") or [""] * len(table.rows)
    columns = [table.column(name) or [] for name in needed]
    answers = []
    for line, token, *names, word in zip(table.lines, tokens, *columns, strict=True):
        if not word:
            continue
        pair = [ids.get(name, ids.get(name.replace("\\", "/"), 0)) for name in names]
        if not all(pair):
            raise InputError(f"{path}, line {line}: no image is named {names[pair.index(0)]!r}.")
        if pair[0] == pair[1]:
            raise InputError(f"{path}, line {line}: both images are {names[0]!r}.")
        if (vote := _SPELLINGS.get(word.lower())) is None:
            raise InputError(f"{path}, line {line}: {word!r} is not same, different or unsure.")
        earlier = known.get(token)
        if earlier and {earlier.first, earlier.second} != set(pair):
            earlier, token = None, ""  # Ids of someone's own, such as row numbers.
        if earlier.vote == vote if earlier else not token and (frozenset(pair), vote) in given:
            continue
        token = token or f"q{uuid.uuid4().hex}"
        known[token] = Answer(token, token, pair[0], pair[1], vote)
        given.add((frozenset(pair), vote))
        answers.append(known[token])
    return answers
