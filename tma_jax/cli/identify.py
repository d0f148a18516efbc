"""Adds a video or tracks to a workspace, and writes persistent IDs. It needs no answers."""

import collections
import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from absl import flags

from tma_jax.cli import options, workspaces
from tma_jax.cli.guarding import require_free_outputs
from tma_jax.errors import FullError, InputError
from tma_jax.video.box_settings import BoxSettings
from tma_jax.wording import counted
from tma_jax.workspace import Erased, Track, Workspace
from tma_jax.workspace.forgetting.ages import duration
from tma_jax.workspace.holdings import track_key
from tma_jax.workspace.intake.sources import camera_folder, start_date
from tma_jax.workspace.outputs import rendering, visits
from tma_jax.workspace.outputs.writing import files_of

_DELIVERIES_SHOWN = 14
_OF_A_VIDEO = ("start", "fps", "frames_per_track", *options.described_fields(BoxSettings))


def define_flags(values: flags.FlagValues) -> None:
    options.require(values, "workspace", "The folder that remembers people. It is made if need be.")
    options.require(values, "out", "The CSV file of IDs. The visits and a report go beside it.")
    options.define_video(values, lambda name, text: options.define(values, name, str, text))
    options.define(
        values, "render", str, "An .mp4 file for the latest video with its IDs drawn in."
    )
    text = "The absence that begins a new visit, like 10m or 2h. It is remembered; at first 30m."
    options.define(values, "visit_gap", str, text)
    text = "Erase people unseen for this long: days, or a number with s, m, h, d or w."
    options.define(values, "forget_after", str, text)
    workspaces.define_intake(values)


def _check(values: flags.FlagValues) -> None:
    """So that a mistake costs no time, and creates no workspace."""
    out = Path(values.out)
    require_free_outputs(
        values, *files_of(out, [camera_folder(values.camera)] if values.camera else [])
    )
    if values.render:
        rendering.require_mp4(Path(values.render))
    if values.visit_gap:
        duration(values.visit_gap, "visit_gap", "s")
    if values.forget_after:
        duration(values.forget_after)
    if values.video:
        if values.data or not (values.boxes and values.camera):
            raise InputError(
                "--video goes with --boxes and --camera, and takes the place of --data."
            )
        start_date(values.start, values.time_format)
        for name in (values.video, values.boxes):
            if not Path(name).exists():
                raise InputError(f"{name} does not exist.")
    elif given := [x for x in ("boxes", *_OF_A_VIDEO) if values[x].present]:
        raise InputError(f"--{given[0]} goes with --video.")
    elif values.camera and not values.render:
        raise InputError("--camera goes with --video or --render.")
    out.parent.mkdir(parents=True, exist_ok=True)


def _add(workspace: Workspace, add: Callable[[], int], forget_after: str | None) -> list[Erased]:
    """Forgetting comes last, as the new tracks say who is still around; unless room is lacking."""
    try:
        workspaces.print_holdings(workspace, add())
        return []
    except FullError:
        if not forget_after:
            raise
    erased = workspace.forget(forget_after)
    workspaces.print_holdings(workspace, add())
    return [erased]


def _print_results(workspace: Workspace, tracks: Sequence[Track]) -> None:
    held = workspace.holdings()
    for name, people, new in visits.delivery_counts(held)[-_DELIVERIES_SHOWN:]:
        known = f"{people - new} of them known from earlier deliveries"
        print(f"{name or 'Earlier data'}: {counted(people, 'person')}, {known}")
    counts = collections.Counter(track.status for track in tracks)
    statuses = ", ".join(f"{count} {status}" for status, count in sorted(counts.items()))
    print(f"{len(held.members) - len(held.not_people)} IDs for {len(tracks)} tracks: {statuses}")
    if cuts := len(tracks) - len(set(map(track_key, held.tracklets))):
        print(
            f"Tracks were cut in {cuts} places where they may switch person; each part has a row."
        )
    if changes := collections.Counter(change.change for change in workspace.changes):
        moved, merged = changes["moved"], changes["merged"]
        print(f"Of the earlier tracks, {moved} moved to another ID and {merged} were merged.")
    print(f"In all: {visits.headline(visits.all_visits(held, held.book.visit_gap))}")
    print(f"Wrote {', '.join(map(str, workspace.last_written))}")


def run(values: flags.FlagValues) -> None:
    _check(values)
    samples = workspaces.delivery(values, may_be_empty=bool(values.forget_after))
    workspace = workspaces.opened(values, create=bool(values.video) or samples is not None)
    erased = []
    if values.video:
        settings: dict[str, Any] = {
            name: values[name].value for name in ("camera", "time_format", *_OF_A_VIDEO)
        }
        add = functools.partial(workspace.add_video, values.video, values.boxes, **settings)
        erased = _add(workspace, add, values.forget_after)
    elif samples is not None:
        add = functools.partial(
            workspace.add_samples, samples, values.data, *filter(None, [values.embeddings])
        )
        erased = _add(workspace, add, values.forget_after)
    if values.forget_after:
        erased.append(workspace.forget(values.forget_after))
    if people := sum(one.people for one in erased):
        print(f"Forgot {people} people who were not seen for {values.forget_after}")
    tracks = workspace.identify(
        values.out, visit_gap=values.visit_gap, render=values.render, camera=values.camera or ""
    )
    _print_results(workspace, tracks)
    rewritten = set(map(Path.resolve, workspace.last_written))
    outputs = dict.fromkeys(file for one in erased for file in one.outputs if file not in rewritten)
    if stale := [file for file in workspace.stale if file not in outputs]:
        names = ", ".join(map(str, stale))
        print(f"These earlier outputs are stale, since IDs or names have changed: {names}")
    for line in Erased(outputs=list(outputs), tuning=any(one.tuning for one in erased)).advice:
        print(line)
