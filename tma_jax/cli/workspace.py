"""Works on a workspace without the page.

tma workspace status
tma workspace questions --out FILE    pairs to answer, as CSV; also takes --data
tma workspace import --answers FILE   adds answers and fits a model; also takes --data
tma workspace audit --out FILE        about 60 sampled pairs; without --out, the audit's result
tma workspace export --out DIR        identities.csv and answers.csv
tma workspace backup --out DIR        a consistent copy, also while cameras run
tma workspace rollback --model N      makes an earlier model the current one
tma workspace name --person ID --name NAME
tma workspace merge --person ID --other ID      one person; --leave_out drops clashing tracks
tma workspace separate --person ID --other ID   two people
tma workspace split --person ID --tracks A,B    these tracks show someone else
tma workspace confirm --person ID     all its tracks show one person
tma workspace dismiss --person ID     not a person, so it is not counted
tma workspace history                 the edits so far
tma workspace undo --edit N           by default, the latest
tma workspace erase --person ID       forgets a person, with all tracks of that ID
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from absl import flags

from tma_jax.cli import options, workspaces
from tma_jax.cli.status import print_status
from tma_jax.data.samples import normal_name
from tma_jax.errors import InputError, require_choice
from tma_jax.workspace import Workspace
from tma_jax.workspace.corrections import audits
from tma_jax.workspace.corrections.edits import find_person
from tma_jax.workspace.corrections.history import Edit
from tma_jax.workspace.holdings import track_key
from tma_jax.workspace.outputs.writing import next_command

TAKES_WORDS = True
_EDITS = ("merge", "separate", "split", "confirm", "dismiss")


def define_flags(values: flags.FlagValues) -> None:
    options.require(values, "workspace", "The workspace's folder.")
    options.define(values, "out", str, "Where questions, an export or a backup go.")
    options.define(
        values, "count", 100, "How many questions to write. An audit has 60 unless this is set."
    )
    options.define(values, "answers", str, "A CSV file with the columns first, second and answer.")
    options.define(values, "model", int, "The number of the model to go back to.")
    correction = functools.partial(options.define, values, group="Corrections")
    correction("person", str, "An ID, an earlier ID, a name, or an image's name.")
    correction("name", str, "The name to give that person. A blank one removes it.")
    correction("other", str, "A second person, given like --person.")
    correction("leave_out", False, "Merge without the tracks that clash.")
    text = "That person's tracks, with commas between them: TRACK, CAMERA/TRACK or an image's name."
    correction("tracks", str, text)
    correction("edit", int, "The number of the edit to undo.")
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
    if not _needed(values, "name").strip():
        workspace.remove_name(_needed(values, "person"))
        print(f"{values.person} now has no name")
    else:
        person = workspace.name(_needed(values, "person"), values.name)
        print(f"{values.person} is now {values.name}, with the ID {person}")


def _tracks(workspace: Workspace, person: str, names: str) -> list[int]:
    """A name stands for all the parts of a track that the person has."""
    with (store := workspace.holdings().store).reading() as records:
        images = records.images(records.tracklets_of([find_person(records, person)]))
    found = []
    for name in (normal_name(name) for name in names.split(",")):
        own = [x for x in images if name and name in (x.track, f"{x.camera}/{x.track}", x.name)]
        if len(set(map(track_key, own))) != 1:
            raise InputError(
                f"{person} has {'several tracks' if own else 'no track'} named {name!r} in "
                f"{store.folder}. Give CAMERA/TRACK, or an image's name."
            )
        found += [image.tracklet for image in own]
    return found


def _edit(action: str, workspace: Workspace, values: flags.FlagValues) -> None:
    person, before = _needed(values, "person"), len(workspace.history())
    if action == "merge":
        workspace.merge(person, _needed(values, "other"), leave_out=values.leave_out)
    elif action == "separate":
        workspace.separate(person, _needed(values, "other"))
    elif action == "split":
        workspace.split(_tracks(workspace, person, _needed(values, "tracks")))
    else:
        getattr(workspace, action)(person)
    _print_edits(workspace.history()[before:], "Nothing has changed.")
    _print_next_command(workspace)


def _print_next_command(workspace: Workspace) -> None:
    if (held := workspace.holdings()).book.last_table:
        print(f"To bring the outputs up to date: {next_command(held)}")


def _print_edits(edits: Sequence[Edit], if_none: str) -> None:
    for number, date, description, undone in edits:
        print(f"Edit {number}, {date} UTC{', undone' if undone else ''}: {description}")
    if not edits:
        print(if_none)


def _undo(workspace: Workspace, values: flags.FlagValues) -> None:
    print(workspace.undo(values.edit))
    _print_next_command(workspace)


def _erase(workspace: Workspace, values: flags.FlagValues) -> None:
    erased = workspace.erase(_needed(values, "person"))
    print(f"Erased {values.person}", *erased.report, sep="\n")


_WRITING: dict[str, Callable[[Workspace, flags.FlagValues], None]] = {
    "questions": _questions,
    "audit": _audit,
    "import": _import,
    "rollback": _rollback,
    "name": _name,
    **{action: functools.partial(_edit, action) for action in _EDITS},
    "undo": _undo,
    "erase": _erase,
}


def run(values: flags.FlagValues, *words: str) -> None:
    action = " ".join(words) or "status"
    require_choice("action", action, ["status", "export", "backup", "history", *_WRITING])
    if action == "status":
        print_status(values.workspace)
    elif action == "history":
        _print_edits(workspaces.existing(values).history(), "There has been no edit.")
    elif action == "backup":
        workspaces.existing(values).backup(_needed(values, "out"))
        print(f"Copied the workspace to {values.out}")
    elif action == "export":
        workspaces.existing(values).export(_needed(values, "out"))
        print(f"Wrote identities.csv and answers.csv to {values.out}")
    else:
        _WRITING[action](workspaces.with_data(values, create=action == "questions"), values)
