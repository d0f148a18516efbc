"""Three cameras, the page and the commands on one workspace, each in a process that is killed at
random. Each notes what the workspace has confirmed, and the notes are checked against it."""

import collections
import contextlib
import io
import itertools
import json
import multiprocessing
import os
import re
import tempfile
import threading
import time
import traceback
import urllib.error
import urllib.request
from pathlib import Path
from typing import Any

import numpy as np
from absl import flags

from experiments.common import launch, output, show
from tma_jax import InputError, load_model, open_workspace
from tma_jax.benchmark.results import write_json
from tma_jax.cli.main import main
from tma_jax.evaluation.plots import plot_bars
from tma_jax.progress import progress_bar
from tma_jax.runtime import setup
from tma_jax.workspace.streams import live

ROLES = ("gate", "hall", "yard", "page", "commands")
_PEOPLE, _WIDTH, _FPS = 40, 64, 5
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def _note(folder: Path, kind: str, **facts: Any) -> None:
    with (folder / "notes" / str(os.getpid())).open("a") as stream:
        stream.write(json.dumps({"kind": kind, "at": time.time(), **facts}) + "\n")


def _look(person: int, rng: np.random.Generator) -> np.ndarray:
    return np.random.default_rng(person).normal(size=_WIDTH) + rng.normal(size=_WIDTH) / 2


def _camera(folder: Path, name: str, rng: np.random.Generator) -> None:
    live.RELINK_SECONDS = 5
    with open_workspace(folder / "work") as workspace, workspace.live(name) as stream:
        for number in itertools.count(0, 2):
            looks = np.array([_look(person, rng) for person in rng.permutation(_PEOPLE)[:2]])
            boxes = [[left, 0, left + 8, 16] for left in rng.permutation(20)[:2] * 10]
            for _ in range(2 * _FPS):
                frame, began = rng.integers(256, size=(16, 200, 3), dtype=np.uint8), time.time()
                features = looks + rng.normal(size=looks.shape) / 2
                ids = stream.update(frame, boxes, [number, number + 1], features=features)
                _note(folder, "shown", began=began, ids=ids[ids >= 0].tolist())
                time.sleep(1 / _FPS)


def _answer(folder: Path, printed: io.StringIO, rng: np.random.Generator) -> None:
    workspace = open_workspace(folder / "work")
    while not (found := re.search(r"http://\S+/", printed.getvalue())):
        time.sleep(0.05)
    address = found[0]
    while True:
        pair = rng.choice(list(workspace.holdings().places), 2, replace=False).tolist()
        action = rng.bytes(8).hex()
        body = {"action": action, "answer": "different", "probe": pair[0], "candidates": pair[1:]}
        headers, began = {"Content-Type": "application/json"}, time.time()
        try:
            _DIRECT.open(
                urllib.request.Request(f"{address}api/answer", json.dumps(body).encode(), headers)
            ).close()
            _note(folder, "answered", action=action, pair=pair, began=began)
        except urllib.error.HTTPError as error:
            if error.code != 409:  # One of the two has just been erased.
                raise
        time.sleep(0.5)


def _page(folder: Path, rng: np.random.Generator) -> None:
    def fail(failure: threading.ExceptHookArgs) -> None:
        traceback.print_exception(failure.exc_value)
        os._exit(1)

    threading.excepthook = fail
    with contextlib.redirect_stdout(printed := io.StringIO()):
        threading.Thread(target=_answer, args=(folder, printed, rng), daemon=True).start()
        main(["label", f"--workspace={folder / 'work'}", "--port=0"])


def _commands(folder: Path, rng: np.random.Generator) -> None:
    def tma(*words: str) -> bool:
        with contextlib.redirect_stdout(io.StringIO()):
            return not main([*words, f"--workspace={folder / 'work'}"])

    workspace = open_workspace(folder / "work")
    while True:
        held = workspace.holdings()
        action = rng.choice(["name", "name", "erase", "identify", "find"])
        person, name = int(rng.choice(list(held.members))), f"Name {rng.bytes(4).hex()}"
        if action == "name" and person not in held.names:
            assert tma("workspace", "name", f"--person=person_{person}", f"--name={name}")
            _note(folder, "named", name=name)
        elif action == "erase" and len(held.members) > 4:
            _note(folder, "erasing", name=held.names.get(person))
            who, tracks = f"person_{person}", held.numbers[held.members[person]].tolist()
            assert tma("workspace", "erase", f"--person={who}")
            _note(
                folder,
                "erased",
                person=person,
                anchor=int(held.numbers[held.assignment.anchors[person]]),
                name=held.names.get(person),
                tracks=tracks,
            )
        elif action == "identify":
            assert tma("identify", f"--out={folder / 'ids.csv'}")
        elif action == "find":
            workspace.find(np.zeros((4, 4, 3), np.uint8), features=_look(0, rng))
        time.sleep(0.3)


