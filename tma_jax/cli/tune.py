"""Trains the network on a workspace's tracks, links and answers, and keeps it if it is better.

Ctrl-C stops it, and the same command carries on.
"""

from absl import flags

from tma_jax.cli import options, training_flags, workspaces
from tma_jax.evaluation.plots import plot_bars
from tma_jax.tuning.validation import MIN_PEOPLE


def define_flags(values: flags.FlagValues) -> None:
    options.require(values, "workspace", "A workspace that `tma identify` or `tma label` made.")
    training_flags.define_tuning(values, prefix="")


def run(values: flags.FlagValues) -> None:
    settings, workspace = training_flags.tuning_from(values, prefix=""), workspaces.existing(values)
    assert settings
    workspaces.print_holdings(workspace)
    try:
        tuned = workspace.tune(settings)
    except KeyboardInterrupt:
        options.note("Stopped. The model is unchanged, and the same command carries on.")
        raise
    if tuned.steps:
        print(
            f"Tuning took {(tuned.seconds + tuned.first_pass_seconds) / 60:.1f} minutes "
            f"({tuned.steps} steps), of which {tuned.first_pass_seconds / 60:.1f} went to the "
            "first pass over the images."
        )
    print(tuned.verdict, flush=True)
    if tuned.verdict.people >= MIN_PEOPLE:
        scores = {"Old model": tuned.verdict.before, "Tuned model": tuned.verdict.after}
        plot_bars(workspace.folder / "tuning.png", scores, "Score on held-out people (mAP, %)")
        print(f"Wrote {workspace.folder / 'tuning.png'}")
    if tuned.verdict.better:
        before = workspace.holdings().book.model
        workspaces.print_model(workspace)
        print("Run `tma identify` for the IDs that follow.")
        if before:
            print(f"`tma workspace rollback --model {before}` undoes it.")
