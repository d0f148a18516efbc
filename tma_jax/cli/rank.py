"""Ranks the gallery for each query. Writes matches.csv, decisions.csv and report.html."""

from pathlib import Path

import numpy as np
from absl import flags

from tma_jax.benchmark.scoring import gallery_scores, same_samples
from tma_jax.cli import models, options
from tma_jax.data.samples import Samples, codes, text_column
from tma_jax.data.tables import write_table
from tma_jax.errors import InputError, require_positive
from tma_jax.evaluation.report import Candidate, write_report
from tma_jax.evaluation.scores import top_candidates
from tma_jax.identity import Decisions, decide


def define_flags(values: flags.FlagValues) -> None:
    models.define_query_and_gallery(values)
    options.require(values, "out", "The folder for the results.")
    options.define(values, "top", 10, "Candidates to list for each query.")
    text = "You state that the queries are different people, so they are decided jointly."
    options.define(values, "one_to_one", False, text)
    text = "Make the column `decision` a test of each pair, which this share of strangers passes."
    options.define(values, "false_match_rate", float, text)


def _gallery_people(gallery: Samples) -> np.ndarray:
    """A number for each identity, and else for each track."""
    known = codes(gallery.identities)
    return np.where(known >= 0, known, len(gallery) + gallery.track_numbers())


def _write_decisions(
    path: Path, query: Samples, gallery: Samples, decisions: Decisions, passing: list[int]
) -> None:
    tracks, rows = text_column(gallery.tracks, len(gallery), "track"), []
    for name, passed, status, sample, chance in zip(
        query.names, passing, *decisions[:3], strict=True
    ):
        likeliest = gallery.names[sample] if sample >= 0 else ""
        track = tracks[sample] and f"{gallery.cameras[sample]}/{tracks[sample]}"
        who = "" if status == "absent" else gallery.identities[sample] or track or likeliest
        decision = (
            ("match", gallery.names[passed]) if passed >= 0 else ("no match in the gallery", "")
        )
        rows.append([name, *decision, status, who, round(float(chance), 4), likeliest])
    header = ["query", "decision", "candidate", "status", "identity", "probability", "likeliest"]
    write_table(path, header, rows)


def run(values: flags.FlagValues) -> None:
    require_positive(top=values.top, false_match_rate=values.false_match_rate)
    matcher, rate = models.read_model(values), values.false_match_rate
    remark = "This model has no calibration, so it gives no probabilities and no decisions."
    if (rate or values.one_to_one) and not matcher.calibration:
        raise InputError(remark)
    threshold = matcher.calibration.threshold(rate) if matcher.calibration and rate else None
    (query, queries), (gallery, candidates) = (
        models.read_for(matcher, values, name) for name in ("query", "gallery")
    )
    if values.one_to_one and len(np.unique(query.track_numbers())) < len(query):
        raise InputError("--one_to_one does not hold: some queries are frames of one track.")
    folder, itself = options.output_folder(values), same_samples(query, gallery)
    scores = gallery_scores(matcher, queries, candidates, reranked=False)
    decisions = matcher.calibration and decide(
        scores,
        matcher.calibration,
        _gallery_people(gallery),
        one_to_one=values.one_to_one,
        itself=itself,
    )
    columns, best = (part.tolist() for part in top_candidates(scores, values.top + 1))
    strips = [
        [
            Candidate(
                sample, score, decisions.others[row].get(sample, 0.0) if decisions else np.nan
            )
            for sample, score in zip(columns[row], best[row], strict=True)
            if sample != itself[row]
        ][: values.top]
        for row in range(len(query))
    ]
    rows = (
        [name, rank, gallery.names[c.sample], round(c.score, 6), c.rounded_probability]
        for name, strip in zip(query.names, strips, strict=True)
        for rank, c in enumerate(strip, 1)
    )
    write_table(
        folder / "matches.csv", ["query", "rank", "candidate", "score", "probability"], rows
    )
    Path(folder, "decisions.csv").unlink(missing_ok=True)
    if decisions:
        passing = np.where(decisions.status == "match", decisions.candidate, -1).tolist()
        counts = [np.sum(decisions.status == status) for status in ("match", "unsure", "absent")]
        remark = "Queries: {} match, {} unsure, {} absent.".format(*counts)
        if threshold is not None:
            passing = [s[0].sample if s and s[0].score > threshold else -1 for s in strips]
            remark += f" A pair passes above {threshold:.4g}, for a false-match rate of {rate:.2g}."
        _write_decisions(folder / "decisions.csv", query, gallery, decisions, passing)
    write_report(
        folder / "report.html", query.spelled_like(gallery), gallery, strips, decisions, remark
    )
    print(remark)
    print(f"Wrote matches.csv{', decisions.csv' * bool(decisions)} and report.html to {folder}")
