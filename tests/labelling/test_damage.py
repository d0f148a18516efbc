"""Files that are moved, replaced or damaged, and commands that are cut off."""

import csv
import errno
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path, PureWindowsPath

import numpy as np
import pytest

from tma_jax import InputError, files, load_model, open_workspace
from tma_jax.cli import rank
from tma_jax.data import draw_scene, read_samples
from tma_jax.features import sample_features
from tma_jax.storage.store import Store
from tma_jax.workspace.forgetting import erasing


class Site:
    def __init__(self, tma, folder):
        self.tma, self.folder, self.images = tma, folder, folder / "images"
        draw_scene(6).save(self.images)
        self.names = [
            [f"cam_{c}/{n:05d}_{2 * n + (c == 'b'):05d}.png" for c in "ab"] for n in range(6)
        ]

    def __call__(self, action, *flags, **options):
        return self.tma("workspace", action, "--workspace", self.folder / "work", *flags, **options)

    def answer(self, *flags, lines=None, **options):
        lines = lines or ["first,second,answer", *(f"{a},{b},same" for a, b in self.names)]
        (self.folder / "sheet.csv").write_text("\n".join(lines))
        return self("import", "--answers", self.folder / "sheet.csv", *flags, **options)

    def ask(self):
        self("questions", "--data", self.images, "--out", self.folder / "q.csv")
        return self

    @property
    def workspace(self):
        return Store(self.folder / "work")


@pytest.fixture
def site(tma, tmp_path, monkeypatch):
    monkeypatch.setenv("TMA_CACHE", str(tmp_path / "cache"))
    return Site(tma, tmp_path)


def test_a_model_fitted_while_images_were_away_is_fitted_again(site, capsys, tmp_path):
    site.ask()
    shutil.rmtree(tmp_path / "cache/features")
    site.workspace.coordinates_file.unlink()
    away = [site.images / name for pair in site.names[2:] for name in pair]
    for file in away:
        file.rename(file.with_suffix(".away"))
    assert "0001.npz" in site.answer()
    for file in away:
        file.with_suffix(".away").rename(file)
    assert "0002.npz" in site.answer()
    assert "0002.npz" in site.answer()


def test_import_finds_moved_images(site, tmp_path):
    site.ask().images.rename(tmp_path / "elsewhere")
    shutil.rmtree(tmp_path / "cache/features")
    site.workspace.coordinates_file.unlink()
    assert "pass --data" in site.answer(fails=True)
    assert "0001.npz" in site.answer("--data", tmp_path / "elsewhere")


def test_a_replaced_picture_is_never_taken_for_the_old(site, tmp_path):
    site.ask().answer()
    (first, _), (other, _) = site.names[:2]
    (site.images / first).write_bytes((site.images / other).read_bytes() + b" ")
    notes = []
    open_workspace(tmp_path / "work", note=notes.append).export(tmp_path)
    assert notes == [f"Left out 1 missing or changed image, such as {first}"]
    assert len(read_samples(tmp_path / "identities.csv")) == 11
    assert "another picture" in site.answer(
        lines=["first,second,answer", f"{first},{other},no"], fails=True
    )


def test_every_line_of_a_sheet_is_accounted_for(site):
    (a, b), (c, d), (e, f) = site.ask().names[:3]
    header, rows = "first,second,answer,id", [f"{a},{b},yes,007", f"{c},{d},,008"]
    assert "line 1: a row lies above the header" in site.answer(lines=[*rows, header], fails=True)
    assert "Imported 1 new answers; 0 were already known, and 1 are blank" in site.answer(
        lines=[header, *rows]
    )
    again = [header, f"{a},{b},yes,7", f"{a},{b},yes,7.0E+00", f"{e},{f},no,9"]
    assert "Imported 1 new answers; 2 were already known" in site.answer(lines=again)
    site.answer(lines=[header, f"{a},{b},no,7.0"])
    assert [x.vote for x in open_workspace(site.folder / "work").holdings().answers] == [-1, -1]
    refused = site.answer(lines=[header, f"{a},x,no,", f"{a},{a},no,", f"{a},{c},no,"], fails=True)
    assert "2 lines are refused, 1 are new" in refused


def test_a_name_may_start_with_a_space(site, tmp_path):
    for file in list(site.images.glob("*/*")):
        file.rename(site.images / f" {file.name}")
    rows = list(csv.reader(site.ask().folder.joinpath("q.csv").read_text().splitlines()))
    lines = [",".join(rows[0]), *(",".join([*row[:2], "no", *row[3:]]) for row in rows[1:])]
    assert f"Imported {len(rows) - 1} new" in site.answer(lines=lines)
    site("export", "--out", site.images)
    assert len(read_samples(site.images / "identities.csv")) == 12