def _work(folder: Path, role: str, seed: int) -> None:
    setup()
    rng = np.random.default_rng(seed)
    if role == "page":
        _page(folder, rng)
    elif role == "commands":
        _commands(folder, rng)
    else:
        _camera(folder, role, rng)


def _read_notes(folder: Path) -> dict[str, list[dict[str, Any]]]:
    notes = collections.defaultdict(list)
    for file in (folder / "notes").iterdir():
        for note in map(json.loads, file.read_text().split("\n")[:-1]):
            notes[note["kind"]].append(note)
    return notes


def check(folder: Path) -> dict[str, float]:
    """Raises if a rule was broken or a confirmed change was lost."""
    notes, workspace = _read_notes(folder), open_workspace(folder / "work")
    held, stored = workspace.holdings(), (folder / "work/workspace.sqlite").read_bytes()
    actions, at_risk = {x.action for x in held.answers}, {x["name"] for x in notes["erasing"]}
    for note in notes["answered"]:
        assert note["action"] in actions or not held.places.keys() >= set(note["pair"]), note
    for note in notes["named"]:
        assert note["name"] in held.names.values() or note["name"] in at_risk, note
    for note in notes["erased"]:
        assert (
            note["person"] not in held.assignment.anchors and note["anchor"] not in held.places
        ), note
        assert not note["name"] or note["name"].encode() not in stored, note
        later = (x for x in notes["shown"] if x["began"] > note["at"])
        assert not any(note["person"] in shown["ids"] for shown in later), note
    assert all(held.ids[held.assignment.anchors[person]] == person for person in held.members)
    if workspace.model_file and workspace.model_file.exists():
        load_model(workspace.model_file)
    waits = {
        f"longest_{x}_seconds": max((n["at"] - n["began"] for n in notes[x]), default=0)
        for x in ("shown", "answered")
    }
    return {kind: len(notes[kind]) for kind in ("shown", "answered", "named", "erased")} | waits


def kill_at_random(folder: Path, count: int, seed: int = 0, pause: float = 3.0) -> dict[str, float]:
    rng, context = np.random.default_rng(seed), multiprocessing.get_context("forkserver")
    # Forking spares each process the imports.
    commands = [f"tma_jax.cli.{name}" for name in ("workspace", "identify", "label")]
    context.set_forkserver_preload([*commands, "tma_jax.labelling.server", "experiments.common"])
    (folder / "notes").mkdir()
    with open_workspace(folder / "work", self_link=True) as workspace:
        for person in range(6):
            photo = rng.integers(256, size=(16, 8, 3), dtype=np.uint8)
            workspace.enrol(f"Staff {person}", photo, features=_look(person, rng))

    def start(role: str) -> Any:
        process = context.Process(target=_work, args=(folder, role, int(rng.integers(2**31))))
        process.start()
        return process

    running = {role: start(role) for role in ROLES}
    try:
        for _ in progress_bar(range(count), "Kills"):
            time.sleep(rng.uniform(0, 2 * pause))
            if failed := [role for role, process in running.items() if not process.is_alive()]:
                raise InputError(f"The process of {failed[0]} failed by itself; see above.")
            running[role := str(rng.choice(ROLES))].kill()
            running[role].join()
            running[role] = start(role)
    finally:
        for process in running.values():
            process.kill()
            process.join()
    return check(folder)


def run() -> None:
    with tempfile.TemporaryDirectory() as folder:
        done = kill_at_random(Path(folder), flags.FLAGS.kills, flags.FLAGS.seed)
    write_json(output("kills.json"), done)
    plot_bars(output("kills.png"), done, f"Confirmed and checked through {flags.FLAGS.kills} kills")
    show("No rule was broken", done)


if __name__ == "__main__":
    # Here, since each forked process imports this module under two names.
    flags.DEFINE_integer("kills", 100, "How many processes to kill.")
    flags.DEFINE_integer("seed", 0, "Of the moments.")
    launch(run)
