"""What the commands that work on a workspace share."""

import contextlib
from collections.abc import Iterator
from typing import Any

from absl import flags

from tma_jax.cli import options
from tma_jax.data import Samples
from tma_jax.errors import InputError, NoDataError
from tma_jax.progress import progress_bar
from tma_jax.workspace import Erased, Workspace, open_workspace
from tma_jax.workspace.deliveries import track_key
from tma_jax.workspace.options import Options, feature_name
from tma_jax.workspace.workspace import read_delivery


def define_intake(values: flags.FlagValues) -> None:
    options.define(values, "data", str, "Tracks or images to add: a folder or a CSV manifest.")
    options.define_layout(values)
    text = "Take identities from file and folder names. A manifest's or a pattern's always are."
    options.define(values, "use_identities", False, text)
    options.define_settings(values, Options)
    options.define_network(values)


def _delivery(values: flags.FlagValues, may_be_empty: bool) -> Samples | None:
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


@contextlib.contextmanager
def opened(
    values: flags.FlagValues, *, create: bool = True, may_be_empty: bool = False
) -> Iterator[Workspace]:
    """The workspace with the flags' options and data, locked until the command ends.

    --data is read first, so that a mistake there creates no workspace.
    """
    samples, features = _delivery(values, may_be_empty), options.descriptor(values, download=False)
    names = [name for name in options.described_fields(Options) if values[name].present]
    given = {name: features if name == "features" else values[name].value for name in names}
    workspace = existing(values, create=create and samples is not None, **given)
    with workspace.session.writing():
        if samples is not None:
            print_holdings(workspace, workspace.add_samples(samples, values.data))
        yield workspace


def existing(values: flags.FlagValues, *, create: bool = False, **given: Any) -> Workspace:
    return open_workspace(
        values.workspace, create=create, progress=progress_bar, note=options.note, **given
    )


def print_holdings(workspace: Workspace, added: int = 0) -> None:
    store = workspace.session.store
    images = store.images()
    identities = {image.identity for image in images} - {""}
    cameras = {image.camera for image in images} - {""}
    print(
        f"Data: {len(images)} images ({added} new), {len(identities)} identities, "
        f"{len(cameras)} cameras, {len(set(map(track_key, images)))} tracks; "
        f"{feature_name(store)} features"
    )


def print_model(workspace: Workspace) -> None:
    if workspace.model():
        print(f"Current model: {workspace.session.store.current_model()}")
    else:
        print("No new model: it takes two images of one person, and one of another.")


def print_consequences(erased: Erased, rewritten: frozenset = frozenset()) -> None:
    if erased.tuning:
        print("The tuned weights learned from these pictures, so they are gone too.")
    if outputs := [str(file) for file in erased.outputs if file not in rewritten]:
        print(f"These earlier outputs may still show names or pictures: {', '.join(outputs)}")
        print("Delete them, or write them again with `tma identify`.")
