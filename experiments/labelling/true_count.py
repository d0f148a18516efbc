"""How many questions, or how many actions in the overview, lead to the true number of people.

Needs --sequences and --data_root. A simulated user takes a track for the person who fills most of
its pictures on show, by the truth's boxes. So a picture of someone in front misleads it too.
A track that shows nobody in the truth is marked as not a person, which counts as a question.
"""

import collections
import functools
import itertools
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from absl import flags

from experiments.common import data_folder, launch, output, show
from experiments.labelling.stopping import NOBODY, answered
from experiments.persistent_ids.mot_scores import read_rows, read_truth
from experiments.persistent_ids.tracked import SEQUENCES
from tma_jax import InputError, Workspace, open_workspace
from tma_jax.benchmark.results import write_json
from tma_jax.evaluation.plots import plot_curves
from tma_jax.labelling import questions
from tma_jax.labelling.server import create_app
from tma_jax.labelling.updater import Updater
from tma_jax.storage.rows import Image
from tma_jax.workspace.outputs.portraits import Portraits

VIDEOS = flags.DEFINE_list(
    "videos",
    "PETS09-S2L1.bytetrack,PETS09-S2L1.noisy,terrace,"
    "TUD-Stadtmitte.bytetrack,TUD-Campus.bytetrack,KITTI-17.bytetrack",
    "Trackers' files, or terrace.",
)
QUESTIONS = 40
_LEAST_FILLED = 0.25  # of a picture, for it to show a person
_LINK_EVERY = 1  # A person needs over two seconds for a question, so the page links after each.


def videos() -> Iterator[tuple[str, Path, Path, np.ndarray]]:
    """A name, the video, the tracker's file, and the truth's rows."""
    for name in VIDEOS.value:
        if name == "terrace":
            folder = data_folder(name)
            truth = read_rows(folder / "truth.txt")
            yield name, folder / "video.mp4", folder / "bytetrack.txt", truth
        else:
            folder = Path(SEQUENCES.value or "", name.split(".")[0])
            truth = read_truth(folder, ignored_too=True)
            yield name, folder, data_folder("tracked") / f"{name}.txt", truth


def most_visible(truth: np.ndarray, image: Image) -> int | None:
    """Those whose feet are lower are painted over the others."""
    left, top, width, height = map(float, image.box.split())
    x, y = np.meshgrid(np.linspace(left, left + width, 20), np.linspace(top, top + height, 20))
    rows, seen = truth[truth[:, 0] == image.time], np.full(x.shape, -1)
    for _, person, *box in rows[np.argsort(rows[:, 3] + rows[:, 5]), :6]:
        right, bottom = box[0] + box[2], box[1] + box[3]
        seen[(x >= box[0]) & (x <= right) & (y >= box[1]) & (y <= bottom)] = person
    people, points = np.unique(seen[seen >= 0], return_counts=True)
    return (
        int(people[points.argmax()]) if points.max(initial=0) > _LEAST_FILLED * x.size else NOBODY
    )


def shown_in(workspace: Workspace, truth: np.ndarray, image: int) -> int | None:
    held = workspace.holdings()
    frames = Portraits(held).frames(held.place(image), questions.FRAMES)
    return collections.Counter(most_visible(truth, one) for one in frames).most_common(1)[0][0]


def by_questions(
    workspace: Workspace, person_in: Callable[[int], int | None]
) -> list[dict[str, Any]]:
    statuses = answered(workspace, lambda image: person_in(image.id), _LINK_EVERY)
    return list(itertools.islice(statuses, QUESTIONS + 1))


def by_overview(workspace: Workspace, person_in: Callable[[int], int | None]) -> int:
    """The clicks and keys until no two cards show one person, and none shows nobody."""
    page, actions = create_app(workspace, Updater(workspace)).test_client(), 0
    while True:
        listing, cards = page.get("/api/people").get_json(), collections.defaultdict(list)
        for card in listing["people"]:
            if card["counted"]:
                cards[person_in(card["portrait"]["id"])].append(card["portrait"]["id"])
        pairs = ([card["portrait"]["id"] for card in pair] for pair in listing["duplicates"])
        if NOBODY in cards:
            route, tracks, cost = "dismiss", cards[NOBODY], len(cards[NOBODY]) + 1
        elif pair := next((x for x in pairs if person_in(x[0]) == person_in(x[1])), None):
            route, tracks, cost = "merge", pair, 1
        elif len(most := max(cards.values(), key=len)) > 1:
            route, tracks, cost = "merge", most, len(most) + 1
        else:
            return actions
        actions += cost
        if "conflicts" in page.post(f"/api/people/{route}", json={"tracks": tracks}).get_json():
            page.post(f"/api/people/{route}", json={"tracks": tracks, "decided": "merge"})
            actions += 1


def _people(workspace: Workspace) -> int:
    workspace.identify()
    return len((held := workspace.holdings()).members) - len(held.not_people)


def measure(folder: Path, truth: np.ndarray) -> tuple[dict[str, Any], list[int]]:
    """On two copies of a workspace. Also returns the count after each question."""
    asked, edited = (open_workspace(shutil.copytree(folder, f"{folder}.{n}")) for n in (1, 2))
    statuses = by_questions(asked, functools.partial(shown_in, asked, truth))
    counts, true = [status["people"] for status in statuses], len(set(truth[:, 1]))
    wrong = [number for number, count in enumerate(counts) if count != true]
    stop = next((n for n, status in enumerate(statuses) if status["could_stop"]), len(counts) - 1)
    found = {
        "true": true,
        "at_first": counts[0],
        "right_from_question": max(wrong, default=-1) + 1 if counts[-1] == true else None,
        "stop_after_question": stop,
        "count_at_stop": counts[stop],
        "after_all_questions": _people(asked),
        "overview_actions": by_overview(edited, functools.partial(shown_in, edited, truth)),
        "after_overview": _people(edited),
    }
    return found, counts


def run() -> None:
    if not SEQUENCES.value:
        raise InputError("Pass --sequences, the folder of MOT sequences.")
    results, curves = {}, {}
    for name, video, boxes, truth in videos():
        with tempfile.TemporaryDirectory() as folder:
            open_workspace(work := Path(folder, "work")).add_video(video, boxes, camera="cam")
            results[name], counts = measure(work, truth)
        curves[name] = range(len(counts)), counts
        show(name, results[name])
    write_json(output("true_count.json"), results)
    labels = {"xlabel": "Questions", "ylabel": "People counted", "title": "Answers from the truth"}
    plot_curves(output("true_count.png"), curves, **labels)


if __name__ == "__main__":
    launch(run)
