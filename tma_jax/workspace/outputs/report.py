"""The picture and the report that `identify` writes."""

import collections
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from tma_jax.data.tracks import is_date, middles
from tma_jax.evaluation.plots import Curve, small_multiples
from tma_jax.evaluation.report import (
    MAX_PICTURES,
    Cell,
    Figure,
    Overview,
    Row,
    without_folders,
    write_report,
)
from tma_jax.evaluation.sheet import write_sheet
from tma_jax.evaluation.timeline import Sighting, duration_text, span_text, time_text, timelines
from tma_jax.files import relative_path
from tma_jax.linking.tracklets import Tracklets
from tma_jax.linking.transit import transit_curves
from tma_jax.progress import Progress
from tma_jax.wording import counted
from tma_jax.workspace.corrections import audits
from tma_jax.workspace.holdings import Holdings, person_id
from tma_jax.workspace.outputs.captions import Captions, track_terms
from tma_jax.workspace.outputs.portraits import Portraits
from tma_jax.workspace.outputs.review import DOUBTFUL, Person, Review
from tma_jax.workspace.outputs.tables import Change
from tma_jax.workspace.outputs.visits import Stay, Visit, headline, seconds_on_site

_ROUTES_SHOWN = 12
_LEAST_CONTRAST = 2.0  # A transit curve whose peak is not this far above its lowest point is flat.
_GAP_UNITS = {"week": 604_800, "day": 86_400, "hour": 3600, "minute": 60}
Visits = Mapping[int, list[Visit]]


def _shown(held: Holdings) -> list[int]:
    """The IDs that came last, for as long as the report has room for their tracks."""
    latest = sorted(held.members, key=lambda person: -max(held.members[person]))
    tracks = np.cumsum([len(held.members[person]) for person in latest])
    return sorted(latest[: max(int(np.sum(tracks <= MAX_PICTURES)), 1)])


def track_pictures(held: Holdings) -> dict[int, Path]:
    """For each track that the report shows, its clearest frame that is still on disk."""
    portraits = Portraits(held)
    places = sorted(place for person in _shown(held) for place in held.members[person])
    portraits.read(places)
    return {n: held.store.file(image) for n in places for image in portraits.frames(n, 1)}


def write_picture(held: Holdings, pictures: dict[int, Path], path: Path) -> None:
    rows: dict[str, list[Path]] = {}
    for track, file in pictures.items():
        if (person := int(held.ids[track])) not in held.not_people:
            rows.setdefault(person_id(person), []).append(file)
    who = "people" if len(held.tracklets) <= MAX_PICTURES else "people who came last"
    write_sheet(path, rows, f"{who}, one picture per track")


def _stays(visits: Sequence[Visit]) -> list[Stay]:
    return [stay for visit in visits for stay in visit if not np.isnan(stay.start)]


def _time_columns(held: Holdings, visits: Visits) -> dict[str, dict[int, Cell]]:
    """When each person was there. Only times on one clock can be compared, or else deliveries."""
    sightings = [
        Sighting(
            camera=person_id(person),
            start=stay.start,
            end=stay.end,
            delivery=str(stay.delivery),
            caption=f"{stay.camera}, {span_text(*stay[:3])}",
            doubtful=False,
        )
        for person, own in visits.items()
        for stay in _stays(own)
    ]
    first, last, lanes = {}, {}, {}
    axes = timelines(sightings)
    by_delivery = len(axes) != 1 and len({row.delivery for row in held.tracklets}) > 1
    for person, own in visits.items():
        if len(axes) == 1 and (stays := _stays(own)):
            start, end = min(stay.start for stay in stays), max(stay.end for stay in stays)
            first[person] = Cell(time_text(start, stays[0].in_seconds), start)
            last[person] = Cell(time_text(end, stays[0].in_seconds), end)
            lanes[person] = Cell(order=start, marks=axes[0].lanes[person_id(person)])
        elif by_delivery and (came := [stay.delivery for visit in own for stay in visit]):
            first[person] = Cell(held.deliveries[min(came)], min(came))
            last[person] = Cell(held.deliveries[max(came)], max(came))
    return {"First seen": first, "Last seen": last, "When": lanes}


def _table(
    held: Holdings, visits: Visits, review: Review, faces: Mapping[int, Path | None]
) -> tuple[list[str], list[list[Cell]]]:
    """Those who stayed longest come first. A column with nothing to show is left out."""
    people = {n: review.people[n] for n, own in visits.items() if own}
    seconds = {n: time for n in people if (time := seconds_on_site(visits[n])) is not None}
    cameras = {n: sorted({x.camera for visit in visits[n] for x in visit} - {""}) for n in people}
    several = len({camera for own in cameras.values() for camera in own}) > 1
    texts = {
        "Cameras": {n: ", ".join(own) for n, own in cameras.items() if several},
        "Doubt": {n: person.remark for n, person in people.items() if person.remark},
    }
    numbers = {
        "Visits": {n: Cell(str(len(visits[n])), len(visits[n])) for n in people},
        "Time on site": {n: Cell(duration_text(time), time) for n, time in seconds.items()},
        **_time_columns(held, visits),
    }
    numbers = {title: cells for title, cells in numbers.items() if cells}
    texts = {title: cells for title, cells in texts.items() if cells}
    lines = [
        [
            Cell(_title(people[n]), picture=faces[n], search=person_id(n)),
            *(cells.get(n, Cell(order=-1)) for cells in numbers.values()),
            *(Cell(cells.get(n, "")) for cells in texts.values()),
        ]
        for n in sorted(people, key=lambda n: (-seconds.get(n, 0), -len(visits[n])))
    ]
    return ["Person", *numbers, *texts], lines


