"""Line plots of results."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tma_jax.files import atomic_write

Curve = tuple[Any, Any]  # x and y
Intervals = Mapping[str, Any]  # each line's (points, 3): the value, and its interval's ends
_MOST_IN_A_LEGEND = 20


def _save(figure: Any, path: Path) -> None:
    with atomic_write(path) as stream:
        figure.savefig(stream, format=path.suffix[1:].lower(), dpi=130)


def plot_curves(
    path: Path, curves: Mapping[str, Curve], *, xlabel: str, ylabel: str, title: str, **axes: Any
) -> None:
    """Writes one line per (x, y) curve. `axes` are further Matplotlib axis properties."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    with rc_context({"text.parse_math": False, "axes.formatter.min_exponent": 9}):
        figure = Figure(figsize=(7.5, 4.6), layout="constrained")
        plot = figure.subplots()
        for index, (label, (x, y)) in enumerate(curves.items()):
            line = "-" if index < 10 else "--"
            plot.plot(x, y, line, marker="o" if len(x) < 20 else None, markersize=4, label=label)
        plot.set(xlabel=xlabel, ylabel=ylabel, title=title, **axes)
        for axis in (plot.xaxis, plot.yaxis):
            if axis.get_scale() == "log":
                axis.set_major_formatter("{x:g}")
                axis.set_minor_formatter("")
        plot.grid(alpha=0.3)
        plot.legend(fontsize="small")
        _save(figure, path)


def plot_intervals(
    path: Path, panels: Mapping[str, Intervals], ticks: Sequence[str], xlabel: str, title: str
) -> None:
    """Panels in two columns, with the same lines over the same ticks."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    with rc_context({"text.parse_math": False, "axes.formatter.useoffset": False}):
        figure = Figure(figsize=(11, 7), layout="constrained")
        plots = figure.subplots(len(panels) // 2, 2, sharex=True)
        for plot, (name, lines) in zip(plots.flat, panels.items(), strict=True):
            # Lines stand a little apart, so that their intervals do not cover each other.
            shifts = np.linspace(-0.15, 0.15, len(lines) + 2)[1:-1]
            for index, (label, points) in enumerate(lines.items()):
                x, y = np.arange(len(ticks)) + shifts[index], points[:, 0]
                margins, style = abs(points[:, 1:].T - y), "o-" if index < 10 else "s--"
                plot.errorbar(x, y, margins, fmt=style, markersize=4, capsize=2, label=label)
            plot.set_ylabel(name)
            plot.grid(alpha=0.3)
        for plot in plots[-1]:
            plot.set_xticks(range(len(ticks)), ticks, rotation=30, ha="right")
            plot.set_xlabel(xlabel)
        handles, labels = plots.flat[0].get_legend_handles_labels()
        if 1 < len(labels) <= _MOST_IN_A_LEGEND:
            figure.legend(handles, labels, loc="outside right center", fontsize="small")
        figure.suptitle(title)
        _save(figure, path)


def small_multiples(curves: Mapping[str, Curve], xlabel: str, ylabel: str) -> bytes:
    """A PNG with a small plot of each curve."""
    from matplotlib.figure import Figure

    columns, stream = min(len(curves), 4), io.BytesIO()
    rows = -(-len(curves) // columns)
    figure = Figure(figsize=(0.6 + 3 * columns, 0.5 + 1.6 * rows), layout="constrained")
    for number, (title, (x, y)) in enumerate(curves.items(), 1):
        plot = figure.add_subplot(rows, columns, number)
        plot.fill_between(x, y, alpha=0.7)
        plot.set_title(title, fontsize="medium", parse_math=False)
    figure.supxlabel(xlabel, fontsize="medium")
    figure.supylabel(ylabel, fontsize="medium")
    figure.savefig(stream, format="png", dpi=100)
    return stream.getvalue()


def plot_cmc(path: Path, curves: Mapping[str, Sequence[float]], title: str) -> None:
    """It ends where every query is matched, which is at the gallery's size at the latest."""
    last = 1 + max(sum(share < 100 for share in cmc[:-1]) for cmc in curves.values())
    lines = {label: (range(1, len(cmc[:last]) + 1), cmc[:last]) for label, cmc in curves.items()}
    ticks = sorted({1, *range(0, last + 1, 1 if last <= 12 else 5)} - {0})
    plot_curves(path, lines, xlabel="Rank", ylabel="Queries matched (%)", title=title, xticks=ticks)


def plot_effort(path: Path, runs: Mapping[str, Sequence[Mapping[str, Any]]], title: str) -> None:
    """Rank-1 against answers, for lists of stages as in results.json."""
    curves = {
        label: ([stage["answers"] for stage in stages], [stage["rank1"] for stage in stages])
        for label, stages in runs.items()
    }
    answers = [count for counts, _ in curves.values() for count in counts]
    scale = "log" if max(answers) > 20 * min(answers) > 0 else "linear"
    plot_curves(path, curves, xlabel="Answers", ylabel="Rank-1 (%)", title=title, xscale=scale)


def plot_bars(path: Path, values: Mapping[str, float], xlabel: str, **axes: Any) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 1.2 + 0.3 * len(values)), layout="constrained")
    plot = figure.subplots()
    plot.bar_label(plot.barh(list(values), list(values.values())), fmt="%.2f", padding=3)
    plot.set(xlabel=xlabel, **axes)
    plot.margins(x=0.12)
    plot.invert_yaxis()
    _save(figure, path)
