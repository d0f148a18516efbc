"""The user's own network, function or vectors, and pictures of other shapes."""

import csv
import json

import huggingface_hub
import jax.numpy as jnp
import numpy as np
import onnx
import onnxruntime
import pytest
import scipy.sparse
from onnx import helper, numpy_helper
from PIL import Image

import tma_jax
from tests.data.tensors import Tensor
from tma_jax.data import draw_scene, read_samples
from tma_jax.evaluation import evaluate_identities
from tma_jax.features import describe_images, networks, onnx_features, sample_features

FLOAT = onnx.TensorProto.FLOAT


def band_means(pictures):
    """The mean colour of 8 bands, on a scale of 0 to 1."""
    return np.array(
        [picture.reshape(8, -1, 3).mean(axis=1).T.ravel() / 255 for picture in pictures]
    )


def save_network(path, shape=("n", 3, 128, 48), flatten=True, inputs=1, external=False, last=False):
    """`band_means` as a network, times a weight of 1."""
    order = [0, 3, 1, 2] if last or shape[3] == 3 else [0, 1, 2, 3]
    nodes = [
        helper.make_node("Transpose", ["x0"], ["planes"], perm=order),
        helper.make_node(
            "AveragePool", ["planes"], ["bands"], kernel_shape=[16, 48], strides=[16, 48]
        ),
        helper.make_node("Mul", ["bands", "weight"], ["weighed"]),
        helper.make_node("Flatten" if flatten else "Identity", ["weighed"], ["y"]),
    ]
    graph = helper.make_graph(
        nodes,
        "bands",
        [helper.make_tensor_value_info(f"x{n}", FLOAT, shape) for n in range(inputs)],
        [helper.make_tensor_value_info("y", FLOAT, None)],
        [numpy_helper.from_array(np.ones((3, 8, 1), np.float32), "weight")],
    )
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 18)])
    onnx.save(model, path, save_as_external_data=external, size_threshold=0, location="weights")
    return path


def rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


@pytest.mark.parametrize(
    "kind",
    [
        {},
        {"shape": (1, 3, 128, 48)},
        {"shape": (5, 128, 48, 3)},
        {"shape": ("n", 3, "h", "w")},
        {"shape": ("n", "c", "h", "w")},
        {"shape": ("n", "c", 128, 48)},
        {"shape": (None,) * 4, "last": True},
        {"external": True},
    ],
)
def test_networks_of_every_form_equal_numpy(tmp_path, kind):
    images, mean, std = draw_scene(9).images, np.array([0.1, 0.2, 0.3]), np.array([1, 2, 4])
    network = onnx_features(save_network(tmp_path / "n.onnx", **kind), (128, 48), mean, std)
    expected = (band_means(images) - mean.repeat(8)) / std.repeat(8)
    np.testing.assert_allclose(describe_images(images, network), expected, atol=1e-4)


def test_pictures_may_be_arrays_of_any_library(tmp_path):
    images, network = draw_scene(1).images, onnx_features(save_network(tmp_path / "n.onnx"))
    for given in (jnp.asarray(images), list(map(Tensor, images))):
        assert np.array_equal(describe_images(given, network), describe_images(images, network))


def test_a_name_holds_only_the_options_in_use(tmp_path):
    name = onnx_features(save_network(tmp_path / "n.onnx"))
    assert list(json.loads(name.removeprefix("onnx "))) == [
        "sha256",
        "size",
        "mean",
        "std",
        "width",
    ]


def test_a_network_may_take_bgr_of_0_to_255(tma, crops, tmp_path):
    flags = ["--bgr", "--pixel_mean", "0", "--pixel_std", "1/255", "--nocalibrate"]
    file = save_network(tmp_path / "n.onnx")
    tma("fit", "--data", crops, "--out", tmp_path / "m", "--features", file, *flags)
    images = draw_scene(2).images
    found = describe_images(images, tma_jax.load_model(tmp_path / "m").features)
    np.testing.assert_allclose(found, 255 * band_means(images[..., ::-1]), rtol=1e-4)


def save_normalising(path, operation, offset, scale):
    """The network of `save_network`, after a shift and a division of its input."""
    model = onnx.load(save_network(path))
    model.graph.node[0].input[0] = "scaled"
    model.graph.node.insert(0, helper.make_node("Div", ["shifted", "scale"], ["scaled"]))
    model.graph.node.insert(0, helper.make_node(operation, ["x0", "offset"], ["shifted"]))
    for name, value in (("offset", offset), ("scale", scale)):
        model.graph.initializer.append(numpy_helper.from_array(np.float32(value), name))
    onnx.save(model, path)
    return path


RAW = {"mean": [0] * 3, "std": [1 / 255] * 3}


