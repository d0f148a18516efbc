"""Prints the stages of a benchmark, or the cells of a grid."""

from typing import Any

from tma_jax.benchmark.results import setting_text


def print_stages(stages: list[dict[str, Any]]) -> None:
    print("stage  rank-1  rank-10  rank-20    mAP    answers  labelled")
    for number, s in enumerate(stages, 1):
        print(
            f"{number:5}  {s['rank1']:6.2f}  {s['rank10']:7.2f}  {s['rank20']:7.2f}  "
            f"{s['map']:5.2f}  {s['answers']:9.0f}  {s['labelled_percent']:7.2f}%"
        )
    for s in (stage for stage in stages if "tuned_kept" in stage):
        print(
            f"Tuned for {s['tuning_seconds'] / 60:.1f} minutes ({s['tuning_steps']:.0f} steps), "
            f"after a first pass of {s['first_pass_seconds'] / 60:.1f}. Held-out people scored "
            f"{s['held_out_before']:.1f} before and {s['held_out_after']:.1f} after; "
            f"{s['tuned_kept']:.0%} of the trials kept the tuned model."
        )
    for s in (stage for stage in stages if "f1" in stage):
        print(
            f"After {s['answers']:.0f} answers: {s['ids']:.0f} IDs for {s['tracks']:.0f} tracks of "
            f"{s['people']:.0f} people; pairwise precision {s['precision']:.3f}, recall "
            f"{s['recall']:.3f}, F1 {s['f1']:.3f}"
        )


def print_cells(cells: list[dict[str, Any]]) -> None:
    """The last stage of each, and its paired difference from the first with the 95% interval."""
    names = list(cells[0]["settings"])
    rows = [names] + [[setting_text(cell["settings"][name]) for name in names] for cell in cells]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    heading, *labels = ("  ".join(map(str.ljust, row, widths)) for row in rows)
    print(f"{heading}  rank-1    mAP    answers  rank-1 less the first [95% interval]")
    for label, cell in zip(labels, cells, strict=True):
        if "error" in cell:
            print(f"{label}  {cell['error']}")
            continue
        last, (difference, low, high) = cell["stages"][-1], cell["difference"].values()
        print(
            f"{label}  {last['rank1']:6.2f}  {last['map']:5.2f}  {last['answers']:9.0f}  "
            f"{difference:+6.2f} [{low:+.2f}, {high:+.2f}]"
        )
