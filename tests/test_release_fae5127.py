"""A program written against fae5127: all of its Python interface, flags, columns and routes.

It must pass unchanged in every later release. Add a file for a new release; never edit this one.
"""

import csv
import dataclasses
import json
import re
import shutil
import subprocess
import sys
import urllib.request
from pathlib import Path

import numpy as np
import pytest

import tma_jax
from tma_jax import sklearn as estimators
from tma_jax.adaptation import Oracle, answer_batch
from tma_jax.data import Samples, draw_scene, read_samples
from tma_jax.evaluation import Ranking, Verification, evaluate_ranking, evaluate_verification
from tma_jax.features import FEATURES, describe_images, sample_features
from tma_jax.labelling import NotebookLabeller
from tma_jax.learners.svm import SVMResult, Tuples, fit_svm, fit_svm_path
from tma_jax.learners.tma import Projections, dissimilarity, hinge_loss, score, similarity

FLAGS = json.loads((Path(__file__).parent / "storage/released/fae5127/flags.json").read_text())
MEASURES = {"rank1", "rank5", "rank10", "rank20", "rank50", "map", "ap_definition", "queries"}


def header(path):
    return path.read_text().splitlines()[0].split(",")


def starts_with(found, expected):
    return found[: len(expected.split())] == expected.split()


def at_their_defaults(command):
    return [f"--{name}={value}" for name, value in FLAGS[command].items() if value is not None]


def test_fit_and_score(crops, tmp_path):
    samples = read_samples(crops, layout="auto", keep_junk=False)
    assert isinstance(samples, Samples) and len(samples.take(np.arange(3))) == 3
    assert len(samples.names) == len(samples.paths) == len(samples.parts) == 80
    features = sample_features(samples, "lomo")
    matcher = tma_jax.fit(
        features,
        samples.identities,
        samples.cameras,
        settings=tma_jax.LearnerSettings(),
        descriptor="lomo",
        calibrated=True,
        seed=0,
        progress=lambda items, description: items,
    )
    scores = matcher.scores(features[:5], features)
    queries, gallery = matcher.vectors(features)
    np.testing.assert_allclose(queries[:5] @ gallery.T, scores, atol=1e-4)
    np.testing.assert_allclose(
        matcher.pair_scores(features[:5], features[:5]), np.diag(scores), atol=1e-4
    )
    fused = matcher.fused(matcher, weight=0.5)
    np.testing.assert_allclose(fused.scores(features[:5], features), 1.5 * scores, atol=1e-4)
    assert matcher.calibration.probability(scores, gallery_size=80).shape == (5, 80)
    assert matcher.calibration.threshold(0.01) > matcher.calibration.threshold(0.1)
    tma_jax.save_model(matcher, str(tmp_path / "model.npz"))
    loaded = tma_jax.load_model(str(tmp_path / "model.npz"))
    assert (loaded.method, loaded.features) == ("tma", "lomo")
    assert issubclass(tma_jax.FitError, ValueError) and issubclass(tma_jax.InputError, ValueError)
    with pytest.raises(tma_jax.InputError):
        matcher.scores(np.zeros((1, 3)), features)


def test_keep_learning(people, tmp_path):
    features, identities, cameras = people(40)
    adapter = tma_jax.Adapter(
        learner=tma_jax.LearnerSettings(tma=tma_jax.TMASettings(), svm=tma_jax.SVMSettings()),
        selection=tma_jax.SelectorSettings(one_to_one=True),
        stream=tma_jax.StreamSettings(),
        descriptor=None,
        seed=1,
    )
    assert adapter.add_batch(features[:40], cameras[:40], budget=500).tolist() == list(range(40))
    assert len(set(adapter.propose(3, one_probe=True)[:, 0])) == 1
    adapter.record(0, 3, same=None)
    while len(pairs := adapter.propose(8)):
        for first, second in pairs:
            adapter.record(first, second, same=identities[first] == identities[second])
    assert adapter.update(quick=True) and adapter.update()
    assert adapter.answers > 20 and len(set(adapter.clusters().values())) == 20
    tma_jax.save_adapter(adapter, tmp_path / "adapter")
    adapter = tma_jax.load_adapter(tmp_path / "adapter")
    adapter.add_batch(features[40:], cameras=cameras[40:], identities=None)
    answer_batch(adapter, Oracle(identities, label_noise=0.0, seed=0))
    assert len(set(adapter.clusters().values())) == 40
    assert isinstance(adapter.matcher, tma_jax.Matcher)


def test_settings_have_the_names_and_defaults_of_the_flags():
    kinds = ["Learner", "TMA", "SVM", "Selector", "Stream"]
    found = {}
    for kind in kinds:
        settings = getattr(tma_jax, f"{kind}Settings")
        names = {field.name for field in dataclasses.fields(settings)} & set(FLAGS["benchmark"])
        found |= {name: getattr(settings(), name) for name in names}
        assert settings(**{name: found[name] for name in names}) == settings()
    differing = {name for name, value in found.items() if value != FLAGS["benchmark"][name]}
    assert (len(found), differing) == (36, {"selector", "within_batch"})