@pytest.mark.parametrize(
    ("start", "pixels", "warning"),
    [
        (("Sub", 120, 58), {}, "normalises its input itself. Pass --pixel_mean 0"),
        (("Sub", 120, 58), {"mean": [0] * 3, "std": [1] * 3}, "seems to take pixels of 0 to 255"),
        (("Add", -120, 58), {}, "seems to take pixels of 0 to 255"),
        (("Sub", 120, 58), RAW, None),
        (("Add", 0, 1), {}, None),
        (("Add", 0, 1), RAW, "seems to take a scale near 1"),
        (("Add", 0, 1), {"mean": [120] * 3, "std": [58] * 3}, "divide yours by 255"),
    ],
)
def test_pixels_on_the_wrong_scale_get_a_warning(tmp_path, caplog, start, pixels, warning):
    onnx_features(save_normalising(tmp_path / "n.onnx", *start), **pixels)
    assert warning in caplog.text if warning else not caplog.text


@pytest.mark.parametrize("gpu", ["works", "is passed over", "fails"])
def test_cuda_is_asked_for_true_float32_and_a_fallback_gets_one_note(
    monkeypatch, tmp_path, caplog, capsys, gpu
):
    session, asked = onnxruntime.InferenceSession, []
    create = session._create_inference_session

    def create_on_the_cpu(self, providers, *others):
        asked.append(providers[0])
        if gpu == "fails" and len(providers) > 1:
            raise RuntimeError("CUDA failure 100")
        create(self, ["CPUExecutionProvider"], *others)

    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CUDAExecutionProvider"])
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: print(asked.append("libraries")))
    monkeypatch.setattr(session, "_create_inference_session", create_on_the_cpu)
    if gpu == "works":
        monkeypatch.setattr(session, "get_providers", lambda _: ["CUDAExecutionProvider"])
    networks._session.cache_clear()
    network = onnx_features(save_network(tmp_path / "n.onnx"))
    assert describe_images(draw_scene(2).images, network).shape == (4, 24)
    assert asked[:2] == ["libraries", ("CUDAExecutionProvider", {"use_tf32": 0})]
    assert caplog.text.count("runs on the CPU") == (gpu != "works")
    assert not capsys.readouterr().out


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Stands for the hub's client, with its cache of links. `main` is at the commit hub["main"]."""
    commits = {"main": "a" * 40, "refs/pr/1": "c" * 40, "old/v1": "d" * 40}
    (blobs := tmp_path / "blobs").mkdir()
    save_network(blobs / "n.onnx", shape=("n", 3, "h", "w"), external=True)

    def download(repository, file, revision):
        if repository != "ann/reid" or not commits:
            raise OSError("not found")
        link = tmp_path / "snapshots" / commits.get(revision or "main", revision) / file
        link.parent.mkdir(parents=True, exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(blobs / link.name)
        return str(link)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    return commits


def test_a_network_from_the_hub_is_pinned(hub):
    images = draw_scene(2).images
    for repository, commit in [
        ("hf://ann/reid", "a"),
        ("hf://models/ann/reid", "a"),
        (f"hf://ann/reid@{'b' * 40}", "b"),
        ("hf://ann/reid@refs/pr/1", "c"),
        ("hf://models/ann/reid@old%2Fv1", "d"),
        ("https://huggingface.co/ann/reid/blob/main", "a"),
    ]:
        network = onnx_features(f"{repository}/onnx/n.onnx", (128, 48), [0] * 3, [1] * 3)
        assert networks.about(network)["revision"] == commit * 40
        np.testing.assert_allclose(describe_images(images, network), band_means(images), atol=1e-4)


def test_weights_behind_links_give_the_same_descriptor(tmp_path):
    for folder in ("blobs", "snapshot", "alone"):
        (tmp_path / folder).mkdir()
    file = save_network(tmp_path / "blobs/n.onnx", external=True)
    expected = onnx_features(file)
    assert expected.content == onnx.load(file).SerializeToString()
    (tmp_path / "alone/n.onnx").symlink_to(file)
    assert onnx_features(tmp_path / "alone/n.onnx") == expected
    for name in ("n.onnx", "weights"):
        (tmp_path / "snapshot" / name).symlink_to((file.parent / name).rename(tmp_path / name[0]))
    assert onnx_features(tmp_path / "snapshot/n.onnx") == expected


def test_weights_outside_the_networks_folder_are_refused(tmp_path):
    model = onnx.load(save_network(tmp_path / "n.onnx", external=True), load_external_data=False)
    model.graph.initializer[0].external_data[0].value = "../weights"
    (tmp_path / "inner").mkdir()
    (tmp_path / "inner/n.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(tma_jax.InputError, match="outside its own folder"):
        onnx_features(tmp_path / "inner/n.onnx")


def save_classifier(path, scores, embedding, last_layer="Identity"):
    """The network of `save_network`, whose first output is two class scores."""
    model = onnx.load(save_network(path))
    model.graph.initializer.append(numpy_helper.from_array(np.eye(24, 2, dtype="f4"), "classes"))
    model.graph.node.append(helper.make_node("MatMul", ["y", "classes"], ["two"]))
    model.graph.node.append(helper.make_node(last_layer, ["two"], [scores]))
    model.graph.node.append(helper.make_node("Identity", ["y"], [embedding or "unused"]))
    del model.graph.output[:]
    for name in filter(None, (scores, embedding)):
        model.graph.output.append(helper.make_tensor_value_info(name, FLOAT, None))
    onnx.save(model, path)
    return path


@pytest.mark.parametrize(
    ("outputs", "wanted"),
    [
        (("logits", "out1"), None),
        (("out0", "embedding"), None),
        (("out0", "out1", "Softmax"), None),
        (("out0", "out1"), "out1"),
    ],
)
def test_class_scores_are_not_taken_for_the_embedding(tmp_path, outputs, wanted):
    file, images = save_classifier(tmp_path / "n.onnx", *outputs), draw_scene(2).images
    network = onnx_features(file, None, [0] * 3, [1] * 3, output=wanted)
    np.testing.assert_allclose(describe_images(images, network), band_means(images), atol=1e-4)


def test_outputs_that_are_in_doubt_are_named(tma, crops, tmp_path, caplog):
    file = save_classifier(tmp_path / "n.onnx", "out0", "out1")
    for wanted in (None, "out2"):
        with pytest.raises(tma_jax.InputError, match=r"out0 \(2 values\), out1 \(24 values\)"):
            onnx_features(file, output=wanted)
    flags = "--data", crops, "--out", tmp_path / "m", "--features", file, "--nocalibrate"
    tma("fit", *flags, "--method", "euclidean", "--network_output", "out1")
    assert networks.about(tma_jax.load_model(tmp_path / "m").features)["width"] == 24
    assert "output" not in networks.about(onnx_features(file, output="out0"))
    onnx_features(save_classifier(file, "logits", None))
    assert "seems to be class scores" in caplog.text


def test_a_workspace_keeps_its_network_from_the_hub(hub, tma, tmp_path):
    draw_scene(3, shots=2).save_tracks(tmp_path / "day", 2)
    command = ["identify", "--workspace", tmp_path / "w", "--out", tmp_path / "ids.csv"]
    command += ["--data", tmp_path / "day", "--features", "hf://ann/reid/n.onnx"]
    tma(*command, "--input_size", "128x48")
    hub.clear()  # It cannot be reached any more.
    tma(*command, "--input_size", "128x48")
    for address in ("hf://ann/reid/n.onnx", f"hf://ann/reid@{'a' * 40}/n.onnx"):
        with tma_jax.open_workspace(tmp_path / "w", features=address) as workspace:
            assert len(workspace.identify()) == 6
    assert "Cannot get n.onnx" in tma(*command, "--input_size", "256x48", fails=True)
    with pytest.raises(tma_jax.InputError, match="from ann/reid at v2"):
        tma_jax.open_workspace(tmp_path / "w", features="hf://ann/reid@v2/n.onnx")


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("hf://bo/reid/n.onnx", "Cannot get n.onnx from bo/reid at main"),
        ("hf://ann/reid", "like hf://OWNER/REPO/FILE.onnx"),
        ("hf://ann/reid/n.onnx@v2", "REPO@REVISION/FILE.onnx"),
    ],
)
def test_a_wrong_address_gets_one_line(hub, tma, crops, tmp_path, address, message):
    flags = "--data", crops, "--out", tmp_path / "m", "--features", address
    assert message in tma("fit", *flags, fails=True)


