"""Ranks the gallery for each query. Writes matches.csv, decisions.csv and report.html."""

from pathlib import Path

import numpy as np
from absl import flags

from tma_jax.benchmark.scoring import gallery_scores, same_samples
from tma_jax.cli import models, options
from tma_jax.cli.guarding import require_free_outputs
from tma_jax.cli.people_search import rank_people
from tma_jax.data.samples import Samples, codes
from tma_jax.errors import InputError, require_positive
from tma_jax.evaluation.matches import (
    LEGEND,
    TICKS,
    Candidate,
    Matches,
    report_rows,
    write_decisions,
    write_matches,
)
from tma_jax.evaluation.report import write_report
from tma_jax.evaluation.scores import top_candidates
from tma_jax.files import written_together
from tma_jax.identity import decide
from tma_jax.identity.decision import ABSENT, MATCH
from tma_jax.learners.matcher import Matcher
from tma_jax.progress import progress_bar
from tma_jax.workspace.outputs.search_report import FILES


def define_flags(values: flags.FlagValues) -> None:
    text = "A model file, or a workspace for its current model. A workspace gallery needs none."
    options.define(values, "model", str, text)
    models.define_query_and_gallery(values, "A workspace's people, or samples in any data form.")
    options.require(values, "out", "The folder for the results.")
    options.define(values, "top", 10, "Candidates to list for each query.")
    text = "You state that the queries are different people, so they are decided jointly."
    options.define(values, "one_to_one", False, text)
    text = "Make the column `decision` a test of each pair, which this share of impostors passes."
    options.define(values, "false_match_rate", float, text)


def _gallery_people(gallery: Samples) -> np.ndarray:
    """A number for each identity, and else for each track."""
    known = codes(gallery.identities)
    return np.where(known >= 0, known, len(gallery) + gallery.track_numbers())


def _last_part(path: str) -> str:
    """The report is made to be sent, so it names none of this machine's folders."""
    return Path(path).resolve().name


def _about(
    values: flags.FlagValues, matcher: Matcher, matches: Matches, remark: str
) -> dict[str, str]:
    features = (matcher.features or "ready-made").split()[0]
    rule = (
        "Queries are decided jointly, as different people."
        if values.one_to_one
        else "Each query is decided by itself."
    )
    rule += f" A match takes a probability of {MATCH:.0%}, and absence {ABSENT:.0%}."
    return {
        "Model": f"{_last_part(values.model)}: {matcher.method} on {features} features",
        "Queries": f"{_last_part(values.query)}: {matches.query.summary()}",
        "Gallery": f"{_last_part(values.gallery)}: {matches.gallery.summary()}",
        "Rule": rule if matches.decisions else "By score alone; higher is more alike.",
        "Result": remark,
        "Legend": f"The best {values.top} are shown. {LEGEND} {TICKS * matches.has_truth}",
    }


def run(values: flags.FlagValues) -> None:
    require_positive(top=values.top, false_match_rate=values.false_match_rate)
    if Path(values.gallery, "workspace.sqlite").is_file():
        return rank_people(values)
    if not values.model:
        raise InputError("--model is required, unless --gallery is a workspace.")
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
    require_free_outputs(values, *(Path(values.out, name) for name in FILES))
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
    passing = []
    if decisions:
        passing = np.where(decisions.status == "match", decisions.candidate, -1).tolist()
        counts = [np.sum(decisions.status == status) for status in ("match", "unsure", "absent")]
        remark = "Queries: {} match, {} unsure, {} absent.".format(*counts)
        if threshold is not None:
            passing = [s[0].sample if s and s[0].score > threshold else -1 for s in strips]
            remark += f" A pair passes above {threshold:.4g}, for a false-match rate of {rate:.2g}."
    matches = Matches(query, gallery, strips, decisions, passing)
    with written_together(folder, *FILES) as staging:
        write_matches(staging / "matches.csv", matches)
        if decisions:
            write_decisions(staging / "decisions.csv", matches)
        about = _about(values, matcher, matches, remark)
        write_report(
            staging / "report.html", "Ranked matches", about, report_rows(matches), progress_bar
        )
    print(remark)
    print(f"Wrote matches.csv{', decisions.csv' * bool(decisions)} and report.html to {folder}")
