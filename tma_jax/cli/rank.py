"""Ranks the gallery for each query. Writes matches.csv, decisions.csv and report.html."""

from pathlib import Path

import numpy as np
from absl import flags

from tma_jax.benchmark.scoring import gallery_scores, same_samples
from tma_jax.cli import models, options
from tma_jax.data.tables import write_table
from tma_jax.errors import InputError, require_positive
from tma_jax.evaluation.report import Candidate, write_report
from tma_jax.evaluation.scores import top_candidates

_USUAL_RATE = 0.001


def define_flags(values: flags.FlagValues) -> None:
    models.define_query_and_gallery(values)
    options.require(values, "out", "The folder for the results.")
    options.define(values, "top", 10, "Candidates to list for each query.")
    text = f"The share of non-matching pairs that may pass the threshold. Unset: {_USUAL_RATE}."
    options.define(values, "false_match_rate", float, text)


def run(values: flags.FlagValues) -> None:
    require_positive(top=values.top, false_match_rate=values.false_match_rate)
    matcher, threshold = models.read_model(values), None
    remark = "This model has no calibration, so it gives no probabilities and no threshold."
    if calibration := matcher.calibration:
        rate = values.false_match_rate or max(_USUAL_RATE, calibration.false_match_rates[0])
        threshold = calibration.threshold(rate)
        remark = f"A match scores above {threshold:.4g}, for a false-match rate of {rate:.2g}."
    elif values.false_match_rate:
        raise InputError(remark)
    (query, queries), (gallery, candidates) = (
        models.read_for(matcher, values, name) for name in ("query", "gallery")
    )
    folder = options.output_folder(values)
    scores = gallery_scores(matcher, queries, candidates, reranked=False)
    columns, best = top_candidates(scores, values.top + 1)
    chances = calibration.probability(best, len(gallery)) if calibration else best * np.nan
    itself = same_samples(query, gallery)
    strips = [
        [Candidate(*entry) for entry in zip(*row, strict=True) if entry[0] != own][: values.top]
        for own, *row in zip(itself, columns.tolist(), best.tolist(), chances.tolist(), strict=True)
    ]
    rows = (
        [name, rank, gallery.names[c.sample], round(c.score, 6), c.rounded_probability]
        for name, strip in zip(query.names, strips, strict=True)
        for rank, c in enumerate(strip, 1)
    )
    write_table(
        folder / "matches.csv", ["query", "rank", "candidate", "score", "probability"], rows
    )
    decisions = Path(folder, "decisions.csv")
    decisions.unlink(missing_ok=True)
    if threshold is not None:
        found = [gallery.names[s[0].sample] if s and s[0].score > threshold else "" for s in strips]
        words = ["match" if name else "no match in the gallery" for name in found]
        table = zip(query.names, words, found, strict=True)
        write_table(decisions, ["query", "decision", "candidate"], table)
        remark += f" {found.count('')} of {len(query)} queries have no match in the gallery."
    write_report(
        folder / "report.html", query.spelled_like(gallery), gallery, strips, threshold, remark
    )
    print(remark)
    print(f"Wrote matches.csv and report.html to {folder}")
