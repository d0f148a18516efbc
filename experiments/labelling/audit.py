"""How often an audit's 90% intervals hold the truth, over many audits of the same IDs.

Needs --market, --ward or both. The answers come from the labels, and are not stored, so that the
IDs stay the same. The baseline takes the number of IDs for the number of people.
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from experiments.common import launch, output, show
from experiments.persistent_ids import site_data
from experiments.persistent_ids.linking import sites
from experiments.persistent_ids.site_data import Site
from experiments.persistent_ids.sites import identified, scores, true_people
from tma_jax import InputError
from tma_jax.benchmark.results import write_json
from tma_jax.evaluation.plots import plot_bars
from tma_jax.linking import audit as auditing
from tma_jax.progress import progress_bar
from tma_jax.workspace import Workspace
from tma_jax.workspace.corrections.audits import QUESTIONS
from tma_jax.workspace.known_people import KnownPeople

AUDITS, _AUDITS_PER_SAMPLE_OF_IDS = 200, 50


def varied_sites() -> Iterator[tuple[str, Site]]:
    """Each site also without times, where the IDs are worse, and with few of its people."""
    for name, first, second in sites():
        yield name, (site := first + second)
        if site[0].times is not None:
            yield f"{name}, no times", site_data.without_times(site)
            yield f"{name}, 30 people", site_data.some_people(site, 30, 0)


def repeated_audits(workspace: Workspace, site: Site) -> dict[str, float]:
    truth, held = scores(site, workspace.identify()), workspace.holdings()
    people = true_people(site, [(one.camera, one.track) for one in held.tracklets])
    with held.store.reading() as records:
        known = KnownPeople(held.store, records).fit()
    assert known
    found, rng, results = held.identities, np.random.default_rng(0), []
    for number in progress_bar(range(AUDITS), "Auditing"):
        if number % _AUDITS_PER_SAMPLE_OF_IDS == 0:
            likely = auditing.candidates(held.people, found, known, rng)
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
    rows = {}
    for name, site in varied_sites():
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
