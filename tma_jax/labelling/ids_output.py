"""What `tma identify` writes: the table of ids, a picture, a report and the tracker's files."""

import collections
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tma_jax.data.boxes import BOXES_FILE, Boxes, read_boxes, write_boxes
from tma_jax.data.tables import write_table
from tma_jax.data.tracks import frames_in_order
from tma_jax.evaluation.report import Figure, Row, write_report
from tma_jax.evaluation.sheet import write_sheet
from tma_jax.identity import Identities
from tma_jax.identity.linking import CAUTIOUS
from tma_jax.labelling.directory import doubtful_first, grouped, person_id
from tma_jax.labelling.options import feature_name
from tma_jax.progress import Progress
from tma_jax.storage.workspace import Image, Workspace

_COLUMNS = "camera track identity status probability name aliases delivery start end"
_DOUBTFUL = 0.8
_FINDINGS = {
    "confirmed": "Confirmed by answers or by a name.",
    "match": "Linked by the model. The least sure link has a probability of {least:.0%}.",
    "unsure": "Alone, but with a likely match, at a probability of {rest:.0%}.",
    "new": "Alone, with no likely match.",
}


def write_ids(workspace: Workspace, images: list[Image], found: Identities, path: Path) -> None:
    """A row for each track, and for each part of one that was cut."""
    deliveries, handed_out = workspace.deliveries(), workspace.ids_handed_out()
    about = {
        person: [
            max(i.identity for i in members),
            " ".join(person_id(i) for i in members[1:] if i.id in handed_out),
        ]
        for person, members in grouped(images, found.identity).items()
    }
    rows = []
    for place, (first, *rest) in grouped(images, found.track).items():
        person, chance = found.identity[place], round(float(found.probability[place]), 3)
        times = [None if i.time is None else f"{i.time:.15g}" for i in (first, [first, *rest][-1])]
        labels = [first.camera, first.track or first.name, person_id(images[person])]
        rows.append(
            [
                *labels,
                found.status[place],
                chance,
                *about[person],
                deliveries[first.delivery].name,
                *times,
            ]
        )
    write_table(path, _COLUMNS.split(), rows)


def write_all(
    workspace: Workspace,
    images: list[Image],
    found: Identities,
    hidden: Sequence[int],
    table: Path,
    progress: Progress,
) -> list[Path]:
    """The table, with the picture and the report beside it."""
    picture, report = table.with_suffix(".png"), table.with_suffix(".html")
    write_ids(workspace, images, found, table)
    write_picture(workspace, images, found, hidden, picture)
    write_people_report(workspace, images, found, hidden, report, progress)
    return [table, picture, report]


def write_picture(
    workspace: Workspace, images: list[Image], found: Identities, hidden: Sequence[int], path: Path
) -> None:
    middles = [frames[len(frames) // 2] for frames in frames_in_order(found.track, found.track)]
    shown = np.setdiff1d(middles, hidden).astype(int)
    rows = grouped([images[place] for place in shown], found.identity[shown])
    write_sheet(
        path,
        {person_id(images[p]): list(map(workspace.file, row)) for p, row in rows.items()},
        "people, one picture a track",
    )


def write_tracker_files(
    workspace: Workspace, images: list[Image], found: Identities, data: Path, out: Path
) -> list[Path]:
    """For each camera that `tma crops` made in `data`: its MOT text, with our ids as tracks."""
    by_folder, written = collections.defaultdict(list), []
    for place, image in enumerate(images):
        by_folder[image.delivery, workspace.file(image).parent].append(place)
    ids = np.array([image.id for image in images])
    for file in sorted(data.glob(f"*/{BOXES_FILE}")):
        boxes, camera = read_boxes(file), file.parent.resolve()
        nearest = np.full(len(boxes.frames), -1)  # of the track's stored frames, in time
        latest = max(
            (delivery for delivery, folder in by_folder if folder.parent == camera), default=-1
        )
        for track in np.unique(boxes.tracks).tolist():
            if places := by_folder.get((latest, camera / str(track))):
                rows = boxes.tracks == track
                times = np.array([images[p].time for p in places], float)
                nearest[rows] = np.array(places)[
                    np.abs(boxes.frames[rows, None] - times).argmin(axis=1)
                ]
        rows = np.flatnonzero(nearest >= 0)
        numbers = ids[found.identity[nearest[rows]]]
        # Near a cut, two boxes of one frame can get one id. Each then keeps its own track's.
        _, cell, counts = np.unique(
            np.c_[boxes.frames[rows], numbers], axis=0, return_inverse=True, return_counts=True
        )
        numbers = np.where(counts[cell] > 1, ids[found.track[nearest[rows]]], numbers)
        written.append(out.with_name(f"{out.stem}.{file.parent.name}.txt"))
        rest = [boxes.rest[row] for row in rows]
        write_boxes(written[-1], Boxes(boxes.frames[rows], numbers, boxes.places[rows], rest, rows))
    return written


def write_people_report(
    workspace: Workspace,
    images: list[Image],
    found: Identities,
    hidden: Sequence[int],
    path: Path,
    progress: Progress,
) -> None:
    """Each person with a picture of each track, and the doubtful ones first."""
    shown = np.setdiff1d(np.arange(len(images)), hidden)
    frames = grouped([images[place] for place in shown], found.track[shown])
    names = {found.identity[n]: image.identity for n, image in enumerate(images) if image.identity}

    def figure(track: int) -> Figure:
        own, first, chance = frames.get(track), images[track], found.probability[track]
        sureness = f"{chance:.0%}" if found.status[track] == "match" else found.status[track]
        caption = [sureness, first.camera, f"track {first.track}" if first.track else first.name]
        file = workspace.file(own[len(own) // 2]) if own else None
        return Figure(file, caption, "doubtful" if chance < _DOUBTFUL else "")

    def row(person: int, tracks: list[int]) -> Row:
        weakest = tracks[np.argmin(found.probability[tracks])]
        status, least = found.status[weakest], found.probability[weakest]
        title = " ".join(filter(None, [person_id(images[person]), names.get(person)]))
        finding = _FINDINGS[status].format(least=least, rest=1 - least)
        results = [status, *["doubtful"] * int(least < _DOUBTFUL)]
        return Row(title, [finding], results, list(map(figure, tracks)))

    rows = [row(*person) for person in doubtful_first(found).items()]
    about = {
        "Data": f"{workspace.folder.name}: {len(set(found.track))} tracks, {len(rows)} people",
        "Model": f"Self-linking on {feature_name(workspace)} features, with "
        f"{len(workspace.answers())} answers",
        "Rule": f"Tracks are linked from a probability of {CAUTIOUS:.0%}. Answers outrank links.",
        "Legend": "One picture a track, with the probability that it belongs to this person. "
        f"Dashed: under {_DOUBTFUL:.0%}. The least sure people come first.",
    }
    write_report(path, "People", about, rows, progress)
