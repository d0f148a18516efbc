"""What the manual shows of the library and of its commands, through public names alone."""

import csv
import json
import re
from pathlib import Path

import numpy as np
import pytest

import tma_jax
from tma_jax.adaptation import Oracle, answer_batch
from tma_jax.data import read_samples
from tma_jax.evaluation import evaluate_ranking
from tma_jax.features import sample_features
from tma_jax.learners.tma import Projections, dissimilarity, hinge_loss, score, similarity

RELEASED_FLAGS = json.loads(
    (Path(__file__).parent / "storage/released/37d1a8c/flags.json").read_text()
)
REMOVED_FLAGS = {"pallas"}
MEASURES = {"rank1", "rank5", "rank10", "rank20", "rank50", "map", "ap_definition", "queries"}


def rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_fit_score_and_save(crops, tmp_path):
    samples = read_samples(crops)
    features = sample_features(samples, "lomo")
    train, first = np.isin(samples.identities, samples.identities[:28]), samples.cameras == "cam_a"
    labels = samples.identities[train], samples.cameras[train]
    matcher = tma_jax.fit(features[train], *labels, descriptor="lomo")
    queries, gallery = features[~train & first], features[~train & ~first]
    scores = matcher.scores(queries, gallery)
    people = samples.identities[~train & first], samples.identities[~train & ~first]
    assert evaluate_ranking(scores, *people).cmc[0] > 50
    products = matcher.vectors(queries)[0] @ matcher.vectors(gallery)[1].T
    np.testing.assert_allclose(products, scores, atol=1e-4)
    np.testing.assert_allclose(np.linalg.norm(matcher.embed(queries), axis=1), 1, atol=1e-5)
    assert matcher.calibration.threshold(0.05) > matcher.calibration.threshold(0.2)
    tma_jax.save_model(matcher, str(tmp_path / "model.npz"))
    loaded = tma_jax.load_model(str(tmp_path / "model.npz"))
    assert (loaded.method, loaded.features) == ("tma", "lomo")
    with pytest.raises(ValueError, match="3 features"):
        loaded.scores(np.zeros((1, 3)), gallery)


def test_an_adapter_keeps_learning_across_a_restart(people, tmp_path):
    features, identities, cameras = people(40)
    adapter = tma_jax.Adapter(selection=tma_jax.SelectorSettings(one_to_one=True), seed=1)
    assert adapter.add_batch(features[:40], cameras[:40], budget=500).tolist() == list(range(40))
    assert len(set(adapter.propose(3, one_probe=True)[:, 0])) == 1
    adapter.record(0, 3, same=None)
    while len(pairs := adapter.propose(8)):
        for first, second in pairs:
            adapter.record(first, second, same=identities[first] == identities[second])
    assert adapter.update(quick=True) and adapter.update()
    assert len(set(adapter.clusters().values())) == 20
    tma_jax.save_adapter(adapter, tmp_path / "adapter")
    adapter = tma_jax.load_adapter(tmp_path / "adapter")
    adapter.add_batch(features[40:], cameras=cameras[40:])
    answer_batch(adapter, Oracle(identities))
    assert len(set(adapter.clusters().values())) == 40


def test_equations_1_to_4():
    model, probe = Projections(similarity=np.eye(2), dissimilarity=np.eye(2)), np.array([1.0, 0.0])
    assert similarity(model.similarity, probe, -probe) == -1
    assert dissimilarity(model.dissimilarity, probe, -probe) == 4
    assert (score(model, probe, -probe), hinge_loss(model, probe, -probe, 1)) == (-3, 4)


@pytest.mark.parametrize("command", ["benchmark", "fit", "search", "evaluate"])
def test_released_flags_are_still_listed(tma, command):
    listed = set(re.findall(r"--(\w+)", tma(command, "--help")))
    assert set(RELEASED_FLAGS[command]) - listed <= REMOVED_FLAGS


def test_benchmark_and_search(tma, people, tmp_path):
    features, identities, cameras = people(48)
    np.savez(tmp_path / "f.npz", features=features, identity=identities, camera=cameras)
    flags = ("--data", tmp_path / "f.npz", "--out", tmp_path)
    tma("benchmark", *flags, "--selector=top_k", "--budget=30", "--trials=1")
    first, *_, last = json.loads((tmp_path / "results.json").read_text())["stages"]
    assert set(last) >= MEASURES and last["answers"] == first["answers"] + 30
    tma("search", *flags, "--grid", "whitening=none,matched", "--folds=2", "--trial=0")
    candidates = json.loads((tmp_path / "search.json").read_text())["candidates"]
    assert [one["settings"]["whitening"] for one in candidates] == ["matched", "none"]
    plots = {"cmc.png", "rank1_vs_answers.png", "search.png"}
    assert plots <= {file.name for file in tmp_path.iterdir()}


def test_commands_that_use_a_model(tma, crops, tmp_path):
    tma("fit", "--data", crops, "--out", tmp_path / "m")
    sides = ["--model", tmp_path / "m", "--query", crops / "cam_a", "--gallery", crops / "cam_b"]
    measured = json.loads(tma("evaluate", *sides, "--json", "--plot", tmp_path / "cmc.png"))
    assert set(measured) >= MEASURES and measured["rank1"] > 90
    tma("rank", *sides, "--out", tmp_path, "--top=2")
    assert len(rows(tmp_path / "matches.csv")) == 2 * len(rows(tmp_path / "decisions.csv")) == 80
    tma("vectors", "--model", tmp_path / "m", "--data", crops, "--out", tmp_path / "v.npz")
    assert set(np.load(tmp_path / "v.npz")) >= {"name", "query", "gallery", "embedding"}
