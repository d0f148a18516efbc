import numpy as np
import pytest
import scipy.io
from PIL import Image

from tests.data.pictures import make_images
from tma_jax.data import images, read_samples
from tma_jax.data.samples import text_column
from tma_jax.data.tables import read_table, write_table
from tma_jax.errors import InputError
from tma_jax.features import sample_features


def labels(samples):
    return list(zip(samples.identities.tolist(), samples.cameras.tolist(), strict=True))


def test_official_viper_and_prid_names(tmp_path):
    make_images(tmp_path, "cam_a/001_45.bmp", "cam_a/img_0002.png", "Cam_B/1_90.BMP")
    assert labels(read_samples(tmp_path)) == [("1", "Cam_B"), ("1", "cam_a"), ("0002", "cam_a")]
    assert labels(read_samples(tmp_path / "cam_a")) == [("001", "cam_a"), ("0002", "cam_a")]


def test_other_files_are_skipped_and_double_suffixes_load(tmp_path):
    make_images(tmp_path, "Zoë/a.jpg.jpg", "7/b.png", ".hidden/c.png")
    (tmp_path / "7" / "Thumbs.db").write_bytes(b"x")
    (tmp_path / "7" / "._b.png").write_bytes(b"x")
    samples = read_samples(tmp_path)
    assert samples.identities.tolist() == ["7", "Zoë"]
    assert samples.summary() == "2 images, 2 identities, 0 cameras; 1 other files skipped"


def test_unclear_layout_asks_for_the_flag(tmp_path):
    make_images(tmp_path, "cam1/1.png", "door/1.png")
    with pytest.raises(InputError, match="--layout"):
        read_samples(tmp_path)
    assert labels(read_samples(tmp_path, "cameras")) == [("1", "cam1"), ("1", "door")]


def test_market_junk_is_ignored_and_distractors_stay(tmp_path):
    names = [f"bounding_box_test/{person}_c2s1_000001_00.jpg" for person in ("-1", "0000", "0007")]
    samples = read_samples(make_images(tmp_path, *names, "query/0007_c1s1_000002_00.jpg"))
    assert labels(samples) == [("", "c2"), ("0007", "c2"), ("0007", "c1")]
    assert samples.parts.tolist() == ["gallery", "gallery", "query"]
    assert "1 distractors" in samples.summary()
    assert "1 junk" in samples.summary()


@pytest.mark.parametrize(
    "text",
    [
        "path,identity,camera\nx/a.png,007,in\nx/b.png,NA,out\n",
        "\ufeffPath;Identity;Camera\r\nx\\a.png;007;in\r\n;;\r\nx/b.png;NA;out\r\n",
        'My crops, March\n\ncamera\tPERSON ID\tfile\nin\t"007"\tx/a.png\n\nout\tNA\tx/b.png',
        "sep=;\n path ; identity ; camera ;\nx/a.png ; 007 ; in ;\nx/b.png; NA; out;\n",
    ],
)
def test_manifests_as_people_save_them(tmp_path, text):
    make_images(tmp_path, "x/a.png", "x/b.png")
    (tmp_path / "list.CSV").write_bytes(text.encode())
    assert labels(read_samples(tmp_path / "list.CSV")) == [("007", "in"), ("NA", "out")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"path\nmissing.png\n", "line 2.*missing.png"),
        (b"path\na.png\na.png\n", "twice"),
        (b"path,identity\na.png,Smith, Jo\n", "line 2: 3 cells"),
        (b"path,id\na.png,1\n", "rename"),
        (b"path,identity\na.png,Zo\xeb\n", "UTF-8"),
        (b"a.png,1\n", "no header"),
        (b"path\n", "no rows"),
        (b"identity,f0\nAnn,1\nann,2\n", "letter case"),
        (b"identity,f0\n1,x\n", "line 2: 'x' under 'f0'"),
        (b"identity;f0\n1;1,234\n", "decimals or thousands"),
        (b"identity,f0\n1,1\n2,nan\n", "rows 1 "),
    ],
)
def test_bad_tables_name_the_cause(tmp_path, content, message):
    (make_images(tmp_path, "a.png") / "list.csv").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_samples(tmp_path / "list.csv")


