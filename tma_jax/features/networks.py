"""The user's own network, as an ONNX file. Needs the `onnx` extra."""

import contextlib
import functools
import hashlib
import json
import logging
import re
import sys
from collections.abc import Sequence
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from tma_jax.errors import InputError
from tma_jax.features import hub
from tma_jax.features.pixel_scale import scale_doubt
from tma_jax.files import user_path
from tma_jax.numerics.compiled import blocks, pad_to

MAX_BYTES, _LONGEST_SIDE, _MAX_WIDTH = 1_000_000_000, 2048, 65_536
PIXEL_MEAN, PIXEL_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # ImageNet's
_KINDS = {"tensor(float)": np.float32, "tensor(float16)": np.float16}
_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
_SCORES = re.compile("logit|score|prob|softmax|pred|classifier|^(class|cls|label)(es|s)?$")
_EMBEDDING = re.compile("emb|feat|pool|descriptor|reid|vector")
_MISSING = "ONNX networks need the onnx extra: in the checkout, pip install '.[onnx]'."


class Network(str):
    """A descriptor's name that carries its network, so that a model needs no other file.

    The name is "onnx " or "tuned ", and JSON with the network's digest and its input size.
    """

    content: bytes


class UnreadNetwork(str):
    """The name of an ONNX file that has not been read yet, with arguments for `onnx_features`."""

    arguments: dict[str, Any]


def names_onnx(features: str) -> bool:
    return features.lower().endswith(".onnx") or hub.is_address(features)


def with_content(name: str, content: bytes) -> Network:
    network = Network(name)
    network.content = content
    if hashlib.sha256(content).hexdigest() != about(network)["sha256"]:
        raise InputError("The stored network is damaged; name the features again with --features.")
    return network


def is_network(name: str | None) -> bool:
    return bool(name and name.startswith(("onnx {", "tuned {")))


def about(network: str) -> dict[str, Any]:
    return json.loads(network.split(" ", 1)[1])


@functools.lru_cache(maxsize=1)
def _session(content: bytes) -> Any:
    try:
        import onnxruntime
    except ImportError as error:
        raise InputError(_MISSING) from error
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # Its errors reach the user as ours.
    # Its own fallback would print to standard output.
    load = functools.partial(onnxruntime.InferenceSession, content, options, enable_fallback=False)
    wants_cuda, session = _CUDA in onnxruntime.get_available_providers(), None
    if wants_cuda:
        # The loader does not find the CUDA that pip installed by itself. This prints its failures.
        with contextlib.redirect_stdout(sys.stderr):
            onnxruntime.preload_dlls()
        with contextlib.suppress(Exception):  # Its errors have no common base.
            session = load([(_CUDA, {"use_tf32": 0}), _CPU])  # TF32 would round products.
    try:
        session = session or load([_CPU])
    except Exception as error:
        raise InputError(f"ONNX Runtime cannot load this network: {error}") from error
    if wants_cuda and _CUDA not in session.get_providers():
        logging.getLogger("tma_jax").warning(
            "ONNX Runtime cannot use the GPU, so the network runs on the CPU. Check that the "
            "versions of CUDA and cuDNN fit onnxruntime-gpu."
        )
    return session


def _picture_input(session: Any) -> tuple[Any, list[bool]]:
    """The one input, and whether its colours come before its rows: each answer that may hold."""
    first, *others = session.get_inputs() or [None]
    orders = []
    if first and not others and len(first.shape) == 4 and first.type in _KINDS:
        axes = {True: first.shape[1], False: first.shape[3]}
        fixed = [order for order, axis in axes.items() if axis == 3]
        orders = fixed[:1] or [order for order, axis in axes.items() if not isinstance(axis, int)]
        if str(axes[False]).lower().startswith("c"):  # An axis named like "channels".
            orders.reverse()
    if not orders:
        found = ", ".join(f"{one.name} {one.type} {one.shape}" for one in session.get_inputs())
        raise InputError(
            "The network must take one float input, (pictures, 3, height, width) or "
            f"(pictures, height, width, 3). It takes: {found or 'nothing'}."
        )
    return first, orders


