"""Wrote the folder fae5127, with that commit's package on the path. Kept to show what it holds."""

import csv
import json
import tempfile
from pathlib import Path

import numpy as np
from absl import flags

import tma_jax
from tma_jax.adaptation import Oracle, answer_batch
from tma_jax.cli import main
from tma_jax.data import draw_scene

FOLDER = Path(__file__).with_name("fae5127")
METHODS = "tma xqda kissme mlapg ladf pcml ncml doublet_svm triplet_svm euclidean tma+xqda"
ADAPTERS = {
    "best_first": ({"max_dimensions": 8}, {"label_noise": 0.05}),
    "dominant_sets": ({"rank": 3}, {"selector": "dominant_sets", "one_to_one": True}),
    "unsupervised": ({}, {"selector": "unsupervised"}),
    "xqda": ({"method": "xqda"}, {}),
    "fused": ({"method": "tma+kissme"}, {}),
}


def tma(*words):
    assert main.main([str(word) for word in words]) == 0


def write_python_files(features, identities, cameras):
    expected = {"features": features, "identities": identities, "cameras": cameras}
    for method in METHODS.split():
        settings = tma_jax.LearnerSettings(method, max_dimensions=8)
        matcher = tma_jax.fit(features, identities, cameras, settings, calibrated=method == "tma")
        tma_jax.save_model(matcher, FOLDER / f"model_{method}.npz")
        expected[f"model_{method}"] = matcher.scores(features[:6], features[:6])
    for name, (learner, selection) in ADAPTERS.items():
        adapter = tma_jax.Adapter(
            tma_jax.LearnerSettings(**learner),
            tma_jax.SelectorSettings(**selection),
            tma_jax.StreamSettings(max_replay=20, within_batch=True),
        )
        adapter.add_batch(features[:40], cameras[:40], identities[:40])
        adapter.update()
        adapter.add_batch(features[40:60], cameras[40:60])
        answer_batch(adapter, Oracle(identities))
        adapter.update()
        tma_jax.save_adapter(adapter, FOLDER / f"adapter_{name}.npz")
        expected[f"adapter_{name}"] = adapter.matcher.scores(features[:6], features[:6])
        expected[f"clusters_{name}"] = np.array(list(adapter.clusters().items()))
        expected[f"answers_{name}"] = adapter.answers
    np.savez(FOLDER / "expected.npz", **expected)


def write_command_files(scratch):
    data = scratch / "features.npz"
    tma("benchmark", "--data", data, "--out", scratch, "--trials", 1, "--epochs", 2)
    results = json.loads((scratch / "results.json").read_text())
    results["configuration"]["data"] = data.name
    (FOLDER / "results.json").write_text(json.dumps(results))
    model = FOLDER / "model_tma.npz"
    tma("vectors", "--model", model, "--data", data, "--out", FOLDER / "vectors.npz")
    defaults = {}
    for name in main._COMMANDS:
        values = flags.FlagValues()
        __import__(f"tma_jax.cli.{name}", fromlist=[""]).define_flags(values)
        defaults[name] = {flag: values[flag].default for flag in values}
    (FOLDER / "flags.json").write_text(json.dumps(defaults, indent=1))


def write_workspace(scratch):
    draw_scene(3).save(FOLDER / "images")
    names = sorted(f.relative_to(FOLDER).as_posix() for f in FOLDER.glob("images/*/*"))
    with (FOLDER / "manifest.csv").open("w") as stream:
        people = ["Ann", "", "", "Ann", "", ""]
        rows = [(n, n.split("/")[1], person) for n, person in zip(names, people, strict=True)]
        csv.writer(stream, lineterminator="\n").writerows([("path", "camera", "identity"), *rows])
    at = ("--workspace", FOLDER / "workspace")
    tma("workspace", "questions", *at, "--data", FOLDER / "manifest.csv", "--out", scratch / "q")
    given = [(1, 4, "same"), (1, 5, "different"), (2, 5, "unsure")]
    lines = [f"{names[first]},{names[second]},{word}" for first, second, word in given]
    (scratch / "answers.csv").write_text("\n".join(["first,second,answer", *lines]))
    tma("workspace", "import", *at, "--answers", scratch / "answers.csv")
    tma("workspace", "export", *at, "--out", FOLDER / "export")
    for derived in ("basis.npz", "lock"):
        (FOLDER / "workspace" / derived).unlink()


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    identities, cameras = np.divmod(np.arange(80), 2)
    features = rng.normal(size=(40, 10))[identities] + rng.normal(size=(80, 10)) * 0.4
    features = features.astype(np.float32)
    write_python_files(features, identities, cameras)
    with tempfile.TemporaryDirectory() as name:
        np.savez(Path(name, "features.npz"), features=features, identity=identities, camera=cameras)
        write_command_files(Path(name))
        write_workspace(Path(name))
