"""The picture and the report that `identify` writes."""

import collections
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from tma_jax.data.tracks import date_cell, is_date, middles
from tma_jax.evaluation.plots import Curve, small_multiples
from tma_jax.evaluation.report import Figure, Row, without_folders, write_report
from tma_jax.evaluation.sheet import write_sheet
from tma_jax.evaluation.timeline import Sighting, Timeline, span_text, timelines
from tma_jax.linking.tracklets import Tracklets
from tma_jax.linking.transit import transit_curves
from tma_jax.progress import Progress
from tma_jax.workspace.corrections import audits
from tma_jax.workspace.holdings import Holdings, grouped, person_id
from tma_jax.workspace.outputs.captions import Captions, track_terms
from tma_jax.workspace.outputs.review import DOUBTFUL, Person, review
from tma_jax.workspace.outputs.tables import Change
from tma_jax.workspace.outputs.visits import Visit, headline

_ROUTES_SHOWN, _LANES_SHOWN = 12, 100
Visits = Mapping[int, list[Visit]]


def track_pictures(held: Holdings) -> dict[int, Path]:
    """For each track, the frame nearest its middle that is still on disk."""
    pictures = {}
    owners = held.numbers.searchsorted([image.tracklet for image in held.images])
    for track, frames in grouped(held.images, owners).items():
        from_middle = [*frames[len(frames) // 2 :], *reversed(frames[: len(frames) // 2])]
        if shown := next(filter(held.store.is_intact, from_middle), None):
            pictures[track] = held.store.file(shown)
    return pictures


def write_picture(held: Holdings, pictures: dict[int, Path], path: Path) -> None:
    rows: dict[str, list[Path]] = {}
    for track, file in pictures.items():
        if (person := int(held.ids[track])) not in held.not_people:
            rows.setdefault(person_id(person), []).append(file)
    write_sheet(path, rows, "people, one picture per track")


def _who_was_there(held: Holdings, visits: Visits) -> list[Timeline]:
    """A lane for each of the latest people."""
    sightings = []
    for person in list(visits)[-_LANES_SHOWN:]:
        for stay in (
            stay for visit in visits[person] for stay in visit if not np.isnan(stay.start)
        ):
            who = held.names.get(person, person_id(person))
            text = f"{stay.camera}, {span_text(*stay[:2])}"
            clock = held.deliveries[stay.delivery] + " in seconds" * stay.in_seconds
            sightings.append(Sighting(who, *stay[:2], clock, text, False))
    return timelines(sorted(sightings, key=lambda one: (bool(date_cell(one.start)), one.start)))


def _transit_plots(held: Holdings) -> dict[str, bytes]:
    times = middles(held.column("first_time"), held.column("last_time"))
    if np.isnan(times).all():
        return {}
    names, cameras = np.unique(held.column("camera", str), return_inverse=True)
    deliveries, no_looks = held.column("delivery", int), np.zeros((len(times), 1), "f4")
    tracklets = Tracklets.of(no_looks, np.arange(len(times)), cameras, deliveries, times)
    groups = np.unique(held.ids, return_inverse=True)[1]
    curves: dict[str, Curve] = {
        f"{names[first]} to {names[second]}": curve
        for (first, second), curve in transit_curves(tracklets, groups, _ROUTES_SHOWN).items()
    }
    unit = "seconds" if is_date(times).any() else "the data's unit of time"
    caption = (
        "Transit times, learned from the links. Each curve shows how many times likelier a gap is "
        f"for one person than for two. Gaps are in {unit}, and negative in the other direction."
    )
    return {caption: small_multiples(curves, "Gap", "Likelihood ratio")} if curves else {}


def _changes_text(changes: Sequence[Change]) -> str:
    counts = collections.Counter(change.change for change in changes)
    if not changes:
        return "No earlier track changed its ID."
    return (
        f"{counts['moved']} earlier tracks moved to another ID, and {counts['merged']} were merged "
        "into one. The filter “changed” shows their people."
    )


def write_people_report(
    held: Holdings,
    visits: Visits,
    pictures: dict[int, Path],
    changes: Sequence[Change],
    path: Path,
    progress: Progress,
) -> None:
    """Each person with a picture of each track, and the doubtful ones first."""
    found, captions, arrivals = held.identities, Captions(held), collections.defaultdict(list)
    for change in changes:
        arrivals[change.identity].append(
            f" {change.camera} track {without_folders(change.track)} was {change.before}."
        )

    def figure(track: int, person: Person) -> Figure:
        status, chance = found.status[track], found.probability[track]
        caption = [f"{chance:.0%}" if status == "match" else status, *captions.of(track)]
        return Figure(pictures.get(track), caption, "doubtful" * (track in person.doubtful))

    def row(person: Person) -> Row:
        tracks, news = captions.in_order(person.tracks), arrivals[person.identity]
        labels = {"doubtful": person.advice, "changed": news}
        own = [held.tracklets[track] for track in tracks]
        figures = [figure(track, person) for track in tracks]
        if match := person.match:
            caption = [f"May be {match.identity}", *captions.of(match.track)]
            figures.append(Figure(pictures.get(match.track), caption, "suggested"))
        return Row(
            title=" ".join(filter(None, [person.identity, person.name])),
            finding=[person.finding, f" {person.advice}".rstrip(), *news],
            results=[person.status, *(label for label, holds in labels.items() if holds)],
            figures=figures,
            probability=person.probability,
            keys=[person.identity, person.name, *person.aliases, *track_terms(own)],
            timelines=captions.timelines(tracks, person.doubtful),
        )

    rows = list(map(row, review(held)))
    least, uncounted = held.options.min_probability, len(held.not_people)
    about = {
        "Data": f"{held.store.folder.name}: {len(held.tracklets)} tracks"
        + f"; {uncounted} fragments and objects are not counted" * bool(uncounted),
        "Model": f"Clustering on {held.feature_name} features, with {len(held.answers)} answers",
        "Rule": f"Tracks are linked from a probability of {least:.0%}. Answers outrank links.",
        "Audit": audits.summary(held),
        "Changes": _changes_text(changes),
        "Legend": "One picture per track, with the probability that it belongs to this person. "
        f"Dashed: the least sure of a group, if under {DOUBTFUL:.0%}. Likely mixed groups come "
        "first. Dates are in UTC.",
        "To correct": "Run tma label on this workspace, open People, and search for the ID. "
        "The buttons that this report names are there.",
    }
    shown = f" The timeline shows the latest {_LANES_SHOWN}." * (len(visits) > _LANES_SHOWN)
    overview = Row(
        "", [f"{headline(visits)}.{shown}"], [], [], timelines=_who_was_there(held, visits)
    )
    write_report(path, "People", about, rows, progress, _transit_plots(held), overview)
