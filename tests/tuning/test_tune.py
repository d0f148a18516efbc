import csv
import errno
import json
import shutil

import numpy as np
import pytest

from tma_jax import adaptation, load_model, open_workspace, tuning
from tma_jax.data import draw_scene, read_samples
from tma_jax.data.images import open_image
from tma_jax.evaluation import evaluate_ranking
from tma_jax.features import cache, describe_images, sample_features
from tma_jax.features.tuned import trained_on
from tma_jax.numerics.proximal import unit_length
from tma_jax.tuning import run


@pytest.fixture
def verdict(monkeypatch):
    """The tuned model wins, whatever it is worth; `test_core.py` tests the real verdict."""
    monkeypatch.setattr(run, "compare", lambda *_: tuning.Verdict(20, 50.0, 60.0, 1.0))
    monkeypatch.setattr(run, "_BATCH_ON_A_CPU", 16)


def labelled(crops):
    samples = read_samples(crops)
    state, rows = adaptation.init(descriptor="lomo"), sample_features(samples)
    return adaptation.add_batch(state, rows, samples.cameras, samples.identities), samples.paths


def test_an_interrupted_tuning_resumes_to_the_same_weights(
    weights, crops, verdict, tmp_path, monkeypatch
):
    (state, paths), settings = labelled(crops), tuning.TuningSettings(steps=6, blocks=1)
    whole, real, calls = tuning.tune(state, paths, settings), run._trained, []

    def interrupted(job, so_far):
        calls.append(so_far.steps)
        if len(calls) == 4:
            raise KeyboardInterrupt
        return real(job, so_far)

    monkeypatch.setattr(run, "_trained", interrupted)
    with pytest.raises(KeyboardInterrupt):
        tuning.tune(state, paths, settings, checkpoint=tmp_path / "run")
    assert (
        tuning.tune(state, paths, settings, checkpoint=f"{tmp_path}/run").descriptor
        == whole.descriptor
    )
    assert calls == [0, 1, 2, 3, 3, 4, 5]
    assert not (tmp_path / "run").exists()
    assert len(trained_on(whole.descriptor)) == 2 * (40 - 12)  # 12 people are held out
    cached = np.asarray(sample_features(read_samples(crops), whole.descriptor)[:2])
    afresh = describe_images([np.asarray(open_image(path)) for path in paths[:2]], whole.descriptor)
    assert np.linalg.norm(afresh - cached) < 0.1 * np.linalg.norm(cached)


def test_the_network_gains_on_new_people_unless_the_rate_is_zero(weights, crops, verdict):
    images, people, cameras = draw_scene(30, time=0.6, first_identity=500)

    def precision(steps, rate):
        settings = tuning.TuningSettings(steps=steps, blocks=1, learning_rate=rate)
        vectors = unit_length(
            describe_images(images, tuning.tune(*labelled(crops), settings).descriptor)
        )
        return evaluate_ranking(vectors @ vectors.T, people, people, cameras, cameras).map

    assert precision(40, 1e-3) > precision(2, 0.0) + 10


def test_a_workspace_is_tuned_rolled_back_and_erased(weights, verdict, tma, tmp_path):
    draw_scene(36, shots=2).save_tracks(tmp_path / "monday", 2)
    at, workspace = ["--workspace", tmp_path / "work"], lambda: open_workspace(tmp_path / "work")

    def ids():
        tma(
            "identify",
            *at,
            "--data",
            tmp_path / "monday",
            "--out",
            tmp_path / "ids.csv",
            "--keep_ids",
        )
        return list(csv.DictReader((tmp_path / "ids.csv").read_text().splitlines()))

    before = ids()
    assert "rollback --model 1" in tma("tune", *at, "--steps", 2, "--blocks", 1)
    for old, new in zip(before, ids(), strict=True):
        assert old["identity"] in [new["identity"], *new["aliases"].split()]
    tuned = workspace().holdings().book.model
    copy = shutil.copy(workspace().model_file, tmp_path / "model")
    for number, features in [(1, "lomo"), (tuned, "tuned")]:
        tma("workspace", "rollback", *at, "--model", number)
        assert workspace().holdings().book.options["features"].startswith(features)
    assert "tuned weights" in tma("workspace", "erase", *at, "--person", before[0]["identity"])
    assert not list((tmp_path / "work/networks").iterdir())
    assert open_workspace(tmp_path / "work").model().features == "lomo"
    draw_scene(3).save(tmp_path / "new")
    sides = ["--query", tmp_path / "new/cam_a", "--gallery", tmp_path / "new/cam_b"]
    assert json.loads(tma("evaluate", "--model", copy, *sides, "--json"))["rank1"] > 60


def test_fit_and_benchmark_tune(weights, crops, verdict, tma, tmp_path):
    flags = ["--data", crops, "--tune_steps", 1, "--tune_blocks", 1, "--method", "euclidean"]
    tma("fit", *flags, "--nocalibrate", "--out", tmp_path / "model")
    assert load_model(tmp_path / "model").features.startswith("tuned")
    # 20 training people leave too few to hold out.
    assert "0% of the trials kept" in tma("benchmark", *flags, "--trials", 1, "--out", tmp_path)


def test_a_full_disk_is_one_line_and_changes_nothing(weights, crops, tma, tmp_path, monkeypatch):
    at = ["--workspace", tmp_path / "work"]
    tma("identify", *at, "--data", crops, "--use_identities", "--out", tmp_path / "ids.csv")

    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(cache, "store_rows", full)
    assert "No space left" in tma("tune", *at, "--steps", 1, "--blocks", 2, fails=True)
    assert open_workspace(tmp_path / "work").holdings().book.model == 1
    assert "either minutes or steps" in tma("tune", *at, fails=True)
