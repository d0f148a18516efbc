"""The tables and the report of a search among a workspace's people."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from scipy.special import logit

from tma_jax.data import Samples
from tma_jax.data.tables import write_table
from tma_jax.evaluation.matches import DECISIONS, DECISIONS_HEADER, finding
from tma_jax.evaluation.report import Figure, Row, write_report
from tma_jax.files import written_together
from tma_jax.identity.decision import ABSENT, MATCH
from tma_jax.progress import Progress
from tma_jax.workspace.holdings import Holdings, person_id
from tma_jax.workspace.outputs.report import track_pictures
from tma_jax.workspace.outputs.tables import Track
from tma_jax.workspace.search import ABSENT_BELOW, Found

FILES = ("matches.csv", "decisions.csv", "report.html")
_PICTURES_OF_THE_BEST = 4
_STYLES = {"match": "chosen", "unsure": "doubtful"}
_NOBODY = Found("", "", 0.0, "absent", [])


def _sighting(track: Track) -> str:
    return " ".join(filter(None, [track.camera, track.start_date or track.delivery]))


def sightings(person: Found) -> str:
    """Where and when, for a person to read."""
    return " | ".join(dict.fromkeys(map(_sighting, person.tracks)))


def title(person: Found) -> str:
    return " ".join(filter(None, [person.identity, person.name]))


def _write_tables(folder: Path, results: Mapping[str, Sequence[Found]]) -> None:
    ranked, decided = [], []
    for query, people in results.items():
        for rank, person in enumerate(people, 1):
            score = round(float(logit(np.clip(person.probability, 1e-12, 1 - 1e-12))), 3)
            numbers = score, round(person.probability, 4)
            ranked.append([query, rank, person.identity, *numbers, person.name, sightings(person)])
        identity, name, chance, status, _ = next(iter(people), _NOBODY)
        matched = identity if status == "match" else ""
        likely, likely_name = ("", "") if status == "absent" else (identity, name)
        decision = DECISIONS[status], matched, status, likely, round(chance, 4)
        decided.append([query, *decision, identity, likely_name])
    header = ["query", "rank", "candidate", "score", "probability", "name", "sightings"]
    write_table(folder / "matches.csv", header, ranked)
    write_table(folder / "decisions.csv", [*DECISIONS_HEADER, "name"], decided)


def _row(name: str, file: str | None, people: Sequence[Found], pictures: Mapping[str, list]) -> Row:
    best, figures = next(iter(people), _NOBODY), [Figure(file, ["Query", name], "query")]
    for rank, person in enumerate(people, 1):
        style = _STYLES.get(person.status, "") if rank == 1 else ""
        seen = list(zip(person.tracks, pictures[person.identity], strict=True))
        seen.sort(key=lambda sighting: sighting[1] is not None)
        for track, picture in seen[-_PICTURES_OF_THE_BEST if rank == 1 else -1 :]:
            caption = [f"{rank}. {person.probability:.0%}", title(person), _sighting(track)]
            figures.append(Figure(picture, caption, style))
    sentence = finding(best.status, title(best), best.probability)
    return Row(name, sentence, [best.status], figures, best.probability)


def write_search(
    held: Holdings,
    queries: Samples,
    results: Sequence[Sequence[Found]],
    folder: Path,
    progress: Progress,
) -> None:
    files = track_pictures(held)
    pictures = {person_id(n): list(map(files.get, tracks)) for n, tracks in held.members.items()}
    paths = [None] * len(queries) if queries.paths is None else queries.paths.tolist()
    rows = [_row(*one, pictures) for one in zip(queries.names, paths, results, strict=True)]
    about = {
        "Queries": queries.summary(),
        "Gallery": f"{held.store.folder.name}: {len(pictures)} people",
        "Rule": f"A match takes a probability of {MATCH:.0%}. "
        f"A person counts as absent under {ABSENT_BELOW:.0%}, or if someone new has {ABSENT:.0%}.",
        "Legend": "Black frame: the query. Blue: the match. Dashed: the likeliest, but unsure.",
    }
    with written_together(folder, *FILES) as staging:
        _write_tables(staging, dict(zip(queries.names.tolist(), results, strict=True)))
        write_report(staging / "report.html", "Search by photo", about, rows, progress)
