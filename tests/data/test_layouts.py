"""The layouts and tables that users bring, each with its right result."""

import json
import struct
import unicodedata

import numpy as np
import pandas as pd
import pytest
import scipy.io
from PIL import Image

from tests.data.pictures import make_images
from tma_jax import InputError, fit, open_workspace
from tma_jax.data import draw_scene, read_samples
from tma_jax.data.images import open_image
from tma_jax.data.times import time_column


def labels(samples):
    return [" ".join(pair) for pair in zip(samples.identities, samples.cameras, strict=True)]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (
            "cam_a/person_0007/0001.png cam_b/person_0008/0001.png",
            ["person_0007 cam_a", "person_0008 cam_b"],
        ),
        ("cam_a/0007/0007_1.png cam_b/0008/0008_1.png", ["0007 cam_a", "0008 cam_b"]),
        ("cam1/2026-12-24_180000.png cam2/IMG_20261224_180000.png", [" cam1", " cam2"]),
        ("cam1/24.12.2026-1.png cam2/1703440800123.png", [" cam1", " cam2"]),
        ("cam1/frame_0007.png cam2/18-00-05.png", [" cam1", " cam2"]),
        ("cam1/2026-12-24/7_a.png cam2/2026-12-24/007_b.png", ["7 cam1", "7 cam2"]),
        ("0002_c002_00030600_0.jpg 0005_c013_00077670_1.jpg", ["0002 c002", "0005 c013"]),
        ("0001_c2_f0046182.jpg 0005_c1_f0046985.jpg", ["0001 c2", "0005 c1"]),
        ("0000/0000_000_01_0303morning_0015_0.jpg", ["0000 01"]),
        ("1_001_1_01.png 1_001_2_06.png", ["1_001 1", "1_001 2"]),
        ("cam1/person001/cam1_person001_00317.png", ["001 cam1"]),
        ("train/Ann/1.png query/Bo/1.png gallery/cam_a/7.png", ["7 cam_a", "Bo ", "Ann "]),
    ],
)
def test_known_layouts(tmp_path, names, expected):
    assert labels(read_samples(make_images(tmp_path, *names.split()))) == expected


@pytest.mark.parametrize(
    "names", ["cam_a/0007/0001.png", "cam_a/Ann/a.png", "2026-12-24/a.png 2026-12-25/b.png"]
)
def test_what_is_ambiguous_names_the_choices(tmp_path, names):
    with pytest.raises(InputError, match=r"--layout.*--pattern"):
        read_samples(make_images(tmp_path, *names.split()))


@pytest.mark.parametrize("pattern", ["{camera}/*-{person}", r"(?P<cam>\w+)/\d+-(?P<id>\w+)"])
def test_a_pattern_reads_any_other(tmp_path, pattern):
    make_images(tmp_path, "door/2026-Ann.png", "yard/2027-Bo.png")
    assert labels(read_samples(tmp_path, pattern=pattern)) == ["Ann door", "Bo yard"]
    with pytest.raises(InputError, match=r"x\.png does not fit"):
        read_samples(make_images(tmp_path, "x.png"), pattern=pattern)
    with pytest.raises(InputError, match="choose from identity"):
        read_samples(tmp_path, pattern="{who}")


def test_a_number_that_never_changes_is_no_person(tmp_path):
    make_images(tmp_path, *(f"cam{camera}/{camera}_{n}.png" for camera in (1, 2) for n in range(9)))
    assert not any(read_samples(tmp_path).identities)


def test_mars(tmp_path):
    names = "00-1C1T0001F001 0000C1T0001F001 0001C1T0001F001 0001C1T0001F002 0002C1T0001F001"
    samples = read_samples(
        make_images(tmp_path, *(f"{name[:4]}/{name}.jpg" for name in names.split()))
    )
    assert labels(samples) == [" c1", "0001 c1", "0001 c1", "0002 c1"]
    assert samples.track_numbers().tolist() == [0, 1, 1, 3]
    assert "1 distractors" in samples.summary() and "1 junk" in samples.summary()


def test_a_prepared_market_trains_on_its_training_people_once_each(tmp_path, tma):
    for number, (image, person, camera) in enumerate(zip(*draw_scene(12), strict=True)):
        first = camera == "cam_a"
        parts = (
            ["train_all", "train" if first else "val"]
            if person < 8
            else ["query" if first else "gallery"]
        )
        for part in parts:
            name = f"{person + 1:04d}_c{2 - first}s1_{number:06d}_00.jpg"
            file = tmp_path / "data" / part / name[:4] / name
            file.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(file)
    said = tma("fit", "--data", tmp_path / "data", "--method", "euclidean", "--out", tmp_path / "m")
    assert "16 images, 8 identities, 2 cameras" in said and "16 copies" in said


