"""Rows of pictures in one self-contained HTML file that can be searched, filtered and printed."""

import base64
import collections
import hashlib
import html
import itertools
import json
import math
import urllib.parse
from collections.abc import Mapping, Sequence
from importlib import resources
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from tma_jax.data.images import thumbnail
from tma_jax.evaluation.timeline import Mark, Timeline
from tma_jax.files import atomic_write
from tma_jax.progress import Progress

MAX_PICTURES = 15_000
_PICTURE_PIXELS, _QUALITY = 160, 80


class Figure(NamedTuple):
    file: str | Path | None
    caption: Sequence[str]  # lines, of which the first is bold
    style: str = ""  # query, chosen or doubtful


class Row(NamedTuple):
    title: str
    finding: Sequence[str]  # the parts of a sentence; each keeps its own writing direction
    results: Sequence[str]  # what the filter finds it under
    figures: Sequence[Figure]
    probability: float = math.nan  # what it is sorted by
    keys: Sequence[str] = ()  # besides the title, the searches for which it comes first
    timelines: Sequence[Timeline] = ()


class Cell(NamedTuple):
    text: str = ""
    order: float | None = None  # what it is sorted by, if not by its text
    picture: str | Path | None = None
    marks: Sequence[Mark] = ()  # a lane of a timeline
    search: str = ""  # what a click on it looks for among the rows


class Overview(NamedTuple):
    """The first screen: the answer in words, and a table that can be sorted."""

    headline: str
    sentences: Sequence[str]
    links: Mapping[str, str]  # to files, by their texts; the paths are relative to the report
    columns: Sequence[str]
    lines: Sequence[Sequence[Cell]]


def without_folders(text: str) -> str:
    """A report is made to be sent, so it shows only the last part of an absolute path.

    >>> [without_folders(text) for text in ("/home/ann/a.png", "C:/site/a.png", "gate/a.png")]
    ['a.png', 'a.png', 'gate/a.png']
    """
    path = PureWindowsPath(text)  # It reads both kinds of slash.
    return path.name if path.root and path.name else text


def _text(*parts: str) -> str:
    return "".join(f"<bdi>{html.escape(without_folders(part))}</bdi>" for part in parts)


def _shown(file: str | Path | None, numbers: Mapping[str | Path, int]) -> str:
    return f'<svg><use href="#p{numbers[file]}"/></svg>' if file and file in numbers else ""


def _figure(figure: Figure, numbers: Mapping[str | Path, int]) -> str:
    picture = _shown(figure.file, numbers)
    first, *rest = map(_text, filter(None, figure.caption))
    caption = "\n".join([f"<b>{first}</b>", *rest])
    return f'<figure class="{figure.style}">{picture}<figcaption>{caption}</figcaption></figure>'


def _mark(mark: Mark) -> str:
    place = f"left: {mark.left}%; width: {mark.width}%"
    style = "doubtful" if mark.doubtful else ""
    return f'<i class="{style}" style="{place}" title="{html.escape(mark.caption)}"></i>'


def _lane(marks: Sequence[Mark]) -> str:
    return f'<div class="lane">{"".join(map(_mark, marks))}</div>' if marks else ""


def _timeline(timeline: Timeline) -> str:
    lanes = "".join(_text(camera) + _lane(marks) for camera, marks in timeline.lanes.items())
    ends = _text(timeline.start, timeline.end)
    return f'<div class="timeline">{lanes}<div class="ends">{ends}</div></div>'


def _cell(cell: Cell, numbers: Mapping[str | Path, int]) -> str:
    content = _shown(cell.picture, numbers) + _text(cell.text) + _lane(cell.marks)
    if cell.search:
        content = f'<a href="#rows" data-search="{html.escape(cell.search)}">{content}</a>'
    order = "" if cell.order is None else f' data-order="{cell.order:.15g}"'
    return f"<td{order}>{content}</td>"


def _overview(overview: Overview, numbers: Mapping[str | Path, int]) -> str:
    links = "".join(
        f' <a href="{urllib.parse.quote(path, errors="surrogateescape")}">{_text(text)}</a>'
        for text, path in overview.links.items()
    )
    words = (
        f"<h2>{_text(overview.headline)}</h2><p>{_text(' '.join(overview.sentences))}{links}</p>"
    )
    if not overview.lines:
        return f"<header>{words}</header>"
    head = "".join(f"<th><button>{_text(column)}</button></th>" for column in overview.columns)
    body = "\n".join(
        f"<tr>{''.join(_cell(cell, numbers) for cell in line)}</tr>" for line in overview.lines
    )
    table = f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
    return f'<header>{words}<div class="table">{table}</div></header>'


