"""Flags that commands share. A settings class is its own list of flags, defaults and help."""

import dataclasses
import re
import sys
import typing
from collections.abc import Callable, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
from absl import flags

from tma_jax.data import Samples, read_samples
from tma_jax.data.layouts import LAYOUTS
from tma_jax.data.times import TIME_FORMAT_HELP
from tma_jax.data.tracks import FRAMES_PER_TRACK
from tma_jax.errors import InputError, require_choice
from tma_jax.features import hub, networks
from tma_jax.features.extractors import resolved
from tma_jax.files import user_path
from tma_jax.video.box_settings import BoxSettings

MAIN, READING = "Main flags", "Reading the data"
_MOST_NEEDED = ("method", "one_to_one", "budget", "trials", "cold_start", "tracks")
_DEFINERS: dict[type, Any] = {
    bool: flags.DEFINE_bool,
    int: flags.DEFINE_integer,
    float: flags.DEFINE_float,
    str: flags.DEFINE_string,
}


_PATH_FLAGS = re.compile(
    r"data|query|gallery|video|boxes|answers|workspace|model|out|plot|render|(\w+_)?embeddings"
)


class _PathParser(flags.ArgumentParser):
    def parse(self, argument: str) -> str:
        return str(user_path(argument)) if argument.startswith("~") else argument


def define(values: flags.FlagValues, name: str, default: Any, text: str, group: str = MAIN) -> None:
    """A flag of its default's type. A type in place of the default leaves it unset."""
    kind, default = (default, None) if isinstance(default, type) else (type(default), default)
    if kind is str and _PATH_FLAGS.fullmatch(name):
        flags.DEFINE(_PathParser(), name, default, text, values, flags.ArgumentSerializer(), group)
    else:
        _DEFINERS[kind](name, default, text, flag_values=values, module_name=group)


def require(values: flags.FlagValues, name: str, text: str) -> None:
    define(values, name, str, f"{text} Required.")
    flags.register_validator(name, bool, f"--{name} is required. {text}", flag_values=values)


def described_fields(settings: type) -> dict[str, tuple[type, str]]:
    """The type and the help of each field that is written `Annotated[type, "help"]`."""
    fields = {field.name: typing.get_args(field.type) for field in dataclasses.fields(settings)}
    return {
        name: ((typing.get_args(parts[0]) or parts)[0], parts[1])
        for name, parts in fields.items()
        if parts
    }


def define_settings(values: flags.FlagValues, settings: type, **defaults: Any) -> None:
    """A flag for each field that has none yet, under the heading that the class gives."""
    heading = str(settings.__doc__).rstrip(".")
    for name, (kind, text) in described_fields(settings).items():
        if name not in values:
            default = defaults.get(name, getattr(settings, name))
            group = MAIN if name in _MOST_NEEDED else heading
            define(values, name, kind if default is None else default, text, group)


def settings_from(values: flags.FlagValues, settings: type, **others: Any) -> Any:
    given = {name: values[name].value for name in described_fields(settings) if name in values}
    return settings(**given | others)


def grid_from(values: flags.FlagValues, kinds: Sequence[type]) -> dict[str, list[Any]]:
    """Reads --grid, such as "alpha,beta=0,1e-4 rho=unset,1", over the flags of these settings."""
    defaults = {name: getattr(kind, name) for kind in kinds for name in described_fields(kind)}

    def read(name: str, word: str) -> Any:
        return None if word == "unset" else values[name].parser.parse(word)

    grid: dict[str, list[Any]] = {}
    for entry in values.grid.split():
        key, _, listed = entry.partition("=")
        names, words = key.split(","), listed.split(",")
        if not (all(names) and all(words)):
            raise InputError(
                f'Cannot read {entry!r} in --grid. Write it like "alpha=0,1e-4 rank=50".'
            )
        for name in names:
            require_choice("setting in --grid", name, defaults)
            if "unset" in words and defaults[name] is not None:
                raise InputError(f"In --grid, {name} needs a value, and cannot be unset.")
        if len({values[name].flag_type() for name in names}) > 1:
            raise InputError(f"In --grid, {key} are of different types, so they share no value.")
        if key in grid:
            raise InputError(f"The grid names {key} twice.")
        try:
            grid[key] = [read(names[0], word) for word in words]
        except ValueError as error:
            raise InputError(f"Cannot read {entry!r} in --grid: {error}") from error
    return grid


def define_network(values: flags.FlagValues) -> None:
    group = "Your own network"
    define(values, "input_size", str, "Height x width, like 256x128. Unset, the file's own.", group)
    text = "The network sees (RGB / 255 - mean) / std. Unset, ImageNet's three numbers."
    for name in ("pixel_mean", "pixel_std"):
        define(values, name, str, text, group)
    define(values, "bgr", False, "The network takes blue first, as OpenCV reads pictures.", group)
    define(values, "network_output", str, "The embedding's name, among several outputs.", group)