def test_a_sparse_matrix_is_explained():
    with pytest.raises(tma_jax.InputError, match="dense array"):
        tma_jax.fit(scipy.sparse.csr_array(np.eye(4)), [0, 0, 1, 1])


def test_a_model_carries_its_network_and_normalisation(tma, crops, tmp_path):
    file = save_network(tmp_path / "n.onnx", shape=("n", 3, "h", "w"))
    flags = [
        "--features",
        file,
        "--input_size",
        "128x48",
        "--pixel_mean",
        "0,0,0",
        "--pixel_std",
        "1,1,1",
    ]
    tma("fit", "--data", crops, "--out", tmp_path / "m", *flags)
    file.unlink()
    images = draw_scene(2).images
    found = describe_images(images, tma_jax.load_model(tmp_path / "m").features)
    np.testing.assert_allclose(found, band_means(images), atol=1e-4)
    sides = ["--query", crops / "cam_a", "--gallery", crops / "cam_b", "--json"]
    assert json.loads(tma("evaluate", "--model", tmp_path / "m", *sides))["rank1"] > 70


@pytest.mark.parametrize(
    ("kind", "flags", "message"),
    [
        ({"inputs": 2}, [], "must take one float input"),
        ({"flatten": False}, [], "must give one vector a picture"),
        ({"shape": ("n", 3, "h", "w")}, [], "like --input_size 256x128"),
        ({}, ["--input_size", "64x64"], "takes pictures of 128x48, not 64x64"),
        ({}, ["--pixel_std", "1,0"], "three numbers each"),
        (None, [], "as an ONNX network"),
    ],
)
def test_a_wrong_network_gets_one_line(tma, crops, tmp_path, kind, flags, message):
    file = tmp_path / "n.onnx"
    file.write_text("no network") if kind is None else save_network(file, **kind)
    assert message in tma(
        "fit", "--data", crops, "--out", tmp_path / "m", "--features", file, *flags, fails=True
    )