def _vector_outputs(session: Any, pixels: np.ndarray) -> dict[str, np.ndarray]:
    """Those outputs that have one vector for each picture, as (pictures, width), by name."""
    batch = len(pixels)
    try:
        outputs = list(map(np.asarray, session.run(None, {session.get_inputs()[0].name: pixels})))
    except Exception as error:
        raise InputError(f"The network fails on an input of {pixels.shape}: {error}") from error
    vectors = {}
    for described, output in zip(session.get_outputs(), outputs, strict=True):
        width = max(output.shape[1:], default=0)
        is_flat = output.shape[:1] == (batch,) and output.size == batch * width
        if is_flat and output.dtype.kind == "f" and 1 < width <= _MAX_WIDTH:
            vectors[described.name] = output.reshape(batch, width)
    if not vectors:
        raise InputError(
            f"The network must give one vector a picture. For {batch} it gives the shapes "
            f"{', '.join(str(x.shape) for x in outputs)}; export it with its pooling."
        )
    return vectors


def _run(content: bytes, settings: dict[str, Any], images: np.ndarray) -> dict[str, np.ndarray]:
    session = _session(content)
    entry, orders = _picture_input(session)
    pixels = ((images / 255 - settings["mean"]) / settings["std"]).astype(_KINDS[entry.type])
    pixels = pixels[..., ::-1] if settings.get("bgr") else pixels
    pixels = pixels.transpose(0, 3, 1, 2) if settings.get("colours_first", orders[0]) else pixels
    batch = entry.shape[0] if isinstance(entry.shape[0], int) else len(pixels)
    parts = [
        _vector_outputs(session, pad_to(pixels[block], batch))
        for block in blocks(len(pixels), batch)
    ]
    return {
        name: np.concatenate([part[name] for part in parts], dtype=np.float32)[: len(pixels)]
        for name in parts[0]
    }


def run_network(network: Network, images: np.ndarray) -> np.ndarray:
    """One vector for each of (n, height, width, 3) uint8 images."""
    settings = about(network)
    outputs = _run(network.content, settings, images)
    vectors = outputs[settings.get("output", next(iter(outputs)))]
    if not np.isfinite(vectors).all():
        raise InputError("The network gives NaN or infinity; check --pixel_mean and --pixel_std.")
    return vectors


def _are_scores(name: str, vectors: np.ndarray) -> bool:
    are_probabilities = vectors.min() >= 0 and np.allclose(vectors.sum(axis=1), 1, atol=1e-3)
    return bool(_SCORES.search(name.lower()) or are_probabilities)


def _chosen_output(outputs: dict[str, np.ndarray], wanted: str | None, file: str | Path) -> str:
    """The embedding, where the others are known as class scores by their names or values."""
    if wanted in outputs:
        return str(wanted)
    others = [name for name, vectors in outputs.items() if not _are_scores(name, vectors)]
    candidates = [name for name in others if _EMBEDDING.search(name.lower())][:1] or others
    if wanted is None and len(candidates) == 1:
        return candidates[0]
    if wanted is None and len(outputs) == 1:
        logging.getLogger("tma_jax").warning(
            "%s: its output seems to be class scores. Export the layer before them.", file
        )
        return next(iter(outputs))
    found = ", ".join(f"{name} ({vectors.shape[1]} values)" for name, vectors in outputs.items())
    raise InputError(f"{file} has the outputs {found}. Pass the embedding as --network_output.")


def _named(settings: dict[str, Any], content: bytes) -> Network:
    return with_content(f"onnx {json.dumps(settings)}", content)


def _with_size(
    settings: dict[str, Any], content: bytes, own: list[Any], file: str | Path
) -> dict[str, Any]:
    """The settings with the sizes of input and output, once the network has run with them."""
    sides = list(settings["size"] or own)
    if len(sides) != 2 or not all(isinstance(x, int) and 0 < x <= _LONGEST_SIDE for x in sides):
        raise InputError(
            f"Give the input size of {file}, up to {_LONGEST_SIDE}, like --input_size 256x128."
        )
    if any(
        isinstance(fixed, int) and fixed != side for fixed, side in zip(own, sides, strict=True)
    ):
        raise InputError(f"{file} takes pictures of {own[0]}x{own[1]}, not {sides[0]}x{sides[1]}.")
    settings = settings | {"size": sides}
    grey = np.full((2, *sides, 3), 128)
    outputs = _run(content, settings, grey)
    if (chosen := _chosen_output(outputs, settings.pop("output"), file)) != next(iter(outputs)):
        settings["output"] = chosen
    return settings | {"width": run_network(_named(settings, content), grey).shape[1]}


def _completed(settings: dict[str, Any], content: bytes, file: str | Path) -> dict[str, Any]:
    """Where the input's shape does not show the colours' axis, the order that runs is taken."""
    entry, orders = _picture_input(_session(content))
    failures = []
    for colours_first in orders:
        own = entry.shape[2:] if colours_first else entry.shape[1:3]
        found = {"colours_first": colours_first} if len(orders) > 1 else {}
        try:
            return _with_size(settings | found, content, own, file)
        except InputError as error:
            failures.append(error)
    raise failures[0]