def _per_colour(text: str) -> list[float]:
    """Three numbers, or one for all colours. Each may be a fraction like 1/255."""
    numbers = [float(Fraction(part)) for part in text.split(",")]
    return numbers * 3 if len(numbers) == 1 else numbers


def descriptor(values: flags.FlagValues, *, download: bool = True) -> str:
    """Without `download`, a network on the hub is left to the workspace, which may hold it."""
    size, mean, std = values.input_size, values.pixel_mean, values.pixel_std
    try:
        sides = size and list(map(int, size.lower().split("x")))
        mean, std = (text and _per_colour(text) for text in (mean, std))
    except (ValueError, ArithmeticError) as error:
        raise InputError(
            f"Write --input_size like 256x128, and a mean or std like 0.5,0.5,0.5 ({error})."
        ) from error
    given = {
        "size": sides,
        "mean": mean,
        "std": std,
        "bgr": values.bgr,
        "output": values.network_output,
    }
    if not networks.names_onnx(values.features):
        if any(given.values()):
            raise InputError(
                "--input_size, --pixel_mean, --pixel_std, --bgr and --network_output need "
                "--features FILE.onnx."
            )
        return values.features
    request = networks.UnreadNetwork(values.features)
    request.arguments = {name: value for name, value in given.items() if value}
    return resolved(request) if download or not hub.is_address(request) else request


def define_time_format(values: flags.FlagValues) -> None:
    if "time_format" not in values:  # Both a video and a table need it.
        define(values, "time_format", str, TIME_FORMAT_HELP, READING)


def define_video(values: flags.FlagValues, needed: Callable[[str, str], None]) -> None:
    """`needed` makes the flags without which there is no video to crop."""
    needed("video", "A video file, or a folder of numbered frames.")
    needed(
        "boxes", "The tracker's MOT text, a CSV file with a header, or Ultralytics' labels folder."
    )
    needed("camera", "A name for the camera, the same on every day.")
    define(values, "frames_per_track", FRAMES_PER_TRACK, "The most crops of one tracklet.")
    text = "The first frame's date and time, like '2026-12-24 18:00:05'."
    define(values, "start", str, text)
    define_time_format(values)
    define(values, "fps", float, "Frames per second. Unset, the video's timestamps.")
    define_settings(values, BoxSettings)


def define_layout(values: flags.FlagValues) -> None:
    define(
        values, "layout", "auto", f"What a folder's sub-folders are: {', '.join(LAYOUTS)}.", READING
    )
    text = "What a folder's paths mean, like '{camera}/{identity}_*', or with named regex groups."
    define(values, "pattern", str, text, READING)
    text = "Your own vectors for the pictures, as .npy, .npz, .mat or CSV."
    define(values, "embeddings", str, text, READING)
    define_time_format(values)


def define_data(values: flags.FlagValues) -> None:
    require(values, "data", "A folder of images, a CSV manifest, or a file of features.")
    define_layout(values)


def note(text: str) -> None:
    """Remarks go to standard error, so that standard output holds results only."""
    print(text, file=sys.stderr)


def describe(name: str, samples: Samples, *, quiet: bool = False) -> None:
    """Says what was understood, and which rules are off."""
    stream = sys.stderr if quiet else sys.stdout
    print(f"{name}: {samples.summary()}", file=stream)
    if rules := samples.rules_off():
        print(f"  It has {'; '.join(rules)}.", file=stream)


def read_data(
    values: flags.FlagValues, name: str = "data", *, part: str | None = None, quiet: bool = False
) -> Samples:
    """Of data with a partition of its own, `part` takes that part alone."""

    def flag(kind: str) -> Any:
        own = f"{name}_{kind}"
        return (own in values and values[own].value) or values[kind].value

    samples = read_samples(
        str(values[name].value),
        flag("layout"),
        embeddings=flag("embeddings"),
        pattern=flag("pattern"),
        time_format=values.time_format,
    )
    wanted = [part, "test"] if part in ("query", "gallery") else [part]
    if found := next((one for one in wanted if one and one in samples.parts), None):
        others = np.sum(samples.parts != found)
        samples = samples.take(samples.parts == found).noting(f"{others} of other splits left out")
    if "features" in values and samples.features is None:
        samples = samples.noting(f"{values.features} features")
    describe(name.capitalize(), samples, quiet=quiet)
    return samples


def output_folder(values: flags.FlagValues) -> Path:
    """Made before the work starts, so that a bad path costs nothing."""
    folder = Path(values.out)
    folder.mkdir(parents=True, exist_ok=True)
    return folder
