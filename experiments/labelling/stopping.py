"""How much of the gain from labelling has come in when the page first says "You could stop".

Needs --market, --ward or both. The answers come from the labels. The whole gain is that of
answering until no question is left. The tracks are linked after every eight answers, as the page
does in a pause.
"""

import tempfile
from pathlib import Path

from experiments.common import launch, output, show
from experiments.labelling.audit import varied_sites
from experiments.persistent_ids.site_data import Site
from experiments.persistent_ids.sites import answer, identified, true_people
from tma_jax import InputError
from tma_jax.benchmark.results import write_json
from tma_jax.evaluation import evaluate_identities
from tma_jax.evaluation.plots import plot_curves
from tma_jax.labelling.summary import Summary

_STEP = 8


def labelling(site: Site) -> list[tuple[int, float, float, bool]]:
    """The number of answers, the precision, the F1, and whether the advice is to stop."""
    with tempfile.TemporaryDirectory() as folder:
        workspace, _ = identified([site], Path(folder))
        summary, held = Summary(workspace), workspace.holdings()
        people = true_people(site, [(one.camera, one.track) for one in held.tracklets])
        rows: list[tuple[int, float, float, bool]] = []
        while not rows or len(held.answers) > rows[-1][0]:
            found = evaluate_identities(held.ids, people)
            stop = summary.status()["payoff"].startswith("You could stop")
            rows.append((len(held.answers), found.precision, found.f1, stop))
            answer(workspace, site, len(held.answers) + _STEP)
            workspace.link()
            held = workspace.holdings()
    return rows


def run() -> None:
    results, curves = {}, {}
    for name, site in varied_sites():
        rows = labelling(site)
        counts, precisions, f1, _ = zip(*rows, strict=True)
        at = next((place for place, row in enumerate(rows) if row[-1]), -1)
        curves[name], gain = (counts, f1), f1[-1] - f1[0]
        results[name] = {
            "answers": [0, counts[at], counts[-1]],
            "f1": [f1[0], f1[at], f1[-1]],
            "share_of_gain": (f1[at] - f1[0]) / gain if gain > 0 else 1.0,
            "first_and_least_precision": [precisions[0], min(precisions)],
        }
        show(name, results[name])
    if not results:
        raise InputError("Pass --market, --ward or both.")
    write_json(output("stopping.json"), results)
    plot_curves(
        output("stopping.png"), curves, xlabel="Answers", ylabel="Pairwise F1", title="Labelling"
    )


if __name__ == "__main__":
    launch(run)