def test_any_function_describes_pictures(crops):
    samples = read_samples(crops)
    expected = band_means([np.asarray(Image.open(path)) for path in samples.paths])
    np.testing.assert_allclose(sample_features(samples, band_means), expected, atol=1e-6)
    with pytest.raises(tma_jax.InputError, match="gave 1 rows for 16 pictures"):
        sample_features(samples, lambda pictures: band_means(pictures[:1]))


@pytest.mark.parametrize("source", ["network", "embeddings"])
def test_tracks_get_ids_on_two_days(tma, tmp_path, source):
    flags, truth = ["--features", save_network(tmp_path / "n.onnx")], []
    for number, day in enumerate([tmp_path / "monday", tmp_path / "tuesday"]):
        tracks = draw_scene(12, cameras=1, shots=6, time=number / 20).save_tracks(day, 3, number)
        truth += [tracks[key] for key in sorted(tracks)]
        if source == "embeddings":
            samples = read_samples(day, "tracks")
            np.savez(
                tmp_path / "e.npz",
                embeddings=sample_features(samples, band_means)[::-1],
                name=samples.names[::-1],
            )
            flags = ["--embeddings", tmp_path / "e.npz"]
        at = ["--workspace", tmp_path / "work", "--data", day, "--out", tmp_path / "ids.csv"]
        tma("identify", *at, *flags)
        (tmp_path / "n.onnx").unlink(missing_ok=True)
        flags = []
    ids = [row["identity"] for row in rows(tmp_path / "ids.csv")]
    assert evaluate_identities(ids, truth).f1 > 0.6
    sides = ["--query", day, "--gallery", day, "--out", tmp_path]
    if source == "embeddings":
        assert "came with vectors of 24 values" in tma("identify", *at, fails=True)
        sides += ["--embeddings", tmp_path / "e.npz"]
    tma("rank", "--model", tmp_path / "work", *sides)
    assert "data:image/jpeg" in (tmp_path / "report.html").read_text()


def test_every_form_of_vectors_reads_alike(crops, tmp_path, rng):
    samples, vectors = read_samples(crops), rng.integers(99, size=(80, 12)).astype(np.float32)
    np.save(tmp_path / "e.npy", vectors)
    lines = [
        f"{path};7;" + ";".join(map(str, row))
        for path, row in zip(samples.paths, vectors, strict=True)
    ]
    header = "File;x1;" + ";".join(f"emb_{n}" for n in range(12))
    (tmp_path / "e.csv").write_text("\n".join([header, *lines[::-1]]))
    for file in ("e.npy", "e.csv"):
        np.testing.assert_array_equal(
            read_samples(crops, embeddings=tmp_path / file).features, vectors
        )
    np.testing.assert_array_equal(sample_features(read_samples(tmp_path / "e.csv")), vectors[::-1])


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (None, "2 vectors for 4 pictures"),
        (["0.png", "1.png"], "fits both"),
        (["a/0.png", "b/0.png"], "no vector for a/1.png"),
    ],
)
def test_vectors_that_do_not_match_are_refused(tmp_path, names, message):
    for name in ("a/0", "a/1", "b/0", "b/1"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.new("RGB", (4, 4)).save(tmp_path / f"{name}.png")
    np.savez(tmp_path / "e.npz", features=np.eye(2), **{"name": names} if names else {})
    with pytest.raises(tma_jax.InputError, match=message):
        read_samples(tmp_path, embeddings=tmp_path / "e.npz")


def test_square_pictures_have_a_descriptor_of_their_own():
    images = draw_scene(10).images.transpose(0, 2, 1, 3)
    square = describe_images(images, "lomo_square")
    assert not np.allclose(square, describe_images(images, "lomo"), atol=1e-3)
    assert np.mean((square[::2] @ square[1::2].T).argmax(axis=1) == np.arange(10)) > 0.6