def test_a_table_split_into_train_and_test(people, tmp_path, tma):
    features, identities, cameras = people(30)
    table = pd.DataFrame(features).add_prefix("f").assign(identity=identities, camera=cameras)
    table.assign(split=np.where(identities < 20, "Train", "test")).to_csv(
        data := tmp_path / "t.csv"
    )
    flags = ["--data", data, "--method", "euclidean"]
    assert "40 feature rows of 24 values, 20 identities" in tma(
        "fit", *flags, "--out", tmp_path / "m"
    )
    sides = ["--model", tmp_path / "m", "--query", data, "--gallery", data, "--json"]
    assert json.loads(tma("evaluate", *sides))["queries"] == 20
    tma("benchmark", *flags, "--out", tmp_path)
    assert json.loads((tmp_path / "results.json").read_text())["stages"][0]["queries"] == 10


def test_each_side_has_its_own_layout(crops, tmp_path, tma):
    tma("fit", "--data", crops, "--method", "euclidean", "--nocalibrate", "--out", tmp_path / "m")
    make_images(tmp_path, "new/Ann-1.png", "known/Ann/1.png", "known/Bo/1.png")
    sides = [
        "--model",
        tmp_path / "m",
        "--query",
        tmp_path / "new",
        "--gallery",
        tmp_path / "known",
    ]
    assert "2 identities" in tma("rank", *sides, "--layout", "identities", "--out", tmp_path)
    assert "queries: 1" in tma("evaluate", *sides, "--query_pattern", "{identity}-*")


@pytest.mark.parametrize(
    ("names", "features"),
    [
        ("frame x y w h confidence f0 f1 f2", "f0 f1 f2"),
        ("x1 y1 x2 y2 age emb_0 emb_1", "emb_0 emb_1"),
        ("x y w h hue tone", "hue tone"),
        ("x y z", "x y z"),
    ],
)
def test_no_column_becomes_a_feature_by_accident(tmp_path, rng, names, features):
    table = pd.DataFrame(rng.integers(99, size=(4, len(names.split()))), columns=names.split())
    table.assign(identity=1, remark="tall").to_csv(tmp_path / "t.csv", index=False)
    with (tmp_path / "t.csv").open("a") as stream:
        stream.write("Total,7,7\n")
    samples = read_samples(tmp_path / "t.csv")
    np.testing.assert_array_equal(samples.features, table[features.split()])
    unused = [name for name in names.split() if name not in ["frame", *features.split()]]
    assert f"unused columns: {', '.join([*unused, 'remark'])}" in samples.summary()


def test_pandas_numbers_beside_file_names(tmp_path, rng):
    table = pd.DataFrame(features := rng.random((2, 16))).assign(
        filename=["a.png", "b.png"], label=[1, 2]
    )
    table.to_csv(make_images(tmp_path, "a.png", "b.png") / "t.csv")
    samples = read_samples(tmp_path / "t.csv")
    np.testing.assert_allclose(samples.features, features, rtol=1e-6)
    assert samples.paths.tolist() == [str(tmp_path / "a.png"), str(tmp_path / "b.png")]


def test_arrays(tmp_path):
    np.save(tmp_path / "a.npy", np.eye(3))
    assert (
        read_samples(tmp_path / "a.npy")
        .summary()
        .startswith("3 feature rows of 3 values, 0 identities")
    )
    parts = {"query_f": np.eye(3)[:1], "query_label": [5], "query_cam": [1], "extra": 1}
    scipy.io.savemat(
        tmp_path / "p.mat",
        parts | {"gallery_f": np.eye(3), "gallery_label": [5, -1, 6], "gallery_cam": [2, 2, 1]},
    )
    samples = read_samples(tmp_path / "p.mat")
    assert (labels(samples), samples.parts.tolist()) == (
        ["5 1", "5 2", "6 1"],
        ["query", "gallery", "gallery"],
    )
    assert "unused arrays: extra" in samples.summary()
    cells = np.array(["Ann", np.zeros((0, 0)), "", 7.0], object)
    scipy.io.savemat(tmp_path / "c.mat", {"features": np.ones((4, 1)), "identity": cells})
    assert read_samples(tmp_path / "c.mat").identities.tolist() == ["Ann", "", "", "7"]
    scipy.io.savemat(tmp_path / "n.mat", {"features": np.ones((400, 1))}, do_compression=True)
    assert read_samples(tmp_path / "n.mat").features.shape == (400, 1)
    whole = (tmp_path / "n.mat").read_bytes()
    for damaged in (whole[:100], whole[:-20], whole[:140] + bytes(20) + whole[160:]):
        (tmp_path / "n.mat").write_bytes(damaged)
        with pytest.raises(InputError, match=r"n\.mat"):
            read_samples(tmp_path / "n.mat")


