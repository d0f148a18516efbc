"""What the commands that work on a workspace share."""

from typing import Any

from absl import flags

from tma_jax.cli import options
from tma_jax.data import Samples
from tma_jax.errors import InputError, NoDataError
from tma_jax.progress import progress_bar
from tma_jax.wording import counted
from tma_jax.workspace import Workspace, open_workspace
from tma_jax.workspace.holdings import track_key
from tma_jax.workspace.intake.sources import read_delivery
from tma_jax.workspace.options import Options


def define_intake(values: flags.FlagValues) -> None:
    options.define(values, "data", str, "Tracks or images to add: a folder or a CSV manifest.")
    options.define_layout(values)
    text = "Take identities from file and folder names. A manifest's or a pattern's always are."
    options.define(values, "use_identities", False, text)
    options.define_settings(values, Options)
    options.define_network(values)


def delivery(values: flags.FlagValues, *, may_be_empty: bool = False) -> Samples | None:
    if not values.data:
        if values.embeddings:
            raise InputError("--embeddings go with the --data that they describe.")
        return None
    names = ("layout", "embeddings", "pattern", "time_format", "use_identities")
    reading: dict[str, Any] = {name: values[name].value for name in names}
    try:
        samples = read_delivery(values.data, **reading)
    except NoDataError as error:
        if not may_be_empty:
            raise
        options.note(str(error))
        return None
    options.describe("Found", samples)
    return samples


def opened(values: flags.FlagValues, *, create: bool) -> Workspace:
    """The workspace with the flags' options."""
    features = options.descriptor(values, download=False)
    names = [name for name in options.described_fields(Options) if values[name].present]
    given = {name: features if name == "features" else values[name].value for name in names}
    return existing(values, create=create, **given)


def with_data(values: flags.FlagValues, *, create: bool = True) -> Workspace:
    """--data is read first, so that a mistake there creates no workspace."""
    samples = delivery(values)
    workspace = opened(values, create=create and samples is not None)
    if samples is not None:
        print_holdings(workspace, workspace.add_samples(samples, values.data))
    return workspace


def existing(values: flags.FlagValues, *, create: bool = False, **given: Any) -> Workspace:
    return open_workspace(
        values.workspace, create=create, progress=progress_bar, note=options.note, **given
    )


def print_holdings(workspace: Workspace, added: int = 0) -> None:
    held = workspace.holdings()
    counts = [
        f"{counted(sum(one.images for one in held.tracklets), 'image')} ({added} new)",
        counted(len(held.names), "identity"),
        counted(len({one.camera for one in held.tracklets} - {""}), "camera"),
        counted(len(set(map(track_key, held.tracklets))), "track"),
    ]
    print(f"Data: {', '.join(counts)}; {held.feature_name} features")


def print_model(workspace: Workspace) -> None:
    if workspace.model():
        print(f"Current model: {workspace.model_file}")
    else:
        print("No new model: it takes two images of one person, and one of another.")