def _title(person: Person) -> str:
    return " ".join(filter(None, [person.identity, person.name]))


def _gap_text(seconds: float) -> str:
    for unit, length in _GAP_UNITS.items():
        if seconds >= length and not seconds % length:
            return counted(int(seconds // length), unit)
    return "1 second" if seconds == 1 else f"{seconds:g} seconds"


def _sentences(visits: Visits, review: Review, visit_gap: float) -> list[str]:
    doubtful = sum(review.people[n].is_doubtful for n, own in visits.items() if own)
    return [
        f"The count is an estimate. {doubtful} of these {'is' if doubtful == 1 else 'are'} "
        "doubtful, as they may repeat someone or mix two people, and the model can miss others.",
        "To check them, run tma label on this workspace and open People.",
        f"Someone is returning after an absence of over {_gap_text(visit_gap)}, the visit gap.",
    ]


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
        if curve[1].max() > _LEAST_CONTRAST * curve[1].min()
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
    *,
    visit_gap: float,
    videos: Sequence[Path] = (),
) -> None:
    """A table of people, and then each with a picture of each track. It links to the `videos`."""
    found, captions, arrivals = held.identities, Captions(held), collections.defaultdict(list)
    review, people = Review(held), _shown(held)
    portraits = dict(zip(people, Portraits(held).of_people(people), strict=True))
    faces = {person: pictures.get(track) for person, track in portraits.items()}
    for change in changes:
        arrivals[change.identity].append(
            f" {change.camera} track {without_folders(change.track)} was {change.before}."
        )

    def figure(track: int, person: Person) -> Figure:
        status, chance = found.status[track], found.probability[track]
        caption = [f"{chance:.0%}" if status == "match" else status, *captions.of(track)]
        return Figure(pictures.get(track), caption, "doubtful" if track in person.weakest else "")

    def row(person: Person) -> Row:
        tracks, news = captions.in_order(person.tracks), arrivals[person.identity]
        labels = {"doubtful": person.is_doubtful, "changed": news}
        own = [held.tracklets[track] for track in tracks]
        figures = [figure(track, person) for track in tracks]
        if (other := person.duplicate) is not None and other in faces:
            caption = [person.remark, *captions.of(portraits[other])]
            figures.append(Figure(faces[other], caption, "suggested"))
        return Row(
            title=_title(person),
            finding=[person.finding, f" {person.advice}".rstrip(), *news],
            results=[person.status, *(label for label, holds in labels.items() if holds)],
            figures=figures,
            probability=person.probability,
            keys=[person.identity, person.name, *person.aliases, *track_terms(own)],
            timelines=captions.timelines(tracks, person.weakest),
        )

    shown = [person for number, person in review.people.items() if number in faces]
    rows = list(map(row, sorted(shown, key=lambda person: person.urgency)))
    listed = {person: own for person, own in visits.items() if person in faces}
    sentences = _sentences(visits, review, visit_gap)
    if len(listed) < len(visits):
        sentences.append(
            f"Only the {len(listed):,} who came last are shown; the CSV files have all."
        )
    data = f"{held.store.folder.name}: {counted(len(held.tracklets), 'track')}"
    if held.not_people:
        data += f". Not counted as people: {counted(len(held.not_people), 'ID')}."
    least, answers = held.options.min_probability, counted(len(held.answers), "answer")
    about = {
        "Data": data,
        "Model": f"Clustering on {held.feature_name} features, with {answers}",
        "Rule": f"Tracks are linked from a probability of {least:.0%}. Answers outrank links.",
        "Audit": audits.summary(held),
        "Changes": _changes_text(changes),
        "Legend": "One picture per track, with the probability that it belongs to this person. "
        f"Dashed: the least sure of a group, if under {DOUBTFUL:.0%}. Doubtful people come "
        "first. The buttons that are named are those of tma label. Dates are in UTC.",
    }
    folder = path.resolve().parent
    overview = Overview(
        f"About {headline(visits)}",
        sentences,
        {f"Watch {video.name}": relative_path(video.resolve(), folder) for video in videos},
        *_table(held, listed, review, faces),
    )
    write_report(path, "People", about, rows, progress, _transit_plots(held), overview)
