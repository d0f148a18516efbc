"""What the commands that use a model share."""

import dataclasses
from pathlib import Path

from absl import flags

from tma_jax.cli import options
from tma_jax.data import Samples
from tma_jax.errors import InputError
from tma_jax.features import sample_features
from tma_jax.features.cache import Rows
from tma_jax.learners.matcher import Matcher
from tma_jax.progress import progress_bar
from tma_jax.storage import load_model
from tma_jax.workspace import open_workspace


def define_model(values: flags.FlagValues) -> None:
    options.require(values, "model", "A model file, or a workspace for its current model.")


def define_query_and_gallery(
    values: flags.FlagValues, gallery: str = "The samples to look among, in any data form."
) -> None:
    options.require(values, "query", "The samples to look for, in any data form.")
    options.require(values, "gallery", gallery)
    options.define_layout(values)
    for side in ("query", "gallery"):
        for kind in ("layout", "pattern", "embeddings"):
            options.define(
                values, f"{side}_{kind}", str, f"--{kind} for the {side} alone.", options.READING
            )


def read_model(values: flags.FlagValues) -> Matcher:
    if not Path(values.model).is_dir():
        return load_model(values.model)
    workspace = open_workspace(values.model, create=False, progress=progress_bar, note=options.note)
    try:
        matcher = workspace.model()
    except InputError as error:  # The pictures may be gone.
        if not workspace.model_file:
            raise
        matcher = load_model(workspace.model_file)
        options.note(f"Using the workspace's last model, as it cannot fit a new one: {error}")
    if not matcher:
        raise InputError(f"The workspace {values.model} has no model yet; it needs a first match.")
    return matcher


def read_for(
    matcher: Matcher, values: flags.FlagValues, name: str, *, quiet: bool = False
) -> tuple[Samples, Rows]:
    """Reads the data of flag `name`, and describes it as the model's training data was."""
    samples = options.read_data(values, name, part=name, quiet=quiet)
    if matcher.features and samples.paths is not None:
        samples = dataclasses.replace(samples, features=None)
    if (samples.features is None) == (matcher.features is None):
        width = len(matcher.parts[0].span.origin)
        wanted = f"images ({width} {str(matcher.features).split()[0]} features)"
        found = "images" if samples.features is None else f"{samples.features.shape[1]} features"
        raise InputError(
            f"The model takes {wanted if matcher.features else f'{width} ready-made features'}, "
            f"but --{name} holds {found}."
        )
    return samples, sample_features(samples, matcher.features or "lomo", progress_bar)
