"""Adds tracks to a workspace, and writes a lasting id for each. It needs no answers."""

import collections
import re
from pathlib import Path

import numpy as np
from absl import flags

from tma_jax.cli import label, options
from tma_jax.errors import InputError
from tma_jax.identity import Identities
from tma_jax.labelling import directory, ids_output
from tma_jax.labelling.options import feature_name
from tma_jax.progress import progress_bar
from tma_jax.storage.database import sole_writer
from tma_jax.storage.intake import track_key

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "": 86_400, "w": 604_800}


def define_flags(values: flags.FlagValues) -> None:
    options.require(values, "workspace", "The folder that remembers people. It is made if need be.")
    options.require(
        values, "out", "The CSV file of ids. A report, a picture and MOT files go beside it."
    )
    text = "Erase people unseen for this long: days, or a number with s, m, h, d or w."
    options.define(values, "forget_after", str, text)
    label.define_intake(values)


def _duration(text: str) -> float:
    found = re.fullmatch(r"(\d+\.?\d*)\s*([smhdw]?)", text.strip().lower())
    if not found or not float(found[1]):
        raise InputError(f"--forget_after takes a time above 0, like 30d or 12h, not {text!r}.")
    return float(found[1]) * _SECONDS[found[2]]


def run(values: flags.FlagValues) -> None:
    out, patience = Path(values.out), values.forget_after and _duration(values.forget_after)
    if (
        out.is_dir()
        or out.suffix.lower() in (".png", ".html")
        or out.resolve() == Path(values.data or "").resolve()
    ):
        raise InputError(f"--out must name a CSV file for the ids, and {out} is not free for that.")
    out.parent.mkdir(parents=True, exist_ok=True)
    workspace, samples = label.open_workspace(values)
    with sole_writer(workspace.folder):
        label.add_flagged_data(workspace, samples, values, self_link=True, selector="best_first")
        session = label.open_session(workspace)
        found = session.identify(progress_bar)
        # Only now is it known who has just been seen again.
        features = feature_name(workspace)
        if patience and (gone := directory.forget(workspace, patience)):
            print(f"Forgot {gone} people who were not seen for {values.forget_after}")
            if feature_name(workspace) != features:
                print("The tuned weights learned from them, so they are gone too.")
            if len(workspace.images()) < 2:
                ids_output.write_ids(workspace, [], Identities._make(x[:0] for x in found), out)
                for suffix in (".png", ".html"):
                    out.with_suffix(suffix).unlink(missing_ok=True)
                return
            session = label.open_session(workspace)
            found = session.identify(progress_bar)
        images, tracks = session.images, np.unique(found.track)
        written = ids_output.write_all(workspace, images, found, session.hidden, out, progress_bar)
        if values.data:
            written += ids_output.write_tracker_files(
                workspace, images, found, Path(values.data), out
            )
        counts = collections.Counter(found.status[tracks].tolist())
        statuses = ", ".join(f"{count} {status}" for status, count in sorted(counts.items()))
        print(f"{len(np.unique(found.identity))} ids for {len(tracks)} tracks: {statuses}")
        if cuts := len(tracks) - len({track_key(image) for image in images}):
            print(
                f"Tracks were cut in {cuts} places where they switch person; each part has a row."
            )
        print(f"Wrote {', '.join(map(str, written))}", flush=True)
        if session.linked_only_newcomers and (file := workspace.current_model()):
            print(f"Current model: {file}. Without --data, this command fits it on these too.")
        else:
            label.update_model(session)