@pytest.mark.parametrize(
    "name", ["TMA", "PCML", "NCML", "DoubletSVM", "TripletSVM", "XQDA", "KISSME"]
)
def test_estimators(people, name):
    features, identities, _ = people(20, width=6)
    svm = name not in ("TMA", "XQDA", "KISSME")
    options = {"C": 0.1, "n_neighbors": 1, "tol": 1e-2, "max_rounds": 200} if svm else {}
    model = getattr(estimators, name)(**options).fit(features, identities)
    pairs = np.vstack([features.reshape(20, 2, 6), np.roll(features, 1, 0).reshape(20, 2, 6)])
    same = np.arange(40) < 20
    assert len(model.transform(features)) == 40
    assert evaluate_verification(model.pair_score(pairs), same).auc > 0.7
    if name == "TMA":
        assert model.partial_fit(features, identities).matcher_.method == "tma"
        assert set(model.get_params()) >= {"solver", "alpha", "beta", "epochs", "rank"}
        return
    np.testing.assert_allclose(model.pair_distance(pairs), -model.pair_score(pairs))
    np.testing.assert_allclose(
        model.get_mahalanobis_matrix(), model.components_.T @ model.components_
    )
    if svm:
        assert np.isfinite([model.bias_, model.objective_, *model.duality_gaps_]).all()
        assert model.stop_reason_ == "converged"
    if name == "TripletSVM":
        assert model.fit_triplets(np.hstack([pairs[:20], pairs[20:, :1]])) is model
    elif svm:
        assert set(model.fit_pairs(pairs, same).predict_pairs(pairs)) <= {1, -1}
        assert model.fit(features, np.where(identities < 10, 1, -1)) is model


def test_parts(people):
    scene = draw_scene(2, time=0.5, first_identity=3, cameras=2, shots=1, seed=0)
    assert (scene.identities.tolist(), scene.cameras[0]) == ([3, 3, 4, 4], "cam_a")
    assert set(FEATURES) >= {"lomo", "lomo_plain", "dinov2", "lomo+dinov2"}
    assert describe_images(scene.images, features="lomo_plain").shape == (4, 26_960)
    ranking = evaluate_ranking(np.eye(2), [0, 1], [0, 1], [0, 0], [1, 1], ap_definition="trapezoid")
    assert isinstance(ranking, Ranking) and set(ranking.summary()) >= MEASURES
    assert (ranking.cmc[0], ranking.map, ranking.queries_skipped) == (100, 100, 0)
    checked = evaluate_verification(np.array([0.0, 1.0]), np.array([False, True]))
    assert isinstance(checked, Verification) and (checked.auc, checked.equal_error_rate) == (1, 0)
    assert (
        len(checked.thresholds) == len(checked.false_match_rates) == len(checked.true_match_rates)
    )
    model, probe = Projections(similarity=np.eye(2), dissimilarity=np.eye(2)), np.array([1.0, 0.0])
    assert similarity(model.similarity, probe, -probe) == -1
    assert dissimilarity(model.dissimilarity, probe, -probe) == 4
    assert (score(model, probe, -probe), hinge_loss(model, probe, -probe, 1)) == (-3, 4)
    samples = people(4, width=3)[0]
    tuples = Tuples(np.array([[0, 1], [2, 3], [0, 2], [1, 3]]), np.array([1, 1, 0, 0]))
    result = fit_svm("doublet_svm", samples, tuples, tma_jax.SVMSettings())
    assert isinstance(result, SVMResult)
    assert starts_with(list(result._fields), "matrix bias objective gaps stop_reason")
    assert len(fit_svm_path("pcml", samples, tuples, tma_jax.SVMSettings(), [0.1, 1])) == 2


def test_the_notebook_widget(crops, tmp_path):
    labeller = NotebookLabeller(tmp_path / "work", crops, one_to_one=True)
    assert labeller.widget is not None and labeller.fit() is None
    for word in ("unsure", "undo"):
        labeller.answer(word)
    for _ in range(25):
        first, second = (re.search(r"\d+", name)[0] for name in labeller.pair)
        labeller.answer("same" if first == second else "different")
    assert labeller.fit().features == "lomo"


@pytest.mark.parametrize("command", FLAGS)
def test_every_flag_is_listed_and_parsed(tma, command):
    assert set(FLAGS[command]) <= set(re.findall(r"--(\w+)", tma(command, "--help")))
    assert "Unknown command line flag 'nonesuch'" in tma(
        command, *at_their_defaults(command), "--nonesuch", fails=True
    )