@pytest.mark.parametrize(
    ("name", "kind", "white"),
    [
        ("a.tif", "f4", 1),
        ("a.tif", "f4", 255),
        ("a.png", "u2", 4095),
        ("a.tif", "i4", 255),
        ("a.tif", "i4", 10**6),
    ],
)
def test_deep_pictures_are_scaled_and_that_is_said(tmp_path, name, kind, white):
    shades = np.linspace(0, 1, 64).reshape(8, 8)
    Image.fromarray((shades * white).astype(kind)).save(tmp_path / name)
    np.testing.assert_allclose(
        np.asarray(open_image(tmp_path / name))[..., 0], 255 * shades, atol=1.1
    )
    assert "scaled" in read_samples(tmp_path).summary()


@pytest.mark.parametrize(
    "tail",
    [b"garbage", b"II*\0" + struct.pack("<IHHHIIHHI4sI", 8, 2, 274, 3, 1, 6, 282, 2, 4, b"abc", 0)],
)
def test_malformed_exif_does_no_harm(tmp_path, tail):
    Image.new("RGB", (8, 8), "white").save(tmp_path / "a.jpg", exif=b"Exif\0\0" + tail)
    assert np.min(open_image(tmp_path / "a.jpg")) == 255


def test_two_people_and_three_images_fit_without_calibration(rng):
    assert fit(rng.random((3, 2000)), ["Ann", "Ann", "Bo"]).calibration is None


def test_inspect_says_what_was_understood(crops, tmp_path, tma):
    said = tma("inspect", "--data", crops, "--out", tmp_path)
    assert (
        "40 identities, 2 cameras; numbers in names are people (00000_00000.png is 00000)" in said
    )
    assert Image.open(tmp_path / "inspect.png").height > 1000
    flat = tma("inspect", "--data", crops, "--layout", "flat", "--out", tmp_path / "flat.png")
    assert "no cameras, so matches from one camera count too" in flat


def test_dates_as_spreadsheets_write_them():
    forms = ["2026-12-24", "2026/12/24", "24.12.2026", "24/12/2026", "12/24/2026", "24 Dec 2026"]
    assert {time_column([f"{form} 18:00:05"], 1)[0] for form in forms} == {1798135205}
    with pytest.raises(InputError, match="either way round"):
        time_column(["01/02/2026 18:00"], 1)


@pytest.mark.parametrize(("on_disk", "typed"), [("NFC", "NFD"), ("NFD", "NFC")])
def test_a_manifest_or_a_pattern_in_the_other_unicode_form(tmp_path, on_disk, typed):
    make_images(tmp_path, unicodedata.normalize(on_disk, "Entrée/7.png"))
    name = unicodedata.normalize(typed, "Entrée")
    assert read_samples(tmp_path, pattern=name + "/{identity}").identities.tolist() == ["7"]
    (tmp_path / "m.csv").write_text(f"path\n{name}/7.png", encoding="utf-8")
    assert read_samples(tmp_path / "m.csv").paths.tolist() == [str(*tmp_path.glob("*/7.png"))]


@pytest.mark.parametrize(("on_disk", "typed"), [("NFC", "NFD"), ("NFD", "NFC")])
def test_answers_in_the_other_unicode_form(tmp_path, on_disk, typed):
    stored = unicodedata.normalize(on_disk, "Entrée")
    make_images(tmp_path / "day", f"{stored}/1/1.png", f"{stored}/2/9.png")
    for shade, file in enumerate(tmp_path.glob("day/*/*/*.png")):
        Image.new("RGB", (48, 128), (200 * shade, 90, 0)).save(file)
    with open_workspace(tmp_path / "work") as workspace:
        workspace.add(tmp_path / "day")
        names = ",".join(image.name for image in workspace.holdings().images)
        text = unicodedata.normalize(typed, f"first,second,answer\n{names},same")
        assert names not in text
        (tmp_path / "answers.csv").write_text(text, encoding="utf-8")
        assert workspace.import_answers(tmp_path / "answers.csv").new == 1
