"""How much of the gain from labelling has come in when the page first says that one could stop.

Needs --market, --ward or both. The answers come from the labels. The whole gain is that of
answering until no question is left. The tracks are linked after every eight questions, as the page
does in a pause.
"""

import itertools
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from experiments.common import launch, output, show
from experiments.labelling.audit import varied_sites
from experiments.persistent_ids.site_data import Site
from experiments.persistent_ids.sites import identified, true_people
from tma_jax import InputError, Workspace
from tma_jax.benchmark.results import write_json
from tma_jax.data.pairs import DIFFERENT, SAME
from tma_jax.evaluation import evaluate_identities
from tma_jax.evaluation.plots import plot_curves
from tma_jax.labelling import questions, summary
from tma_jax.labelling.api import edited
from tma_jax.storage.rows import Image
from tma_jax.workspace.corrections import edits
from tma_jax.workspace.corrections.conflicts import MERGE

NOBODY = None  # in place of a person, for a track that shows none
_STEP = 8


def answered(
    workspace: Workspace, person_in: Callable[[Image], Any], link_every: int = _STEP
) -> Iterator[dict[str, Any]]:
    """The page's status at first, and after each of its questions has been answered truly."""
    for number in itertools.count(1):
        yield summary.status(workspace.holdings())
        if not (asked := questions.question(workspace)):
            return
        shown = {image.id: person_in(image) for image in (asked.probe, *asked.candidates)}
        action, probe = f"{summary.ASKED}-{number}", shown[asked.probe.id]
        nobody = [image for image, person in shown.items() if person == NOBODY]
        held = workspace.holdings()
        if nobody and len({held.ids[held.place(image)] for image in shown}) > 1:
            edited(workspace, edits.dismiss, nobody[:1], True, action)
        else:
            votes = {x.id: SAME if shown[x.id] == probe else DIFFERENT for x in asked.candidates}
            questions.answer(workspace, action, asked.probe.id, votes, MERGE)
        if not number % link_every:
            workspace.link()


def labelling(site: Site) -> list[tuple[int, float, float, bool]]:
    """The number of questions, the precision, the F1, and whether the advice is to stop."""
    truth, rows = {(track.camera, track.name): track.person for track in site}, []
    with tempfile.TemporaryDirectory() as folder:
        workspace, _ = identified([site], Path(folder))
        people = true_people(site, [(x.camera, x.track) for x in workspace.holdings().tracklets])
        for number, status in enumerate(answered(workspace, lambda x: truth[x.camera, x.track])):
            found = evaluate_identities(workspace.holdings().ids, people)
            rows.append((number, found.precision, found.f1, status["could_stop"]))
    return rows


def run() -> None:
    results, curves = {}, {}
    for name, site in varied_sites():
        rows = labelling(site)
        counts, precisions, f1, _ = zip(*rows, strict=True)
        at = next((place for place, row in enumerate(rows) if row[-1]), -1)
        curves[name], gain = (counts, f1), f1[-1] - f1[0]
        results[name] = {
            "questions": [0, counts[at], counts[-1]],
            "f1": [f1[0], f1[at], f1[-1]],
            "share_of_gain": (f1[at] - f1[0]) / gain if gain > 0 else 1.0,
            "first_and_least_precision": [precisions[0], min(precisions)],
        }
        show(name, results[name])
    if not results:
        raise InputError("Pass --market, --ward or both.")
    write_json(output("stopping.json"), results)
    plot_curves(
        output("stopping.png"), curves, xlabel="Questions", ylabel="Pairwise F1", title="Labelling"
    )


if __name__ == "__main__":
    launch(run)