def is_held(features: str, arguments: dict[str, Any], held: str) -> bool:
    """Whether these name the network from the hub that the descriptor `held` stands for."""
    settings = about(held) if is_network(held) else {}
    if not hub.is_address(features) or "source" not in settings:
        return False
    try:
        source = hub.parse_address(settings["source"])
    except ImportError as error:
        raise InputError(_MISSING) from error
    pinned = source._replace(revision=settings["revision"])
    stored = {"output": arguments.get("output")} | settings  # The first output is not stored.
    return hub.parse_address(features) in (source, pinned) and arguments.items() <= stored.items()


def _weights_file(network: Path, address: hub.Address | None, location: str) -> Path:
    """With any links resolved, which onnx does not follow. The hub's cache is made of them."""
    if PurePath(location).is_absolute() or ".." in PurePath(location).parts:
        raise InputError(f"{network} has weights outside its own folder, in {location}.")
    if address:
        return hub.download(address.beside(location))[0].resolve()
    beside_link = network.parent / location
    return (beside_link if beside_link.exists() else network.resolve().parent / location).resolve()


def _read_model(file: str | Path) -> tuple[Any, dict[str, Any]]:
    """The network with all its weights, and where on the hub it is from."""
    import onnx

    address = hub.parse_address(str(file)) if hub.is_address(str(file)) else None
    path, pinned = hub.download(address) if address else (user_path(file), None)
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{file} is larger than the limit of {MAX_BYTES // 10**6} MB.")
    model = onnx.load(path, "protobuf", load_external_data=False)
    weights_file = functools.cache(functools.partial(_weights_file, path, pinned))
    for tensor in filter(onnx.external_data_helper.uses_external_data, model.graph.initializer):
        location = next(entry for entry in tensor.external_data if entry.key == "location")
        weights = weights_file(location.value)
        location.value = weights.name
        onnx.external_data_helper.load_external_data_for_tensor(tensor, str(weights.parent))
        tensor.data_location = onnx.TensorProto.DEFAULT
        tensor.ClearField("external_data")
        if pinned:  # Stored descriptors hold the digest of a network without this field.
            tensor.ClearField("data_location")
    onnx.load_external_data_for_model(model, str(path.parent))  # those inside its nodes
    return model, {"source": str(file), "revision": pinned.revision} if pinned else {}


def onnx_features(
    file: str | Path,
    size: Sequence[int] | None = None,
    mean: Sequence[float] = PIXEL_MEAN,
    std: Sequence[float] = PIXEL_STD,
    *,
    bgr: bool = False,
    output: str | None = None,
) -> Network:
    """A descriptor, for wherever one of `FEATURES` is taken.

    Args:
        file: a network from pictures to vectors. Weights in files beside it are taken in. It may
            be on the Hugging Face hub, as hf://OWNER/REPO[@REVISION]/FILE.onnx.
        size: (height, width) of its input, if the file leaves that open.
        mean: the network sees (RGB / 255 − mean) / std.
        std: likewise three numbers.
        bgr: the network takes blue first. `mean` and `std` still list red first.
        output: the name of the output that is the embedding, if several could be.
    """
    if len(mean) != 3 or len(std) != 3 or not np.isfinite([*mean, *std]).all() or min(std) <= 0:
        raise InputError("The pixels' mean and std are three numbers each, and std is above 0.")
    try:
        model, origin = _read_model(file)
        content = model.SerializeToString()
    except ImportError as error:
        raise InputError(_MISSING) from error
    except (InputError, OSError):
        raise
    except Exception as error:  # Those of onnx and of protobuf.
        raise InputError(f"Cannot read {file} as an ONNX network: {error}") from error
    # Models store this as a name, so a later option appears in it only where it is used.
    settings: dict[str, Any] = {"sha256": hashlib.sha256(content).hexdigest(), "size": size}
    settings |= {"mean": list(map(float, mean)), "std": list(map(float, std))}
    settings = _completed(
        settings | {"output": output} | ({"bgr": True} if bgr else {}), content, file
    )

    def describe(images: np.ndarray, mean: Sequence[float], std: Sequence[float]) -> np.ndarray:
        return run_network(_named(settings | {"mean": mean, "std": std}, content), images)

    if doubt := scale_doubt(model.graph, describe, settings):
        logging.getLogger("tma_jax").warning("%s: %s", file, doubt)
    return _named(settings | origin, content)
