"""`tma rank` with a workspace as its gallery."""

import collections
from pathlib import Path

from absl import flags

from tma_jax.cli import options
from tma_jax.cli.guarding import require_free_outputs
from tma_jax.errors import InputError
from tma_jax.evaluation.matches import finding
from tma_jax.progress import progress_bar
from tma_jax.workspace import open_workspace
from tma_jax.workspace.outputs.search_report import FILES, sightings, title

_FOR_SAMPLES = (
    *("one_to_one", "false_match_rate", "gallery_layout", "gallery_pattern", "gallery_embeddings"),
)


def rank_people(values: flags.FlagValues) -> None:
    unused = [name for name in _FOR_SAMPLES if values[name].value]
    if values.model and Path(values.model).resolve() != Path(values.gallery).resolve():
        unused.append("model")
    if unused:
        raise InputError(f"A workspace is searched by its own links, so leave out --{unused[0]}.")
    queries = options.read_data(values, "query", part="query")
    require_free_outputs(values, *(Path(values.out, name) for name in FILES))
    folder = options.output_folder(values)
    workspace = open_workspace(
        values.gallery, create=False, progress=progress_bar, note=options.note
    )
    results = workspace.write_search(queries, folder, values.top)
    counts = collections.Counter(people[0].status if people else "absent" for people in results)
    if len(results) == 1 and results[0]:
        best = results[0][0]
        print("".join(finding(best.status, title(best), best.probability)))
        if best.status != "absent":
            print(f"Seen: {sightings(best)}")
    print("Queries: {match} match, {unsure} unsure, {absent} absent.".format_map(counts))
    print(f"Wrote matches.csv, decisions.csv and report.html to {folder}")
