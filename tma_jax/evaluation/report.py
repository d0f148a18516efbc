"""Ranked strips in one self-contained HTML file."""

import base64
import html
import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tma_jax.data.images import thumbnail
from tma_jax.data.samples import Samples
from tma_jax.files import atomic_write
from tma_jax.identity import Decisions

MAX_QUERIES, MAX_CANDIDATES = 500, 20
_HEAD = """<!doctype html><html lang="en"><meta charset="utf-8"><title>Ranked matches</title>
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
body { margin: 16px; font: 15px/1.4 system-ui, sans-serif; }
h2 { margin: 18px 0 4px; font-size: 1em; overflow-wrap: anywhere; }
h2 small { color: #555; font-weight: normal; }
section { display: flex; gap: 6px; overflow-x: auto; }
figure { flex: none; width: 92px; margin: 0; padding: 2px; border: 3px solid #ddd; font-size: 11px;
  overflow-wrap: anywhere; }
img { display: block; width: 100%; height: 170px; object-fit: contain; }
.query { margin-right: 14px; border-color: #1f62c9; }
.right { border-color: #1b7a3d; } .wrong { border-color: #c4392f; }
</style><h1>Ranked matches</h1>"""


class Candidate(NamedTuple):
    sample: int
    score: float
    probability: float  # NaN without calibration

    @property
    def rounded_probability(self) -> float | None:
        return None if math.isnan(self.probability) else float(f"{self.probability:.4g}")


def _figure(samples: Samples, index: int, style: str, text: str) -> str:
    picture = ""
    if samples.paths is not None:
        encoded = base64.b64encode(thumbnail(samples.paths[index], 170)).decode()
        picture = f'<img alt="" src="data:image/jpeg;base64,{encoded}">'
    name = html.escape(samples.names[index])
    return f'<figure class="{style}">{picture}<figcaption>{text}<br>{name}</figcaption></figure>'


def write_report(
    path: Path,
    query: Samples,
    gallery: Samples,
    strips: Sequence[Sequence[Candidate]],
    decisions: Decisions | None,
    remark: str,
) -> None:
    parts = [_HEAD, f"<p>{html.escape(remark)}</p>"]
    if any(query.identities) and any(gallery.identities):
        parts.append("<p>✓ and ✗ go by the identities in the file names or the manifest.</p>")
    if len(strips) > MAX_QUERIES:
        parts.append(f"<p>These are the first {MAX_QUERIES} queries; matches.csv has all.</p>")
    for row, strip in enumerate(strips[:MAX_QUERIES]):
        verdict = f" <small>{decisions.status[row]}</small>" if decisions else ""
        parts.append(f"<h2>{html.escape(query.names[row])}{verdict}</h2><section>")
        parts.append(_figure(query, row, "query", "<b>Query</b>"))
        for candidate in strip[:MAX_CANDIDATES]:
            person, other = query.identities[row], gallery.identities[candidate.sample]
            style, mark = ("right", "✓ ") if person == other else ("wrong", "✗ ")
            style, mark = (style, mark) if person and other else ("", "")
            chance = "" if decisions is None else f"{candidate.probability:.0%} · "
            text = f"<b>{mark}{chance}{candidate.score:.3g}</b>"
            parts.append(_figure(gallery, candidate.sample, style, text))
        parts.append("</section>")
    with atomic_write(path) as stream:
        stream.write("\n".join(parts).encode())
