"""The demo's first half: look-alikes who walk past three cameras, and what tells them apart."""

import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from tma_jax.data.scene import draw_look_alikes
from tma_jax.data.tables import write_table
from tma_jax.evaluation import evaluate_identities
from tma_jax.progress import progress_bar
from tma_jax.storage.rows import Answer
from tma_jax.workspace import Workspace, open_workspace

PEOPLE, NEWCOMERS, RETURNING, OUTFITS, FRAMES, ANSWERS = 60, 6, 6, 44, 2, 40
_MONDAY, _HOUR, _WALKS = 1_767_600_000, 3600, (0, 25, 70)  # Seconds after the first camera.


def _write_day(folder: Path, day: int, people: range, seed: int) -> None:
    """Writes the pictures, and manifests with and without times. A track is named by its person."""
    light = 1.5 + day / 10  # So harsh that the cameras disagree about colours.
    scene = draw_look_alikes(people, outfits=OUTFITS, shots=FRAMES, time=light, seed=seed)
    rng, rows = np.random.default_rng([seed, day]), []
    arrivals = _MONDAY + 24 * _HOUR * day + rng.uniform(0, _HOUR, (len(people), 1))
    passing = arrivals + _WALKS + rng.normal(0, 2, (len(people), len(_WALKS)))
    times = (passing[..., None] + np.arange(FRAMES)).ravel()
    folder.mkdir()
    for number, (image, person, camera) in enumerate(zip(*scene, strict=True)):
        Image.fromarray(image).save(folder / f"{number}.png")
        rows.append([f"{number}.png", camera, person, round(times[number], 1)])
    write_table(folder / f"{folder.name}.csv", ["path", "camera", "track", "time"], rows)
    write_table(folder / "untimed.csv", ["path", "camera", "track"], (row[:3] for row in rows))


def _answer(workspace: Workspace) -> None:
    for action in map(str, range(ANSWERS)):
        for first, second in workspace.questions.propose(1):
            vote = 1 if first.track == second.track else -1
            workspace.answer([Answer(action, action, first.id, second.id, vote)])


def run_days(folder: Path, seed: int) -> list[dict]:
    """Monday by appearance, with times and with answers; then Tuesday. Writes the ids files."""
    steps = []

    def identify(workspace: Workspace, step: str, out: Path | None = None) -> None:
        tracks = workspace.identify(out)
        ids, people = [track.identity for track in tracks], [track.track for track in tracks]
        scores = evaluate_identities(ids, people)
        steps.append({"step": step, "ids": len(set(ids)), **scores._asdict()})
        print(
            f"{step}: {len(set(ids))} IDs for {len(tracks)} tracks of {len(set(people))} people; "
            f"pairwise F1 {scores.f1:.2f}"
        )

    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        _write_day(scratch / "monday", 0, range(PEOPLE), seed)
        _write_day(scratch / "tuesday", 1, range(PEOPLE - RETURNING, PEOPLE + NEWCOMERS), seed)
        with open_workspace(scratch / "untimed", progress=progress_bar) as workspace:
            workspace.add(scratch / "monday/untimed.csv")
            identify(workspace, "Monday, by appearance alone")
        with open_workspace(scratch / "work", progress=progress_bar) as workspace:
            workspace.add(scratch / "monday/monday.csv")
            identify(workspace, "With the transit times that it learns")
            _answer(workspace)
            identify(workspace, f"After {len(workspace.holdings().answers)} simulated answers")
            workspace.add(scratch / "tuesday/tuesday.csv")
            identify(workspace, f"Tuesday, with {NEWCOMERS} newcomers", folder / "ids.csv")
    return steps