def _section(row: Row, numbers: Mapping[str | Path, int]) -> str:
    keys = json.dumps([without_folders(key) for key in (row.title, *row.keys) if key])
    figures = "".join(_figure(figure, numbers) for figure in row.figures)
    return (
        f'<section data-results="{",".join(row.results)}" data-keys="{html.escape(keys)}" '
        f'data-probability="{row.probability:.6g}"><h2>{_text(row.title)}</h2>'
        f'<p>{_text(*row.finding)}</p><div class="figures">{figures}</div>'
        f"{''.join(map(_timeline, row.timelines))}</section>"
    )


def _picture(number: int, file: str | Path) -> str:
    encoded = base64.b64encode(thumbnail(file, _PICTURE_PIXELS, _QUALITY)).decode()
    source = f"data:image/jpeg;base64,{encoded}"
    return f'<symbol id="p{number}"><image width="100%" height="100%" href="{source}"/></symbol>'


def _head(title: str, script: str) -> str:
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; "
    policy += f"script-src 'sha256-{digest}'"
    return f"""<!doctype html><html lang="en"><meta charset="utf-8"><title>{title}</title>
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<style>{_static("report.css")}</style><h1>{title}</h1>"""


def _static(name: str) -> str:
    return resources.files(__package__).joinpath("static", name).read_text(encoding="utf-8")


def _controls(rows: Sequence[Row]) -> str:
    counts = collections.Counter(result for row in rows for result in row.results)
    options = (
        f'<option value="{name}">{name} ({count})</option>' for name, count in counts.items()
    )
    hidden = "hidden" if all(math.isnan(row.probability) for row in rows) else ""
    return f"""<div id="rows"></div><form>
<input type="search" name="search" placeholder="Search by name" aria-label="Search">
<select name="result" aria-label="Result"><option value="">All results</option>{"".join(options)}
</select><select name="order" aria-label="Order" {hidden}>
<option value="0">Original order</option><option value="-1">Highest probability first</option>
<option value="1">Lowest probability first</option></select><output name="count"></output></form>"""


def write_report(
    path: Path,
    title: str,
    about: Mapping[str, str],
    rows: Sequence[Row],
    progress: Progress,
    plots: Mapping[str, bytes] | None = None,
    overview: Overview | None = None,
) -> None:
    """The `overview`, `about` and the PNG `plots`, by their captions, head the page.

    Each file's picture is embedded once, however often it is shown.
    """
    script, shown = _static("report.js"), []
    in_table = (cell.picture for line in overview.lines for cell in line) if overview else ()
    numbers: dict[str | Path, int] = {}
    for file in itertools.islice(filter(None, in_table), MAX_PICTURES):
        numbers.setdefault(file, len(numbers))
    for row in itertools.takewhile(lambda _: len(numbers) < MAX_PICTURES, rows):
        shown.append(row)
        for file in filter(None, (figure.file for figure in row.figures)):
            numbers.setdefault(file, len(numbers))
    facts = "".join(f"<dt>{term}</dt><dd>{_text(text)}</dd>" for term, text in about.items())
    parts = [_head(title, script), _overview(overview, numbers) if overview else ""]
    parts.append(f"<dl>{facts}</dl>")
    for caption, png in (plots or {}).items():
        source = f"data:image/png;base64,{base64.b64encode(png).decode()}"
        parts.append(f'<p>{_text(caption)}</p><img class="plot" alt="" src="{source}">')
    if len(shown) < len(rows):
        parts.append(
            f'<p class="cut">These are the first {len(shown):,} of {len(rows):,} rows, as a report '
            f"holds about {MAX_PICTURES:,} pictures. The CSV files beside it have all.</p>"
        )
    pictures = (_picture(numbers[file], file) for file in progress(numbers, "Writing the report"))
    parts += [_controls(shown), "<svg>", *pictures, "</svg>"]
    parts += [_section(row, numbers) for row in shown]
    parts.append(f'<button id="more" hidden></button><script>{script}</script>')
    with atomic_write(path) as stream:
        stream.write("\n".join(parts).encode())
