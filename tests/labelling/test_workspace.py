import csv
import shutil
import sqlite3
from pathlib import Path

import numpy as np
import pytest

from tma_jax import load_model
from tma_jax.data import draw_scene, read_samples
from tma_jax.features import sample_features
from tma_jax.labelling import questions
from tma_jax.workspace import learning, open_workspace
from tma_jax.workspace.intake import deliveries


def held(folder):
    return open_workspace(folder).holdings()


def rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


@pytest.fixture
def label_round(tma, truth, folder, tmp_path):
    """Questions out as CSV, answers back in as a spreadsheet might save them."""

    def run(*flags, at=folder):
        file = tmp_path / "questions.csv"
        file.unlink(missing_ok=True)
        tma("workspace", "questions", "--workspace", at, "--out", file, "--count", 12, *flags)
        lines = ["Round one", "", "ID;First;Second;Answer"]
        for row in rows(file):
            assert (tmp_path / row["first_path"]).is_file()
            same = truth.get(row["first"], 1) == truth.get(row["second"], 2)
            lines.append(f"{row['id']};{row['first']};{row['second']};{'Yes' if same else 'NO'}")
        file.write_text("\r\n".join(lines))
        return tma("workspace", "import", "--workspace", at, "--answers", file)

    return run


def test_rounds_export_and_rollback(label_round, tma, folder, images, truth, tmp_path):
    assert "Imported 12" in label_round("--data", images)
    assert not any(image.identity for image in held(folder).images)
    assert "0002.npz" in label_round()
    tma("workspace", "export", "--workspace", folder, "--out", tmp_path / "out")
    for file in ("questions.csv", "out/answers.csv"):
        again = tma("workspace", "import", "--workspace", folder, "--answers", tmp_path / file)
        assert "Imported 0" in again
    found = {(row["identity"], truth[row["name"]]) for row in rows(tmp_path / "out/identities.csv")}
    assert len(found) == len(dict(found)) < 65
    assert len(read_samples(tmp_path / "out/identities.csv")) == 80
    assert "0001.npz" in tma("workspace", "rollback", "--workspace", folder, "--model", 1)
    status = tma("workspace", "status", "--workspace", folder)
    assert "24 answers" in status
    assert "(current)" in next(line for line in status.splitlines() if line.startswith("Model 1"))
    assert "[1, 2]" in tma("workspace", "rollback", "--workspace", folder, "--model", 7, fails=True)


def test_moving_renaming_and_a_new_camera(label_round, folder, images, tmp_path, monkeypatch):
    monkeypatch.setattr(learning, "KEEP_MODELS", 2)
    label_round("--data", images)
    site = shutil.move(tmp_path / "site", tmp_path / "moved")
    label_round(at=site / "workspace")
    (site / "images").rename(site / "renamed")
    draw_scene(5, cameras=3, first_identity=900).save(site / "renamed")
    assert "0003.npz" in label_round("--data", site / "renamed", at=site / "workspace")
    now = held(site / "workspace")
    assert (len(now.images), len(now.answers)) == (95, 36)
    assert all(map(now.store.is_intact, now.images))
    kept = sorted(file.parts[-2:] for file in site.glob("workspace/*/000?.npz"))
    assert kept == [("history", "0002.npz"), ("models", "0003.npz")]


def test_erasing_a_person(label_round, tma, folder, images):
    label_round("--data", images)
    before = held(folder)
    erased = next([before.images[n] for n in x] for x in before.members.values() if len(x) == 2)
    samples = read_samples(images)
    cached = sample_features(samples.take(samples.names == erased[1].name)).files[0, 0]
    tma("workspace", "erase", "--workspace", folder, "--person", erased[0].name)
    assert not list(folder.glob("*/0001.npz"))
    assert not Path(cached).exists()
    label_round("--data", images)
    assert len(held(folder).images) == 78
    content = (folder / "workspace.sqlite").read_bytes()
    assert not any(image.name.encode() in content for image in erased)


def test_a_bad_import_adds_nothing(label_round, tma, folder, images, truth, tmp_path):
    label_round("--data", images)
    first, second, third = list(truth)[:3]
    for row, cause in [(f"{first},{third},perhaps", "'perhaps'"), (f"{first},x.png,no", "'x.png'")]:
        (tmp_path / "bad.csv").write_text(f"first,second,answer\n{first},{second},no\n{row}\n")
        flags = ["--workspace", folder, "--answers", tmp_path / "bad.csv"]
        error = tma("workspace", "import", *flags, fails=True)
        assert "line 3" in error
        assert cause in error
    assert len(held(folder).answers) == 12


def test_limits_and_versions(tma, folder, images, monkeypatch):
    monkeypatch.setattr(deliveries, "MAX_TRACKS", 79)
    assert "limit of 79" in tma("label", "--workspace", folder, "--data", images, fails=True)
    sqlite3.connect(folder / "workspace.sqlite").execute(
        "PRAGMA user_version = 99"
    ).connection.close()
    assert "version 99" in tma("workspace", "status", "--workspace", folder, fails=True)


def test_the_model_follows_the_log_when_answers_are_undone(label_round, folder, images):
    label_round("--data", images)
    workspace = open_workspace(folder)
    first = load_model(workspace.model_file)
    questions.answer(workspace, "slip", 1, {2: 1, 3: -1, 4: -1})
    assert workspace.model() and questions.undo(workspace) and workspace.model()
    assert workspace.model_file.name == "0003.npz"
    refitted = load_model(workspace.model_file)
    np.testing.assert_array_equal(*(m.parts[0].models[0].metric[0] for m in (first, refitted)))
    while questions.undo(workspace):
        pass
    assert not workspace.model()
    assert workspace.model_file is None and not held(folder).book.model_is_stale


def test_minus_one_in_a_manifest_is_unlabelled(tma, folder, images, truth, tmp_path):
    lines = [f"{name},{'Ann' if row < 2 else -1}" for row, name in enumerate(truth)]
    (images / "all.csv").write_text("\n".join(["path,identity", *lines]))
    at = ("--workspace", folder, "--out", tmp_path / "q.csv")
    assert "80 images (80 new), 1 identity" in tma(
        "workspace", "questions", *at, "--data", images / "all.csv"
    )
    assert len(held(folder).members) == 79