def test_feature_files_agree(tmp_path):
    features = np.array([[0.5, 1, 2], [3, 4, 5.25]])
    np.savez(tmp_path / "f.npz", features=features, identity=["3", "5"], camera=[1, 2])
    columns = {"Features": features.T, "identity": [3.0, 5.0], "camera": [[1], [2]]}
    scipy.io.savemat(tmp_path / "f.mat", columns)
    (tmp_path / "f.csv").write_text(";Identity;cam;f10;f1;f2\n0;3.0;1;2;0,5;1\n1;5;2;5,25;3;4\n")
    for name in ("f.npz", "f.mat", "f.csv"):
        samples = read_samples(tmp_path / name)
        np.testing.assert_array_equal(samples.features, features)
        assert labels(samples) == [("3", "1"), ("5", "2")]


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"features": [[1], [np.inf], [np.nan]]}, "rows 1, 2 "),
        ({"x": [[1]]}, "no array 'features'"),
        ({"features": [[1, 2], [3, 4]], "identity": [1]}, "2 samples but 1 values of identity"),
        ({"features": np.array([[{}]])}, "arrays of numbers"),
    ],
)
def test_bad_arrays_name_the_cause(tmp_path, arrays, message):
    np.savez(tmp_path / "f.npz", **arrays)
    with pytest.raises(InputError, match=message):
        read_samples(tmp_path / "f.npz")


@pytest.mark.parametrize("keep", [0, 0.6])
def test_a_broken_image_is_named(tmp_path, rng, keep):
    Image.fromarray(rng.integers(255, size=(99, 40, 3), dtype="u1")).save(tmp_path / "cut.jpg")
    content = (tmp_path / "cut.jpg").read_bytes()
    (tmp_path / "cut.jpg").write_bytes(content[: int(keep * len(content))])
    with pytest.raises(InputError, match=r"cut\.jpg"):
        sample_features(read_samples(tmp_path))


@pytest.mark.parametrize("mode", ["L", "P", "RGBA", "CMYK", "I;16", "LA"])
def test_colour_modes_keep_their_brightness(tmp_path, mode):
    grey = Image.new("RGB", (5, 9), (102,) * 3)
    image = Image.new(mode, (5, 9), 102 * 257) if mode == "I;16" else grey.convert(mode)
    image.save(tmp_path / "a.tif")
    np.testing.assert_allclose(images.open_image(tmp_path / "a.tif"), grey, atol=1)


def test_camera_rotation_is_applied_and_huge_images_are_refused(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (16, 8)).save(tmp_path / "turned.jpg", exif=exif)
    assert images.open_image(tmp_path / "turned.jpg").size == (8, 16)
    Image.new("1", (9000, 9000)).save(tmp_path / "huge.png")
    with pytest.raises(InputError, match=r"huge\.png.*limit"):
        images.open_image(tmp_path / "huge.png")


def test_formulas_stay_text_and_come_back_as_typed(tmp_path):
    names = ["=1+1", "'=x", "@a", "-3", "plain", "'quoted"]
    write_table(tmp_path / "t.csv", ["name"], [[name] for name in names])
    assert all(line[0] not in "=@-" for line in (tmp_path / "t.csv").read_text().splitlines())
    assert read_table(tmp_path / "t.csv", lambda row: "name" in row, "").column("name") == names


def test_names_have_one_spelling_and_files_keep_theirs(tmp_path):
    make_images(tmp_path, "Zoe\u0308/a.png", "Zoe\u0308/b.png")
    rows = ["Zoe\u0308/a.png,Zoe\u0308,Entre\u0301e,e\u0301", "Zoe\u0308/b.png,Zoë,Entrée,é"]
    (tmp_path / "t.csv").write_text("\n".join(["path,identity,camera,track", *rows]), "utf-8")
    np.savez(tmp_path / "e.npz", features=np.eye(2), name=["Zoë/a.png", "Zoe\u0308/b.png"])
    samples = read_samples(tmp_path / "t.csv", embeddings=tmp_path / "e.npz")
    assert (labels(samples), samples.tracks.tolist()) == ([("Zoë", "Entrée")] * 2, ["é"] * 2)
    assert samples.features.tolist() == [[1, 0], [0, 1]]


def test_missing_labels_are_unknown_and_not_one_person():
    assert text_column(["a", None, float("nan"), 7.0], 4, "identity").tolist() == ["a", "", "", "7"]


def test_a_space_that_does_not_break_is_a_space():
    assert text_column(["Ann\xa0Lee"], 1, "identity").tolist() == ["Ann Lee"]


def test_a_manifest_whose_videos_share_track_numbers(tmp_path):
    def read(*tracks):
        videos = zip(["mon.mp4", "tue.mp4"], tracks, strict=True)
        rows = [f"{video},{track},{frame},1,2" for video, track in videos for frame in (5, 6)]
        (tmp_path / "m.csv").write_text("\n".join(["video,track,frame,f0,f1", *rows]))
        return read_samples(tmp_path / "m.csv")

    assert read(1, 2).tracks.tolist() == ["1", "1", "2", "2"]
    with pytest.raises(InputError, match=r"several recordings: mon\.mp4, tue\.mp4"):
        read(1, 1)