def test_training_commands(tma, people, tmp_path):
    features, identities, cameras = people(48)
    np.savez(tmp_path / "f.npz", features=features, identity=identities, camera=cameras)
    data = ("--data", tmp_path / "f.npz")
    learner = "--rank=8 --epochs=3 --steps=20 --eta=2 --rho=0.5 --balanced --solver=stochastic"
    asking = "--selector=top_k --budget=30 --epsilon=0.1 --trials=1 --images_per_person=1"
    flags = [*at_their_defaults("benchmark"), *learner.split(), *asking.split(), "--pallas"]
    printed = tma("benchmark", *data, "--out", tmp_path, *flags)
    assert "stage  rank-1  rank-10  rank-20    mAP    answers  labelled" in printed
    results = json.loads((tmp_path / "results.json").read_text())
    assert set(results["stages"][-1]) >= MEASURES | {"answers", "labelled_percent", "cmc"}
    assert {"cmc.png", "rank1_vs_answers.png"} <= {file.name for file in tmp_path.iterdir()}
    tma("fit", *data, "--out", tmp_path / "m", *at_their_defaults("fit"), *learner.split())
    search = ["--grid", "alpha,beta=0,1e-4", "--folds=2", "--trial=0"]
    tma("search", *data, "--out", tmp_path, *at_their_defaults("search"), *search)
    best = json.loads((tmp_path / "search.json").read_text())["candidates"][0]
    assert set(best) >= {"settings", "rank1", "map"} and (tmp_path / "search.png").exists()


def test_commands_that_use_a_model(tma, crops, tmp_path):
    tma("fit", "--data", crops, "--out", tmp_path / "m")
    sides = ["--model", tmp_path / "m", "--query", crops / "cam_a", "--gallery", crops / "cam_b"]
    measured = tma("evaluate", *sides, "--json", "--rerank", "--plot", tmp_path / "cmc.png")
    assert set(json.loads(measured)) >= MEASURES | {"queries_skipped"}
    tma("rank", *sides, "--out", tmp_path, "--top=2", "--false_match_rate=0.01")
    assert starts_with(header(tmp_path / "matches.csv"), "query rank candidate score probability")
    assert starts_with(header(tmp_path / "decisions.csv"), "query decision candidate")
    rows = csv.DictReader((tmp_path / "decisions.csv").read_text().splitlines())
    assert {row["decision"] for row in rows} <= {"match", "no match in the gallery"}
    assert (tmp_path / "report.html").exists()
    tma("vectors", "--model", tmp_path / "m", "--data", crops, "--out", tmp_path / "v.npz")
    assert set(np.load(tmp_path / "v.npz")) >= {"format_version", "name", "query", "gallery"}


def test_workspace_commands(tma, crops, tmp_path):
    at, sheet = ("--workspace", tmp_path / "work"), tmp_path / "questions.csv"
    data = shutil.copytree(crops, tmp_path / "crops")
    flags = [*at_their_defaults("workspace"), "--count=30"]
    tma("workspace", "questions", *at, "--data", data, "--out", sheet, *flags)
    assert starts_with(header(sheet), "first second answer first_path second_path id")
    lines = ["first,second,answer,id"]
    for row in csv.DictReader(sheet.read_text().splitlines()):
        same = len({re.search(r"\d+", row[side])[0] for side in ("first", "second")}) == 1
        lines.append(f"{row['first']},{row['second']},{'yes' if same else 'no'},{row['id']}")
    sheet.write_text("\n".join(lines))
    tma("workspace", "import", *at, "--answers", sheet)
    tma("workspace", "rollback", *at, "--model", 1)
    assert "30 answers" in tma("workspace", "status", *at)
    tma("workspace", "export", *at, "--out", tmp_path)
    assert starts_with(header(tmp_path / "answers.csv"), "first second answer id")
    assert starts_with(header(tmp_path / "identities.csv"), "path identity camera name")
    tma("workspace", "erase", *at, "--person", lines[1].split(",")[0])
    assert "80 images" not in tma("workspace", "status", *at)


def test_the_pages_routes(crops, tmp_path):
    flags = ["--workspace", tmp_path, "--data", crops, *at_their_defaults("label"), "--port=0"]
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def call(route, body=None):
        data, kind = json.dumps(body).encode(), {"Content-Type": "application/json"}
        request = urllib.request.Request(address + route, None if body is None else data, kind)
        with direct.open(request, timeout=120) as response:
            return json.load(response) if "api" in route else response.read()

    command = [sys.executable, "-m", "tma_jax", "label", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = next(line.split()[1] for line in server.stdout if line.startswith("Open"))
            question = call("api/question")["question"]
            probe, other = question["probe"], question["candidates"][0]
            assert set(probe) >= {"id", "name", "camera"}
            assert call("") and call(f"images/{probe['id']}")[:2] == b"\xff\xd8"
            pair = {"probe": probe["id"], "candidates": [other["id"]], "rest": []}
            answered = call("api/answer", pair | {"action": "a", "answer": "different"})
            assert answered["status"]["answers"] == 1
            assert call("api/undo", {"action": "a"})["question"]["probe"] == probe
            names = "images answers people_matched model up_to_date payoff notice"
            assert set(call("api/status")) >= set(names.split())
        finally:
            server.kill()