def test_erasing_lists_a_twin_and_drops_the_model_that_saw_it(site):
    site.ask().answer()
    shutil.copy(site.images / site.names[0][0], site.images / "cam_a/twin.png")
    said = site("erase", "--data", site.images, "--person", "cam_a/twin.png")
    assert "twin.png" in said and site.names[0][0] in said
    assert not site.workspace.model_file(1).exists()


def test_a_second_erase_finishes_one_that_was_cut_off(site, monkeypatch):
    site.ask().answer()

    def cut_off(*_):
        raise OSError("cut off")

    with monkeypatch.context() as patch:
        patch.setattr(erasing, "sweep_models", cut_off)
        site("erase", "--person", site.names[0][0], fails=True)
    assert site.workspace.model_file(1).exists()
    assert "Erased" in site("erase", "--person", site.names[0][0])
    assert not site.workspace.model_file(1).exists()
    assert "No person" in site("erase", "--person", site.names[0][0], fails=True)


@pytest.mark.parametrize("damage", ["empty", "short", "zeroed page", "gone"])
def test_a_damaged_database_is_refused_and_nothing_is_deleted(site, tmp_path, damage):
    site.ask().answer()
    file = tmp_path / "work/workspace.sqlite"
    whole = file.read_bytes()
    file.unlink()
    if damage != "gone":
        file.write_bytes(
            {"empty": b"", "short": whole[:9000]}.get(
                damage, whole[:4096] + bytes(4096) + whole[8192:]
            )
        )
    assert "backup" in site(
        "questions", "--data", site.images, "--out", tmp_path / "r.csv", fails=True
    )
    assert (tmp_path / "work/models/0001.npz").exists()


def test_a_damaged_model_is_fitted_again_or_named(site, tma, tmp_path):
    site.ask().answer()
    whole = site.workspace.current_model().read_bytes()
    for place in range(0, 200, 7):
        (tmp_path / "m").write_bytes(
            whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :]
        )
        try:
            assert load_model(tmp_path / "m").features == "lomo"
        except InputError as error:
            assert "damaged" in str(error)
    site.workspace.current_model().write_bytes(whole[:999])
    tma("vectors", "--model", tmp_path / "work", "--data", site.images, "--out", tmp_path / "v")
    site.workspace.current_model().write_bytes(b"")
    assert "0003.npz" in site.answer()


def test_cached_features_full_of_zeros_are_made_again(site):
    rows = sample_features(read_samples(site.images))
    before, file = np.asarray(rows), Path(rows.files[0, 0])
    file.write_bytes(bytes(file.stat().st_size))
    np.testing.assert_allclose(sample_features(read_samples(site.images)), before, atol=1e-6)


def test_a_compiled_program_cut_short_is_compiled_again_without_a_warning(
    site, tmp_path, monkeypatch
):
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR", raising=False)
    code = "import jax, tma_jax; tma_jax.setup(); jax.jit(jax.numpy.sin)(1.0)"
    subprocess.run([sys.executable, "-c", code], check=True)
    file = next(tmp_path.glob("cache/compiled/jit_sin*"))
    file.write_bytes(file.read_bytes()[:50])
    assert not subprocess.run([sys.executable, "-c", code], check=True, capture_output=True).stderr


def test_results_are_of_one_run_and_leftovers_are_cleared(site, tma, tmp_path, monkeypatch):
    (left := tmp_path / ".model.0123.partial").touch()
    tma("fit", "--data", site.images, "--method", "euclidean", "--out", tmp_path / "model")
    assert not left.exists()
    flags = [
        "--model",
        tmp_path / "model",
        "--query",
        site.images,
        "--gallery",
        site.images,
        "--out",
        tmp_path / "out",
    ]
    tma("rank", *flags)
    before = {file: file.read_bytes() for file in (tmp_path / "out").iterdir()}

    def full(path, *_):
        with files.atomic_write(path):
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(rank, "write_report", full)
    assert "report.html" in tma("rank", *flags, "--top", 2, fails=True)
    assert {file: file.read_bytes() for file in (tmp_path / "out").iterdir()} == before


def test_what_other_systems_need(site, tmp_path, tma):
    assert (
        files.relative_path(PureWindowsPath("D:/a/b.png"), PureWindowsPath("C:/w")) == "D:/a/b.png"
    )
    (mounts := tmp_path / "mounts").write_text("/dev/a / ext4 rw\nserver:/ /far\\040away nfs4 rw\n")
    assert [files.is_on_a_network(Path(at), mounts) for at in ("/far away/w", "/far")] == [
        True,
        False,
    ]
    narrow = os.environ | {"PYTHONIOENCODING": "cp1252"}
    subprocess.run(
        [sys.executable, "-m", "tma_jax", "fit", "--help"],
        env=narrow,
        check=True,
        stdout=subprocess.PIPE,
    )
    with socket.create_server(("127.0.0.1", 0)) as taken:
        flags = [
            "--workspace",
            tmp_path / "w",
            "--data",
            site.images,
            "--port",
            taken.getsockname()[1],
        ]
        assert "Cannot listen" in tma("label", *flags, fails=True)
