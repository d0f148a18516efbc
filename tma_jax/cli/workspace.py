"""Works on a workspace without the page.

tma workspace status
tma workspace questions --out FILE    pairs to answer, as CSV; also takes --data
tma workspace import --answers FILE   adds answers and fits a model; also takes --data
tma workspace audit --out FILE        about 60 sampled pairs; without --out, the audit's result
tma workspace export --out DIR        identities.csv and answers.csv
tma workspace rollback --model N      makes an earlier model the current one
tma workspace name --person ID --name NAME
tma workspace erase --person ID       forgets a person, with all tracks of that ID
"""

from typing import Any

from absl import flags

from tma_jax.cli import options, workspaces
from tma_jax.cli.status import print_status
from tma_jax.errors import InputError, require_choice
from tma_jax.workspace import Workspace
from tma_jax.workspace.corrections import audits

TAKES_WORDS = True


def define_flags(values: flags.FlagValues) -> None:
    options.require(values, "workspace", "The workspace's folder.")
    options.define(values, "out", str, "Where questions or an export go.")
    options.define(
        values, "count", 100, "How many questions to write. An audit has 60 unless this is set."
    )
    options.define(values, "answers", str, "A CSV file with the columns first, second and answer.")
    options.define(values, "model", int, "The number of the model to go back to.")
    options.define(values, "person", str, "An ID, an earlier ID, a name, or an image's name.")
    options.define(values, "name", str, "The name to give that person.")
    workspaces.define_intake(values)


def _needed(values: flags.FlagValues, name: str) -> Any:
    if values[name].value is None:
        raise InputError(f"This needs --{name}. {values[name].help}")
    return values[name].value


def _questions(workspace: Workspace, values: flags.FlagValues) -> None:
    count = workspace.write_questions(_needed(values, "out"), values.count)
    print(f"Wrote {count} questions to {values.out}" if count else "Nothing more is worth asking.")


def _audit(workspace: Workspace, values: flags.FlagValues) -> None:
    count = values.count if values["count"].present else audits.QUESTIONS
    if values.out and (written := workspace.write_audit(values.out, count)):
        print(f"Wrote {written} questions to {values.out}; answer all, and import the file.")
    else:
        print(audits.summary(workspace.holdings()))


def _import(workspace: Workspace, values: flags.FlagValues) -> None:
    new, known, blank = workspace.import_answers(_needed(values, "answers"))
    print(
        f"Imported {new} new answers; {known} were already known, and {blank} are blank", flush=True
    )
    workspace.link()
    if workspace.holdings().book.audit:
        print(audits.summary(workspace.holdings()), flush=True)
    workspaces.print_model(workspace)


def _rollback(workspace: Workspace, values: flags.FlagValues) -> None:
    workspace.roll_back(_needed(values, "model"))
    print(f"Current model: {workspace.model_file}")


def _name(workspace: Workspace, values: flags.FlagValues) -> None:
    person = workspace.name(_needed(values, "person"), _needed(values, "name"))
    print(f"{values.person} is now {values.name}, with the ID {person}")


def _erase(workspace: Workspace, values: flags.FlagValues) -> None:
    erased = workspace.erase(_needed(values, "person"))
    print(f"Erased {values.person}", *erased.report, sep="\n")


_WRITING = {
    "questions": _questions,
    "audit": _audit,
    "import": _import,
    "rollback": _rollback,
    "name": _name,
    "erase": _erase,
}


def run(values: flags.FlagValues, *words: str) -> None:
    action = " ".join(words) or "status"
    require_choice("action", action, ["status", "export", *_WRITING])
    if action == "status":
        print_status(values.workspace)
    elif action == "export":
        workspaces.existing(values).export(_needed(values, "out"))
        print(f"Wrote identities.csv and answers.csv to {values.out}")
    else:
        _WRITING[action](workspaces.with_data(values, create=action == "questions"), values)
