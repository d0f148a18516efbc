"""How often an audit's 90% intervals hold the truth, over many audits of the same IDs.

Needs --market, --ward or both. The answers come from the labels, and are not stored, so that the
IDs stay the same. The baseline takes the number of IDs for the number of people.
"""

import tempfile
from pathlib import Path

import numpy as np

from experiments.common import MARKET, launch, output, show
from experiments.persistent_ids import site_data
from experiments.persistent_ids.linking import sites
from experiments.persistent_ids.site_data import Site
from experiments.persistent_ids.sites import identified, scores
from tma_jax import InputError
from tma_jax.adaptation import auditing
from tma_jax.benchmark.results import write_json
from tma_jax.evaluation.plots import plot_bars
from tma_jax.progress import progress_bar
from tma_jax.workspace import Workspace
from tma_jax.workspace.audits import QUESTIONS

AUDITS, _AUDITS_PER_SAMPLE_OF_IDS = 200, 50


def repeated_audits(workspace: Workspace, site: Site) -> dict[str, float]:
    session, truth = workspace.session, scores(site, workspace.identify())
    named = {(track.camera, track.name): track.person for track in site}
    people = np.array([named[image.camera, image.track] for image in session.images])
    found, rng, results = session.current_ids().identities, np.random.default_rng(0), []
    for number in progress_bar(range(AUDITS), "Auditing"):
        if number % _AUDITS_PER_SAMPLE_OF_IDS == 0:
            likely = auditing.candidates(session.state, found, rng)
        plan = auditing.plan(found, likely, QUESTIONS, rng)
        asked = people[plan.linked], people[plan.candidates]
        results.append(auditing.estimates(plan, *(2 * (x[:, 0] == x[:, 1]) - 1 for x in asked)))
    row, actual = (
        {"ids": truth["ids"]},
        {"precision": truth["precision"], "people": len(set(people))},
    )
    for (name, value), column in zip(actual.items(), np.swapaxes(results, 0, 1), strict=True):
        estimate, low, high = column.T
        row |= {name: value, f"{name}_estimate": estimate.mean()}
        row[f"{name}_covered"] = np.mean((low <= value) & (value <= high))
        row[f"{name}_half_width"] = np.mean(high - low) / 2
    return row


def run() -> None:
    chosen, rows = {name: first + second for name, first, second in sites()}, {}
    if MARKET.value:
        chosen["Market-1501's test people"] = site_data.market(Path(MARKET.value))
    for name, site in chosen.items():
        with tempfile.TemporaryDirectory() as folder:
            rows[name] = repeated_audits(identified([site], Path(folder))[0], site)
        show(name, rows[name])
    if not rows:
        raise InputError("Pass --market, --ward or both.")
    write_json(output("audit.json"), rows)
    bars = {f"{n}: {k}": rows[n][f"{k}_covered"] for n in rows for k in ("precision", "people")}
    plot_bars(output("audit.png"), bars, "Share of intervals that hold the truth")


if __name__ == "__main__":
    launch(run)
