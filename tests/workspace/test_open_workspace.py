"""The public workspace: its IDs and its models."""

import shutil

import numpy as np
import pytest

import tma_jax
from tma_jax import InputError, open_workspace
from tma_jax.data import draw_scene, read_samples
from tma_jax.features import sample_features
from tma_jax.labelling import NotebookLabeller


def same_ids(workspace, adapter):
    """An adapter numbers its IDs by samples, and a workspace from 1."""
    found, tracks = adapter.identify(), workspace.identify()
    firsts, ids = np.unique(found.track), np.array([track.identity for track in tracks])
    expected = found.identity[firsts]
    np.testing.assert_array_equal(ids[:, None] == ids, expected[:, None] == expected)
    np.testing.assert_allclose(
        [t.probability for t in tracks], found.probability[firsts], atol=2e-3
    )


@pytest.mark.parametrize("seed", range(4))
def test_a_workspace_and_an_adapter_give_the_same_ids(site, seed):
    rng, adapter = np.random.default_rng(seed), tma_jax.Adapter()
    for _ in range(rng.integers(2, 5)):
        rows = []
        for camera in ("door", "gate"):
            rows += site.rows(rng.integers(15, size=rng.integers(4, 12)), None, camera, frames=4)
        rows[2][4:], rows[3][4:] = rows[-1][4:], rows[-2][4:]  # One track switches person.
        samples = read_samples(site.write(rows))
        adapter.add_batch(
            samples.features, samples.cameras, tracks=samples.tracks, times=samples.times
        )
        site.open().add(site.folder / "day.csv")
        same_ids(site.open(), adapter)


def test_they_agree_on_pictures_too_while_the_subspace_grows(tmp_path):
    adapter = tma_jax.Adapter(descriptor="lomo")
    for day in range(2):
        folder = tmp_path / f"day{day}"
        draw_scene(4, first_identity=2 * day, time=day / 5, shots=4).save_tracks(folder, 2, day)
        samples = read_samples(folder, "tracks")
        rows = sample_features(samples)
        adapter.add_batch(rows, samples.cameras, tracks=samples.tracks, times=samples.times)
        open_workspace(tmp_path / "work").add(folder)
        same_ids(open_workspace(tmp_path / "work"), adapter)


@pytest.mark.parametrize("identifies", [True, False])
def test_retired_samples_keep_their_ids(site, identifies):
    adapter, before = tma_jax.Adapter(stream=tma_jax.StreamSettings(max_replay=50)), []
    for first in range(0, 40, 10):
        samples = read_samples(site.write(site.rows(first + np.arange(30) % 10)))
        adapter.add_batch(samples.features, tracks=samples.tracks)
        before += adapter.identify().identity[len(before) :].tolist() if identifies else []
    found = adapter.identify()
    assert len(adapter.clusters()) == 140 and len(np.unique(found.track)) == 120
    assert found.identity[: len(before)].tolist() == before
    assert len(np.unique(found.identity)) <= 42


def test_an_open_notebook_takes_in_what_a_command_did(tma, tmp_path):
    for day, first in (("monday", 0), ("tuesday", 3)):
        draw_scene(6, first_identity=first, time=first / 10, shots=2).save_tracks(tmp_path / day, 2)
    at = "--workspace", tmp_path / "work"
    labeller = NotebookLabeller(tmp_path / "work", tmp_path / "monday")
    tma("identify", *at, "--data", tmp_path / "tuesday", "--out", tmp_path / "ids.csv")
    tma("workspace", "erase", *at, "--person", "person_1")
    before = open_workspace(at[1]).identify()
    assert labeller.fit().parts[0].span.seen == len(open_workspace(at[1]).holdings().images) < 48
    assert [track.identity for track in open_workspace(at[1]).identify()] == [
        track.identity for track in before
    ]


def test_a_database_without_its_last_bytes_is_refused(site):
    site.deliver(site.rows(range(6)))
    file = site.work / "workspace.sqlite"
    file.write_bytes(file.read_bytes()[:-40])
    with pytest.raises(InputError, match="is damaged"):
        site.open()


def test_models_are_fitted_when_needed_and_share_one_subspace(tmp_path):
    unseen = draw_scene(5, first_identity=90)
    probes = tma_jax.features.describe_images(unseen.images)
    with open_workspace(tmp_path / "work") as workspace:
        scores = []
        for day in range(3):
            draw_scene(5, first_identity=day, time=day / 9).save_tracks(tmp_path / str(day), 1)
            workspace.add(tmp_path / str(day), layout="tracks")
            workspace.identify()
            assert workspace.holdings().book.models_made == day
            scores.append(workspace.model().scores(probes, probes))
        files = {file.parent.name: file for file in (tmp_path / "work").glob("*/000?.npz")}
        assert files["history"].stat().st_size < files["models"].stat().st_size / 20
        for number in (1, 3, 2):
            earlier = tma_jax.load_model(tmp_path / f"work/models/000{number}.npz")
            workspace.roll_back(number)
            (whole,) = (tmp_path / "work/models").iterdir()
            copy = tma_jax.load_model(shutil.copy(whole, tmp_path / "copy.npz"))
            for matcher in (earlier, copy, workspace.model()):
                found = matcher.scores(probes, probes)
                np.testing.assert_allclose(found, scores[number - 1], atol=0.01 * np.ptp(found))


def test_an_unknown_option_creates_nothing(tmp_path):
    with pytest.raises(InputError, match="no option 'featurs'"):
        open_workspace(tmp_path / "work", featurs="lomo")
    assert not (tmp_path / "work").exists()
